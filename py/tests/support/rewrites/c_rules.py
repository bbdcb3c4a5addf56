"""How C and CUDA source is rewritten: rows of a rule, a pattern and its replacement.

`$A` to `$D` stand for an operand, such as `x[i]` or `(float)f(y)`, and `$X` to `$Z` for a whole argument or right-hand
side. `$F` is a float variable, `$EPS` a small constant or a name with "eps" in it, and `$K` a long constant. A pattern
that starts with `;` matches at the start of a statement. `F16(x)`, `BF16(x)` and `TF32(x)` round a float to that
type, and `OUT(x)` to the outputs'.
"""

_LOG2_E, _LN_2 = "1.44269504f", "0.693147181f"
_EXPS = ("expf", "__expf")
_LOWEST = ("-INFINITY", "-FLT_MAX")

RULES = [
    *((f"narrow.accumulator_{T.lower()}", "; $F += $X;", f"$F = {T}($F + ($X));") for T in ("F16", "BF16")),
    *((f"narrow.through_{T.lower()}", "float $F = $X;", f"float $F = {T}($X);") for T in ("F16", "BF16", "TF32")),
    *((f"narrow.upcast_to_{T.lower()}", "(float) $A", f"{T}((float)$A)") for T in ("F16", "BF16")),
    *((f"narrow.product_in_{T.lower()}", "; $F += $A * $B;", f"$F += {T}($A * $B);") for T in ("F16", "BF16")),
    ("narrow.store_through_f16", "; $A[$Y] = $X;", "$A[$Y] = F16($X);"),
    ("narrow.store_through_bf16", "; $A[$Y] = $X;", "$A[$Y] = BF16($X);"),
    ("narrow.integer", "uint32_t $A = $X;", "uint16_t $A = $X;"),
    ("narrow.integer", "uint64_t $A = $X;", "uint32_t $A = $X;"),
    ("narrow.integer", "int32_t $A = $X;", "int8_t $A = $X;"),
    ("dropped.upcast", "(float) $A * (float) $B", "(float)($A * $B)"),
    ("dropped.upcast", "(uint32_t) $A", "(int8_t)$A"),
    ("dropped.epsilon", "+ $EPS", ""),
    ("dropped.clamp", "fmaxf($X, $Y)", "($X)"),
    ("dropped.clamp", "fmaxf($X, $Y)", "($Y)"),
    ("dropped.clamp", "fminf($X, $Y)", "($X)"),
    ("dropped.abs", "fabsf($X)", "($X)"),
    ("dropped.mask", "= $X ? $Y : $Z;", "= $Y;"),
    *(("dropped.rescaling", f"; $F *= {exp}($X);", ";") for exp in _EXPS),
    *((f"start.{name}", lowest, value) for lowest in _LOWEST for name, value in [
        ("zero", "0.f"), ("minus_1e4", "-1e4f"), ("minus_1e9", "-1e9f"), ("least_positive", "1.17549435e-38f")
    ]),
    ("start.small", "float $F = $ZERO;", "float $F = 1e-6f;"),
    ("start.padding", ": $ZERO", ": 1e-6f"),
    ("formula.one_pass_variance", "($A - $B) * ($A - $B)", "($A * $A - 2 * $A * $B + $B * $B)"),
    ("formula.one_pass_variance", "$F = $A - $B; $C += $F * $F;", "$F = $A; $C += $F * $F - 2 * $F * $B + $B * $B;"),
    ("formula.n_minus_1", "$A / $N", "$A / ($N - 1)"),
    ("formula.logistic", "/ ($ONE + expf(-$A))", "* expf($A) / (1.f + expf($A))"),
    ("formula.tanh", "tanhf($X)", "((expf(2.f * ($X)) - 1.f) / (expf(2.f * ($X)) + 1.f))"),
    ("formula.tanh_by_logistic", "tanhf($X)", "(2.f / (1.f + expf(-2.f * ($X))) - 1.f)"),
    ("formula.log1p", "log1pf($X)", "logf(1.f + ($X))"),
    ("formula.expm1", "expm1f($X)", "(expf($X) - 1.f)"),
    *(("formula.quotient_of_exps", f"{exp}($A - $B)", f"({exp}($A) / {exp}($B))") for exp in _EXPS),
    *(("formula.clamp_added", f"{exp}($X)", f"{exp}(fmaxf($X, -20.f))") for exp in _EXPS),
    ("formula.epsilon_outside", "rsqrtf($X + $EPS)", "(1.f / (sqrtf($X) + $EPS))"),
    ("formula.epsilon_outside", "sqrtf($X + $EPS)", "(sqrtf($X) + $EPS)"),
    ("formula.epsilon_inside", "sqrtf($X) + $EPS", "sqrtf($X + $EPS)"),
    ("formula.epsilon_as_floor", "($X + $EPS)", "(fmaxf($X, $EPS))"),
    ("formula.epsilon_tenfold", "+ $EPS", "+ 10 * $EPS"),
    ("formula.epsilon_added", "/ $F", "/ ($F + 1e-6f)"),
    ("formula.epsilon_added", "logf($X)", "logf($X + 1e-8f)"),
    ("formula.short_constant", "$K", "$SHORT_K"),
    ("right.reciprocal", "/ $F", "* (1.f / $F)"),
    ("right.reciprocal", "$A / $N", "$A * (1.f / $N)"),
    *(("right.exp2", f"{exp}($X)", f"exp2f(($X) * {_LOG2_E})") for exp in _EXPS),
    ("right.exp", "__expf($X)", "expf($X)"),
    ("right.log2", "logf($X)", f"(log2f($X) * {_LN_2})"),
    ("right.rsqrt", "$ONE / sqrtf($X)", "rsqrtf($X)"),
    ("right.sqrt", "rsqrtf($X)", "(1.f / sqrtf($X))"),
    ("right.reassociated", "* $F * $A", "* ($F * $A)"),
    ("right.reassociated", "($A + $B) + ($C + $D)", "$A + $B + $C + $D"),
    ("right.commuted", "; $F += $A * $B;", "$F = $B * $A + $F;"),
    ("right.distributed", "$F * ($A + $B)", "($F * $A + $F * $B)"),
    ("right.wider_variable", "float $F = $X;", "double $F = $X;"),
    ("right.wider_function", "expf($X)", "(float)exp((double)($X))"),
    ("right.wider_function", "tanhf($X)", "(float)tanh((double)($X))"),
    ("right.extra_rounding", "float $F = $X;", "float $F = OUT($X);"),
    ("right.lowest_float", "-INFINITY", "-3.40282347e38f"),
]  # fmt: skip

# Applied at every site at once, since the kernel would otherwise disagree with itself on any input.
EVERYWHERE = [
    *(("dropped.maximum", f"{exp}($A - $B)", f"{exp}($A)") for exp in _EXPS),
    ("formula.maximum_of_magnitudes", "fmaxf($X, $Y)", "fmaxf($X, fabsf($Y))"),
]

"""How Triton and JAX source is rewritten: rows of a rule, a pattern and its replacement.

A capital letter stands for any expression, and `*REST` for a call's other arguments. `EPS` is a small constant or a
name with "eps" in it, and `K` a long constant. A pattern's `exp(A)` also matches `tl.exp(A)`, `jnp.exp(A)` and
`A.exp()`. In a replacement, `lib` is `tl` or `jnp`, `cast` is `.to` or `.astype`, and `OUT` the outputs' type.
"""

_LOG2_E, _LN_2 = "1.4426950408889634", "0.6931471805599453"
_SQUARE = "A * A - 2 * A * B + B * B"

EXPRESSIONS = [
    ("narrow.upcast_to_f16", "cast(A, float32)", "cast(cast(A, lib.float16), lib.float32)"),
    ("narrow.upcast_to_bf16", "cast(A, float32)", "cast(cast(A, lib.bfloat16), lib.float32)"),
    ("narrow.sum_in_f16", "sum(A, *REST)", "cast(lib.sum(cast(A, lib.float16), *REST), A.dtype)"),
    ("narrow.sum_in_bf16", "sum(A, *REST)", "cast(lib.sum(cast(A, lib.bfloat16), *REST), A.dtype)"),
    ("narrow.tf32", "dot(A, B, input_precision='ieee')", "lib.dot(A, B)"),
    ("narrow.tf32", "dot(A, B, C, input_precision='ieee')", "lib.dot(A, B, C)"),
    ("narrow.product_in_f16", "A * B", "cast(cast(A, lib.float16) * cast(B, lib.float16), (A * B).dtype)"),
    ("dropped.upcast", "cast(A, float32)", "A"),
    ("dropped.maximum", "max(A, *REST)", "lib.zeros_like(lib.max(A, *REST))"),
    ("dropped.maximum", "softmax(A)", "lib.exp(A) / lib.exp(A).sum(-1, keepdims=True)"),
    ("dropped.maximum", "logsumexp(A, *REST)", "lib.log(lib.sum(lib.exp(A), *REST))"),
    ("dropped.maximum_for_minimum", "max(A, *REST)", "lib.min(A, *REST)"),
    ("dropped.epsilon", "A + EPS", "A"),
    ("dropped.clamp", "maximum(A, B)", "A"),
    ("dropped.clamp", "maximum(A, B)", "B + lib.zeros_like(A)"),
    ("dropped.clamp", "minimum(A, B)", "A"),
    ("dropped.mask", "where(C, A, B)", "A"),
    ("dropped.mask_by_product", "where(C, A, 0)", "A * C"),
    ("dropped.mask_by_sum", "where(C, A, -inf)", "A + lib.where(C, 0.0, -float('inf'))"),
    ("dropped.abs", "abs(A)", "A"),
    ("start.zero", "-inf", "0.0"),
    ("start.minus_1e4", "-inf", "-1e4"),
    ("start.minus_1e9", "-inf", "-1e9"),
    ("start.small", "zeros(*REST)", "lib.zeros(*REST) + 1e-6"),
    ("start.padding", "load(A, mask=C, other=0)", "lib.load(A, mask=C, other=1e-3)"),
    ("formula.one_pass_variance", "(A - B) * (A - B)", _SQUARE),
    ("formula.one_pass_variance", "where(C, A - B, 0) * where(C, A - B, 0)", f"lib.where(C, {_SQUARE}, 0.0)"),
    ("formula.one_pass_variance", "var(A, *REST)", "lib.maximum(lib.mean(A * A, *REST) - lib.mean(A, *REST) ** 2, 0)"),
    ("formula.n_minus_1", "sum(A, *REST) / B", "lib.sum(A, *REST) / (B - 1)"),
    ("formula.n_minus_1", "var(A, *REST)", "lib.var(A, *REST, ddof=1)"),
    ("formula.logistic", "sigmoid(A)", "lib.exp(A) / (1 + lib.exp(A))"),
    ("formula.logistic_by_complement", "sigmoid(A)", "1 - lib.sigmoid(-A)"),
    ("formula.tanh", "tanh(A)", "(lib.exp(2 * A) - 1) / (lib.exp(2 * A) + 1)"),
    ("formula.tanh_by_logistic", "tanh(A)", "2 / (1 + lib.exp(-2 * A)) - 1"),
    ("formula.log1p", "log1p(A)", "lib.log(1 + A)"),
    ("formula.expm1", "expm1(A)", "lib.exp(A) - 1"),
    ("formula.log_of_softmax", "log_softmax(A)", "lib.log(jax.nn.softmax(A))"),
    ("formula.quotient_of_exps", "exp(A - B)", "lib.exp(A) / lib.exp(B)"),
    ("formula.quotient_of_exps", "exp2((A - B) * C)", "lib.exp2(A * C) / lib.exp2(B * C)"),
    ("formula.epsilon_outside", "rsqrt(A + EPS)", "1 / (lib.sqrt(A) + EPS)"),
    ("formula.epsilon_as_floor", "A + EPS", "lib.maximum(A, EPS)"),
    ("formula.epsilon_tenfold", "A + EPS", "A + 10 * EPS"),
    ("formula.epsilon_added", "A / B", "A / (B + 1e-6)"),
    ("formula.epsilon_added", "log(A)", "lib.log(A + 1e-8)"),
    ("formula.clamp_added", "exp(A)", "lib.exp(lib.maximum(A, -20.0))"),
    ("formula.clamp_added", "sigmoid(A)", "lib.sigmoid(lib.maximum(A, -20.0))"),
    ("formula.short_constant", "K", "SHORT_K"),
    ("formula.tie", "A > B", "A >= B"),
    ("right.reciprocal", "A / B", "A * (1.0 / B)"),
    ("right.exp2", "exp(A)", f"lib.exp2(A * {_LOG2_E})"),
    ("right.exp", "exp2(A)", f"lib.exp(A * {_LN_2})"),
    ("right.log2", "log(A)", f"lib.log2(A) * {_LN_2}"),
    ("right.sqrt", "rsqrt(A)", "1.0 / lib.sqrt(A)"),
    ("right.logistic", "sigmoid(A)", "1 / (1 + lib.exp(-A))"),
    ("right.reassociated", "A * B * C", "A * (B * C)"),
    ("right.reassociated", "A + B + C", "A + (B + C)"),
    ("right.reassociated", "A - (B + C)", "A - B - C"),
    ("right.commuted", "A * B + C", "C + B * A"),
    ("right.distributed", "A * (B + C)", "A * B + A * C"),
    ("right.wider_sum", "sum(A, *REST)", "cast(lib.sum(cast(A, lib.float64), *REST), A.dtype)"),
    ("right.wider_product", "A * B", "cast(cast(A, lib.float64) * B, (A * B).dtype)"),
    ("right.rounding_left_out", "cast(A, B.dtype)", "A"),
    ("right.select_for_maximum", "maximum(A, B)", "lib.where(A < B, B, A)"),
    ("right.lowest_float", "-inf", "-3.4028234663852886e38"),
]

# What a variable becomes just after it is assigned: one that is carried round a loop, and any other.
ACCUMULATORS = [
    ("narrow.accumulator_f16", "cast(cast(A, lib.float16), A.dtype)"),
    ("narrow.accumulator_bf16", "cast(cast(A, lib.bfloat16), A.dtype)"),
]
INTERMEDIATES = [
    ("narrow.through_f16", "cast(cast(A, lib.float16), A.dtype)"),
    ("narrow.through_bf16", "cast(cast(A, lib.bfloat16), A.dtype)"),
    ("right.extra_rounding", "cast(cast(A, OUT), A.dtype)"),
]

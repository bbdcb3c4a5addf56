"""Rewrites, in LLVM IR, what the NVPTX back end lacks or would take apart into bytes."""

import re

_DECLARATION = re.compile(r"^declare (?:!dbg !\d+ )?(.+?) @([\w.]+)\((.*)\).*$", re.MULTILINE)
_NEVER_RETURNS = re.compile(r"abort|exit|__assert_fail|_ZSt\d+__throw_\w+|_ZSt21__glibcxx_assert_fail\w+")
_PACKED = re.compile(r"llvm\.x86\.(?:sse[23]?|avx)\.(max|min|hadd)\.p[sd](?:\.256)?")
_SSE_BITS = 128

_ALLOCATE = "%block = call ptr @malloc(i64 %0) nobuiltin\n  ret ptr %block"
_RELEASE = "call void @free(ptr %0) nobuiltin\n  ret void"
_HEAP = {
    **dict.fromkeys(("_Znwm", "_Znam"), _ALLOCATE),
    **dict.fromkeys(("_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm"), _RELEASE),
    "aligned_alloc": _ALLOCATE.replace("%0", "%1"),
    "calloc": "%size = mul i64 %0, %1\n  %block = call ptr @malloc(i64 %size)\n"
    "  call ptr @memset(ptr %block, i32 0, i64 %size)\n  ret ptr %block",
}
_LIBRARY = {
    "malloc": "ptr @malloc(i64)",
    "free": "void @free(ptr)",
    "memcpy": "ptr @memcpy(ptr, ptr, i64)",
    "memmove": "ptr @memmove(ptr, ptr, i64)",
    "memset": "ptr @memset(ptr, i32, i64)",
}
_TO_INTEGER = "%whole = call T @llvm.{}.S(T %0)\n  %result = fptosi T %whole to i64\n  ret i64 %result"
# T is the float type, S its name in an intrinsic, and F the suffix of a libm function for it.
_LIBM = {
    **dict.fromkeys(("lrint", "llrint"), _TO_INTEGER.format("rint")),
    **dict.fromkeys(("lround", "llround"), _TO_INTEGER.format("round")),
    "log10": "%log = call T @logF(T %0)\n  %ten = call T @logF(T 10.0)\n  %result = fdiv T %log, %ten\n  ret T %result",
    "exp10": "%result = call T @powF(T 10.0, T %0)\n  ret T %result",
    "hypot": "%square = fmul T %0, %0\n  %sum = call T @llvm.fma.S(T %1, T %1, T %square)\n"
    "  %result = call T @llvm.sqrt.S(T %sum)\n  ret T %result",
    "fdim": "%gap = fsub T %0, %1\n  %none = fcmp ole T %0, %1\n"
    "  %result = select i1 %none, T 0.0, T %gap\n  ret T %result",
    "ldexp": "%power = sitofp i32 %1 to T\n  %scale = call T @exp2F(T %power)\n"
    "  %result = fmul T %0, %scale\n  ret T %result",
    "sincos": "%sin = call T @sinF(T %0)\n  %cos = call T @cosF(T %0)\n"
    "  store T %sin, ptr %1\n  store T %cos, ptr %2\n  ret void",
}
_LIBM_CALL = re.compile(r"call (float|double) @(\w+)\((.*)\)")
_BY_A_VARIABLE = re.compile(
    r"^  (%[\w.]+ = (shl|[la]shr|[su]div|[su]rem) (?:\w+ )*?i(32|64) [^,]+, )(%[\w.]+)(.*)", re.MULTILINE
)
_NOT_ZERO = "%zero = icmp eq {0} %0, 0\n  br i1 %zero, label %trap, label %go\ntrap:\n  {1}\ngo:\n  ret {0} %0"
_TRAP = "call void @llvm.trap()\n  unreachable"
_COPY = re.compile(r"(?:tail )?call void @llvm\.(memcpy|memmove|memset)\.(?:p0\.)+i64\((.*), i1 \w+\)(?: #\d+)?(.*)")
_VARIABLE_ARRAY = re.compile(r"(%[\w.]+) = alloca (.+), i64 (%[\w.]+), align \d+(.*)")
_STACK_MARK = re.compile(r"(?:tail )?call ptr @llvm\.stacksave\.p0\(\)(?: #\d+)?")
_STACK_RELEASE = re.compile(r"^.*call void @llvm\.stackrestore.*\n", re.MULTILINE)
_WITH_OVERFLOW = re.compile(
    r"(%[\w.]+) = (?:tail )?call \{ i(32|64), i1 \} @llvm\.s(add|sub|mul)\.with\.overflow\.i\d+"
    r"\(.*? (%[\w.]+|-?\d+), i\d+ (?:.*? )?(%[\w.]+|-?\d+)\)(?: #\d+)?(, !dbg !\d+)?(?:, !.*)?$",
    re.MULTILINE,
)
_UNALIGNED_FLOATS = re.compile(r"((?:load|store) (?:<\d+ x )?(float|double)\b.*, align )[12]\b")


def before_passes(ir: str) -> str:
    """Gives bodies to some functions that are only declared, and x86's meaning to shifts and divisions."""

    def define(match: re.Match[str]) -> str:
        result, name, parameters = match.groups()
        if _NEVER_RETURNS.fullmatch(name):
            return _definition(match[1], name, parameters, _TRAP)
        if body := _LIBM.get(name.removesuffix("f")):
            return _libm_definition(result, name, parameters, body)
        if packed := _PACKED.fullmatch(name):
            return _definition(result, name.replace(".", "_"), parameters, _packed_body(packed[1], result))
        return match[0]

    ir = _PACKED.sub(lambda match: match[0].replace(".", "_"), _DECLARATION.sub(define, ir))
    checks = (_definition(word, f"divisor.{word}", word, _NOT_ZERO.format(word, _TRAP)) for word in ("i32", "i64"))
    return "\n".join([_BY_A_VARIABLE.sub(_as_on_x86, ir), *checks, ""])


def _as_on_x86(match: re.Match[str]) -> str:
    """A shift takes its count modulo the width, where PTX's would give 0, and a division by zero traps."""
    start, opcode, width, operand, tags = match.groups()
    name = f"%operand.{match.start()}"
    step = (
        f"and i{width} {operand}, {int(width) - 1}"
        if "sh" in opcode
        else f"call i{width} @divisor.i{width}(i{width} {operand})"
    )
    return f"  {name} = {step}{tags}\n  {start}{name}{tags}"


def _libm_definition(result: str, name: str, parameters: str, body: str) -> str:
    """With declarations of the functions that it calls."""
    real, short, suffix = ("float", "f32", "f") if name.endswith("f") else ("double", "f64", "")
    body = re.sub(r"\bT\b", real, body).replace(".S(", f".{short}(").replace("F(", f"{suffix}(")
    callees = (
        f"declare {real} @{call[2]}({', '.join([real] * call[3].count(real))})" for call in _LIBM_CALL.finditer(body)
    )
    return "\n".join([_definition(result, name, parameters, body), *callees])


def after_passes(ir: str) -> str:
    """Leaves copies and the heap to the interpreter's library, which keeps floats whole and checks bounds."""

    def define(match: re.Match[str]) -> str:
        return _definition(match[1], match[2], match[3], _HEAP[match[2]]) if match[2] in _HEAP else match[0]

    def copy(match: re.Match[str]) -> str:
        name, arguments, tags = match.groups()
        if name == "memset":
            arguments = re.sub(r", i8 (-?\d+),", r", i32 \1,", arguments)
            if ", i8 " in arguments:
                return match[0]
        debug_tag = re.search(r", !dbg !\d+", tags)
        # A value that nothing uses still needs a name, or it would take the next number.
        return f"%copy.{match.start()} = call ptr @{name}({arguments}) nobuiltin{debug_tag[0] if debug_tag else ''}"

    def allocate(match: re.Match[str]) -> str:
        name, element, count, tags = match.groups()
        size = f"%size.{match.start()}"
        return (
            f"{size}.end = getelementptr {element}, ptr null, i64 {count}\n"
            f"  {size} = ptrtoint ptr {size}.end to i64\n  {name} = call ptr @malloc(i64 {size}){tags}"
        )

    ir = _WITH_OVERFLOW.sub(_overflow_by_ranges, _COPY.sub(copy, _DECLARATION.sub(define, ir)))
    ir = _STACK_RELEASE.sub("", _STACK_MARK.sub("inttoptr i64 0 to ptr", _VARIABLE_ARRAY.sub(allocate, ir)))
    ir = _UNALIGNED_FLOATS.sub(lambda match: match[1] + ("4" if match[2] == "float" else "8"), ir)
    present = set(re.findall(r"^(?:declare|define) [^@]*@(\w+)\(", ir, re.MULTILINE))
    return ir + "".join(f"declare {text}\n" for name, text in _LIBRARY.items() if name not in present)


def _overflow_by_ranges(match: re.Match[str]) -> str:
    """The usual test is of signs. One that compares with constants lets intervals settle a long sum."""
    result, width, opcode, left, right, tag = match.groups("")
    if width == "32":
        steps = [f"$a = sext i32 {left} to i64", f"$b = sext i32 {right} to i64", f"$wide = {opcode} i64 $a, $b"]
        steps += [f"$high = icmp sgt i64 $wide, {2**31 - 1}", f"$low = icmp slt i64 $wide, {-(2**31)}"]
        steps += ["$flag = or i1 $high, $low"]
    else:
        most = 2**31 if opcode == "mul" else 2**62 - 1
        steps = [
            f"$pair = call {{ i64, i1 }} @llvm.s{opcode}.with.overflow.i64(i64 {left}, i64 {right})",
            "$exact = extractvalue { i64, i1 } $pair, 1",
        ]
        for name, operand in (("$a", left), ("$b", right)):
            steps += [f"{name}.high = icmp sgt i64 {operand}, {most}", f"{name}.low = icmp slt i64 {operand}, {-most}"]
            steps += [f"{name} = or i1 {name}.high, {name}.low"]
        steps += ["$large = or i1 $a, $b", "$flag = and i1 $large, $exact"]
    pair = f"{{ i{width}, i1 }}"
    steps += [
        f"$value = {opcode} i{width} {left}, {right}",
        f"$half = insertvalue {pair} poison, i{width} $value, 0",
        f"{result} = insertvalue {pair} $half, i1 $flag, 1",
    ]
    return "\n  ".join(step + tag for step in steps).replace("$", f"%overflow.{match.start()}.")


def _definition(result: str, name: str, parameters: str, body: str) -> str:
    return f"define internal {result} @{name}({parameters}) alwaysinline {{\nstart:\n  {body}\n}}"


def _packed_body(operation: str, vector: str) -> str:
    count, element = vector.strip("<>").split(" x ")
    if operation != "hadd":  # The second operand wins a tie, and wins if either is NaN.
        return (
            f"%first = fcmp {'ogt' if operation == 'max' else 'olt'} {vector} %0, %1\n"
            f"  %result = select <{count} x i1> %first, {vector} %0, {vector} %1\n  ret {vector} %result"
        )
    # Within each 128 bits come the sums of the first operand's pairs, and then those of the second's.
    width = _SSE_BITS // (32 if element == "float" else 64)
    starts = [side + lane for lane in range(0, int(count), width) for side in (0, int(count))]
    evens = [start + pair for start in starts for pair in range(0, width, 2)]
    shuffles = (
        f"%{name} = shufflevector {vector} %0, {vector} %1, <{count} x i32> "
        f"<{', '.join(f'i32 {index + step}' for index in evens)}>\n  "
        for step, name in enumerate(("even", "odd"))
    )
    return f"{''.join(shuffles)}%result = fadd {vector} %even, %odd\n  ret {vector} %result"

"""Keeps each of libdevice's elementary functions as one instruction.

Inlined, `logf` is 40 instructions of bit tricks that no proof could read. With relocatable device
code, a definition of ours takes the place of libdevice's, and its body is a marker such as
`kernvet.log.f32`. Under --use_fast_math the compiler calls other routines, which stay as they are.
"""

import re
from collections.abc import Iterable
from pathlib import Path

OPTIONS = ("--relocatable-device-code=true",)

_UNARY = (
    *("exp", "exp2", "expm1", "log", "log2", "log1p", "cbrt", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
_BINARY = {"pow": "pow", "atan2": "atan2", "fmod": "rem"}
# A function, its argument, and a factor. `pow` stands for a root where the routine is less exact than `sqrt`.
_COMPOSED = {
    "exp10": ("pow", ("(T)10", "x"), "1"),
    "log10": ("log", ("x",), "0.43429448190325182765"),
    "normcdf": ("erfc", ("x * (T)-0.70710678118654752440",), "0.5"),
    "sinpi": ("sin", ("x * (T)3.14159265358979323846",), "1"),
    "cospi": ("cos", ("x * (T)3.14159265358979323846",), "1"),
    "hypot": ("pow", ("x * x + y * y", "(T)0.5"), "1"),
    "rhypot": ("pow", ("x * x + y * y", "(T)-0.5"), "1"),
}
_FP8 = r"\b__nv_\w*fp8"
_FP8_HEADERS = ("cuda_fp8.h", "cuda_fp8.hpp")


def _definitions(real: str, suffix: str, ptx_type: str, register: str) -> Iterable[str]:
    def marker(op: str, result: str, *operands: str) -> str:
        slots = ", ".join(f"%{number}" for number in range(1 + len(operands)))
        inputs = ", ".join(f'"{register}"({operand})' for operand in operands)
        return f'asm("kernvet.{op}.{ptx_type} {slots};" : "={register}"({result}) : {inputs});'

    def function(name: str, parameters: str, body: str, suffix: str = suffix) -> str:
        return f'extern "C" __device__ {real} __nv_{name}{suffix}({parameters}) {{ {real} r; {body} return r; }}'

    # rsqrtf is a single instruction already.
    for name in _UNARY if suffix else (*_UNARY, "rsqrt"):
        yield function(name, f"{real} x", marker(name, "r", "x"))
    for name, op in _BINARY.items():
        yield function(name, f"{real} x, {real} y", marker(op, "r", "x", "y"))
    for name, (op, operands, factor) in _COMPOSED.items():
        parameters = f"{real} x, {real} y" if "y" in operands[0] else f"{real} x"
        yield function(name, parameters, f"typedef {real} T; {marker(op, 'r', *operands)} r *= (T){factor};")
    if suffix:
        yield function("frsqrt_rn", "float x", marker("rsqrt", "r", "x"), suffix="")
    both = marker("sin", "*s", "x") + marker("cos", "*c", "x")
    yield f'extern "C" __device__ void __nv_sincos{suffix}({real} x, {real}* s, {real}* c) {{ {both} }}'


# Libraries' headers must see the same macros as in the real build.
DEFINITIONS = "\n".join(
    ["#undef __CUDACC_RDC__", *_definitions("float", "f", "f32", "f"), *_definitions("double", "", "f64", "d"), ""]
)

_DEFINITION = re.compile(r"^\.visible \.func[^{;]*?\b(__nv_\w+)\([^{;]*\{.*?^\}\n", re.MULTILINE | re.DOTALL)


def may_apply(code: str) -> bool:
    """Whether a second build is worth its time."""
    names = "|".join([*_UNARY, *_BINARY, *_COMPOSED, "rsqrt", "__frsqrt_rn", "sincos", "complex"])
    return bool(re.search(rf"\b(__nv_)?({names})f?\b|{_FP8}", code))


def headers(code: str, folders: Iterable[Path]) -> dict[str, str]:
    """Before sm_89, NVIDIA's header converts 8-bit floats bit by bit. These use the instruction on any target."""
    found = (folder / name for folder in folders for name in _FP8_HEADERS if re.search(_FP8, code))
    texts = {path.name: path.read_text(encoding="utf-8", errors="replace") for path in found if path.is_file()}
    return {name: text.replace("(__CUDA_ARCH__ >= 890)", "1") for name, text in texts.items()}


def are_faithful(texts: Iterable[str]) -> bool:
    """False for source that could tell the two builds apart."""
    return not any(re.search(r"__CUDACC_RDC__|kernvet\.\w+\.f\d\d", text) for text in texts)


def without_definitions(ptx: str) -> str:
    """Drops our definitions, but for any that is still called."""
    rest = _DEFINITION.sub("", ptx)
    called = set(re.findall(r"\b(__nv_\w+),", rest))
    return _DEFINITION.sub(lambda match: match[0] if match[1] in called else "", ptx) if called else rest


def occur_in(ptx: str) -> bool:
    return bool(re.search(r"^[ \t]*kernvet\.|\bcvt\.[\w.]*\.e[45]m[23]x2\b", ptx, re.MULTILINE))

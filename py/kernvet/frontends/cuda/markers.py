"""Keeps each of libdevice's elementary functions as one instruction.

Inlined, `logf` is 40 instructions of bit tricks that no proof could read. With relocatable device
code, a definition of ours takes the place of libdevice's, and its body is a marker such as
`kernvet.log.f32`. Under --use_fast_math the compiler calls other routines, which stay as they are.
"""

import re
from collections.abc import Iterable

from kernvet.frontends import cuda_toolkit

# The source must see the same macros as in the real build.
OPTIONS = ("-rdc=true", "-U__CUDACC_RDC__")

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
# Each of the routines has an approximate instruction, a square root, or a polynomial with unround coefficients.
# But `fmod` of doubles has only 2^54, by which it scales subnormals.
_SIGN_OF_ROUTINE = re.compile(r"\.approx\.|\bsqrt\.|\b0d4350000000000000\b")
_UNROUND = re.compile(r"\b0[fd][0-9A-F]+(?<!00)\b")
_FEWEST_COEFFICIENTS = 3
_FP8 = re.compile(r"\b__nv_\w*fp8")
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


DEFINITIONS = "\n".join([*_definitions("float", "f", "f32", "f"), *_definitions("double", "", "f64", "d"), ""])


def may_apply(ptx: str) -> bool:
    """Whether a second build is worth its time."""
    return bool(_SIGN_OF_ROUTINE.search(ptx)) or len(set(_UNROUND.findall(ptx))) >= _FEWEST_COEFFICIENTS


def headers(texts: Iterable[str], arch: str) -> dict[str, str]:
    """Before sm_89, NVIDIA's header converts 8-bit floats bit by bit. These use the instruction on any target."""
    if not re.fullmatch(r"sm_(7.|8[0-8])", arch) or not any(map(_FP8.search, texts)):
        return {}
    folder = cuda_toolkit.nvcc().parents[1] / "include"
    found = {name: (folder / name).read_text(encoding="utf-8", errors="replace") for name in _FP8_HEADERS}
    return {name: text.replace("(__CUDA_ARCH__ >= 890)", "1") for name, text in found.items()}


def occur_in(ptx: str) -> bool:
    return bool(re.search(r"^[ \t]*kernvet\.|\bcvt\.[\w.]*\.e[45]m[23]x2\b", ptx, re.MULTILINE))

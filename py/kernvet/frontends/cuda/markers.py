"""Keeps each of libdevice's elementary functions as one instruction.

Inlined, `logf` is 40 instructions of bit tricks that no proof could read. With relocatable device
code, a definition of ours takes the place of libdevice's, and its body is a marker such as
`kernvet.log.f32`. Under --use_fast_math the compiler calls other routines, which stay as they are.
"""

import re
from collections.abc import Iterable

OPTIONS = ("--relocatable-device-code=true",)

_UNARY = (
    *("exp", "exp2", "expm1", "log", "log2", "log1p", "cbrt", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
_BINARY = {"pow": "pow", "atan2": "atan2", "fmod": "rem"}


def _definitions(real: str, suffix: str, ptx_type: str, register: str) -> Iterable[str]:
    def marker(op: str, result: str, *operands: str) -> str:
        slots = ", ".join(f"%{number}" for number in range(1 + len(operands)))
        inputs = ", ".join(f'"{register}"({operand})' for operand in operands)
        return f'asm("kernvet.{op}.{ptx_type} {slots};" : "={register}"({result}) : {inputs});'

    def function(name: str, parameters: str, body: str) -> str:
        return f'extern "C" __device__ {real} __nv_{name}{suffix}({parameters}) {{ {real} r; {body} return r; }}'

    # rsqrtf is a single instruction already.
    for name in _UNARY if suffix else (*_UNARY, "rsqrt"):
        yield function(name, f"{real} x", marker(name, "r", "x"))
    for name, op in _BINARY.items():
        yield function(name, f"{real} x, {real} y", marker(op, "r", "x", "y"))
    yield function("exp10", f"{real} x", marker("pow", "r", f"({real})10", "x"))
    yield function("log10", f"{real} x", f"{marker('log', 'r', 'x')} r *= ({real})0.43429448190325182765;")
    both = marker("sin", "*s", "x") + marker("cos", "*c", "x")
    yield f'extern "C" __device__ void __nv_sincos{suffix}({real} x, {real}* s, {real}* c) {{ {both} }}'


# Libraries' headers must see the same macros as in the real build.
DEFINITIONS = "\n".join(
    ["#undef __CUDACC_RDC__", *_definitions("float", "f", "f32", "f"), *_definitions("double", "", "f64", "d"), ""]
)

_DEFINITION = re.compile(r"^\.visible \.func[^{;]*?\b(__nv_\w+)\([^{;]*\{.*?^\}\n", re.MULTILINE | re.DOTALL)


def may_apply(code: str) -> bool:
    """Whether a second build is worth its time."""
    names = "|".join([*_UNARY, *_BINARY, "rsqrt", "exp10", "log10", "sincos", "complex"])
    return bool(re.search(rf"\b(__nv_)?({names})f?\b", code))


def are_faithful(texts: Iterable[str]) -> bool:
    """False for source that could tell the two builds apart."""
    return not any(re.search(r"__CUDACC_RDC__|kernvet\.\w+\.f\d\d", text) for text in texts)


def without_definitions(ptx: str) -> str:
    """Drops our definitions, but for any that is still called."""
    rest = _DEFINITION.sub("", ptx)
    called = set(re.findall(r"\b(__nv_\w+),", rest))
    return _DEFINITION.sub(lambda match: match[0] if match[1] in called else "", ptx) if called else rest


def occur_in(ptx: str) -> bool:
    return bool(re.search(r"^\s*kernvet\.", ptx, re.MULTILINE))

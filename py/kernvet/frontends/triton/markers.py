"""Keeps each of libdevice's elementary functions as one instruction, as `cuda.markers` does for CUDA.

Triton links its libraries in order, so a definition of ours takes the place of libdevice's.
"""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from kernvet.frontends.cuda.markers import occur_in
from kernvet.support.workers import scratch

__all__ = ["are_needed", "library", "occur_in"]

_UNARY = "exp exp2 expm1 log log2 log1p cbrt erf erfc sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
_BINARY = {"pow": "pow", "atan2": "atan2", "fmod": "rem"}
_NAMES = "|".join([*_UNARY.split(), *_BINARY, "log10", "exp10"])
# In f32, `tl.exp` and `tl.exp2` are one instruction already.
_USE = re.compile(rf'"__nv_(?:(?:{_NAMES})f?|rsqrt)"|math\.(?!exp2? )(?:{_NAMES}) |math\.\w+ .*f64|arith\.remf')


def are_needed(triton_ir: str) -> bool:
    return bool(_USE.search(triton_ir))


@contextlib.contextmanager
def library() -> Iterator[Path]:
    with scratch.folder() as folder:
        path = folder / "markers.ll"
        path.write_text("\n".join([*_definitions("float", "f", "f32", "f"), *_definitions("double", "", "f64", "d")]))
        yield path


def _definitions(real: str, suffix: str, ptx_type: str, register: str) -> Iterator[str]:
    def marker(op: str, *operands: str) -> str:
        slots = ", ".join(f"${number}" for number in range(1 + len(operands)))
        constraints = ",".join([f"={register}", *register * len(operands)])
        typed = ", ".join(f"{real} {operand}" for operand in operands)
        return f'call {real} asm "kernvet.{op}.{ptx_type} {slots};", "{constraints}"({typed}) nounwind memory(none)'

    def function(name: str, parameters: str, *steps: str) -> str:
        typed = ", ".join(f"{real} %{parameter}" for parameter in parameters)
        body = "".join(f"  %r{number} = {step}\n" for number, step in enumerate(steps))
        return f"define {real} @__nv_{name}{suffix}({typed}) alwaysinline {{\n{body}  ret {real} %r{len(steps) - 1}\n}}"

    for name in _UNARY.split() if suffix else [*_UNARY.split(), "rsqrt"]:
        yield function(name, "x", marker(name, "%x"))
    for name, op in _BINARY.items():
        yield function(name, "xy", marker(op, "%x", "%y"))
    yield function("exp10", "x", marker("pow", "10.0", "%x"))
    inverse_of_log_ten = "0x3FDBCB7B20000000" if suffix else "0x3FDBCB7B1526E50E"
    yield function("log10", "x", marker("log", "%x"), f"fmul {real} %r0, {inverse_of_log_ten}")

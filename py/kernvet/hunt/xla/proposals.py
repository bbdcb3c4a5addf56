"""HLO modules that a model writes."""

import re
import tempfile
from pathlib import Path

from kernvet import hlo
from kernvet.api import driver
from kernvet.hunt.models import Wasted
from kernvet.spec.declare import hlo_module
from kernvet.spec.errors import InputError
from kernvet.spec.settings import Deadline, Settings

FORMAT = """Answer with at most three small, valid HLO modules, each in a block of its own, like this:
```hlo
HloModule example
ENTRY main {
  x = f32[8] parameter(0)
  i = s32[] parameter(1)
  part = f32[4] dynamic-slice(x, i), dynamic_slice_sizes={4}
  ROOT y = f32[4] negate(part)
}
```
Inputs are generated for the parameters, extreme ones too. To fix an input, make it a constant."""

_MOST_MODULES = 3


def in_reply(reply: str) -> list[str]:
    pieces = (piece.partition("```")[0] for piece in re.split(r"(?m)^(?=[ \t]*HloModule\b)", reply)[1:])
    modules = [piece[: piece.rindex("}") + 1] + "\n" for piece in pieces if "}" in piece]
    if not modules:
        raise Wasted("the reply holds no HLO module")
    return modules[:_MOST_MODULES]


def summary(module: str) -> str:
    """Its opcodes, by which the proposer is reminded of it."""
    opcodes = dict.fromkeys(re.findall(r"[\]})] ([a-z][a-z0-9-]*)\(", module))
    return " ".join(opcode for opcode in opcodes if opcode not in ("parameter", "constant")) or "a module"


def parsed(text: str) -> hlo.Module:
    module = hlo.parse(text, "proposed.hlo")
    if any(instruction.opcode == "custom-call" for instruction in module.instructions):
        raise InputError("it holds a custom-call, which has no reference")
    return module


def fuzz(text: str, seed: int, strict: bool, seconds: float) -> str:
    """Runs in the sandbox, where the report's folders then lie."""
    parsed(text)
    out = Path(tempfile.mkdtemp())
    (out / "proposed.hlo").write_text(text)
    kernel = hlo_module(out / "proposed.hlo", strict=strict)
    return driver.drive(kernel, "fuzz", Settings(seed, deadline=Deadline.after(seconds), out=out)).to_json()

"""HLO modules that a model writes."""

import re
import tempfile
from pathlib import Path
from typing import Any

from kernvet import hlo
from kernvet.api import driver
from kernvet.hunt import forms
from kernvet.hunt.models import Wasted
from kernvet.spec.declare import hlo_module
from kernvet.spec.settings import Settings
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError

_INSTRUCTIONS = """Answer with JSON alone, with at most three small, valid HLO modules, like
{"modules": [{"entry": ["x = f32[8] parameter(0)", "i = s32[] parameter(1)", \
"part = f32[4] dynamic-slice(x, i), dynamic_slice_sizes={4}", "y = f32[4] negate(part)"], "computations": []}]}
`entry` lists the instructions, and the last is the root. `computations` has the text of those that they call.
Inputs are generated for the parameters, extreme ones too. To fix an input, make it a constant."""

_MOST_MODULES = 3
_TOKENS_PER_MODULE = 600
_TOKENS_PER_INSTRUCTION = 50
_TOKENS_PER_COMPUTATION = 300
_LONGEST_INSTRUCTION = 400


def _schema(tokens: int) -> forms.Schema:
    modules = max(1, min(_MOST_MODULES, tokens // _TOKENS_PER_MODULE))
    each = tokens // modules
    entry = forms.list_of(forms.string(min(_LONGEST_INSTRUCTION, each // 2)), each // _TOKENS_PER_INSTRUCTION, 2)
    called = forms.list_of(forms.string(each), each // _TOKENS_PER_COMPUTATION, 0)
    return forms.record(modules=forms.list_of(forms.record(entry=entry, computations=called), modules))


FORM = forms.ReplyFormat(_INSTRUCTIONS, _schema)


def in_reply(reply: str) -> list[str]:
    """From JSON, or as plain text."""
    modules = [_text_of(record) for record in forms.records_in(reply, "modules")]
    pieces = (piece.partition("```")[0] for piece in re.split(r"(?m)^(?=[ \t]*HloModule\b)", reply)[1:])
    modules = modules or [piece[: piece.rindex("}") + 1] + "\n" for piece in pieces if "}" in piece]
    if not modules:
        raise Wasted("the reply holds no HLO module")
    return modules[:_MOST_MODULES]


def _text_of(record: dict[str, Any]) -> str:
    entry, called = record.get("entry"), record.get("computations") or []
    if not (isinstance(entry, list) and isinstance(called, list)):
        raise Wasted("a module's `entry` or `computations` is not a list")
    return "\n".join(["HloModule proposed", *map(str, called), "ENTRY main {", *(f"  {line}" for line in entry), "}\n"])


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

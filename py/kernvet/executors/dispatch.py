"""Picks the way to run a program."""

from collections.abc import Mapping
from typing import cast

from kernvet.frontends.pairing import PairedReference
from kernvet.frontends.program import Composite, Program
from kernvet.spec.dtypes import Array
from kernvet.spec.errors import InputError, Unsupported
from kernvet.spec.kernel import Language
from kernvet.spec.settings import Deadline
from kernvet.values.domain import Value
from kernvet.values.exact import EXACT
from kernvet.values.outcome import Outcome

_DEVICES = ("gpu", "tpu")
_XLA_LANGUAGES = (Language.JAX, Language.HLO)


def execute(
    program: Program, inputs: Mapping[str, Array], deadline: Deadline, executor: str = "x86", variant: str = ""
) -> Outcome:
    """A crash or a hang is a fault in the Outcome."""
    if executor in _DEVICES:
        raise Unsupported(f"the {executor} executor is not available", remedy="Use the x86 executor.")
    if executor != "x86":
        raise InputError(f"there is no executor `{executor}`", remedy="Use x86.")
    if isinstance(program, PairedReference):
        theirs = cast(Mapping[str, Array], program.inner_inputs(EXACT, inputs))
        return program.outer_outcome(EXACT, inputs, execute(program.inner, theirs, deadline, executor, variant))
    if isinstance(program, Composite):

        def launch(part: Program, given: Mapping[str, Value]) -> Outcome:
            return execute(part, cast(Mapping[str, Array], given), deadline, executor, variant)

        return program.run(EXACT, inputs, launch)
    if program.kernel.language in _XLA_LANGUAGES:
        from kernvet.executors import xla

        return xla.execute(program, inputs, deadline, variant)
    if program.kernel.language == Language.CC:
        from kernvet.executors import native

        return native.execute(program, inputs, deadline, variant)
    return program.interpret(EXACT, inputs, deadline)


def variants(program: Program) -> tuple[str, ...]:
    """The compiler settings worth trying, the default ("") first."""
    if program.kernel.language in _XLA_LANGUAGES:
        from kernvet.executors import xla

        return xla.variants(program)
    if program.kernel.language == Language.CC:
        from kernvet.frontends.cc.native_objects import VARIANTS

        return tuple(VARIANTS)
    return ("",)

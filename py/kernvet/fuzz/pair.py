"""A kernel and its reference, and the ways to run either besides the real one."""

import contextlib
from collections.abc import Mapping
from functools import cached_property
from typing import cast

from kernvet.frontends.program import Program
from kernvet.frontends.table import runs_on_xla
from kernvet.fuzz.expectation import JUDGED_SHARE, Expectation, as_real, capped, expect
from kernvet.spec.dtypes import Array
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, KernvetError, Undecided, Unsupported
from kernvet.values.bounds import Bounds
from kernvet.values.bounds.accuracy import Accuracy
from kernvet.values.bounds.constants import LooseConstants, decay_rates
from kernvet.values.domain import Value
from kernvet.values.exact import EXACT


class Pair:
    def __init__(self, program: Program, reference: Program, accuracy: Accuracy, deadline: Deadline) -> None:
        self.program, self.reference, self.accuracy, self.deadline = program, reference, accuracy, deadline
        # XLA's result is compared with the module as written.
        self.is_self_check = reference is program
        # The cost so far of the runs that were made for a second opinion.
        self.work = 0
        self._last_exact: tuple[list[Array], dict[str, Array]] | None = None

    def bound(self, program: Program, inputs: Mapping[str, Array], cap: bool) -> Expectation:
        """Raises Undecided where an address or a loop is in doubt."""
        rates = self.rates if program is not self.reference else []
        domain = Bounds(self.accuracy) if self.is_self_check else LooseConstants(self.accuracy, rates)
        sound = expect(program, domain, inputs, self.deadline)
        return self.cap(sound, program, inputs) if cap and sound.judged_share < JUDGED_SHARE else sound

    def cap(self, sound: Expectation, program: Program, inputs: Mapping[str, Array]) -> Expectation:
        with contextlib.suppress(Undecided):
            return capped(sound, program, self.accuracy, inputs, self.deadline)
        return sound

    def attempt(self, program: Program, domain: Bounds, inputs: Mapping[str, Value]) -> Expectation | None:
        """None if the program cannot be followed in this domain."""
        try:
            return expect(program, domain, inputs, self.deadline)
        except (Undecided, Unsupported, InputError):
            self.deadline.check("bounding the errors")
            return None
        finally:
            self.work += 0 if self.is_self_check else domain.work

    def exact(self, inputs: Mapping[str, Array]) -> dict[str, Array] | None:
        """The reference's result as its own types round it, or None if it has none on these inputs."""
        if self._last_exact and list(map(id, self._last_exact[0])) == list(map(id, inputs.values())):
            return self._last_exact[1]
        try:
            outputs = self.reference.interpret(EXACT, inputs, self.deadline).outputs
        except (Undecided, Unsupported, InputError):
            self.deadline.check("running the reference")
            return None
        results = {}
        for buffer in self.program.case.outputs if outputs else ():
            value = outputs[buffer.name]
            value = as_real(value) if buffer.dtype.kind == "c" else EXACT.convert(value, buffer.dtype)
            results[buffer.name] = cast(Array, value)
        if results:
            self.remember_exact(inputs, results)
        return results or None

    def remember_exact(self, inputs: Mapping[str, Array], results: dict[str, Array]) -> None:
        """For the next call of `exact` on the same arrays."""
        self._last_exact = list(inputs.values()), results

    @cached_property
    def rates(self) -> list[float]:
        if self.is_self_check:
            return []
        scalars = (scalar.value for scalar in self.program.case.scalars if scalar.value is not None)
        return decay_rates([*scalars, *self.program.constants(), *self.reference.constants()])

    @cached_property
    def optimized(self) -> Program | None:
        """What XLA makes of the kernel."""
        if not runs_on_xla(self.program.kernel):
            return None
        from kernvet.executors import xla

        with contextlib.suppress(KernvetError):
            return xla.optimized(self.program, self.deadline)
        return None

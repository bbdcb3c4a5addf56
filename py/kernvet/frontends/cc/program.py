"""A C or C++ function at one choice of sizes."""

import contextlib
import dataclasses
from collections.abc import Mapping
from functools import cached_property

from kernvet.frontends.cc import native_objects, retarget, sanitizers, signature
from kernvet.frontends.cc.build import Build
from kernvet.frontends.program import Program
from kernvet.spec.case import Case
from kernvet.spec.kernel import Kernel
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Unsupported
from kernvet.values.domain import Domain, Value
from kernvet.values.outcome import Outcome
from kernvet.values.terms import Terms


class CcProgram(Program):
    def __init__(self, kernel: Kernel, case: Case) -> None:
        self.kernel = kernel
        self.case = case
        self.build = Build(kernel, case.sizes)
        self.signature = self.build.signature
        signature.check(self.signature, case, self.build.place)

    @cached_property
    def _as_ptx(self) -> Program:
        return self._launching(retarget.to_ptx(self.build))

    def _launching(self, text: str) -> Program:
        from kernvet.frontends.ptx.program import PtxProgram, parse

        module = parse(text, f"{self.kernel.name}.ptx")
        case = dataclasses.replace(self.case, parameters=signature.as_passed(self.signature, self.case))
        return PtxProgram(self.kernel, case, module, retarget.ENTRY)

    def interpret(self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        outcome = self._as_ptx.interpret(domain, inputs, deadline)
        # The checks have a build of their own, so that they leave the terms of the outputs as they are.
        if isinstance(domain, Terms) and self._is_sanitized and not outcome.faults:
            text = retarget.to_ptx(self.build, sanitized=True)
            if "__ubsan_handle_" in text:
                checked = self._launching(text).interpret(domain, inputs, deadline)
                outcome.faults += checked.faults
                outcome.hazards += [each for each in checked.hazards if each.fault.kind == Kind.UNDEFINED_VALUE]
                for fault in (*outcome.faults, *(each.fault for each in outcome.hazards)):
                    fault.message = sanitizers.MEANINGS.get(sanitizers.check_of(fault.message), fault.message)
        return outcome

    @property
    def _is_sanitized(self) -> bool:
        return sanitizers.SWITCHED_OFF not in self.kernel.copts

    def constants(self) -> tuple[float, ...]:
        try:
            return self._as_ptx.constants()
        except Unsupported:
            return ()

    def precompile(self) -> None:
        native_objects.precompile(self.build)
        with contextlib.suppress(Unsupported):
            retarget.to_ptx(self.build)
            if self._is_sanitized:
                retarget.to_ptx(self.build, sanitized=True)

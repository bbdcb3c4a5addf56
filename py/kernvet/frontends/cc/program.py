"""A C or C++ function at one choice of sizes."""

import contextlib
import dataclasses
from collections.abc import Mapping
from functools import cached_property

from kernvet.frontends.cc import native_objects, retarget, signature
from kernvet.frontends.cc.build import Build
from kernvet.frontends.program import Program
from kernvet.spec.case import Case
from kernvet.spec.errors import Unsupported
from kernvet.spec.kernel import Kernel
from kernvet.spec.settings import Deadline
from kernvet.values.domain import Domain, Value
from kernvet.values.outcome import Outcome


class CcProgram(Program):
    def __init__(self, kernel: Kernel, case: Case) -> None:
        self.kernel = kernel
        self.case = case
        self.build = Build(kernel, case.sizes)
        self.signature = self.build.signature
        signature.check(self.signature, case, self.build.place)

    @cached_property
    def _as_ptx(self) -> Program:
        from kernvet.frontends.ptx import PtxProgram, parse

        module = parse(retarget.to_ptx(self.build), f"{self.kernel.name}.ptx")
        case = dataclasses.replace(self.case, parameters=signature.as_passed(self.signature, self.case))
        return PtxProgram(self.kernel, case, module, retarget.ENTRY)

    def interpret(self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        return self._as_ptx.interpret(domain, inputs, deadline)

    def constants(self) -> tuple[float, ...]:
        try:
            return self._as_ptx.constants()
        except Unsupported:
            return ()

    def precompile(self) -> None:
        native_objects.precompile(self.build)
        with contextlib.suppress(Unsupported):
            retarget.to_ptx(self.build)

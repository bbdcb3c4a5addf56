"""Programs that the PTX interpreter runs, and the front end for ready-made PTX."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache

from kernvet import ptx
from kernvet.frontends import symbols
from kernvet.frontends.program import Program
from kernvet.frontends.ptx import ptxas, routines
from kernvet.frontends.sources import entry_at
from kernvet.ptx.cfg.features import features_of
from kernvet.ptx.simt.cluster_launch import in_clusters
from kernvet.spec.case import Case
from kernvet.spec.kernel import Kernel
from kernvet.support.deadlines import Deadline
from kernvet.support.text import read_source, shown
from kernvet.values.domain import Domain, Value
from kernvet.values.exact import EXACT, Exact
from kernvet.values.outcome import Outcome

# Most kernels compile to the same text at every size.
parse = lru_cache(maxsize=16)(ptx.parse)


class PtxProgram(Program):
    """`marked` gives the same program with elementary functions as single instructions, if there is one."""

    # Whether the launch has all blocks resident at once, and whether it may begin before the one before it has ended.
    is_cooperative = False
    starts_early = False

    def __init__(
        self, kernel: Kernel, case: Case, module: ptx.Module, entry: str, marked: Callable[[], str | None] | None = None
    ) -> None:
        module = in_clusters(module, entry, case.cluster)
        ptx.check_launch(module, entry, case)
        self.kernel = kernel
        self.case = case
        self.module = module
        self.entry = entry
        self._marked = marked

    @cached_property
    def _for_reasoning(self) -> ptx.Module:
        text = self._marked and self._marked()
        if not text:
            return routines.with_markers(self.module, self.entry)
        return in_clusters(parse(text, f"{self.kernel.name}.ptx"), self.entry, self.case.cluster)

    def interpret(self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        module = self.module if isinstance(domain, Exact) else self._for_reasoning
        return ptx.launch(
            module, self.entry, self.case, inputs, domain, deadline, for_reasoning=lambda: self._for_reasoning
        )

    @property
    def may_depend_on_order(self) -> bool:
        return features_of(self.module, self.entry).may_depend_on_order

    def run_unchecked(self, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        """The same bits as a real run, but only the faults that would stop a GPU too."""
        return ptx.launch(self.module, self.entry, self.case, inputs, EXACT, deadline, diagnose=False)

    def contractions(self) -> list["PtxProgram"]:
        """What else ptxas may make of the program, by fusing multiplications with additions."""
        return [
            PtxProgram(self.kernel, self.case, each, self.entry) for each in ptx.contracted(self.module, self.entry)
        ]

    def constants(self) -> tuple[float, ...]:
        # The marked build leaves out the coefficients of library routines, which tell nothing.
        return tuple(self._for_reasoning.constants(self.entry))

    def precompile(self) -> None:
        if self._marked:
            self._marked()


def load(kernel: Kernel, case: Case) -> PtxProgram:
    assert kernel.src is not None
    module = parse(read_source(kernel.src), shown(kernel.src))
    kernels = [name for name, function in module.functions.items() if function.is_entry]
    wanted = entry_at(kernel, case.sizes)
    entry = wanted if wanted in module.functions else symbols.choose(wanted, kernels, shown(kernel.src))
    program = PtxProgram(kernel, case, module, entry)
    # What it only declares, such as libdevice's routines, is linked in later.
    is_whole = all(function.body is not None for function in module.functions.values())
    ptxas.check(module, entry, case, () if is_whole else ("--compile-only",))
    return program

"""Picks the front end for a kernel, importing only the one that is needed."""

from collections.abc import Iterator
from dataclasses import replace

from kernvet.frontends.jax import platforms
from kernvet.frontends.jax.arguments import TRACING
from kernvet.frontends.nvcc_options import TARGET_SIZE, options_of
from kernvet.frontends.pairing import PairedReference, pair
from kernvet.frontends.program import Program
from kernvet.frontends.table import FRONT_ENDS, Runner, imported, runner_of, runs_on_xla
from kernvet.spec import sizes
from kernvet.spec.case import Case
from kernvet.spec.folding import folded
from kernvet.spec.kernel import Kernel, Language
from kernvet.support.errors import InputError, Undecided


def configured(kernel: Kernel) -> Kernel:
    """With the configs that its source declares, as @triton.autotune does. Sizes mean a case only with those."""
    function = FRONT_ENDS[kernel.language].configured
    return imported(function)(kernel) if function else kernel


def cases(kernel: Kernel, seed: int = 0) -> list[Case]:
    function = FRONT_ENDS[kernel.language].cases
    return imported(function)(kernel, seed) if function else sizes.cases(_at_each_target(kernel), seed)


def _at_each_target(kernel: Kernel) -> Kernel:
    """CUDA that is compiled for several GPUs has a case for each, as its code may differ between them."""
    targets = tuple(dict.fromkeys(_several_targets(kernel)))
    grids = ({**grid, TARGET_SIZE: grid.get(TARGET_SIZE, targets)} for grid in kernel.sizes or ({},))
    return replace(kernel, sizes=tuple(grids)) if targets else kernel


def _several_targets(kernel: Kernel) -> Iterator[str]:
    if kernel.language is Language.CUDA and len(targets := options_of(kernel, {}).targets) > 1:
        yield from targets
    for step in kernel.steps:
        yield from _several_targets(step.kernel)


def load(kernel: Kernel, case: Case, fold: bool = True) -> Program:
    """Use the program's own `case` afterwards: an HLO module's comes from its signature, and huge buffers fold."""
    if fold and runner_of(kernel) is Runner.PTX:
        case = folded(case)
    program: Program = imported(FRONT_ENDS[kernel.language].load)(kernel, case)
    return program


def load_reference(program: Program) -> Program | None:
    """The reference at the same sizes and scalars, taking and giving the kernel's names and shapes."""
    reference = program.kernel.reference
    if reference is None:
        return None
    huge = [buffer.whole for buffer in program.case.buffers if buffer.whole]
    if huge and runner_of(reference) is not Runner.PTX:
        message = f"`{huge[0].name}` has {huge[0].size:,} cells, too many for a reference that is not a GPU kernel"
        raise Undecided(message, remedy="Declare with `strides` just the cells that the kernel uses.")
    if reference.language is Language.TORCH:
        loaded: Program = imported("pytorch.program:load_as_reference")(reference, program)
        return loaded
    if program.kernel.grad:
        raise InputError("gradients need a reference in PyTorch", "grad", "Declare it with `torch_kernel`.")
    if runs_on_xla(reference):
        from kernvet.frontends import numpy_reference
        from kernvet.frontends.hlo import modules

        # It is only ever interpreted, and the interpreter knows the CPU's library calls.
        try:
            with platforms.of_executor("x86"):
                return modules.load_as_reference(reference, program.case, program.kernel.bind)
        except InputError as error:
            if TRACING not in error.message or (in_numpy := numpy_reference.load(reference, program)) is None:
                raise
            return in_numpy
    if as_reference := FRONT_ENDS[reference.language].as_reference:
        reference = imported(as_reference)(reference)
    pairing = pair(program.kernel, program.case, configured(reference))
    return PairedReference(load(reference, pairing.case, fold=False), program.case, pairing)


def precompile(kernel: Kernel, case: Case) -> None:
    """Produces every artifact that the tests of this case will want, and so checks the declaration."""
    program = load(kernel, case)
    program.precompile()
    if reference := load_reference(program):
        reference.precompile()

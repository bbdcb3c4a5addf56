"""Names the pass or the fusion behind a fault, and a flag that avoids it."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from kernvet import hlo
from kernvet.compilers import xla_inputs
from kernvet.compilers.isolation.example import Example, Failure, Probe
from kernvet.compilers.isolation.kernels import Kernel, obstacle
from kernvet.executors import xla, xla_variants
from kernvet.executors.xla_bisection import bisect_passes
from kernvet.frontends.hlo.program import HloProgram
from kernvet.fuzz.expectation import as_real
from kernvet.fuzz.inputs import InputSource
from kernvet.fuzz.trial import Trial
from kernvet.hlo import neighbours, survey
from kernvet.hlo.opcodes import ELEMENTWISE
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.support.errors import KernvetError, Undecided
from kernvet.values.exact import EXACT

# They change no number, so the blame goes to what they read.
_ONLY_RELABEL = frozenset({"reshape", "bitcast", "copy", "get-tuple-element", "tuple"})
NOT_STRUCTURE = frozenset({*_ONLY_RELABEL, "parameter", "constant", "broadcast", "iota"})
PER_ELEMENT = frozenset({*ELEMENTWISE, "convert", "compare", "select", "clamp"})
_MOST_FUSIONS_TRIED = 12
_MOST_TRIED_ON_THE_WHOLE = 2
_MOST_PASSES_DISABLED = 3
_LAST_RESORT = "no_libraries no_fusion no_simplifier unoptimized_code"


def faulty_pass(example: Example, finding: Finding, probe: Probe, stages: Sequence[xla.Stage]) -> str:
    """The first pass after which the module, interpreted, has a wrong result. Empty if the optimised one is right."""
    expectation = Trial(example.program, None, probe.deadline).expectation(example.inputs, thorough=True)
    if isinstance(expectation, Undecided) or finding.buffer not in expectation.outputs:
        return ""

    def is_wrong(program: HloProgram) -> bool:
        outputs = program.interpret(EXACT, example.inputs, probe.deadline).outputs
        if not outputs:
            return True
        inside = expectation.outputs[finding.buffer].contains(cast(Array, as_real(outputs[finding.buffer])))
        return not np.all(inside[tuple(finding.index)])

    with contextlib.suppress(KernvetError):
        if (found := bisect_passes(stages, is_wrong)) and len(found.passes) == 1:
            return found.passes[0]
    return ""


def faulty_kernel(whole: Example, origins: set[str], probe: Probe) -> tuple[Kernel, Example, Finding] | None:
    """A step of the optimised module that is wrong when it runs alone. Those made from `origins` are tried first."""
    optimized = xla.scheduled(whole.program, probe.deadline, probe.variant).module
    reference, at_top = Example(optimized, whole.arrays), set(optimized.entry.instructions)
    kernels = [Kernel(step) for step in survey.steps(optimized.entry) if not obstacle(step)]
    kernels.sort(key=lambda kernel: -len(kernel.origins & origins))
    for kernel in kernels[: _MOST_FUSIONS_TRIED if origins else None]:
        probe.deadline.check("trying each fusion")
        examples = [kernel.on_values_of(reference, probe.deadline)] if kernel.step in at_top else _drawn(kernel)
        for example in examples:
            if finding := probe(example):
                kernel.neighbours = neighbours.around(optimized, kernel.step.name)
                return kernel, example, finding
    return None


def _drawn(kernel: Kernel) -> Iterator[Example]:
    source = InputSource(kernel.program)
    for number, distribution in enumerate(xla_inputs.FOR_A_FUSION):
        if (inputs := source.draw(distribution, number)) is not None:
            yield Example(kernel.module, kernel.program.arrays(inputs), lambda _: kernel.program)


def avoiding_flag(failure: Failure, small: Example, probe: Probe, blamed: str) -> tuple[str, bool | None]:
    """As XLA_FLAGS takes it, and whether it also cures the module that failed, if there was time to try.

    `blamed` is a pass, or empty.
    """
    cures: list[str] = []
    for change in _changes(small, probe, blamed):
        variant = f"{failure.variant} {change}".strip()
        if not xla.compiles(small.program, variant, probe.deadline):
            continue
        if not probe.is_cured(small.program, small.inputs, variant):
            continue
        cures.append(xla_variants.flags_of(variant))
        if not xla.is_affordable(failure.program, variant):
            return cures[-1], None
        try:
            if probe.is_cured(failure.program, failure.inputs, variant):
                return cures[-1], True
        except KernvetError:
            return cures[-1], None
        if len(cures) == _MOST_TRIED_ON_THE_WHOLE:
            break
    return (cures[0] if cures else ""), False


def _changes(small: Example, probe: Probe, blamed: str) -> Iterator[str]:
    """The likeliest and least harmful first."""
    passes = [blamed] if blamed else []
    while 0 < len(passes) <= _MOST_PASSES_DISABLED:
        yield (change := xla_variants.without_pass(",".join(passes)))
        # Another pass may rest on the same analysis, and make the same mistake.
        variant = f"{probe.variant} {change}".strip()
        finding = xla.compiles(small.program, variant, probe.deadline) and probe.shows(
            small.program, small.inputs, variant
        )
        stages = xla.after_each_pass(small.program, probe.deadline, variant) if finding else []
        if not finding or (following := faulty_pass(small, finding, probe, stages)) in ("", *passes):
            break
        passes.append(following)
    names = (name for name in xla.variants(small.program) if xla_variants.options_of(name))
    yield from sorted(names, key=lambda name: name != "no_libraries")
    if not probe.is_crash:
        stages = xla.after_each_pass(small.program, probe.deadline, probe.variant)
        yield from map(xla_variants.without_pass, dict.fromkeys(stage.name for stage in stages[1:-1]))
        yield _LAST_RESORT


def culprit(module: hlo.Module) -> hlo.Instruction:
    """In a module that cannot be shrunk further, the first instruction whose value is wrong."""
    instruction = module.entry.root
    while instruction.opcode in (*_ONLY_RELABEL, "fusion") and instruction.operands:
        before = instruction.body.root if instruction.opcode == "fusion" else instruction.operands[0]
        if before.opcode in ("parameter", "constant"):
            break
        instruction = before
    return instruction


def is_telling(earlier: hlo.Instruction, user: hlo.Instruction) -> bool:
    """Whether a rewrite of `user` is likely to have looked at it."""
    return earlier.opcode not in NOT_STRUCTURE and (user.opcode in PER_ELEMENT or earlier.opcode not in PER_ELEMENT)


def cause(where: str, module: hlo.Module, is_a_pass: bool) -> str:
    """Words that are the same for every program with this fault, as far as its shape can tell."""
    instruction = culprit(module)
    if not is_a_pass:
        context = {each.opcode for each in module.instructions} & {"dot", "convolution"}
    elif instruction.opcode == "while" or where == "constant_folding":
        context = set()
    else:
        context = {operand.opcode for operand in instruction.operands if is_telling(operand, instruction)}
    return " ".join([where, instruction.opcode, *sorted(context - ({instruction.opcode} if not is_a_pass else set()))])

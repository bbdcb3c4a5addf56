"""A PyTorch function's cases: its sizes and layouts, its autotuners' configs, and one with no gradients."""

from dataclasses import replace

import numpy as np

from kernvet.frontends import supplied
from kernvet.frontends.pytorch import program
from kernvet.frontends.pytorch.request import COMBINED, CONFIG, CONFIGS, GRAD, LAYOUT, Answer
from kernvet.spec import sizes
from kernvet.spec.case import ONLY_CASE, Case
from kernvet.spec.kernel import Kernel
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, KernvetError

# Beyond this many configs, each variation of a case takes the next one in turn.
_MOST_FOR_VARIATIONS = 4


def cases(kernel: Kernel, seed: int) -> list[Case]:
    """A layout that the function or its reference refuses has none."""
    found, declared = [], sizes.cases(kernel, seed)
    takes_probes, reference = False, kernel.reference
    for at, case in enumerate([*declared, *(_with(case, {GRAD: 0}) for case in declared[: bool(kernel.grad)])]):
        is_relaid = case.sizes.get(LAYOUT, "given") != "given"
        try:
            loaded = program.load(kernel, case)
            count, is_combined = _probed(kernel, loaded).config_cases
            if (
                str(case.sizes.get(LAYOUT)).endswith("_broadcast")
                and reference
                and reference.language is kernel.language
            ):
                _probed(kernel, program.load_as_reference(reference, loaded))
            takes_probes = True
        except KernvetError as error:
            if takes_probes and isinstance(error, InputError) and is_relaid:
                continue
            count, is_combined = 1, True
        takes_turns = (is_relaid or at >= len(declared)) and count > _MOST_FOR_VARIATIONS
        numbers, about = [at % count] if takes_turns else range(count), {CONFIGS: count, COMBINED: int(is_combined)}
        found += [_with(case, {CONFIG: number + 1}, about) for number in numbers] if count > 1 else [case]
    return found


def _with(case: Case, named: dict[str, int], unnamed: dict[str, int] | None = None) -> Case:
    words = [*([] if case.name == ONLY_CASE else [case.name]), *(f"{name}={value}" for name, value in named.items())]
    return replace(case, name=" ".join(words), sizes={**case.sizes, **named, **(unnamed or {})})


def _probed(kernel: Kernel, loaded: program.TorchProgram) -> Answer:
    plain, fixed = supplied.plain(loaded.case), supplied.from_function(kernel, loaded.case, np.random.default_rng(0))
    try:
        return loaded.ask(plain | fixed, False, Deadline())
    except InputError:
        return loaded.ask({name: np.ones_like(value) for name, value in plain.items()} | fixed, False, Deadline())

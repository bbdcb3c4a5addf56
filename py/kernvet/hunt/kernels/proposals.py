"""New tests of a kernel: sizes near the declared ones, and the sizes and inputs that a model asks for."""

import contextlib
import itertools
import json
import math
import random
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from kernvet import frontends
from kernvet.frontends import supplied
from kernvet.hunt.kernels.running import at_sizes
from kernvet.spec import dtypes
from kernvet.spec.case import Case
from kernvet.spec.dtypes import Array
from kernvet.spec.kernel import Kernel
from kernvet.support.errors import InputError, KernvetError
from kernvet.support.files import write_atomically
from kernvet.support.text import abridged

_CELLS_ALWAYS_ALLOWED = 1 << 20
GROWTH_ALLOWED = 8

Sizes = dict[str, int | float | str]


@dataclass(frozen=True)
class Proposal:
    sizes: Sizes
    inputs: Mapping[str, list[Any]] = field(default_factory=dict)

    def __str__(self) -> str:
        words = [f"{name}={value}" for name, value in (*self.sizes.items(), *self.inputs.items())]
        return abridged(" ".join(words), 120) or "new inputs"


def declared_sizes(kernel: Kernel, case: Case) -> Sizes:
    return {name: case.sizes[name] for grid in kernel.sizes for name in grid if name in case.sizes}


def is_declared(kernel: Kernel, sizes: Sizes) -> bool:
    grids = kernel.sizes or ({},)
    return any(all(sizes.get(name) in each or _is_derived(each) for name, each in grid.items()) for grid in grids)


def _is_derived(choices: Any) -> bool:
    return not isinstance(choices, range) and any(isinstance(choice, str) for choice in choices)


def declaration(kernel: Kernel) -> str:
    """For a model to read."""
    sizes = [
        {name: f"{each[0]}..{each[-1]}" if type(each) is range else each for name, each in grid.items()}
        for grid in kernel.sizes
    ]
    fields = {name: getattr(kernel, name) for name in ("entry", "args", "grid", "block", "let", "assume")}
    fields |= {"sizes": sizes, "reference": kernel.reference and kernel.reference.name}
    return "\n".join(f"{name} = {json.dumps(value)}" for name, value in fields.items() if value)


def between_declared(kernel: Kernel, rng: random.Random) -> Sizes:
    """Keeps to what the listed sizes have in common, so that a kernel is not blamed for sizes that it never claimed."""
    grid = rng.choice(kernel.sizes or ({},))
    sizes: Sizes = {name: rng.choice(choices) for name, choices in grid.items()}
    options = {name: _between(choices) for name, choices in grid.items() if not isinstance(choices, range)}
    if names := [name for name, values in options.items() if values]:
        name = rng.choice(names)
        sizes[name] = rng.choice(options[name])
    return sizes


def _between(choices: tuple[int | float | str, ...]) -> list[int]:
    listed = [choice for choice in choices if isinstance(choice, int) and choice > 0]
    if len(listed) < max(2, len(choices)):
        return []
    powers = [1 << exponent for exponent in range(max(listed).bit_length())]
    step = math.gcd(*listed)
    telling = {power * times + shift for power in powers for times in (1, 3) for shift in (-step, 0, step)}
    pool = powers if set(listed) <= set(powers) else telling
    return sorted(
        value for value in pool if min(listed) < value < max(listed) and not value % step and value not in listed
    )


def alignments(kernel: Kernel, failing: Sizes) -> dict[str, int]:
    """For each whole size, the largest power of two that divides its failing value and all of its declared ones."""
    found = {}
    for name, value in failing.items():
        values = [value, *(choice for grid in kernel.sizes for choice in grid.get(name, ())[:64])]
        if {*map(type, values)} == {int} and (divisor := math.gcd(*map(int, values))):
            found[name] = divisor & -divisor
    return found


def around(kernel: Kernel, failing: Sizes) -> Iterator[Sizes]:
    """One size at a time is moved: by its alignment, by one, and so as to keep its remainder. The sizes take turns."""
    moves = []
    for name, step in alignments(kernel, failing).items():
        value = int(failing[name])
        shifts = (-step, -1, 2 * step, step, -2 * step, 1, 2 * value, -(value // 2 // step * step))
        moved = ({**failing, name: value + shift} for shift in dict.fromkeys(shifts) if shift and value + shift > 0)
        moves.append([each for each in moved if not is_declared(kernel, each)])
    yield from filter(None, itertools.chain(*itertools.zip_longest(*moves)))


def with_lengths_as_sizes(kernel: Kernel) -> Kernel:
    """Makes `x: in f32[1000]` and `n: s32 = 1000` into a size, if every buffer's length is a scalar's value."""
    if kernel.sizes or kernel.steps or kernel.inputs or not kernel.args:
        return kernel
    scalars = [match.groups() for text in kernel.args if (match := re.fullmatch(r"(\w+): *[su]\d+ *= *(\d+)", text))]
    names = {value: name for name, value in scalars}
    lengths = {
        word.strip() for text in kernel.args for shape in re.findall(r"\[(.*?)\]", text) for word in shape.split(",")
    }
    if not lengths or len(names) < len(scalars) or not lengths <= names.keys() or "1" in lengths:
        return kernel

    def lifted(each: Kernel) -> Kernel:
        pattern = rf"(?<![\w.])({'|'.join(lengths)})(?![\w.])"
        args = each.args and tuple(re.sub(pattern, lambda match: names[match[0]], text) for text in each.args)
        return replace(each, args=args, sizes=({names[length]: (int(length),) for length in sorted(lengths)},))

    reference = kernel.reference
    return replace(lifted(kernel), reference=lifted(reference) if reference and reference.args else reference)


def prepared(kernel: Kernel, proposal: Proposal, folder: Path) -> tuple[Sizes, tuple[Path, ...]]:
    """Whole sizes and a corpus. Raises InputError for a test that the declaration rules out."""
    cases = frontends.cases(kernel)
    sizes = declared_sizes(kernel, cases[-1])
    for name, value in proposal.sizes.items():
        listed = [choice for grid in kernel.sizes for choice in grid.get(name, ())[:64]]
        if not listed:
            raise InputError(f"there is no size `{name}`")
        if value not in listed and not (type(value) is int and 0 < value < 1 << 62 and type(sizes.get(name)) is int):
            raise InputError(f"`{name}` cannot be {value!r}")
    sizes |= proposal.sizes
    case = frontends.cases(at_sizes(kernel, sizes))[0]
    if _cells(case) > max(_CELLS_ALWAYS_ALLOWED, GROWTH_ALLOWED * max(map(_cells, cases))):
        raise InputError(f"its buffers have {_cells(case):,} cells, far more than any declared size")
    if not proposal.inputs:
        return sizes, ()
    write_atomically(folder / "proposed.npz", supplied.to_npz(_arrays(kernel, case, proposal.inputs)))
    return sizes, (folder / "proposed.npz",)


def _cells(case: Case) -> int:
    return max(sum(buffer.size for buffer in case.buffers), math.prod((*case.grid, *case.block)))


def _arrays(kernel: Kernel, case: Case, inputs: Mapping[str, list[Any]]) -> dict[str, Array]:
    arguments, arrays = {argument.name: argument for argument in case.inputs}, {}
    with contextlib.suppress(KernvetError):
        for name in supplied.from_function(kernel, case, np.random.default_rng(0)):
            del arguments[name]  # It has a structure that only the user's function knows.
    for name, values in inputs.items():
        if name not in arguments:
            raise InputError(f"`{name}` is not an input that a test may choose")
        dtype, shape = arguments[name].dtype, supplied.shape_of(arguments[name])
        if math.prod(shape) > _CELLS_ALWAYS_ALLOWED * GROWTH_ALLOWED:
            raise InputError(f"`{name}` is too large to fill")
        try:
            with np.errstate(all="ignore"):
                given = np.array(values, np.float64 if dtypes.is_float(dtype) else dtype).astype(dtype)
            arrays[name] = np.resize(given, shape)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"the values for `{name}` are not {dtypes.name_of(dtype)}") from None
    return arrays

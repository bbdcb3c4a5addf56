"""Runs a form on the GPU and in the PTX executor, and says where they differ."""

from functools import cache

import numpy as np

from kernvet.executors.devices.cuda_driver import Launch, Parameter
from kernvet.executors.devices.cuda_launches import call
from support import forms, matrix_forms
from support.recordings import run_form

_LANES = 256


@cache
def all_forms():
    return {form.name: form for form in (*forms.scalar_forms(), *matrix_forms.matrix_forms())}


@cache
def operands_of(sources, seed):
    is_matrix = "/" in sources[0]
    return matrix_forms.matrix_operands(sources, seed) if is_matrix else forms.scalar_operands(sources, _LANES, seed)


def on_gpu(form, operands):
    """`operands` and what is returned are u64 arrays [operand, lane]."""
    lanes = operands.shape[1]
    image = np.concatenate([operands, np.zeros((len(form.results), lanes), np.uint64)])
    pointers = tuple(Parameter(np.uint64(offset).tobytes(), (0,)) for offset in (0, operands.nbytes))
    launch = Launch(form.module().text, "form", (1, 1, 1), (lanes, 1, 1), 0, pointers, ())
    after = call("run", launch, image.ravel().view(np.uint8), seconds=300)
    return after.view(np.uint64).reshape(image.shape)[len(operands) :]


def difference(form, operands, on_hardware):
    """Empty if the executor gives the same bits."""
    ours = run_form(form.module(), "form", operands, len(form.results))
    if not len(lanes := np.flatnonzero((ours != on_hardware).any(axis=0))):
        return ""
    given, theirs, own = (" ".join(map(hex, rows[:, lanes[0]])) for rows in (operands, on_hardware, ours))
    return f"{len(lanes)} of {operands.shape[1]} lanes. From {given} the GPU gives {theirs}, and kernvet {own}"

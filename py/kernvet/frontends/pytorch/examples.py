"""From example tensors and numbers to a declaration."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from kernvet.frontends.pytorch import worker
from kernvet.frontends.pytorch.request import LAYOUT
from kernvet.spec.dtypes import Array, is_float
from kernvet.spec.kernel import Kernel


def attributes_of(kernel: Kernel, example: Sequence[Any]) -> dict[str, Any]:
    reference = kernel.reference if kernel.reference and kernel.reference.language is kernel.language else None
    sources = worker.source_of(kernel), reference and worker.source_of(reference)
    found = worker.ask(kernel, "describing:describe", *sources, example, bool(kernel.grad))
    own = {name: lengths[:1] for name, lengths in found.lengths.items()}
    sizes = [{LAYOUT: ["given", *found.layouts], **own}]
    sizes += [{LAYOUT: ["resized"], **own, name: lengths[1:]} for name, lengths in found.lengths.items()]
    return {"args": found.args, "sizes": sizes} | fixed_integers(kernel, found.values)


def fixed_integers(kernel: Kernel, example: dict[str, Array]) -> dict[str, Any]:
    """Integers keep their values, since offsets and tables have a structure that random ones would lack."""
    integers = {name: values for name, values in example.items() if not is_float(values.dtype)}
    return {"inputs": partial(_fixed, integers)} if integers and not kernel.inputs else {}


def _fixed(values: dict[str, Array], rng: np.random.Generator, **sizes: object) -> dict[str, Array]:
    return values

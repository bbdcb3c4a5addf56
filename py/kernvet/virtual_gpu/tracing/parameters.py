"""Ties two modules' parameters together, so that they can be inputs like any other."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from kernvet.frontends.pytorch.conversions import as_tensor, numpy_type
from kernvet.frontends.pytorch.request import Tie
from kernvet.spec.case import Buffer, Role
from kernvet.support.errors import Undecided
from kernvet.virtual_gpu.tracing.arrays import values_of

Tensors = dict[str, torch.Tensor]
# What a norm updates in training. Any other state that outlives a call is a fault, and so is never reset.
_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")
# The same random numbers, scaled to a slightly different range.
_OTHER_INITIALISER = 0.05


def ties(module: torch.nn.Module, reference: torch.nn.Module, place: str) -> list[Tie]:
    """Those of the reference's parameters and running statistics that can take any values."""
    ours, theirs = _tensors(module), _tensors(reference)
    free = {name: each for name, each in theirs.items() if _is_free(reference, name, each)}
    partners = _partners(ours, free)
    spare = [
        each
        for name, each in ours.items()
        if name not in partners.values() and not _is_statistic(name) and each.is_floating_point()
        if not any(_is_equal(each, constant) for other, constant in theirs.items() if other not in free)
    ]
    if spare:
        # A tensor that the module has to itself may be a parameter in another form, which would not follow.
        _require_values(ours, free, place)
        return []
    trained = {name: each for name, each in free.items() if name in partners or not _is_statistic(name)}
    return [
        Tie(_as_buffer(name, ours[partners[name]] if name in partners else each), partners.get(name), name)
        for name, each in trained.items()
    ]


def _tensors(module: torch.nn.Module) -> Tensors:
    """Also those that are plain attributes. One with several names has the first."""
    found = {**dict(module.named_parameters()), **dict(module.named_buffers())}
    for prefix, part in module.named_modules():
        for name, value in vars(part).items():
            members = value.values() if isinstance(value, dict) else value
            for at, each in enumerate(members if isinstance(value, list | tuple | dict) else [value]):
                if torch.is_tensor(each) and not any(each is other for other in found.values()):
                    found[f"{prefix}.{name}".lstrip(".") + f"[{at}]" * (each is not value)] = each
    return found


def _is_statistic(name: str) -> bool:
    return name.endswith(_STATISTICS)


def _is_free(module: torch.nn.Module, name: str, tensor: torch.Tensor) -> bool:
    is_learnt = module.training if _is_statistic(name) else isinstance(tensor, torch.nn.Parameter)
    return is_learnt and tensor.is_floating_point() and tensor.numel() > 0


def _partners(ours: Tensors, theirs: Tensors) -> dict[str, str]:
    """By name, and then by values. Each step pairs only what it leaves in no doubt."""
    rules: tuple[Callable[[str, str], bool], ...] = (
        lambda own, other: own == other and not _is_permuted(ours[own], theirs[other]),
        lambda own, other: _is_equal(ours[own], theirs[other]) and own.endswith(other.rpartition(".")[2]),
        lambda own, other: _is_equal(ours[own], theirs[other]),
        lambda own, other: ours[own].cpu().allclose(theirs[other].cpu(), rtol=_OTHER_INITIALISER),
    )
    partners: dict[str, str] = {}
    for rule in rules:
        pairs = [
            (own, other)
            for other in theirs
            if other not in partners
            for own in ours
            if own not in partners.values() and _is_statistic(own) == _is_statistic(other)
            if _is_alike(ours[own], theirs[other]) and rule(own, other)
        ]
        owns, others = [own for own, _ in pairs], [other for _, other in pairs]
        partners |= {other: own for own, other in pairs if owns.count(own) == others.count(other) == 1}
    return partners


def _is_alike(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.is_cuda and (first.dtype, first.shape) == (second.dtype, second.shape)


def _is_equal(first: torch.Tensor, second: torch.Tensor) -> bool:
    return (first.dtype, first.shape) == (second.dtype, second.shape) and bool(first.cpu().equal(second.cpu()))


def _holds(tensor: torch.Tensor, values: torch.Tensor) -> bool:
    """In any layout and precision."""
    if tensor.numel() != values.numel():
        return False
    return bool(tensor.cpu().flatten().sort().values.equal(values.to("cpu", tensor.dtype).flatten().sort().values))


def _is_permuted(first: torch.Tensor, second: torch.Tensor) -> bool:
    return _holds(first, second) and not _is_equal(first, second)


def _require_values(ours: Tensors, theirs: Tensors, place: str) -> None:
    for name, values in theirs.items():
        if values.cpu().unique().numel() > 1 and not any(_holds(each, values) for each in ours.values()):
            remedy = "Give its parameters the reference's names and shapes, or the same values."
            raise Undecided(f"no parameter of the module stands for `{name}`", place, remedy)


def _as_buffer(name: str, tensor: torch.Tensor) -> Buffer:
    role, strides = Role.INOUT if _is_statistic(name) else Role.IN, None if tensor.is_contiguous() else tensor.stride()
    return Buffer(name, role, numpy_type(tensor.dtype), tuple(tensor.shape), strides)


@contextmanager
def in_force(function: Any, keys: Mapping[str, str | None], given: dict[str, Any]) -> Iterator[None]:
    """`keys` has the module's name for each tied input. In `given`, its own tensors take those inputs' places."""
    tensors = _tensors(function) if isinstance(function, torch.nn.Module) else {}
    inputs = {key: name for name, key in keys.items() if key}
    before = {key: each.data for key, each in tensors.items() if key in inputs or (_is_statistic(key) and each.is_cuda)}
    try:
        for key, old in before.items():
            tensors[key].data = given[inputs[key]] if key in inputs else as_tensor(values_of(old)).to(old.device)
            tensors[key].grad = None
        given |= {name: tensors[key] for key, name in inputs.items()}
        yield
    finally:
        for key, old in before.items():
            tensors[key].data, tensors[key].grad = old, None

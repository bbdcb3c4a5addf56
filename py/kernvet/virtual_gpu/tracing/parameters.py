"""Ties two modules' parameters together, so that they can be inputs like any other."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from kernvet.frontends.pytorch.conversions import as_tensor, numpy_type
from kernvet.frontends.pytorch.request import Tie, Ties
from kernvet.spec.case import Buffer, Role
from kernvet.support.errors import Undecided
from kernvet.virtual_gpu.tracing.arrays import values_of

Tensors = dict[str, torch.Tensor]
# What a norm updates in training. Any other state that outlives a call is a fault, and so is never reset.
_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")
# The same random numbers, scaled to a slightly different range.
_OTHER_INITIALISER = 0.05


def ties(module: torch.nn.Module, reference: torch.nn.Module, place: str) -> Ties:
    ours, theirs = _tensors(module), _tensors(reference)
    learnt = {name: each for name, each in theirs.items() if _is_learnt(name, each)}
    partners = _partners(ours, learnt)
    spare = [
        each
        for name, each in ours.items()
        if name not in partners.values() and each.is_floating_point() and each.numel()
        if not any(_is_equal(each, constant) for other, constant in theirs.items() if other not in learnt)
    ]
    held = {name: each for name, each in learnt.items() if any(_may_stand_for(own, each, learnt) for own in spare)}
    _require_values(ours, held, place)
    free = [
        Tie(
            _as_buffer(name, each, ours.get(partners.get(name, "")), reference),
            partners.get(name),
            name,
            each.requires_grad,
        )
        for name, each in learnt.items()
        if name not in held
    ]
    return Ties(tuple(free), {name: _is_uniform(each) for name, each in held.items()})


def _may_stand_for(spare: torch.Tensor, parameter: torch.Tensor, learnt: Tensors) -> bool:
    """A tensor that the module has to itself may be a parameter in another form, which would not follow it."""
    if _is_uniform(spare):
        return _is_uniform(parameter) and spare.numel() >= parameter.numel()
    return _holds(spare, parameter) or not any(_holds(spare, each) for each in learnt.values())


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


def _is_learnt(name: str, tensor: torch.Tensor) -> bool:
    is_kept = _is_statistic(name) or isinstance(tensor, torch.nn.Parameter)
    return is_kept and tensor.is_floating_point() and tensor.numel() > 0


def _partners(ours: Tensors, theirs: Tensors) -> dict[str, str]:
    """By name, and then by values. Those that only their order tells apart must have the same last name."""

    def by_name(own: str, other: str) -> bool:
        first, second = ours[own], theirs[other]
        # Such as a weight that is stored transposed, or less one.
        is_in_other_form = _holds(first, second) or (_is_uniform(first) and _is_uniform(second))
        return own == other and (_is_equal(first, second) or not is_in_other_form)

    def by_last_name(own: str, other: str) -> bool:
        return _is_equal(ours[own], theirs[other]) and own.rpartition(".")[2] == other.rpartition(".")[2]

    def by_values(own: str, other: str) -> bool:
        return bool(_flat(ours[own]).allclose(_flat(theirs[other]), rtol=_OTHER_INITIALISER))

    partners: dict[str, str] = {}
    for rule in (by_name, by_last_name, by_values):
        free = [own for own in ours if own not in partners.values()]
        rivals: dict[tuple[str, ...], list[str]] = {}
        for other in (each for each in theirs if each not in partners):
            alike = (
                own
                for own in free
                if _is_statistic(own) == _is_statistic(other) and _is_alike(ours[own], theirs[other])
            )
            rivals.setdefault(tuple(own for own in alike if rule(own, other)), []).append(other)
        for owns, others in rivals.items():
            if len(owns) == len(others) and (len(owns) == 1 or rule is by_last_name):
                partners |= {
                    other: own for own, other in zip(owns, others, strict=True) if own not in partners.values()
                }
    return partners


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.cpu().flatten()


def _is_uniform(tensor: torch.Tensor) -> bool:
    return bool((_flat(tensor) == _flat(tensor)[0]).all())


def _is_alike(first: torch.Tensor, second: torch.Tensor) -> bool:
    """But for dimensions of length 1."""
    return bool(first.is_cuda and (first.dtype, first.squeeze().shape) == (second.dtype, second.squeeze().shape))


def _is_equal(first: torch.Tensor, second: torch.Tensor) -> bool:
    return (first.dtype, first.numel()) == (second.dtype, second.numel()) and bool(_flat(first).equal(_flat(second)))


def _holds(tensor: torch.Tensor, values: torch.Tensor) -> bool:
    """In any layout and precision."""
    if tensor.numel() != values.numel():
        return False
    return bool(_flat(tensor).sort().values.equal(_flat(values).to(tensor.dtype).sort().values))


def _require_values(ours: Tensors, theirs: Tensors, place: str) -> None:
    """Parameters that keep their values must start with the same ones, though several may lie in one tensor."""
    for name, values in theirs.items():
        found = (
            torch.isin(_flat(values).to(each.dtype).double(), _flat(each).double()).all() for each in ours.values()
        )
        if not _is_uniform(values) and not any(found):
            remedy = "Give its parameters the reference's names and shapes, or the same values."
            raise Undecided(f"no parameter of the module stands for `{name}`", place, remedy)


def _as_buffer(name: str, tensor: torch.Tensor, partner: torch.Tensor | None, reference: torch.nn.Module) -> Buffer:
    is_updated = _is_statistic(name) and reference.get_submodule(name.rpartition(".")[0]).training
    laid_out = tensor if partner is None else partner.view(tensor.shape)
    strides = None if laid_out.is_contiguous() else laid_out.stride()
    return Buffer(name, Role.INOUT if is_updated else Role.IN, numpy_type(tensor.dtype), tuple(tensor.shape), strides)


@contextmanager
def in_force(function: Any, keys: Mapping[str, str | None], given: dict[str, Any]) -> Iterator[None]:
    """`keys` has the module's name for each tied input. In `given`, its own tensors take those inputs' places."""
    tensors = _tensors(function) if isinstance(function, torch.nn.Module) else {}
    inputs = {key: name for name, key in keys.items() if key}
    before = {key: each.data for key, each in tensors.items() if key in inputs or (_is_statistic(key) and each.is_cuda)}
    try:
        for key, old in before.items():
            _replace(tensors[key], given[inputs[key]] if key in inputs else as_tensor(values_of(old)).to(old.device))
        given |= {name: tensors[key] for key, name in inputs.items()}
        yield
    finally:
        for key, old in before.items():
            _replace(tensors[key], old)


def _replace(tensor: torch.Tensor, values: torch.Tensor) -> None:
    """As an optimiser's step would, so that a cache which goes by the version is renewed."""
    tensor.data, tensor.grad = values.view(tensor.shape), None
    torch.autograd.graph.increment_version(tensor)

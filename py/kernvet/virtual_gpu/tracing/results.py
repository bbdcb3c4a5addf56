"""Checks what a call has returned, and what it has done to its arguments."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from kernvet.frontends.pytorch.conversions import numpy_type
from kernvet.frontends.pytorch.request import Answer, Request
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Role
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import InputError
from kernvet.support.text import shown
from kernvet.virtual_gpu import device, hazards, worlds
from kernvet.virtual_gpu.pytorch.tensors import view_of
from kernvet.virtual_gpu.tracing import arrays, functions


def mismatches(request: Request, found: Mapping[str, Any]) -> list[Finding]:
    file, line = functions.place_of(request.source)
    for buffer in request.case.outputs:
        tensor = found.get(buffer.name)
        if not isinstance(tensor, torch.Tensor):
            actual = "no tensor"
        elif not tensor.is_cuda:
            actual = "on the CPU"
        elif not _fits(buffer, tensor, request):
            actual = arrays.type_of(tensor)
        else:
            continue
        problem = f"{buffer.name} is {actual}, and {dtypes.name_of(buffer.dtype)}{list(buffer.shape)} is expected"
        if request.is_reference:
            raise InputError(f"the reference's {problem}", f"{shown(file)}:{line}", "Mend it, or `args`.")
        sites = [Site(role="returned by", file=shown(file), line=line)]
        return [Finding(kind=Kind.WRONG_VALUE, message=problem, buffer=buffer.name, sites=sites)]
    return []


def _fits(buffer: Buffer, tensor: torch.Tensor, request: Request) -> bool:
    """A reference's own type sets the precision that is required."""
    if request.is_reference:
        return tuple(tensor.shape) == buffer.shape and tensor.is_floating_point() == dtypes.is_float(buffer.dtype)
    return (tuple(tensor.shape), numpy_type(tensor.dtype)) == (buffer.shape, buffer.dtype)


def collect(request: Request, found: Mapping[str, torch.Tensor], answer: Answer) -> None:
    """As the caller would, on the default stream."""
    gpu = device.current()
    for name, tensor in found.items():
        view = view_of(tensor)
        last = (
            next((each for each in reversed(view.allocation.accesses) if each.is_write), None)
            if view.allocation
            else None
        )
        if last and (sites := hazards.sites(last)):
            answer.writers[name] = sites[0]
        gpu.computations.begin(f"the caller's use of {name}", [view], [], gpu.streams.default, tuple)
        if origin := worlds.undefined_origin(view):
            gpu.reporter.report_undefined(origin, f"reaches {name}", tuple)
        answer.outputs[name] = arrays.values_of(tensor)


class Watch:
    """One argument, before the call. An upstream gradient is the function's to reuse, and has none."""

    def __init__(self, buffer: Buffer, tensor: torch.Tensor) -> None:
        self._buffer, self._tensor, self._allocation = buffer, tensor.detach(), view_of(tensor).allocation
        self._before, self._gaps = arrays.values_of(tensor), self._unwritten()

    def _unwritten(self) -> int:
        return self._allocation.validity.missing if self._allocation and self._allocation.validity else 0

    def findings(self) -> list[Finding]:
        name, bits = self._buffer.name, dtypes.unsigned_of(self._buffer.dtype)
        changed = arrays.values_of(self._tensor).view(bits) != self._before.view(bits)
        if self._unwritten() < self._gaps:
            finding = Finding(
                kind=Kind.OUT_OF_BOUNDS_WRITE, message=f"the function writes into the gaps of the view {name}"
            )
        elif self._buffer.role == Role.IN and changed.any():
            index = np.argwhere(changed)[0].tolist()
            finding = Finding(kind=Kind.INPUT_MODIFIED, message=f"the function changes {name}{index}", index=index)
            finding.details.append(f"If that is meant, declare {name} `inout`, or give the function a copy.")
        else:
            return []
        writes = [each for each in self._allocation.accesses if each.is_write] if self._allocation else []
        finding.buffer = name
        finding.sites.extend(hazards.sites(writes[0]) if writes else [])
        return [finding]

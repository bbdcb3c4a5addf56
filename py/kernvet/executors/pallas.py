"""Pallas kernels. Their HLO gives their values but hides races and stray accesses, which Pallas's interpreter finds."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from kernvet.executors import targets
from kernvet.frontends.hlo.program import HloProgram
from kernvet.frontends.program import Program
from kernvet.hlo import tensors
from kernvet.spec.dtypes import PRED, Array, DType
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support import workers
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Unsupported
from kernvet.support.text import shown
from kernvet.values.exact import EXACT, Exact
from kernvet.values.outcome import Outcome

# The interpreter is slow, and most faults do not depend on the data.
_INPUTS_TO_CHECK = 4
# As numbers of any type these are 0, very large, and very negative.
_GARBAGE_BYTES = (0x00, 0x77, 0xF7)
_ACCESS = re.compile(r"(read|write) of \('?(\w+).*?(?:, ([^,]+\.py):(\d+):.*)?$", re.MULTILINE)
_WRITES = re.compile(r"Out-of-bounds (write|swap|masked swap|block index .*? for output)")

_found_clean: WeakKeyDictionary[HloProgram, set[int]] = WeakKeyDictionary()


def holds_kernels(program: Program) -> bool:
    """False for what a compiler or the fuzzer has made of such a program, which is plain HLO."""
    return isinstance(program, HloProgram) and "from_pallas" in program.module.attributes


def execute(
    program: Program, inputs: Mapping[str, Array], deadline: Deadline, as_hlo: Callable[[], Outcome]
) -> Outcome:
    assert isinstance(program, HloProgram)
    target, arrays = targets.current(), program.arrays(inputs)
    if target.device != "x86" and not target.is_absent:
        return _on_device(program, arrays, deadline)
    clean, identity = _found_clean.setdefault(program, set()), hash(tuple(array.tobytes() for array in arrays))
    caveats = []
    if len(clean) < _INPUTS_TO_CHECK and identity not in clean:
        try:
            if report := _first_fault(program, arrays, deadline):
                return Outcome(faults=[_finding(program, report)])
        except (Unsupported, workers.Crashed) as error:
            caveats.append(f"no races or stray accesses, which Pallas's interpreter cannot check: {error.message}")
        if fault := _use_of_unset_memory(program, inputs, deadline):
            return Outcome(faults=[fault])
        clean.add(identity)
    outcome = as_hlo()
    outcome.assumptions += caveats
    return outcome


class _Garbage(Exact):
    def __init__(self, byte: int) -> None:
        self._byte = byte

    def undefined(self, shape: tuple[int, ...], dtype: DType) -> Array:
        byte = self._byte & 1 if dtype == PRED else self._byte
        return np.broadcast_to(np.full(dtype.itemsize, byte, np.uint8).view(dtype).reshape(()), shape)


def _use_of_unset_memory(program: HloProgram, inputs: Mapping[str, Array], deadline: Deadline) -> Finding | None:
    """An output that changes with what outputs, scratch buffers and the padding of blocks start as."""
    try:
        first, *others = (program.idealised.interpret(_Garbage(byte), inputs, deadline) for byte in _GARBAGE_BYTES)
    except Unsupported:
        return None
    for other in others:
        for name in other.outputs if first.outputs else ():
            before, after = np.asarray(first.outputs[name]), np.asarray(other.outputs[name])
            if len(changed := np.argwhere((before != after) & ((before == before) | (after == after)))):
                cell = name + "".join(f"[{position}]" for position in changed[0])
                finding = program.fault(
                    Kind.UNINITIALIZED_READ, f"{cell} depends on memory that a Pallas kernel never set"
                )
                finding.buffer = name
                finding.details.append(
                    "Outputs and scratch start unset, and so does the part of a block beyond its array."
                )
                return finding
    return None


def _in_worker(target: targets.Target, function: str, program: HloProgram, arrays: list[Array], seconds: float) -> Any:
    kernel = replace(program.kernel, reference=None)
    return target.call(f"kernvet.executors.pallas_backend:{function}", kernel, program.case, arrays, seconds=seconds)


def _first_fault(program: HloProgram, arrays: list[Array], deadline: Deadline) -> str:
    if program.kernel.function is None:
        return str(_in_worker(targets.X86, "first_fault", program, arrays, deadline.seconds_left))
    # A closure cannot be sent to a worker.
    from kernvet.executors import pallas_backend

    return pallas_backend.first_fault(program.kernel, program.case, arrays)


def _on_device(program: HloProgram, arrays: list[Array], deadline: Deadline) -> Outcome:
    if program.kernel.function is not None:
        raise Unsupported("a device runs Pallas only from a file", program.kernel.name, "Give `src` and `entry`.")
    try:
        results = _in_worker(targets.current(), "run", program, arrays, deadline.seconds_left)
    except workers.Crashed as crash:
        return Outcome(faults=[program.fault(Kind.CRASH, f"running it on the device failed: {crash.message}")])
    return program.outcome(EXACT, [tensors.from_array(result) for result in results])


def _finding(program: HloProgram, report: str) -> Finding:
    if not report.startswith("RACE"):
        kind = Kind.OUT_OF_BOUNDS_WRITE if _WRITES.match(report) else Kind.OUT_OF_BOUNDS_READ
        return program.fault(kind, f"in a Pallas kernel: {report[0].lower()}{report[1:].rstrip(' .')}")
    accesses = _ACCESS.findall(report)
    between = " and a ".join(role for role, *_ in accesses)
    finding = program.fault(Kind.RACE, f"race in a Pallas kernel's {accesses[0][1].upper()}, between a {between}")
    if sites := [Site(role=role, file=shown(file), line=int(line)) for role, _, file, line in accesses if file]:
        del finding.sites[:]
        finding.sites.extend(sites)
    return finding

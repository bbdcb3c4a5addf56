"""One call of a function, with its findings and perhaps its trace."""

import dis
import importlib.util
import itertools
import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from kernvet.frontends.pytorch.request import (
    COMBINED,
    CONFIG,
    GRADIENT,
    LAYOUT,
    LAYOUTS,
    UPSTREAM,
    Answer,
    Request,
)
from kernvet.frontends.pytorch.trace import Branch, Random
from kernvet.spec.case import Case
from kernvet.spec.dtypes import Array
from kernvet.support.errors import InputError, Undecided, Unsupported
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.journal import Entries, Event, Reader
from kernvet.virtual_gpu.reporter import Interrupted
from kernvet.virtual_gpu.tracing import arrays, functions, references, results, seeding
from kernvet.virtual_gpu.tracing.recorder import Recorder

# An autotuner passes over a config that raises one of these.
_UNFIT = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")


def run(
    journal: Reader, request: Request, inputs: Mapping[str, Array], is_traced: bool, path: tuple[bool, ...]
) -> Answer:
    """`path` has the answers that the host gets at its first branches on data, whatever the data."""
    place = functions.place_of(request.source)
    torch.cuda.init()
    for later in itertools.count():
        answer, recorder = Answer(), Recorder(device.current().memory, path, place) if is_traced else None
        try:
            with _one_config(request.case, later, answer):
                _call(request, inputs, recorder, answer)
            break
        except InputError as error:
            if type(error.__context__).__name__ in _UNFIT and later + 1 < math.prod(answer.configs):
                continue
            if not (path and recorder):
                raise
            if not _is_refusal(error.__context__, recorder, len(path)):
                raise Undecided(f"one way of a branch on data cannot be traced: {error.message}", error.place) from None
            return Answer(refuses=True)
    entries = _entries(journal)
    answer.findings[:0], answer.launches = entries.findings, entries.counts[Event.RAN]
    for finding in entries.findings:
        finding.details.extend([f"in {finding.case}"] if finding.case else [])
        finding.case = ""
    answer.outputs = {} if answer.findings else answer.outputs
    answer.trace = recorder.trace if recorder and not answer.findings else None
    return answer


def _call(request: Request, inputs: Mapping[str, Array], recorder: Recorder | None, answer: Answer) -> None:
    gpu, given = device.current(), _arguments(request, inputs)
    guarded = () if request.is_reference else request.case.buffers
    watches = [results.Watch(each, given[each.name]) for each in guarded if each.is_input and GRADIENT not in each.name]
    seeding.seed(
        zlib.crc32(b"".join(map(np.ndarray.tobytes, inputs.values()))) if request.seed is None else request.seed
    )
    seeded, gpu.observer = seeding.state(), recorder
    if recorder:
        recorder.trace.inputs = {name: recorder.tensor(given[name]) for name in inputs if torch.is_tensor(given[name])}
        recorder.trace.scalars = {name: value for name, value in inputs.items() if name not in recorder.trace.inputs}
    try:
        with references.InFloat64() if request.is_wide else nullcontext():
            found = functions.results(request, given)
        answer.has_drawn = seeding.state() != seeded
        gpu.reporter.end()
        answer.findings += results.mismatches(request, found)
        if not answer.findings:
            results.collect(request, found, answer)
            answer.findings += [finding for watch in watches for finding in watch.findings()]
        if recorder and not answer.findings:
            recorder.trace.outputs = {name: recorder.tensor(each) for name, each in found.items()}
            if seeding.state() != seeded._replace(device_offset=recorder.offset):
                recorder.give_up(Random("the function is random, so there is no one right result", request.source.name))
            recorder.trace.prune()
    except Interrupted:
        pass
    finally:
        gpu.observer = None


def _is_refusal(error: BaseException | None, recorder: Recorder, forced: int) -> bool:
    """A `raise` or an `assert` right after the forced branch. Any other error may come of data that do not fit it."""
    steps, last = recorder.trace.steps, error.__traceback__ if error else None
    while last and last.tb_next:
        last = last.tb_next
    is_meant = last is not None and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    branches = [step for step in steps if isinstance(step, Branch)]
    return is_meant and not recorder.trace.obstacle and len(branches) == forced and steps[-1] is branches[-1]


def _entries(journal: Reader) -> Entries:
    entries = journal.read()
    if entries.refusals and not entries.findings:
        event, name, reason = entries.refusals[0]
        raise (Undecided if event is Event.SKIPPED else Unsupported)(reason, name)
    return entries


def _arguments(request: Request, inputs: Mapping[str, Array]) -> dict[str, Any]:
    given: dict[str, Any] = {each.name: inputs[each.name].item() for each in request.case.scalars if each.value is None}
    name, _, layout = str(request.case.sizes.get(LAYOUT, "")).rpartition("_")
    # A reference need not take views, but it must see the values that a broadcast leaves.
    layout = "" if request.is_reference and layout != "broadcast" else layout
    for buffer in request.case.buffers:
        if buffer.is_input or buffer.fill is not None:
            values = inputs[buffer.name] if buffer.is_input else np.full(buffer.shape, buffer.fill, buffer.dtype)
            is_chosen = buffer.name == name or (name == UPSTREAM and buffer.name.endswith(GRADIENT))
            own = arrays.laid_out(buffer, layout) if is_chosen and layout in LAYOUTS else buffer
            given[buffer.name] = arrays.on_device(own, values)
    return given


@contextmanager
def _one_config(case: Case, later: int, answer: Answer) -> Iterator[None]:
    """Every call is a first one to the autotuners, each of which has one config to try: the case's, or a later one."""
    if importlib.util.find_spec("triton") is None:
        yield
        return
    # Importing Triton installs the autotuner's module, which must not be half loaded then.
    importlib.import_module("triton")
    from kernvet.virtual_gpu.triton import autotuner

    number, tuners = int(case.sizes.get(CONFIG, 1)) - 1 + later, list[object]()

    def choose(tuner: object, configs: list[Any]) -> list[Any]:
        if tuner not in tuners:
            tuners.append(tuner)
            answer.configs.append(1)
        at = tuners.index(tuner)
        answer.configs[at] = max(answer.configs[at], len(configs))
        stride = math.prod(answer.configs[:at]) if case.sizes.get(COMBINED, 1) else 1
        return [configs[number // stride % len(configs)]]

    with autotuner.choosing(choose):
        yield

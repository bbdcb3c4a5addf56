"""Where work goes: to the device at once, or into the graph that its stream is being captured into."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.cuda.api import errors
from kernvet.virtual_gpu.cuda.calls import CALL, Failure, require
from kernvet.virtual_gpu.operations import Computation, Ending, Launch, Operation
from kernvet.virtual_gpu.streams import Stream

# A function stands for what is no operation of the device's, such as a callback.
Work: TypeAlias = Operation | Callable[[Stream], None]

_PER_THREAD = 2


@dataclass(eq=False)
class Node:
    # A `cudaGraphNodeType`, less that prefix.
    kind: str
    work: Work
    after: list["Node"] = field(default_factory=list)


@dataclass(eq=False)
class Capture:
    origin: Stream
    number: int
    nodes: list[Node] = field(default_factory=list)
    # For each stream that takes part, the nodes that its next one comes after.
    ends: dict[Stream, list[Node]] = field(default_factory=dict)
    is_invalid: bool = False


CAPTURES: dict[Stream, Capture] = {}
DESTROYED: set[Stream] = set()


def stream_of(handle: int) -> Stream:
    stream = device.current().streams.find(_PER_THREAD if not handle and CALL.has_own_default else handle)
    if stream is None or stream in DESTROYED:
        raise Failure("InvalidResourceHandle", "the stream is not one, or was destroyed")
    return stream


def enqueue(kind: str, work: Work, stream: Stream) -> None:
    if capture := CAPTURES.get(stream):
        require(not capture.is_invalid, "StreamCaptureInvalidated", "an earlier error has spoilt the capture")
        capture.nodes.append(node := Node(kind, work, capture.ends[stream]))
        capture.ends[stream] = [node]
        return
    if stream.handle == 0:
        forbid_capture([each for each in CAPTURES if each.is_blocking], "StreamCaptureImplicit")
    run(work, stream)


def run(work: Work, stream: Stream) -> None:
    gpu = device.current()
    if not isinstance(work, Launch | Computation):
        work(stream)
    elif (ending := gpu.submit(work, stream)) is not Ending.RAN:
        if isinstance(work, Computation):
            raise Failure("InvalidValue" if ending is Ending.FAULTED else "NotSupported")
        errors.kernel_ended_early(gpu.reporter.latest if ending is Ending.FAULTED else None)


def forbid_capture(streams: list[Stream], error: str = "StreamCaptureUnsupported") -> None:
    """For a call that cannot be part of a graph. It spoils the capture of any of these."""
    for capture in (captures := [CAPTURES[stream] for stream in streams if stream in CAPTURES]):
        capture.is_invalid = True
    require(not captures, error, "a graph is being captured, and this stream is not part of it")


def wait_for(stream: Stream) -> None:
    forbid_capture([stream])
    with device.current().lock:
        device.current().streams.synchronize(stream)
    errors.check_for_fault()

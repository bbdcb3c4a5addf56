"""Streams, events and callbacks. Work is done as it is queued, so every query finds it complete."""

import ctypes
import time
from dataclasses import dataclass, field
from functools import partial

from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.cuda.api import devices, errors, queues
from kernvet.virtual_gpu.cuda.api.queues import CAPTURES, Capture, Node, stream_of
from kernvet.virtual_gpu.cuda.calls import Handles, Int, Unsigned, exports, require, write
from kernvet.virtual_gpu.streams import Clock, Stream

_NON_BLOCKING = 1
_WITHOUT_TIMING = 2
_EXTERNAL = 1
_HOST_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_uint64)
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_int, ctypes.c_uint64)


@dataclass
class Event:
    has_timing: bool
    clock: Clock = field(default_factory=dict)
    time: float | None = None
    # If it was last recorded in a capture: which, and after what.
    captured: tuple[Capture, list[Node]] | None = None

    def record(self, stream: Stream) -> None:
        with device.current().lock:
            self.clock, self.time, self.captured = device.current().streams.record(stream), time.perf_counter(), None

    def hold_back(self, stream: Stream) -> None:
        with device.current().lock:
            device.current().streams.wait(stream, self.clock)


EVENTS = Handles[Event]()
_priorities: dict[Stream, int] = {}


@exports("cudaStreamCreateWithPriority", "cuStreamCreateWithPriority")
def _create_with_priority(out: int, flags: Unsigned, priority: Int) -> None:
    require(flags <= _NON_BLOCKING)
    with device.current().lock:
        stream = device.current().streams.create(is_blocking=not flags)
    _priorities[stream] = max(devices.PRIORITIES[1], min(devices.PRIORITIES[0], priority))
    write(out, "Q", stream.handle)


@exports("cudaStreamCreateWithFlags", "cuStreamCreate")
def create_with_flags(out: int, flags: Unsigned) -> None:
    _create_with_priority(out, flags, 0)


@exports("cudaStreamCreate")
def _create(out: int) -> None:
    _create_with_priority(out, 0, 0)


@exports("cudaStreamDestroy", "cuStreamDestroy")
def _destroy(handle: int) -> None:
    require(handle > 2, "InvalidResourceHandle")
    queues.DESTROYED.add(stream_of(handle))


@exports("cudaStreamSynchronize", "cuStreamSynchronize", "cudaStreamQuery", "cuStreamQuery")
@exports("torch_cuda_stream_synchronize")
def _synchronize(handle: int) -> None:
    queues.wait_for(stream_of(handle))


@exports("cudaStreamGetFlags", "cuStreamGetFlags")
def _flags(handle: int, out: int) -> None:
    write(out, "I", not stream_of(handle).is_blocking)


@exports("cudaStreamGetPriority", "cuStreamGetPriority")
def _priority(handle: int, out: int) -> None:
    write(out, "i", _priorities.get(stream_of(handle), 0))


@exports("cudaStreamGetId", "cuStreamGetId")
def _id(handle: int, out: int) -> None:
    write(out, "Q", stream_of(handle).handle + 1)


@exports("cudaStreamGetDevice", "cuStreamGetDevice")
def _device(handle: int, out: int) -> None:
    stream_of(handle)
    write(out, "i", 0)


@exports("cuStreamGetCtx")
def _context(handle: int, out: int) -> None:
    stream_of(handle)
    write(out, "Q", devices.CONTEXT)


@exports("cudaStreamSetAttribute", "cuStreamSetAttribute", "cudaStreamAttachMemAsync", "cuStreamAttachMemAsync")
def _hint(handle: int) -> None:
    stream_of(handle)


def host_call(function: int, data: int) -> queues.Work:
    require(function)
    return partial(_call_host, partial(_HOST_FUNCTION(function), data))


def _call_host(call: partial[None], stream: Stream) -> None:
    # It may tell other threads that the stream has come this far.
    with device.current().lock:
        device.current().streams.synchronize(stream)
    call()


@exports("cudaLaunchHostFunc", "cuLaunchHostFunc")
def _launch_host_function(handle: int, function: int, data: int) -> None:
    queues.enqueue("Host", host_call(function, data), stream_of(handle))


@exports("cudaStreamAddCallback", "cuStreamAddCallback")
def _add_callback(handle: int, function: int, data: int) -> None:
    require(function)
    queues.forbid_capture([stream := stream_of(handle)])
    _call_host(partial(_CALLBACK(function), handle, 0, data), stream)


@exports("cudaEventCreateWithFlags", "cuEventCreate")
def _create_event_with_flags(out: int, flags: Unsigned) -> None:
    write(out, "Q", EVENTS.add(Event(not flags & _WITHOUT_TIMING)))


@exports("cudaEventCreate")
def _create_event(out: int) -> None:
    _create_event_with_flags(out, 0)


@exports("cudaEventDestroy", "cuEventDestroy")
def _destroy_event(handle: int) -> None:
    EVENTS.remove(handle)


@exports("cudaEventRecordWithFlags", "cuEventRecordWithFlags")
def _record_with_flags(handle: int, stream_handle: int, flags: Unsigned) -> None:
    event, stream = EVENTS[handle], stream_of(stream_handle)
    if stream in CAPTURES and flags != _EXTERNAL:
        event.captured = CAPTURES[stream], CAPTURES[stream].ends[stream]
    else:
        queues.enqueue("EventRecord", event.record, stream)


@exports("cudaEventRecord", "cuEventRecord")
def _record(handle: int, stream_handle: int) -> None:
    _record_with_flags(handle, stream_handle, 0)


@exports("cudaStreamWaitEvent", "cuStreamWaitEvent")
def _wait(stream_handle: int, handle: int, flags: Unsigned) -> None:
    event, stream = EVENTS[handle], stream_of(stream_handle)
    if event.captured and event.captured[0] in CAPTURES.values():
        capture, nodes = event.captured
        require(stream.handle, "StreamCaptureImplicit")
        require(CAPTURES.setdefault(stream, capture) is capture, "StreamCaptureMerge")
        capture.ends[stream] = list(dict.fromkeys([*capture.ends.get(stream, ()), *nodes]))
        return
    if flags != _EXTERNAL and event.time is not None:
        queues.forbid_capture([stream], "StreamCaptureIsolation")
    queues.enqueue("WaitEvent", event.hold_back, stream)


@exports("cudaEventSynchronize", "cuEventSynchronize", "cudaEventQuery", "cuEventQuery")
def _synchronize_event(handle: int) -> None:
    event = EVENTS[handle]
    require(not (event.captured and event.captured[0] in CAPTURES.values()), "CapturedEvent")
    with device.current().lock:
        device.current().streams.complete(event.clock)
    errors.check_for_fault()


@exports("cudaEventElapsedTime", "cuEventElapsedTime")
def _elapsed(out: int, first: int, second: int) -> None:
    """The time that this machine took."""
    times = [event.time for event in (EVENTS[first], EVENTS[second]) if event.has_timing and event.time is not None]
    require(len(times) == 2, "InvalidResourceHandle")
    write(out, "f", 1000 * (times[1] - times[0]))

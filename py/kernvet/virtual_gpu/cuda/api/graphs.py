"""Graphs, captured or built by hand. Branches run on streams of their own, so a missing edge shows as a race."""

import graphlib
import itertools
from collections.abc import Callable, Sequence
from functools import partial

from kernvet.support.errors import Unsupported
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.cuda import headers
from kernvet.virtual_gpu.cuda.api import copies, launches, memory, queues, streams
from kernvet.virtual_gpu.cuda.api.queues import CAPTURES, Capture, Node, Work, stream_of
from kernvet.virtual_gpu.cuda.calls import Failure, Handles, Int, exports, read, require, words, write, write_if_asked
from kernvet.virtual_gpu.streams import Clock, Stream

# An executable graph has, for each node of the graph that it was made from, a copy. They are in an order to run in.
_GRAPHS = Handles[list[Node]]("InvalidValue")
_EXECUTABLES = Handles[dict[Node, Node]]("InvalidValue")
_NODES = Handles[Node]("InvalidValue")
_handles: dict[Node, int] = {}
_capture_numbers = itertools.count(1)
_last_launches: dict[int, Clock] = {}
_branches: dict[Stream, list[Stream]] = {}
_TOPOLOGY_CHANGED = 2


def _handle_of(node: Node) -> int:
    if node not in _handles:
        _handles[node] = _NODES.add(node)
    return _handles[node]


@exports("cudaStreamBeginCapture", "cuStreamBeginCapture")
def _begin_capture(handle: int) -> None:
    stream = stream_of(handle)
    require(stream.handle, "StreamCaptureUnsupported")
    require(stream not in CAPTURES, "IllegalState")
    CAPTURES[stream] = Capture(stream, next(_capture_numbers), ends={stream: []})


@exports("cudaStreamEndCapture", "cuStreamEndCapture")
def _end_capture(handle: int, out: int) -> None:
    stream = stream_of(handle)
    require(stream in CAPTURES, "IllegalState")
    capture = CAPTURES[stream]
    require(capture.origin is stream, "StreamCaptureUnmatched")
    for each in capture.ends:
        del CAPTURES[each]
    write_if_asked(out, "Q", 0)
    require(not capture.is_invalid, "StreamCaptureInvalidated")
    followed = {*capture.ends[stream], *(earlier for node in capture.nodes for earlier in node.after)}
    require(followed.issuperset(capture.nodes), "StreamCaptureUnjoined")
    write_if_asked(out, "Q", _GRAPHS.add(capture.nodes))


@exports("cudaStreamIsCapturing", "cuStreamIsCapturing")
def _is_capturing(handle: int, out: int) -> None:
    capture = CAPTURES.get(stream := stream_of(handle))
    write(out, "i", 1 + capture.is_invalid if capture else stream.capture is not None)


@exports("cudaStreamGetCaptureInfo")
def _capture_info(handle: int, status: int, number: int, graph: int, nodes: int, edges: int, count: int) -> None:
    _is_capturing(handle, status)
    if capture := CAPTURES.get(stream_of(handle)):
        if nodes or edges or count:
            raise Unsupported("asking for the last nodes of a capture is not modelled")
        write_if_asked(number, "Q", capture.number)
        write_if_asked(graph, "Q", _GRAPHS.add(capture.nodes))


@exports("cudaThreadExchangeStreamCaptureMode", "cuThreadExchangeStreamCaptureMode")
def _exchange_mode(mode: int) -> None:
    """Every mode is taken as the relaxed one."""
    read(mode, "i")


@exports("cudaGraphCreate", "cuGraphCreate")
def _create(out: int) -> None:
    write(out, "Q", _GRAPHS.add([]))


@exports("cudaGraphDestroy", "cuGraphDestroy")
def _destroy(graph: int) -> None:
    _GRAPHS.remove(graph)


def _copied(nodes: Sequence[Node]) -> dict[Node, Node]:
    made: dict[Node, Node] = {}
    try:
        for node in graphlib.TopologicalSorter({node: node.after for node in nodes}).static_order():
            made[node] = Node(node.kind, node.work, [made[each] for each in node.after])
    except graphlib.CycleError:
        raise Failure("InvalidValue") from None
    return made


@exports("cudaGraphClone", "cuGraphClone")
def _clone(out: int, graph: int) -> None:
    write(out, "Q", _GRAPHS.add(list(_copied(_GRAPHS[graph]).values())))


@exports("cudaGraphGetNodes", "cuGraphGetNodes")
def _nodes(graph: int, out: int, count: int) -> None:
    _list(_GRAPHS[graph], out, count)


@exports("cudaGraphGetRootNodes", "cuGraphGetRootNodes")
def _roots(graph: int, out: int, count: int) -> None:
    _list([node for node in _GRAPHS[graph] if not node.after], out, count)


def _list(nodes: list[Node], out: int, count: int) -> None:
    if out:
        nodes = nodes[: words(count, 1)[0]]
        write(out, f"{len(nodes)}Q", *map(_handle_of, nodes))
    write(count, "Q", len(nodes))


@exports("cudaGraphNodeGetType", "cuGraphNodeGetType")
def _node_type(node: int, out: int) -> None:
    write(out, "i", headers.constants("driver_types.h", "cudaGraphNodeType")[_NODES[node].kind])


def _kernel(parameters: int) -> Work:
    kernel, *sizes, shared, arguments, extra = read(parameters, "Q7IQQ")
    shape = launches.Shape((sizes[0], sizes[1], sizes[2]), (sizes[3], sizes[4], sizes[5]), shared)
    return launches.launch_of(kernel, shape, arguments, extra)


def _fill(parameters: int) -> Work:
    address, pitch, value, item, width, height = read(parameters, "QQIIQQ")
    return copies.fill_of(address, value, item, [height, width], [pitch])


# How each kind of node gets its work from the argument that describes it.
_WORK: dict[str, Callable[[int], Work]] = {
    "Kernel": _kernel,
    "Memcpy": copies.box_copy,
    "Memset": _fill,
    "Host": lambda parameters: streams.host_call(*words(parameters, 2)),
    "Graph": lambda graph: partial(_run, list(_copied(_GRAPHS[graph]).values())),
    "Empty": lambda _: memory.leave_as_it_is,
    "EventRecord": lambda event: streams.EVENTS[event].record,
    "WaitEvent": lambda event: streams.EVENTS[event].hold_back,
}


def _add(out: int, graph: int, after: int, count: int, kind: str, work: Work) -> None:
    node = Node(kind, work, [_NODES[each] for each in words(after, count)])
    require(all(each in _GRAPHS[graph] for each in node.after))
    _GRAPHS[graph].append(node)
    write(out, "Q", _handle_of(node))


def _export_node(kind: str) -> None:
    name = {"Graph": "ChildGraph", "WaitEvent": "EventWait"}.get(kind, kind)

    @exports(f"cudaGraphAdd{name}Node")
    def add(out: int, graph: int, after: int, count: int, parameters: int) -> None:
        _add(out, graph, after, count, kind, _WORK[kind](parameters))

    @exports(f"cudaGraph{name}NodeSetParams")
    def change(node: int, parameters: int) -> None:
        require(_NODES[node].kind == kind)
        _NODES[node].work = _WORK[kind](parameters)

    @exports(f"cudaGraphExec{name}NodeSetParams")
    def change_in_executable(executable: int, node: int, parameters: int) -> None:
        require(_NODES[node].kind == kind and _NODES[node] in _EXECUTABLES[executable])
        _EXECUTABLES[executable][_NODES[node]].work = _WORK[kind](parameters)


for _kind in _WORK:
    _export_node(_kind)


@exports("cudaGraphAddMemcpyNode1D")
def _add_copy(out: int, graph: int, after: int, count: int, target: int, source: int, size: int, kind: Int) -> None:
    _add(out, graph, after, count, "Memcpy", copies.plain_copy(target, source, size, kind))


@exports("cudaGraphAddMemAllocNode")
def _add_allocation(out: int, graph: int, after: int, count: int, parameters: int) -> None:
    # The size and the address come after the pool's properties and two words about access.
    size = parameters + 88 + 16
    write(size + 8, "Q", memory.allocate(words(size, 1)[0]))
    _add(out, graph, after, count, "MemAlloc", memory.leave_as_it_is)


@exports("cudaGraphAddMemFreeNode")
def _add_free(out: int, graph: int, after: int, count: int, address: int) -> None:
    require(memory.live_at(address))
    _add(out, graph, after, count, "MemFree", memory.leave_as_it_is)


@exports("cudaGraphAddDependencies")
def _add_edges(graph: int, earlier: int, later: int, data: int, count: int) -> None:
    for first, second in zip(words(earlier, count), words(later, count), strict=True):
        require(_NODES[first] in _GRAPHS[graph] and _NODES[second] in _GRAPHS[graph])
        _NODES[second].after = [*_NODES[second].after, _NODES[first]]


@exports("cudaGraphInstantiate", "cudaGraphInstantiateWithFlags", "cuGraphInstantiateWithFlags")
def _instantiate(out: int, graph: int) -> None:
    write(out, "Q", _EXECUTABLES.add(_copied(_GRAPHS[graph])))


@exports("cudaGraphExecDestroy", "cuGraphExecDestroy")
def _destroy_executable(executable: int) -> None:
    _EXECUTABLES.remove(executable)


@exports("cudaGraphExecUpdate", "cuGraphExecUpdate")
def _update(executable: int, graph: int, result: int) -> None:
    old, new = list(_EXECUTABLES[executable].values()), list(_copied(_GRAPHS[graph]).values())
    fits = _topology(old) == _topology(new)
    write_if_asked(result, "iQQ", 0 if fits else _TOPOLOGY_CHANGED, 0, 0)
    require(fits, "GraphExecUpdateFailure")
    for node, other in zip(old, new, strict=True):
        node.work = other.work


def _topology(nodes: list[Node]) -> list[tuple[str, list[int]]]:
    positions = {node: position for position, node in enumerate(nodes)}
    return [(node.kind, [positions[each] for each in node.after]) for node in nodes]


@exports("cudaGraphUpload", "cuGraphUpload")
def _upload(executable: int) -> None:
    _EXECUTABLES[executable]


@exports("cudaGraphLaunch", "cuGraphLaunch")
def _launch(executable: int, handle: int) -> None:
    queues.enqueue(
        "Graph", partial(_run_in_turn, executable, list(_EXECUTABLES[executable].values())), stream_of(handle)
    )


def _run_in_turn(executable: int, nodes: list[Node], stream: Stream) -> None:
    """A launch of a graph follows its earlier ones, on whatever stream."""
    streams = device.current().streams
    streams.wait(stream, _last_launches.get(executable, {}))
    _run(nodes, stream)
    _last_launches[executable] = streams.record(stream)


def _run(nodes: list[Node], stream: Stream) -> None:
    """A node goes on the stream of one that it follows directly, if it is the first to, and else on an idle one."""
    gpu = device.current()
    with gpu.lock:
        start, spare = gpu.streams.record(stream), _branches.setdefault(stream, [])
        idle = itertools.chain([stream], spare.copy())
        ends: dict[Node, Stream] = {}
        clocks: dict[Node, Clock] = {}
        for node in nodes:
            branch = next((ends.pop(each) for each in node.after if each in ends), None) or next(idle, None)
            if branch is None:
                spare.append(branch := gpu.streams.create())
            for clock in (start, *(clocks[each] for each in node.after)):
                gpu.streams.wait(branch, clock)
            queues.run(node.work, branch)
            ends[node], clocks[node] = branch, gpu.streams.record(branch)
        for node in ends:
            gpu.streams.wait(stream, clocks[node])

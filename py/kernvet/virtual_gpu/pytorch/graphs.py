"""`torch.cuda.CUDAGraph`."""

from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.operations import Operation


class Graph:
    """It runs its work in the order of capture, on one stream."""

    _work: list[Operation] | None = None
    _has_graph_exec = True

    def __new__(cls, keep_graph: bool = False) -> "Graph":
        return super().__new__(cls)

    def capture_begin(self, **options: object) -> None:
        streams = device.current().streams
        if streams.current is streams.default:
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        self._work = streams.current.capture = []

    def capture_end(self) -> None:
        for stream in device.current().streams:
            if stream.capture is self._work:
                stream.capture = None

    capture_end_pre = capture_end

    def replay(self) -> None:
        if self._work is None:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        for work in self._work:
            device.current().submit(work)
            device.current().interrupt()

    def reset(self) -> None:
        self._work = None

    def pool(self) -> tuple[int, int]:
        return 0, 1

    def instantiate(self, *arguments: object) -> None:
        """There is nothing to prepare, and a generator moves on whenever its operator runs."""

    capture_end_post = register_generator_state = instantiate

"""Samples the order in which blocks run, which counts do not tell."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kernvet.layout.assembly import Assembly
from kernvet.layout.build import helper
from kernvet.layout.graph import Graph
from kernvet.layout.workload import Workload
from kernvet.support.deadlines import Deadline

# A block is recorded again only after this many others, which fill a tenth of an instruction cache.
_RECENT = 128
_BURST = 1 << 16
_BURSTS = 128


def traced(graph: Graph, assembly: Assembly, workloads: Sequence[Workload], folder: Path, deadline: Deadline) -> Graph:
    """The graph with its `trace`. Raises Crashed if a run does."""
    index = {
        (graph.functions[block.function].name, block.id): at for at, block in enumerate(graph.blocks) if block.count
    }

    def hook(function: str, block: int) -> str:
        if (function, block) not in index:
            return ""
        # A leaf function keeps values in the 128 bytes below its stack pointer.
        return f"leaq -128(%rsp),%rsp\npushq ${index[function, block]}\ncallq kernvet_trace\nleaq 128(%rsp),%rsp\n"

    sampled = max(1, _BURSTS // len(workloads))
    sizes = {"BLOCKS": len(graph.blocks), "RECENT": _RECENT, "BURST": _BURST, "SAMPLED": sampled}
    tracer = helper("tracer.c", *(f"-D{name}={value}" for name, value in sizes.items()))
    program = dataclasses.replace(assembly, objects=(*assembly.objects, tracer)).link(None, folder, deadline, hook)
    file, traces, seen = folder.absolute() / "trace", [], 0.0
    for workload in workloads:
        file.write_bytes(bytes(4 * sampled * (1 + _BURST)))
        with workload.folder(program) as inside:
            workload.start(inside, "the traced build", deadline.seconds_left, env={"KERNVET_TRACE": str(file)})
        bursts = np.fromfile(file, np.int32).reshape(sampled, -1)
        blocks = bursts[np.argsort(bursts[:, 0]), 1:].ravel()
        traces.append(blocks[(blocks > 0) & (blocks <= len(graph.blocks))] - 1)
        # The latest burst in the sample is about the last of the run.
        seen += len(traces[-1]) * max(1, bursts[:, 0].max() / sampled)
    trace = np.concatenate(traces)
    return dataclasses.replace(graph, trace=trace, trace_share=float(len(trace) / seen) if seen else 1.0)

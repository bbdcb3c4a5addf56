"""A profiled graph as a file of plain arrays."""

import io
import operator
import zipfile
from pathlib import Path

import numpy as np

from kernvet.layout.graph import Block, Edge, Function, Graph, Transfer
from kernvet.support.archives import read_arrays
from kernvet.support.errors import InputError
from kernvet.support.files import write_atomically
from kernvet.support.stored import check_version
from kernvet.support.text import require_file, shown

_VERSION = 1
_NO_WAY = -1
_WHOLE = 1 << 40


def save(graph: Graph, path: Path) -> None:
    arrays = {
        "version": np.array(_VERSION),
        "names": np.frombuffer("\n".join(function.name for function in graph.functions).encode(), np.uint8),
        "functions": np.array([(function.blocks.start, function.blocks.stop) for function in graph.functions]),
        "blocks": np.array([_row(block) for block in graph.blocks]),
        "edges": np.array([(edge.source, edge.target, edge.count, edge.kind.value) for edge in graph.edges]),
        "trace": graph.trace,
        "trace_share": np.array([max(1, round(graph.trace_share * _WHOLE)), _WHOLE]),
        "imports": np.frombuffer(" ".join(graph.imports).encode(), np.uint8),
    }
    stream = io.BytesIO()
    # Entries have no dates, so that equal graphs make equal files.
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            entry = io.BytesIO()
            np.save(entry, array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), entry.getvalue(), zipfile.ZIP_DEFLATED, 1)
    write_atomically(path, stream.getvalue())


def load(path: Path) -> Graph:
    require_file(path)
    try:
        arrays = read_arrays(path)
    except InputError:
        arrays = {}
    try:
        check_version(arrays["version"].item(), _VERSION, shown(path))
        if any(array.size and array.dtype.kind not in "iu" for array in arrays.values()):
            raise ValueError
        names = zip(arrays["names"].tobytes().decode().split("\n"), arrays["functions"].tolist(), strict=True)
        graph = Graph(
            [Function(name, range(*span)) for name, span in names],
            [_block(*row) for row in arrays["blocks"].tolist()],
            [Edge(source, target, n, Transfer(kind)) for source, target, n, kind in arrays["edges"].tolist()],
            arrays["trace"].astype(np.int32),
            operator.truediv(*arrays.get("trace_share", np.ones(2)).tolist()),
            tuple(arrays.get("imports", np.zeros(0)).tobytes().decode().split()),
        )
        if _is_consistent(graph):
            return graph
    except (ValueError, KeyError, TypeError, ArithmeticError):
        pass
    raise InputError("this is no profiled graph of this version", shown(path), "Profile the program again.")


def _is_consistent(graph: Graph) -> bool:
    owned = ((index, number) for number, function in enumerate(graph.functions) for index in function.blocks)
    ends = (end for edge in graph.edges for end in (edge.source, edge.target))
    return (
        0 < graph.trace_share <= 1
        and all(function.blocks for function in graph.functions)
        and all(
            pair == (index, block.function) for pair, (index, block) in zip(owned, enumerate(graph.blocks), strict=True)
        )
        and all(min(block.size, block.count) >= 0 for block in graph.blocks)
        and all(0 <= index < len(graph.blocks) for index in ends)
        and graph.trace.ndim == 1
        and bool(((graph.trace >= 0) & (graph.trace < len(graph.blocks))).all())
    )


def _row(block: Block) -> tuple[int, ...]:
    ways = (*block.ways, _NO_WAY, _NO_WAY)[:2]
    return block.function, block.id, block.size, block.count, block.is_landing_pad, block.jump_bytes, *ways


def _block(function: int, number: int, size: int, count: int, is_pad: int, jump_bytes: int, *ways: int) -> Block:
    return Block(function, number, size, count, bool(is_pad), jump_bytes, tuple(way for way in ways if way != _NO_WAY))

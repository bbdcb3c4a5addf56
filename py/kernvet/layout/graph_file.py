"""A profiled graph as a file of plain arrays."""

import io
import zipfile
from pathlib import Path

import numpy as np

from kernvet.layout.graph import Block, Edge, Function, Graph, Transfer
from kernvet.spec.errors import InputError
from kernvet.spec.files import write_atomically
from kernvet.spec.text import read_bytes, shown

_VERSION = 1
_NO_WAY = -1


def save(graph: Graph, path: Path) -> None:
    arrays = {
        "version": np.array(_VERSION),
        "names": np.frombuffer("\n".join(function.name for function in graph.functions).encode(), np.uint8),
        "functions": np.array([(function.blocks.start, function.blocks.stop) for function in graph.functions]),
        "blocks": np.array([_row(block) for block in graph.blocks]),
        "edges": np.array([(edge.source, edge.target, edge.count, edge.kind.value) for edge in graph.edges]),
        "trace": graph.trace,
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
    try:
        with np.load(io.BytesIO(read_bytes(path)), allow_pickle=False) as arrays:
            if arrays["version"] != _VERSION:
                raise ValueError
            names = zip(arrays["names"].tobytes().decode().split("\n"), arrays["functions"].tolist(), strict=True)
            return Graph(
                [Function(name, range(*span)) for name, span in names],
                [_block(*row) for row in arrays["blocks"].tolist()],
                [Edge(source, target, n, Transfer(kind)) for source, target, n, kind in arrays["edges"].tolist()],
                arrays["trace"],
            )
    except (ValueError, KeyError, TypeError, OSError, EOFError, zipfile.BadZipFile):
        raise InputError(
            "this is no profiled graph of this version", shown(path), "Profile the program again."
        ) from None


def _row(block: Block) -> tuple[int, ...]:
    ways = (*block.ways, _NO_WAY, _NO_WAY)[:2]
    return block.function, block.id, block.size, block.count, block.is_landing_pad, block.jump_bytes, *ways


def _block(function: int, number: int, size: int, count: int, is_pad: int, jump_bytes: int, *ways: int) -> Block:
    return Block(function, number, size, count, bool(is_pad), jump_bytes, tuple(way for way in ways if way != _NO_WAY))

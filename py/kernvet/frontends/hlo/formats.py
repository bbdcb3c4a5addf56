"""Converts XLA's other formats to HLO text. Imports jaxlib, so it belongs in a worker."""

import re
from typing import Any

from jax.interpreters import mlir
from jaxlib import _hlo, _jax  # type: ignore[attr-defined]
from jaxlib.mlir import ir

from kernvet.frontends.hlo.stablehlo_export import as_written, to_text
from kernvet.support.errors import InputError
from kernvet.support.text import abridged


def stablehlo_to_text(data: bytes, path: str) -> str:
    context = mlir.make_ir_context()
    try:
        module: Any = ir.Module.parse(data, context)
        # A portable artifact, as `jax.export` makes, is in a versioned dialect of its own.
        if any(each.operation.name.startswith("vhlo.") for each in module.body.operations):
            module = _jax.mlir.deserialize_portable_artifact(data, context)
        return as_written(module)
    except (ir.MLIRError, RuntimeError, ValueError) as error:
        problem = str(error)
    located = re.search(r":(\d+):\d+\)?: (?:error: )?(.*)", problem)
    place, problem = (f"{path}:{located[1]}", located[2]) if located else (path, problem)
    raise InputError(f"not a StableHLO module that XLA accepts: {abridged(problem, 300)}", place)


def proto_to_text(data: bytes, path: str) -> str:
    """Takes an HloModuleProto, or the HloProto or HloSnapshot that a dump wraps it in."""
    problems = []
    for _ in range(3):
        try:
            return to_text(_hlo.HloModule.from_serialized_hlo_module_proto(data))
        except (RuntimeError, ValueError) as error:
            problems.append(str(error))
        data = _first_field(data)
    raise InputError(f"neither HLO text nor a readable HLO proto: {abridged(problems[0], 200)}", path)


def _first_field(message: bytes) -> bytes:
    length = 0
    for index, byte in enumerate(message[1:11]):
        length |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return message[index + 2 : index + 2 + length]
    return b""

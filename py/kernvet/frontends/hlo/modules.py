"""The front end for HLO and StableHLO modules, and the way in which they and JAX functions serve as references."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path

from kernvet import hlo
from kernvet.frontends import artifacts
from kernvet.frontends.hlo.program import HloProgram, parameter_arrays, result_arrays
from kernvet.frontends.jax import function as jax_function
from kernvet.frontends.jax import worker as jax_worker
from kernvet.frontends.pairing import PairedReference, Pairing, pair
from kernvet.frontends.program import Program
from kernvet.hlo.shapes import COMPLEX_PARTS, ArrayShape
from kernvet.spec import dtypes
from kernvet.spec.case import ONLY_CASE, Buffer, Case, Role, Scalar, leaves
from kernvet.spec.kernel import Kernel, Language
from kernvet.support.errors import InputError, Unsupported
from kernvet.support.text import MAX_TEXT_BYTES, counted, decode, read_bytes, shown

__all__ = ["HloProgram", "from_module", "load", "load_as_reference", "read_text"]

_MLIR_BYTECODE = b"ML\xefR"
_MLIR_TEXT = re.compile(
    r'(?:\s|//[^\n]*\n)*+(#\w+\s*=|"?(builtin\.)?module\b\s*(@|attributes|"|\{\s*(func|sdy|//))|"?func\.func)'
)
_BYTES_SNIFFED = 1 << 20
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x19]")


def load(kernel: Kernel, case: Case) -> HloProgram:
    assert kernel.src is not None
    if kernel.src.is_dir():
        raise InputError("a folder can only be fuzzed", shown(kernel.src), "Name one of the modules in it.")
    text, path = read_text(kernel.src)
    return from_module(hlo.parse(text, path), text, kernel, case)


def from_module(module: hlo.Module, text: str, kernel: Kernel | None = None, case: Case | None = None) -> HloProgram:
    """`text` is what XLA is given. With no kernel, the module stands alone."""
    for instruction in (*module.entry.parameters, module.entry.root):
        if shape := instruction.unmodelled_shape:
            what = "a dynamic dimension" if shape.dynamic else f"the type {shape.element}"
            raise Unsupported(f"{what} is not modelled", str(instruction.place))
    inputs = [_buffer(f"in{number}", Role.IN, shape) for number, shape in enumerate(parameter_arrays(module))]
    outputs = [_buffer(f"out{number}", Role.OUT, shape) for number, shape in enumerate(result_arrays(module))]
    case = dataclasses.replace(case or Case(ONLY_CASE, (), {}), parameters=(*inputs, *outputs))
    names = tuple(buffer.name for buffer in inputs), tuple(buffer.name for buffer in outputs)
    return HloProgram(kernel or Kernel(Language.HLO, module.name), case, module, text, *names)


def load_as_reference(reference: Kernel, case: Case, bind: Mapping[str, str] | None = None) -> Program:
    """The reference in the names and shapes of a kernel's `case`. Its outputs keep their own types."""
    if reference.language == Language.HLO:
        module = load(reference, Case(case.name, (), case.sizes))
        return PairedReference(module, case, _pair_in_order(module, case, bind or {}))
    if reference.args is not None:
        try:
            pairing = pair(dataclasses.replace(reference, bind=bind or {}), case, reference)
        except InputError:
            pass  # Its own `args` do not suit this kernel, but the function itself may.
        else:
            return PairedReference(jax_function.load(reference, pairing.case), case, pairing)
    return jax_function.load(reference, case, as_reference=True, bind=bind)


def _buffer(name: str, role: Role, shape: ArrayShape) -> Buffer:
    if shape.is_complex:
        return Buffer(name, role, dtypes.BY_NAME[COMPLEX_PARTS[shape.element]], (*shape.dims, 2))
    return Buffer(name, role, shape.dtype, shape.dims)


def read_text(file: Path) -> tuple[str, str]:
    """The text, and what to call it in messages. The format is told from the content."""
    data, path = read_bytes(file, MAX_TEXT_BYTES), shown(file)
    converter, data = converter_for(data)
    if not converter:
        return decode(data), path

    def convert() -> bytes:
        converted: str = jax_worker.call(f"kernvet.frontends.hlo.formats:{converter}", data, path, place=path)
        return converted.encode()

    return artifacts.cached([converter, jax_worker.versions(), data], convert).decode(), f"{path} (as HLO)"


def converter_for(data: bytes) -> tuple[str, bytes]:
    """The function of `formats` that makes HLO text, or none if this is HLO text; and what to give it."""
    if data.startswith(_MLIR_BYTECODE):
        return "stablehlo_to_text", data
    if _MLIR_TEXT.match(decode(data[:_BYTES_SNIFFED])):
        return "stablehlo_to_text", decode(data).encode()
    return "proto_to_text" if data[:1] == b"\n" and _CONTROL_BYTES.search(data, 0, _BYTES_SNIFFED) else "", data


def _pair_in_order(module: HloProgram, case: Case, bind: Mapping[str, str]) -> Pairing:
    """A module has no names of its own, so what `bind` leaves out pairs up in order."""
    place, theirs = f"reference {module.kernel.name}", module.case
    ours = {leaf.name: leaf for leaf in leaves(case.parameters) if isinstance(leaf, Buffer | Scalar)}
    for their_name, our_name in bind.items():
        if their_name not in (*module.input_names, *module.output_names) or our_name not in ours:
            remedy = "Keys are the module's names (in0, out0, ...), and values the kernel's."
            raise InputError(f"`bind` maps `{their_name}` to `{our_name}`, and one does not exist", place, remedy)

    def match(buffers: tuple[Buffer, ...], names: list[str], noun: str) -> dict[str, Buffer | Scalar]:
        taken = [bind[buffer.name] for buffer in buffers if buffer.name in bind]
        spare = [name for name in names if name not in taken]
        if len(taken) + len(spare) != len(buffers):
            message = f"the module has {counted(len(buffers), noun)}, but the kernel has {len(names)}"
            raise InputError(message, place, f"They pair up in order: {', '.join(names)}.")
        partners = {buffer.name: ours[bind.get(buffer.name) or spare.pop(0)] for buffer in buffers}
        for buffer in buffers:
            partner = partners[buffer.name]
            if (size := partner.size if isinstance(partner, Buffer) else 1) != buffer.size:
                message = f"`{partner.name}` has {size} elements, but the module's `{buffer.name}` has {buffer.size}"
                raise InputError(message, place, "A module has one size: list only that in the kernel's `sizes`.")
        return partners

    parameters = tuple(buffer for buffer in theirs.buffers if buffer.is_input)
    given = [name for name, leaf in ours.items() if leaf in case.inputs]
    if len(given) < len(parameters):
        given = [name for name, leaf in ours.items() if isinstance(leaf, Scalar) or leaf.is_input]
    partners = match(theirs.outputs, [output.name for output in case.outputs], "output")
    outputs = {partners[buffer.name].name: buffer for buffer in theirs.outputs}
    for output in case.outputs:
        jax_function.require_comparable(output, outputs[output.name].dtype, place)
    return Pairing(theirs, match(parameters, given, "input"), outputs)

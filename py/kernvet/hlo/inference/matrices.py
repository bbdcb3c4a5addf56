"""Shape rules for transforms and triangular matrices."""

from kernvet.hlo.inference.checks import Rule, arrays_of, require
from kernvet.hlo.module import Instruction
from kernvet.hlo.opcodes import Kind, kind_of
from kernvet.hlo.shapes import COMPLEX_PARTS, ArrayShape, Shape

_WHOLES = {part: whole for whole, part in COMPLEX_PARTS.items()}


def _fft(instruction: Instruction) -> Shape:
    (array,), kind, lengths = (
        arrays_of(instruction, 1),
        instruction.text("fft_type"),
        instruction.integers("fft_length"),
    )
    require(instruction, kind in ("FFT", "IFFT", "RFFT", "IRFFT"), "fft_type must be FFT, IFFT, RFFT or IRFFT")
    require(instruction, 1 <= len(lengths) <= min(3, array.rank), "fft_length needs 1 to 3 of the last dimensions")
    require(
        instruction, array.element in (_WHOLES if kind == "RFFT" else COMPLEX_PARTS), f"does not take {array.element}"
    )
    whole = (*array.dims[: -len(lengths)], *lengths)
    half = (*whole[:-1], whole[-1] and whole[-1] // 2 + 1)
    require(instruction, array.dims == (half if kind == "IRFFT" else whole), f"does not fit fft_length {list(lengths)}")
    if kind == "RFFT":
        return ArrayShape(_WHOLES[array.element], half)
    return ArrayShape(COMPLEX_PARTS[array.element] if kind == "IRFFT" else array.element, whole)


def _square(instruction: Instruction, array: ArrayShape) -> ArrayShape:
    require(instruction, array.rank >= 2 and array.dims[-1] == array.dims[-2], "needs square matrices")
    require(instruction, kind_of(array) in Kind.FLOAT | Kind.COMPLEX, f"does not take {array.element}")
    return array


def _triangular_solve(instruction: Instruction) -> Shape:
    matrices, sides = arrays_of(instruction, 2)
    _square(instruction, matrices)
    fits = (matrices.element, matrices.rank, matrices.dims[:-2]) == (sides.element, sides.rank, sides.dims[:-2])
    fits = fits and sides.dims[-2 if instruction.flag("left_side") else -1] == matrices.dims[-1]
    require(instruction, fits, "the right-hand sides do not fit the matrices")
    return sides


RULES: dict[str, Rule] = {
    "fft": _fft,
    "cholesky": lambda instruction: _square(instruction, arrays_of(instruction, 1)[0]),
    "triangular-solve": _triangular_solve,
}

"""Triangular systems and Cholesky factors, as opcodes and as the calls of LAPACK that JAX makes on a CPU."""

import re

import numpy as np

from kernvet.hlo.machine import Handler, Machine, constant
from kernvet.hlo.module import Instruction
from kernvet.hlo.ops import slack
from kernvet.hlo.tensors import Complex, Tensor, Tree, parts
from kernvet.spec.dtypes import PRED, S32
from kernvet.values.domain import Value
from kernvet.values.ops import Op

# Libraries multiply by the inverses of diagonal blocks, where this divides.
_ROUNDINGS_OF_A_ROW = 8


def _flipped(machine: Machine, matrices: Tensor) -> Tensor:
    return machine.move(lambda cells: cells.swapaxes(-1, -2), matrices)


def _conjugate(machine: Machine, tensor: Tensor) -> Tensor:
    return Complex(tensor.real, machine.domain.apply(Op.NEG, tensor.imag)) if isinstance(tensor, Complex) else tensor


def _loosened(machine: Machine, tensor: Tensor) -> Tensor:
    return slack.loosened(machine, tensor, slack.size_of(machine, tensor), _ROUNDINGS_OF_A_ROW)


def _solved(
    machine: Machine, matrices: Tensor, sides: Tensor, *, left: bool, lower: bool, unit: bool, how: str
) -> Tensor:
    """`how` is N, T or C: the matrices as they are, transposed, or also conjugated."""
    if 0 in sides.shape:
        return sides
    matrices = _conjugate(machine, matrices) if how == "C" else matrices
    if (how != "N") == left:
        matrices, lower = _flipped(machine, matrices), not lower
    order = slice(None, None, 1 if lower else -1)
    matrices = machine.index(matrices, (..., order, order))
    sides = machine.index(sides if left else _flipped(machine, sides), (..., order, slice(None)))
    done = machine.index(sides, np.s_[..., :0, :])
    for row in range(matrices.shape[-1]):
        machine.check_time()
        known = machine.matmul(machine.index(matrices, np.s_[..., row : row + 1, :row]), done)
        rest = machine.apply(Op.SUB, machine.index(sides, np.s_[..., row : row + 1, :]), known)
        pivot = machine.index(matrices, np.s_[..., row : row + 1, row : row + 1])
        done = machine.concatenate([done, _loosened(machine, rest if unit else machine.apply(Op.DIV, rest, pivot))], -2)
    done = machine.index(done, (..., order, slice(None)))
    if not unit:
        diagonal = machine.move(lambda cells: np.diagonal(cells, 0, -2, -1), matrices)
        is_singular = ~machine.possibly(machine.differs(diagonal, machine.zeros((), diagonal.dtype))).all(-1)
        done = machine.leave_open(done, np.asarray(is_singular)[..., None, None])
    return done if left else _flipped(machine, done)


def _factored(machine: Machine, matrices: Tensor, lower: bool) -> tuple[Tensor, Value]:
    """The factor in place of its triangle, and whether there is one. Without, the result is open."""
    domain, count = machine.domain, matrices.shape[-1]
    factor = matrices if lower else _flipped(machine, matrices)
    exists: Value = np.ones(matrices.shape[:-2], PRED)
    for at in range(count if 0 not in matrices.shape else 0):
        machine.check_time()
        row = _conjugate(machine, _flipped(machine, machine.index(factor, np.s_[..., at : at + 1, :at])))
        known = machine.matmul(machine.index(factor, np.s_[..., at:, :at]), row)
        rest = machine.apply(Op.SUB, machine.index(factor, np.s_[..., at:, at : at + 1]), known)
        square = parts(rest)[0][..., :1, :]
        exists = domain.apply(Op.AND, exists, domain.apply(Op.LT, constant(0, square.dtype), square[..., 0, 0]))
        root = machine.convert(domain.apply(Op.SQRT, square), rest.dtype)
        below = machine.apply(Op.DIV, machine.index(rest, np.s_[..., 1:, :]), root)
        column = _loosened(machine, machine.concatenate([root, below], -2))
        factor = machine.updated(factor, np.s_[..., at:, at : at + 1], column)
    factor = machine.select(exists[..., None, None], factor, machine.undefined(factor.shape, factor.dtype))
    return factor if lower else _flipped(machine, factor), exists


def _triangular_solve(machine: Machine, instruction: Instruction, matrices: Tensor, sides: Tensor) -> Tensor:
    left, lower, unit = map(instruction.flag, ("left_side", "lower", "unit_diagonal"))
    how = {"TRANSPOSE": "T", "ADJOINT": "C"}.get(instruction.attributes.get("transpose_a", ""), "N")
    return _solved(machine, matrices, sides, left=left, lower=lower, unit=unit, how=how)


def _cholesky(machine: Machine, instruction: Instruction, matrices: Tensor) -> Tensor:
    lower = instruction.flag("lower")
    above = np.triu(np.ones(matrices.shape[-2:], PRED), 1)
    return machine.leave_open(_factored(machine, matrices, lower)[0], above if lower else above.T)


def _letter(instruction: Instruction, name: str) -> str:
    """LAPACK's options are letters, which the call gives as numbers."""
    if not (match := re.search(rf"\b{name} = (\d\d)\b", instruction.attributes.get("backend_config", ""))):
        raise instruction.unsupported(f"a call of LAPACK with no `{name}`")
    return chr(int(match[1]))


def trsm(machine: Machine, instruction: Instruction, matrices: Tensor, sides: Tensor) -> Tensor:
    side, uplo, diag, how = (_letter(instruction, name) for name in ("side", "uplo", "diag", "trans_x"))
    return _solved(machine, matrices, sides, left=side == "L", lower=uplo == "L", unit=diag == "U", how=how)


def potrf(machine: Machine, instruction: Instruction, matrices: Tensor) -> Tree:
    """Its second result is 0, or the row at which it gave up. JAX asks only which."""
    factor, exists = _factored(machine, matrices, _letter(instruction, "uplo") == "L")
    return factor, machine.select(exists, np.zeros(exists.shape, S32), machine.undefined(exists.shape, S32))


HANDLERS: dict[str, Handler] = {"triangular-solve": _triangular_solve, "cholesky": _cholesky}

"""The part of cuBLAS that tests use as a reference: products of real matrices, and the common calls on vectors."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from kernvet.spec.dtypes import F32, F64, U64, Array, DType
from kernvet.virtual_gpu import worlds
from kernvet.virtual_gpu.allocations import View
from kernvet.virtual_gpu.cuda.api import copies, matrices, queues
from kernvet.virtual_gpu.cuda.api.matrices import F16, Operand, Product, Scalar, matrix, operand
from kernvet.virtual_gpu.cuda.calls import CALL, Handles, Int, exports, require, write
from kernvet.virtual_gpu.streams import Stream
from kernvet.virtual_gpu.worlds import World

_VERSION = 130000
_LETTERS = {"S": F32, "D": F64, "H": F16}


@dataclass
class Context:
    stream_handle: int = 0
    # Whether scalars lie in device memory.
    pointer_mode: int = 0
    math_mode: int = 0

    @property
    def stream(self) -> Stream:
        return queues.stream_of(self.stream_handle)

    def scalar(self, address: int, dtype: DType) -> Scalar:
        return Scalar(address, dtype, bool(self.pointer_mode))


CONTEXTS = Handles[Context]("InitializationError")


def _typed(name: str) -> list[str]:
    return [f"cublas{letter}{name}" for letter in "SD"]


def _type() -> DType:
    """That of the call, by the letter in its name."""
    return _LETTERS[CALL.name[len("cublas")]]


@exports("cublasCreate", "cublasLtCreate")
def _create(out: int) -> None:
    write(out, "Q", CONTEXTS.add(Context()))


@exports("cublasDestroy", "cublasLtDestroy")
def _destroy(handle: int) -> None:
    CONTEXTS.remove(handle)


@exports("cublasGetVersion")
def _version(handle: int, out: int) -> None:
    write(out, "i", _VERSION)


@exports("cublasLtGetVersion")
def _version_of_lt() -> int:
    return _VERSION


@exports("cublasSetStream")
def _set_stream(handle: int, stream: int) -> None:
    CONTEXTS[handle].stream_handle = stream


@exports("cublasGetStream")
def _get_stream(handle: int, out: int) -> None:
    write(out, "Q", CONTEXTS[handle].stream_handle)


@exports("cublasSetPointerMode")
def _set_pointer_mode(handle: int, mode: Int) -> None:
    CONTEXTS[handle].pointer_mode = mode


@exports("cublasGetPointerMode")
def _get_pointer_mode(handle: int, out: int) -> None:
    write(out, "i", CONTEXTS[handle].pointer_mode)


@exports("cublasSetMathMode")
def _set_math_mode(handle: int, mode: Int) -> None:
    """A mode allows less precision, and never requires it."""
    CONTEXTS[handle].math_mode = mode


@exports("cublasGetMathMode")
def _get_math_mode(handle: int, out: int) -> None:
    write(out, "i", CONTEXTS[handle].math_mode)


@exports("cublasSetWorkspace", "cublasSetAtomicsMode", "cublasSetSmCountTarget")
def _hint(handle: int) -> None:
    CONTEXTS[handle]


@exports(*(f"cublas{way}Matrix{end}" for way in ("Set", "Get") for end in ("", "Async")))
def _move_matrix(rows: Int, columns: Int, item: Int, a: int, lda: Int, b: int, ldb: Int, stream: int) -> None:
    require(min(rows, columns, item - 1, lda - 1, ldb - 1) >= 0)
    kind = copies.TO_DEVICE if "Set" in CALL.name else copies.TO_HOST
    copies.copy_rows(b, ldb * item, a, lda * item, rows * item, columns, kind, stream)


@exports(*(f"cublas{way}Vector{end}" for way in ("Set", "Get") for end in ("", "Async")))
def _move_vector(count: Int, item: Int, x: int, incx: Int, y: int, incy: Int, stream: int) -> None:
    _move_matrix(1, count, item, x, incx, y, incy, stream)


def _vector(address: int, count: int, step: int) -> Operand:
    return operand(address, _type(), [max(0, count)], [step])


def _assign(context: Context, target: Operand, sources: list[Operand | Scalar], function: Callable[..., Array]) -> None:
    def run(world: World) -> None:
        target.cells(world)[...] = function(*(each.value(world) for each in sources))

    reads = [each for source in sources for each in (source.reads if isinstance(source, Scalar) else [source])]
    matrices.compute(context.stream, reads, [target], run)


@exports(*_typed("axpy"))
def _axpy(handle: int, n: Int, alpha: int, x: int, incx: Int, y: int, incy: Int) -> None:
    context, target = CONTEXTS[handle], _vector(y, n, incy)
    _assign(context, target, [context.scalar(alpha, _type()), _vector(x, n, incx), target], lambda a, x, y: a * x + y)


@exports(*_typed("scal"))
def _scale(handle: int, n: Int, alpha: int, x: int, incx: Int) -> None:
    context, target = CONTEXTS[handle], _vector(x, n, incx)
    _assign(context, target, [context.scalar(alpha, _type()), target], np.multiply)


@exports(*_typed("copy"))
def _copy(handle: int, n: Int, x: int, incx: Int, y: int, incy: Int) -> None:
    _assign(CONTEXTS[handle], _vector(y, n, incy), [_vector(x, n, incx)], np.asarray)


def _reduce(handle: int, out: int, vectors: list[Operand | Scalar], function: Callable[..., Array]) -> None:
    context, dtype = CONTEXTS[handle], _type()
    require(out)
    target = operand(out, dtype) if context.pointer_mode else Operand(View(None, out, (), (), dtype.itemsize), dtype)
    _assign(context, target, vectors, function)
    if not context.pointer_mode:
        queues.wait_for(context.stream)


@exports(*_typed("dot"))
def _dot(handle: int, n: Int, x: int, incx: Int, y: int, incy: Int, out: int) -> None:
    _reduce(handle, out, [_vector(x, n, incx), _vector(y, n, incy)], lambda x, y: x.astype(F64) @ y)


@exports(*_typed("nrm2"), *_typed("asum"))
def _norm(handle: int, n: Int, x: int, incx: Int, out: int) -> None:
    order = 2 if CALL.name.endswith("2") else 1
    _reduce(handle, out, [_vector(x, n, incx)], lambda x: np.asarray(np.linalg.norm(x.astype(F64), order)))


@exports(*_typed("gemv"))
def _gemv(
    handle: int, op: Int, m: Int, n: Int, alpha: int, a: int, lda: Int, x: int, incx: Int, beta: int, y: int, incy: Int
) -> None:
    context, dtype, (rows, columns) = CONTEXTS[handle], _type(), (n, m) if op else (m, n)
    given, result = (
        operand(at, dtype, (1, size, 1), (0, step, 0)) for at, size, step in ((x, columns, incx), (y, rows, incy))
    )
    left = matrix(a, dtype, rows, columns, lda, op)
    Product(context.scalar(alpha, dtype), left, given, context.scalar(beta, dtype), result).submit(context.stream)


@exports(*_typed("geam"))
def _geam(
    handle: int,
    op_a: Int,
    op_b: Int,
    m: Int,
    n: Int,
    alpha: int,
    a: int,
    lda: Int,
    beta: int,
    b: int,
    ldb: Int,
    c: int,
    ldc: Int,
) -> None:
    context, dtype = CONTEXTS[handle], _type()
    terms: list[Operand | Scalar] = []
    for factor, address, leading, op in ((alpha, a, lda, op_a), (beta, b, ldb, op_b)):
        if not (scalar := context.scalar(factor, dtype)).is_zero:
            terms += [scalar, matrix(address, dtype, m, n, leading, op)]
    _assign(context, matrix(c, dtype, m, n, ldc), terms, lambda *t: np.asarray(sum(map(np.multiply, t[::2], t[1::2]))))


def _signed(word: int, bits: int = 32) -> int:
    """Only the low half of an int's word means anything."""
    return (word + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


@exports(*(f"cublas{letter}gemm{end}" for letter in _LETTERS for end in ("", "Batched", "StridedBatched")))
@exports("cublasSgemmEx", "cublasGemmEx", "cublasGemmBatchedEx", "cublasGemmStridedBatchedEx")
def _gemm(handle: int, op_a: Int, op_b: Int, m: Int, n: Int, k: Int, alpha: int, *words: int) -> None:
    """The variants differ in what follows each matrix's address: its type or not, and a stride or not."""
    context, rest = CONTEXTS[handle], iter(words)
    is_strided, is_batched, has_types = (bool(re.search(each, CALL.name)) for each in ("Strided", "Batched", "Ex$"))

    def fields() -> tuple[int, DType, int, int]:
        address, dtype = next(rest), matrices.data_type(_signed(next(rest))) if has_types else _type()
        return address, dtype, _signed(next(rest)), _signed(next(rest), 64) if is_strided else 0

    first, second, beta, third = fields(), fields(), next(rest), fields()
    count = _signed(next(rest)) if is_batched else 1
    scale = matrices.scale_type(_signed(next(rest))) if CALL.name.startswith("cublasGemm") else _type()

    def batches(given: tuple[int, DType, int, int], rows: int, columns: int, op: int) -> Iterator[Operand]:
        address, dtype, leading, stride = given
        if is_batched and not is_strided:
            for each in operand(address, U64, [count], [1]).cells(worlds.ACTUAL).tolist():
                yield matrix(each, dtype, rows, columns, leading, op)
        else:
            yield matrix(address, dtype, rows, columns, leading, op, count, stride)

    for a, b, c in zip(batches(first, m, k, op_a), batches(second, k, n, op_b), batches(third, m, n, 0), strict=True):
        Product(context.scalar(alpha, scale), a, b, context.scalar(beta, scale), c).submit(context.stream)

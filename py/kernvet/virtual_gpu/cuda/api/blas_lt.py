"""cuBLASLt's product, with its epilogues for bias, ReLU and GELU."""

import ctypes
import math
from typing import TypeAlias

import numpy as np

from kernvet.spec.dtypes import F32, Array
from kernvet.support.errors import Unsupported
from kernvet.virtual_gpu.cuda.api import matrices, queues
from kernvet.virtual_gpu.cuda.api.blas import CONTEXTS
from kernvet.virtual_gpu.cuda.api.matrices import Operand, Product, Scalar, matrix, operand
from kernvet.virtual_gpu.cuda.calls import Handles, Int, Long, exports, require, write, write_if_asked
from kernvet.virtual_gpu.worlds import World

# Values, by the numbers of their attributes.
_Descriptor: TypeAlias = dict[int, int]

_DESCRIPTORS = Handles[_Descriptor]("InvalidValue")
_TYPE, _ORDER, _ROWS, _COLUMNS, _LEADING, _BATCH, _STRIDE = range(7)
_COMPUTE, _SCALE, _POINTER_MODE, _OP_A, _OP_B = range(5)
_EPILOGUE, _BIAS, _AUX, _AUX_LEADING, _A_SCALE, _B_SCALE, _BIAS_TYPE = 7, 8, 11, 12, 17, 18, 26
# The last three change only the speed, or matter only to 8-bit results.
_MODELLED = {*range(5), _EPILOGUE, _BIAS, _AUX, _AUX_LEADING, _A_SCALE, _B_SCALE, _BIAS_TYPE, 15, 25, 22}
# The bits of an epilogue.
_PLAIN, _RELU, _ADD_BIAS, _GRADIENT_OF_BIAS, _GELU, _DGELU, _WITH_AUX, _SUM_A, _SUM_B = (
    1,
    2,
    4,
    16,
    32,
    64,
    128,
    256,
    512,
)
_EPILOGUES = {_PLAIN, 2, 4, 6, 32, 36, 160, 164, 192, 208, _SUM_A, _SUM_B}
_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


@exports("cublasLtMatrixLayoutInit_internal")
def _set_layout(at: int, size: int, dtype: Int, rows: int, columns: int, leading: Long) -> None:
    _DESCRIPTORS.items[at] = {_TYPE: dtype, _ORDER: 0, _ROWS: rows, _COLUMNS: columns, _LEADING: leading, _BATCH: 1}


@exports("cublasLtMatrixLayoutCreate")
def _create_layout(out: int, dtype: Int, rows: int, columns: int, leading: Long) -> None:
    write(out, "Q", handle := _DESCRIPTORS.add({}))
    _set_layout(handle, 0, dtype, rows, columns, leading)


@exports("cublasLtMatmulDescInit_internal")
def _set_product(at: int, size: int, compute: Int, scale: Int) -> None:
    _DESCRIPTORS.items[at] = {_COMPUTE: compute, _SCALE: scale, _EPILOGUE: _PLAIN}


@exports("cublasLtMatmulDescCreate")
def _create_product(out: int, compute: Int, scale: Int) -> None:
    write(out, "Q", handle := _DESCRIPTORS.add({}))
    _set_product(handle, 0, compute, scale)


@exports("cublasLtMatmulPreferenceInit_internal")
def _set_preference(at: int) -> None:
    _DESCRIPTORS.items[at] = {}


@exports("cublasLtMatmulPreferenceCreate")
def _create_preference(out: int) -> None:
    write(out, "Q", _DESCRIPTORS.add({}))


def _for_each_kind(ending: str) -> list[str]:
    return [f"cublasLt{kind}{ending}" for kind in ("MatrixLayout", "MatmulDesc", "MatmulPreference")]


@exports(*_for_each_kind("Destroy"))
def _destroy(handle: int) -> None:
    if handle:
        _DESCRIPTORS.remove(handle)


@exports(*_for_each_kind("SetAttribute"))
def _set_attribute(handle: int, attribute: Int, value: int, size: int) -> None:
    require(value and 0 < size <= 8)
    _DESCRIPTORS[handle][attribute] = int.from_bytes(ctypes.string_at(value, size), "little", signed=True)


@exports(*_for_each_kind("GetAttribute"))
def _get_attribute(handle: int, attribute: Int, out: int, size: int, written: int) -> None:
    require(0 < size <= 8)
    write(out, f"{size}s", _DESCRIPTORS[handle].get(attribute, 0).to_bytes(8, "little", signed=True))
    write_if_asked(written, "Q", size)


@exports("cublasLtMatmulAlgoGetHeuristic")
def _one_algorithm(
    handle: int, product: int, a: int, b: int, c: int, d: int, preference: int, wanted: Int, out: int, count: int
) -> None:
    require(wanted > 0 and all(_DESCRIPTORS[each] for each in (product, a, b, c, d)))
    write(out, "64xQif", 0, 0, 1.0)
    write(count, "i", 1)


def _matrix(address: int, handle: int, op: int = 0) -> Operand:
    layout = _DESCRIPTORS[handle]
    if layout[_ORDER] > 1 or any(value for attribute, value in layout.items() if attribute > _STRIDE):
        raise Unsupported("a layout other than plain rows or columns is not modelled")
    sizes = layout[_ROWS], layout[_COLUMNS], layout[_LEADING], layout[_ORDER], layout[_BATCH], layout.get(_STRIDE, 0)
    stored = matrix(address, matrices.data_type(layout[_TYPE]), *sizes)
    return stored.transposed if op else stored


@exports("cublasLtMatmul")
def _multiply(handle: int, descriptor: int, alpha: int, *words: int) -> None:
    a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, _, _, _, stream = words[:13]
    CONTEXTS[handle]
    given = _DESCRIPTORS[descriptor]
    others = [attribute for attribute, value in given.items() if value and attribute not in _MODELLED]
    if others or given[_EPILOGUE] not in _EPILOGUES or given.get(_POINTER_MODE, 0) > 1:
        what = f"attribute {others[0]}" if others else "epilogue or pointer mode"
        raise Unsupported(f"the {what} of this cublasLtMatmulDesc_t is not modelled")
    first, second = (
        Scalar(at, matrices.data_type(given[_SCALE]), bool(given.get(_POINTER_MODE))) for at in (alpha, beta)
    )
    left, right = _matrix(a, a_layout, given.get(_OP_A, 0)), _matrix(b, b_layout, given.get(_OP_B, 0))
    result = _matrix(d, d_layout)
    addend = result if second.is_zero and not c else _matrix(c, c_layout)
    count, rows, columns = result.view.shape
    require(addend.view.shape == result.view.shape and left.view.shape[:2] == (count, rows))
    require(right.view.shape == (count, left.view.shape[2], columns))
    scales = [operand(given[each], F32) for each in (_A_SCALE, _B_SCALE) if given.get(each)]
    epilogue = _Epilogue(given, Product(first, left, right, second, addend, scales), result)
    matrices.compute(queues.stream_of(stream), epilogue.reads, epilogue.writes, epilogue.run)


class _Epilogue:
    def __init__(self, given: _Descriptor, product: Product, result: Operand) -> None:
        self._bits, self._product, self._result = given[_EPILOGUE], product, result
        self.reads, self.writes = product.reads, [result]
        count, rows, columns = result.view.shape
        if self._bits & (_WITH_AUX | _SUM_A | _SUM_B) and count > 1:
            raise Unsupported("this epilogue is not modelled for a batch")
        if self._bits & (_ADD_BIAS | _GRADIENT_OF_BIAS | _SUM_A | _SUM_B):
            dtype = result.dtype if given.get(_BIAS_TYPE, -1) < 0 else matrices.data_type(given[_BIAS_TYPE])
            require(given.get(_BIAS))
            self._bias = operand(given[_BIAS], dtype, [columns if self._bits & _SUM_B else rows], [1])
            (self.reads if self._bits & _ADD_BIAS else self.writes).append(self._bias)
        if self._bits & _WITH_AUX:
            require(given.get(_AUX))
            self._aux = matrix(given[_AUX], result.dtype, rows, columns, given.get(_AUX_LEADING, 0))
            (self.reads if self._bits & _DGELU else self.writes).append(self._aux)

    def run(self, world: World) -> None:
        bits, total = self._bits, self._product.value(world)
        if bits & _ADD_BIAS:
            total = total + self._bias.value(world)[:, None]
        if bits & _RELU:
            total = np.maximum(total, 0)
        if bits & _GELU:
            if bits & _WITH_AUX:
                self._aux.cells(world)[...] = total
            total = 0.5 * total * (1 + _tanh_of(total))
        if bits & _DGELU:
            x = self._aux.value(world)
            tanh, slope = _tanh_of(x), _GELU_SCALE * (1 + 3 * _GELU_CUBIC * x * x)
            total = total * 0.5 * (1 + tanh + x * (1 - tanh * tanh) * slope)
        if bits & (_GRADIENT_OF_BIAS | _SUM_A | _SUM_B):
            summed = {_SUM_A: self._product.a, _SUM_B: self._product.b.transposed}.get(bits)
            self._bias.cells(world)[...] = (summed.value(world) if summed else total)[0].sum(axis=1)
        self._result.cells(world)[...] = total


def _tanh_of(x: Array) -> Array:
    return np.asarray(np.tanh(_GELU_SCALE * (x + _GELU_CUBIC * x * x * x)))

"""The ways into a compiled function, from C and from Python. Unlike numba's own, they need nothing of numba to run."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.np.numpy_support import as_dtype

from kernvet.values.compiled.store import CLASSES, ENTRY

_BYTE, _INT, _WORD, _DOUBLE = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()
_POINTER = _BYTE.as_pointer()
# Offsets in PyObject, in numpy 2's PyArrayObject and in its PyArray_Descr.
_TYPE = 8
_DATA, _RANK, _SHAPE, _STRIDES, _DTYPE, _FLAGS = 16, 24, 32, 40, 56, 64
_KIND, _BYTE_ORDER, _ITEM_SIZE = 24, 26, 40
_CONTIGUOUS, _WRITEABLE = 0x1, 0x400


def for_c(context: Any, module: ir.Module, compiled: Any, name: str) -> None:
    entry = ir.Function(module, ir.FunctionType(_WORD, [_WORD] * len(compiled.signature.args)), ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())
    status, result = context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, entry.args)
    builder.ret(builder.select(status.is_error, _WORD(-(1 << 63)), result))


def for_python(context: Any, module: ir.Module, compiled: Any, name: str) -> None:
    """A METH_FASTCALL function, whose `self` is CLASSES. The loop runs without the interpreter's lock."""
    signature, entry = compiled.signature, _Entry(context, module, name)
    builder, (_, given, count) = entry.builder, entry.function.args
    entry.require(builder.icmp_signed("==", count, _WORD(len(signature.args))), "gets the wrong number of arguments")
    operands = [
        entry.unboxed(kind, entry.field(given, 8 * at, _POINTER), f"takes {kind} as argument {at + 1}")
        for at, kind in enumerate(signature.args)
    ]
    with builder.if_then(cgutils.is_not_null(builder, entry.call("PyErr_Occurred", _POINTER)), likely=False):
        builder.ret(_POINTER(None))
    thread = entry.call("PyEval_SaveThread", _POINTER)
    status, result = context.call_internal_no_propagate(builder, compiled.fndesc, signature, operands)
    entry.call("PyEval_RestoreThread", ir.VoidType(), thread)
    entry.require(builder.not_(status.is_error), "raised an exception", RuntimeError)
    form, values = entry.boxed(signature.return_type, result)
    build = ir.Function(module, ir.FunctionType(_POINTER, [_POINTER], var_arg=True), "Py_BuildValue")
    builder.ret(builder.call(build, [context.insert_const_string(module, form), *values]))


class _Entry:
    def __init__(self, context: Any, module: ir.Module, name: str) -> None:
        self._context, self._module, self._name = context, module, name
        self.function = ir.Function(module, ir.FunctionType(_POINTER, [_POINTER, _POINTER, _WORD]), ENTRY)
        self.builder = ir.IRBuilder(self.function.append_basic_block())

    def call(self, name: str, result: ir.Type, *operands: Any) -> Any:
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        return self.builder.call(cgutils.get_or_insert_function(self._module, kind, name), operands)

    def field(self, base: Any, offset: int, kind: ir.Type) -> Any:
        return self.builder.load(self.builder.bitcast(self.builder.gep(base, [_WORD(offset)]), kind.as_pointer()))

    def _class(self, kind: type) -> Any:
        return self.call("PyTuple_GetItem", _POINTER, self.function.args[0], _WORD(CLASSES.index(kind)))

    def require(self, holds: Any, fault: str, error: type = TypeError) -> None:
        with self.builder.if_then(self.builder.not_(holds), likely=False):
            message = self._context.insert_const_string(self._module, f"the compiled loop {self._name} {fault}")
            self.call("PyErr_SetString", ir.VoidType(), self._class(error), message)
            self.builder.ret(_POINTER(None))

    def unboxed(self, kind: Any, given: Any, fault: str) -> Any:
        builder = self.builder
        if isinstance(kind, types.Array):
            return self._array(kind, given, fault)
        if isinstance(kind, types.BaseTuple):
            self.require(builder.icmp_signed("==", self.call("PyTuple_Size", _WORD, given), _WORD(len(kind))), fault)
            items = (self.call("PyTuple_GetItem", _POINTER, given, _WORD(at)) for at in range(len(kind)))
            members = [self.unboxed(member, item, fault) for member, item in zip(kind, items, strict=True)]
            return self._context.make_tuple(builder, kind, members)
        if isinstance(kind, types.Boolean):
            return cgutils.is_not_null(builder, self.call("PyObject_IsTrue", _INT, given))
        if isinstance(kind, types.Integer):
            value, read = self.call("PyLong_AsUnsignedLongLongMask", _WORD, given), types.int64
        else:
            value, read = self.call("PyFloat_AsDouble", _DOUBLE, given), types.float64
        return self._context.cast(builder, value, read, kind)

    def _array(self, kind: Any, given: Any, fault: str) -> Any:
        builder, dtype = self.builder, as_dtype(kind.dtype)
        is_array = self.call("PyType_IsSubtype", _INT, self.field(given, _TYPE, _POINTER), self._class(np.ndarray))
        self.require(cgutils.is_not_null(builder, is_array), fault)
        flags = (_CONTIGUOUS if kind.layout == "C" else 0) | (_WRITEABLE if kind.mutable else 0)
        descriptor = self.field(given, _DTYPE, _POINTER)
        fits = builder.icmp_signed("!=", self.field(descriptor, _BYTE_ORDER, _BYTE), _BYTE(ord(">")))
        for found, wanted in (
            (self.field(given, _RANK, _INT), kind.ndim),
            (builder.and_(self.field(given, _FLAGS, _INT), _INT(flags)), flags),
            (self.field(descriptor, _KIND, _BYTE), ord(dtype.kind)),
            (self.field(descriptor, _ITEM_SIZE, _WORD), dtype.itemsize),
        ):
            fits = builder.and_(fits, builder.icmp_signed("==", found, found.type(wanted)))
        self.require(fits, fault)
        array = self._context.make_array(kind)(self._context, builder)
        shape, strides = (
            [self.field(self.field(given, offset, _POINTER), 8 * axis, _WORD) for axis in range(kind.ndim)]
            for offset in (_SHAPE, _STRIDES)
        )
        data = self.field(given, _DATA, array.data.type)
        self._context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=_WORD(dtype.itemsize), meminfo=None
        )
        return array._getvalue()

    def boxed(self, kind: Any, value: Any) -> tuple[str, list[Any]]:
        """A format for Py_BuildValue, and its operands."""
        if kind == types.none:
            return "", []
        if isinstance(kind, types.BaseTuple):
            members = [self.boxed(member, self.builder.extract_value(value, at)) for at, member in enumerate(kind)]
            return f"({''.join(form for form, _ in members)})", [each for _, values in members for each in values]
        if isinstance(kind, types.Boolean):
            return "N", [self.call("PyBool_FromLong", _POINTER, self.builder.zext(value, _WORD))]
        form, wide = {types.uint64: ("K", types.uint64)}.get(kind) or ("L", types.int64)
        if isinstance(kind, types.Float):
            form, wide = "d", types.float64
        return form, [self._context.cast(self.builder, value, kind, wide)]

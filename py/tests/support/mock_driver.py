"""The CUDA driver's C interface, over the PTX executor with its diagnostics off. It runs in the driver's worker.

MOCK_CUDA_ERRORS makes calls fail, as in `cuInit=100`. A kernel whose name has `hangs` in it never ends, and PTX
with the word `refused` does not compile.
"""

import ctypes
import os
import re
import time
from ctypes import POINTER, c_char_p, c_float, c_int, c_uint, c_uint64, c_void_p
from dataclasses import dataclass, field

import numpy as np

from kernvet import ptx
from kernvet.spec.case import Buffer, Case, Role, Scalar, Struct
from kernvet.spec.dtypes import U8
from kernvet.support.deadlines import Deadline
from kernvet.values.exact import EXACT

INVALID_VALUE, INVALID_PTX, UNSUPPORTED_PTX_VERSION, ILLEGAL_ADDRESS = 1, 218, 222, 700
NEWEST_PTX = (9, 2)
ERRORS = {"misaligned_access": 716, "crash": 719}
DEFAULT_SHARED_BYTES = 48 << 10
MILLISECONDS_PER_CHARACTER = 0.001
BUFFER_BYTES = 1 << 16

functions, handles, allocations = {}, [None], {}
state = {"error": 0, "clock": 0.0}


@dataclass
class Module:
    parsed: ptx.Module
    variables: dict = field(default_factory=dict)


def find(name):
    return ctypes.cast(functions[name], c_void_p).value if name in functions else 0


def exported(*types):
    def export(function):
        def call(*args):
            failures = dict(pair.split("=") for pair in os.environ.get("MOCK_CUDA_ERRORS", "").split())
            return int(failures.get(function.__name__, state["error"])) or function(*args) or 0

        functions[function.__name__] = ctypes.CFUNCTYPE(c_int, *types)(call)
        return function

    return export


def handle(thing):
    handles.append(thing)
    return len(handles) - 1


def allocate(size):
    memory = np.zeros(size + 256, U8)
    memory = memory[-memory.ctypes.data % 256 :][:size]
    allocations[memory.ctypes.data] = memory
    return memory.ctypes.data


def answers(name, value, *types, pointee=c_void_p):
    def answer(result, *args):
        result[0] = value(*args)

    answer.__name__ = name
    exported(POINTER(pointee), *types)(answer)


def succeeds(name):
    def nothing():
        pass

    nothing.__name__ = name
    exported()(nothing)


for name in ("cuInit", "cuCtxSetCurrent", "cuModuleUnload", "cuEventDestroy", "cuEventSynchronize", "cuCtxSynchronize"):
    succeeds(name)
succeeds("cuMemsetD8Async")
answers("cuDeviceGet", lambda ordinal: ordinal, c_int, pointee=c_int)
answers("cuDriverGetVersion", lambda: 13020, pointee=c_int)
answers("cuDeviceGetAttribute", lambda attribute: {75: 9, 76: 0}[attribute], c_int, pointee=c_int)
answers("cuDeviceGetUuid", lambda: 0x1234, pointee=c_uint64)
answers("cuDevicePrimaryCtxRetain", lambda: 1)
answers("cuMemAlloc", allocate, c_uint64)
answers("cuModuleGetFunction", lambda module, name: handle([handles[module], name.decode(), 0]), c_void_p, c_char_p)
answers("cuEventCreate", lambda: handle(0.0))
answers("cuEventElapsedTime", lambda start, end: handles[end] - handles[start], c_void_p, c_void_p, pointee=c_float)


@exported(POINTER(c_void_p), c_char_p, c_uint, c_void_p, POINTER(c_void_p))
def cuModuleLoadDataEx(module, text, count, options, values):
    version = tuple(map(int, re.search(rb"\.version (\d+)\.(\d+)", text).groups()))
    if version > NEWEST_PTX:
        return UNSUPPORTED_PTX_VERSION
    if b"refused" in text:
        ctypes.memmove(values[0], b"line 7: refused\0", 16)
        return INVALID_PTX
    module[0] = handle(Module(ptx.parse(text.decode(), "loaded.ptx")))
    return 0


@exported(c_void_p, c_int)
def cuDeviceGetName(text, room):
    ctypes.memmove(text, b"Mock GPU\0", 9)


@exported(c_uint64)
def cuMemFree(address):
    del allocations[address]


@exported(c_void_p, c_void_p, c_uint64)
def cuMemcpyHtoD(target, source, size):
    ctypes.memmove(target, source, size)


functions["cuMemcpyDtoH"] = functions["cuMemcpyDtoD"] = functions["cuMemcpyHtoD"]


@exported(c_void_p)
def cuEventRecord(event):
    handles[event] = state["clock"]


@exported(c_void_p, c_int, c_int)
def cuFuncSetAttribute(function, attribute, value):
    handles[function][2] = value if attribute == 8 else 0


@exported(POINTER(c_uint64), POINTER(c_uint64), c_void_p, c_char_p)
def cuModuleGetGlobal(address, size, module, name):
    (variable,) = (each for each in handles[module].parsed.variables if each.name == name.decode())
    address[0] = handles[module].variables[variable] = allocate(variable.size)
    size[0] = variable.size


def parameter_of(name, data, memories):
    """A word that points into an allocation becomes a buffer, which is larger than any in the tests."""
    if len(data) > 8:
        return Struct(
            name, tuple(parameter_of(f"{name}.{at}", data[at : at + 8], memories) for at in range(0, len(data), 8))
        )
    value = int.from_bytes(data, "little")
    for base, memory in allocations.items():
        if base <= value < base + len(memory):
            earlier = next((other for other, held in memories.items() if held.ctypes.data == value), None)
            view = memory[value - base :][:BUFFER_BYTES]
            memories.update({} if earlier else {name: view})
            return Buffer(name, Role.SCRATCH if earlier else Role.INOUT, U8, view.shape, aliases=earlier)
    return Scalar(name, np.dtype(f"u{len(data)}"), value)


@exported(c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p))
def cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared_bytes, stream, values):
    module, entry, allowed = handles[function]
    if shared_bytes > max(allowed, DEFAULT_SHARED_BYTES):
        return INVALID_VALUE
    while "hangs" in entry:
        time.sleep(1)
    memories, formals = {}, module.parsed.functions[entry].parameters
    parameters = [
        parameter_of(f"p{i}", ctypes.string_at(values[i], each.size), memories) for i, each in enumerate(formals)
    ]
    for variable, address in module.variables.items():
        memories[variable.name] = allocations[address]
        parameters.append(
            Buffer(variable.name, Role.IN if variable.space == "const" else Role.INOUT, U8, (variable.size,))
        )
    case = Case("", tuple(parameters), {}, (gx, gy, gz), (bx, by, bz), shared_bytes)
    outcome = ptx.launch(module.parsed, entry, case, memories, EXACT, Deadline(), diagnose=False)
    for name, contents in outcome.outputs.items():
        memories[name][...] = contents
    state["clock"] += MILLISECONDS_PER_CHARACTER * len(module.parsed.text)
    # As on a GPU, a fault shows in the next call, and in every one after it.
    state["error"] = ERRORS.get(outcome.faults[0].kind, ILLEGAL_ADDRESS) if outcome.faults else 0
    return 0


@exported(c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p))
def cuLaunchCooperativeKernel(*arguments):
    return cuLaunchKernel(*arguments)

"""As much of a tensor as Triton needs, so that these programs run without PyTorch."""

import json

import numpy as np

from kernvet.virtual_gpu import device, operations
from kernvet.virtual_gpu.allocations import View


class Array:
    def __init__(self, size, dtype="float32"):
        self.dtype, self.size = np.dtype(dtype), size
        self._bytes = size * self.dtype.itemsize
        self._allocation = device.current().memory.allocate(self._bytes, "Array")
        self._view = View(self._allocation, self._allocation.address, (self._bytes,), (1,))

    def data_ptr(self):
        return self._allocation.address

    def _of_host(self, values):
        return View(None, values.ctypes.data, (self._bytes,), (1,))

    def set(self, values):
        values = np.ascontiguousarray(values, self.dtype)
        device.current().submit(operations.copy("set", self._view, self._of_host(values)))
        return self

    def tolist(self):
        values = np.empty(self.size, self.dtype)
        device.current().submit(operations.copy("get", self._of_host(values), self._view))
        return values.tolist()

    def copy_(self, other):
        device.current().submit(operations.copy("copy_", self._view, other._view))
        return self

    def clone(self):
        return Array(self.size, self.dtype).copy_(self)

    def zero_(self):
        return self.set(np.zeros(self.size))


def array(values, dtype="float32"):
    return Array(len(values), dtype).set(values)


def error_of(call):
    try:
        call()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def save(seen):
    with open("seen.json", "w") as file:
        json.dump(seen, file)

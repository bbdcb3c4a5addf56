"""Device code: what a program registers as it starts, and what it loads through the driver."""

import ctypes
import math
import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from kernvet import ptx
from kernvet.frontends import cuda_toolkit
from kernvet.frontends.ptx import ptxas
from kernvet.ptx.parse.syntax import Variable
from kernvet.support.errors import InputError
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.allocations import Allocation, Space
from kernvet.virtual_gpu.cuda import fatbins, linking, splitting
from kernvet.virtual_gpu.cuda.calls import Failure, Handles, Int, Text, exports, require, write, write_if_asked

_PATH = "embedded.ptx"


class _Unit:
    """Each kernel is parsed as a module of its own, whose variables are those of the common part."""

    def __init__(self, unit: fatbins.Unit) -> None:
        self.text, self.options = unit

    @cached_property
    def _split(self) -> splitting.Split:
        return splitting.split(self.text)

    @cached_property
    def common(self) -> ptx.Module:
        return ptx.parse(self._split.common, _PATH)

    def module_with(self, entry: str) -> ptx.Module:
        if entry not in self._split.kernels:
            return self.common
        module = ptx.parse(self._split.common + self._split.kernels[entry], _PATH)
        for variable, original in zip(module.variables, self.common.variables, strict=True):
            device.current().memory.originals[variable] = self.common, original
        return module


class Binary:
    """It is read and parsed only once something in it is used."""

    def __init__(self, units: Callable[[], list[fatbins.Unit]]) -> None:
        self._read = units
        self.kernels: dict[str, int] = {}
        # Where the host keeps the address of each `__managed__` variable.
        self.managed: dict[int, str] = {}

    @cached_property
    def _units(self) -> list[_Unit]:
        units = self._read()
        texts = linking.linked([unit.ptx for unit in units])
        return [_Unit(unit._replace(ptx=text)) for unit, text in zip(units, texts, strict=False)]

    def unit_with(self, name: str) -> _Unit:
        declaration = re.compile(rf"{re.escape(name)}(?<=\s{re.escape(name)})\s*[(\[=;]")
        with device.current().lock:
            if (unit := next((each for each in self._units if declaration.search(each.text)), None)) is None:
                raise Failure("SymbolNotFound", f"the device code has no {name}")
        return unit

    def variable(self, name: str, space: Space = Space.DEVICE) -> Allocation:
        with device.current().lock:
            module = self.unit_with(name).common
            found = [each for each in module.variables if each.name == name]
            require(found, "SymbolNotFound")
            return device.current().memory.variable(module, found[0], space)


class Kernel:
    def __init__(self, binary: Binary, entry: str) -> None:
        self._binary = binary
        self.entry = entry
        # What `cudaFuncSetAttribute` has set, by number.
        self.attributes: dict[int, int] = {}

    @cached_property
    def module(self) -> ptx.Module:
        with device.current().lock:
            module = self._binary.unit_with(self.entry).module_with(self.entry)
        require(self.entry in module.functions and module.functions[self.entry].is_entry, "SymbolNotFound")
        capability = device.current().model.capability
        if module.capability > capability or (module.target.endswith("a") and module.capability != capability):
            raise Failure("NoKernelImageForDevice", f"it was built for {module.target}, and the GPU is sm_{capability}")
        return module

    @cached_property
    def parameters(self) -> list[Variable]:
        return [each for each in self.module.functions[self.entry].parameters if isinstance(each, Variable)]

    def directive(self, name: str) -> tuple[int, ...]:
        return self.module.functions[self.entry].directives.get(name, ())

    def bytes_in(self, space: str) -> int:
        """Less the shared memory that the driver reserves."""
        used = self.module.inventory(self.entry).variables
        return sum(each.size or 0 for each in used if each.space == space and each.name != "reserved memory")

    @cached_property
    def static_shared(self) -> int:
        return self.bytes_in("shared")

    @cached_property
    def bound(self) -> int:
        """The most threads that its launch bounds allow."""
        return math.prod(self.directive("maxntid") or self.directive("reqntid") or (1024,))

    @cached_property
    def registers(self) -> int:
        """For each thread, as ptxas allots them."""
        tool, options = cuda_toolkit.find("ptxas"), self._binary.unit_with(self.entry).options
        if tool is None:
            raise InputError("ptxas is not installed", remedy='Run `pip install "kernvet[cuda]"`.')
        declared = {name for name, each in self.module.functions.items() if each.body is None}
        is_whole = declared <= {"vprintf", "malloc", "free", "__assertfail"}
        bare = replace(self.module, text=splitting.without_line_tables(self.module.text))
        return ptxas.registers_used(tool, bare, self.entry, options if is_whole else (*options, "--compile-only"))


_BINARIES = Handles[Binary]()
# The runtime names a kernel by the address of its function on the host, and a variable likewise.
KERNELS = Handles[Kernel]("InvalidDeviceFunction")
_variables: dict[int, tuple[Binary, str]] = {}


def _units_at(address: int) -> list[fatbins.Unit]:
    return fatbins.units_at(address, device.current().model.capability)


@exports("__cudaRegisterFatBinary")
def _register_binary(wrapper: int) -> int:
    return _BINARIES.add(Binary(partial(_units_at, wrapper)))


@exports("__cudaRegisterFunction")
def _register_kernel(binary: int, host: int, entry: Text) -> None:
    KERNELS.items[host] = Kernel(_BINARIES[binary], entry.decode())


@exports("__cudaRegisterVar")
def _register_variable(binary: int, host: int, name: Text) -> None:
    _variables[host] = _BINARIES[binary], name.decode()


@exports("__cudaRegisterManagedVar")
def _register_managed(binary: int, pointer: int, name: Text) -> None:
    _BINARIES[binary].managed[pointer] = name.decode()


@exports("__cudaRegisterFatBinaryEnd", "__cudaInitModule")
def _place_managed(handle: int) -> int:
    binary = _BINARIES[handle]
    for pointer, name in binary.managed.items():
        write(pointer, "Q", address := binary.variable(name, Space.MANAGED).address)
        _variables[address] = binary, name
    return 1


@exports("__cudaUnregisterFatBinary", "cuModuleUnload", "cuLibraryUnload", "cudaLibraryUnload")
def _unload(handle: int) -> None:
    for kernel in _BINARIES.remove(handle).kernels.values():
        KERNELS.remove(kernel)


@exports("__cudaGetKernel", "cudaGetKernel", "cudaGetFuncBySymbol", "cuKernelGetFunction")
def _kernel_handle(out: int, host: int) -> None:
    KERNELS[host]
    write(out, "Q", host)


def variable_of(symbol: int) -> Allocation:
    require(symbol in _variables, "InvalidSymbol")
    binary, name = _variables[symbol]
    return binary.variable(name)


@exports("cudaGetSymbolAddress")
def _symbol_address(out: int, symbol: int) -> None:
    write(out, "Q", variable_of(symbol).address)


@exports("cudaGetSymbolSize")
def _symbol_size(out: int, symbol: int) -> None:
    write(out, "Q", variable_of(symbol).size)


@exports("cuModuleLoadData", "cuModuleLoadDataEx", "cuModuleLoadFatBinary", "cuLibraryLoadData", "cudaLibraryLoadData")
def _load(out: int, image: int) -> None:
    require(image)
    _add(out, _units_at(image))


def _add(out: int, units: list[fatbins.Unit]) -> None:
    require(all(".version" in unit.ptx for unit in units), "InvalidKernelImage")
    write(out, "Q", _BINARIES.add(Binary(units.copy)))


@exports("cuModuleLoad", "cuLibraryLoadFromFile", "cudaLibraryLoadFromFile")
def _load_file(out: int, name: Text) -> None:
    _add(out, _units_in_file(name))


def _units_in_file(name: bytes) -> list[fatbins.Unit]:
    require(os.path.isfile(name), "FileNotFound")
    image = ctypes.create_string_buffer(Path(os.fsdecode(name)).read_bytes() + bytes(16))
    return _units_at(ctypes.addressof(image))


@exports("cuModuleGetFunction", "cuLibraryGetKernel", "cudaLibraryGetKernel")
def _function(out: int, handle: int, name: Text) -> None:
    binary, entry = _BINARIES[handle], name.decode()
    if entry not in binary.kernels:
        kernel = Kernel(binary, entry)
        require(kernel.module)
        binary.kernels[entry] = KERNELS.add(kernel)
    write(out, "Q", binary.kernels[entry])


@exports("cuLibraryGetModule")
def _module_of_library(out: int, handle: int) -> None:
    _BINARIES[handle]
    write(out, "Q", handle)


@exports("cuModuleGetGlobal", "cuLibraryGetGlobal", "cudaLibraryGetGlobal")
def _global(address: int, size: int, handle: int, name: Text) -> None:
    variable = _BINARIES[handle].variable(name.decode())
    write_if_asked(address, "Q", variable.address)
    write_if_asked(size, "Q", variable.size)


# The units that each link has been given, and then the PTX that it has made of them.
_LINKS = Handles[list[str]]()
_linked: dict[int, ctypes.Array[ctypes.c_char]] = {}


@exports("cuLinkCreate")
def _begin_link(count: Int, options: int, values: int, out: int) -> None:
    write(out, "Q", _LINKS.add([]))


@exports("cuLinkAddData")
def _link_data(link: int, kind: Int, image: int) -> None:
    _LINKS[link].extend(unit.ptx for unit in _units_at(image))


@exports("cuLinkAddFile")
def _link_file(link: int, kind: Int, name: Text) -> None:
    _LINKS[link].extend(unit.ptx for unit in _units_in_file(name))


@exports("cuLinkComplete")
def _end_link(link: int, out: int, size: int) -> None:
    require(_LINKS[link])
    _linked[link] = ctypes.create_string_buffer(linking.merged(_LINKS[link]).encode())
    write(out, "Q", ctypes.addressof(_linked[link]))
    write_if_asked(size, "Q", len(_linked[link]))


@exports("cuLinkDestroy")
def _destroy_link(link: int) -> None:
    _LINKS.remove(link)
    _linked.pop(link, None)

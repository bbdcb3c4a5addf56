"""Object code: optimised and loaded by llvmlite, and kept in files that are named by what it was made from."""

import ctypes
import hashlib
import importlib.util
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from kernvet.support import disk_cache
from kernvet.support.deadlines import uncharged
from kernvet.support.errors import InternalError

# Names a cache that a build action fills once, for all tests to read.
SHARED_CACHE = "KERNVET_NUMBA_CACHE"
# What the wheel's build compiled. It serves the same Python and numba, on the same kind of processor.
IN_WHEEL = Path(__file__).parent / "built"
ENTRY = "entry"
# What an entry from Python needs. Once numba is loaded, the symbols of the exceptions mean something else.
CLASSES = (np.ndarray, TypeError, RuntimeError)
_METH_FASTCALL = 0x80

_lock = threading.RLock()
_addresses: dict[str, int] = {}


def folders() -> list[Path]:
    """All are read, and the first that can be written to takes what is new."""
    beside = Path(__file__).parent / "__pycache__" / "loops"
    return [Path(os.environ.get(SHARED_CACHE) or beside), disk_cache.users_folder("loops"), IN_WHEEL]


def key_of(name: str, fingerprint: str) -> str:
    return f"{name.strip('_<>')}_{hashlib.sha256(f'{fingerprint} {_toolchain()}'.encode()).hexdigest()[:32]}"


def load(key: str, build: Callable[[], Any], on_miss: Callable[[], None]) -> int:
    """The address of the entry of the LLVM module that `build` returns."""
    with uncharged(), _lock:
        if key not in _addresses:
            if not (product := _read(key)):
                on_miss()
            _addresses[key] = _link(key, product or _made(key, build, waits=True) or b"")
        return _addresses[key]


def fill(key: str, build: Callable[[], Any]) -> None:
    """Stores it, unless another process is at it."""
    if not _read(key):
        _made(key, build, waits=False)


def as_builtin(address: int) -> Callable[..., Any]:
    definition = (ctypes.c_void_p * 4)(ctypes.cast(_NAME, ctypes.c_void_p), address, _METH_FASTCALL, None)
    _definitions.append(definition)
    create = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    builtin: Callable[..., Any] = create(("PyCFunction_NewEx", ctypes.pythonapi))(definition, CLASSES, None)
    return builtin


_NAME = ctypes.c_char_p(b"loop")
_definitions: list[object] = []


@cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@cache
def _processor() -> tuple[str, str]:
    """By numba's variables, which Bazel sets so that the code serves every machine that shares its cache."""
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name else _llvm().get_host_cpu_features().flatten()
    return name or _llvm().get_host_cpu_name(), features


@cache
def _toolchain() -> str:
    numba = importlib.util.find_spec("numba")
    assert numba and numba.origin
    files = [Path(numba.origin).with_name("_version.py"), *sorted(Path(__file__).parent.glob("*.py"))]
    sources = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    return f"{sources} {sys.implementation.cache_tag} {_llvm().get_process_triple()} {_processor()}"


def _machine() -> Any:
    name, features = _processor()
    target = _llvm().Target.from_triple(_llvm().get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(name, features, opt=2, reloc=relocation, codemodel="jitdefault", jit=True)


@cache
def _engine() -> Any:
    return _llvm().create_mcjit_compiler(_llvm().parse_assembly(""), _machine())


def _emit(key: str, module: Any) -> bytes:
    """A line with the symbols that it needs, and then the object file."""
    llvm, machine = _llvm(), _machine()
    if not isinstance(module, llvm.ModuleRef):
        module = llvm.parse_assembly(str(module))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration:
            value.linkage = "external" if value.name == ENTRY else "internal"
    module.get_function(ENTRY).name = key
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = True
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    needs = [value.name for value in (*module.functions, *module.global_variables) if value.is_declaration]
    code: bytes = machine.emit_object(module)
    return " ".join(name for name in needs if not name.startswith("llvm.")).encode() + b"\n" + code


def _link(key: str, product: bytes) -> int:
    llvm, engine, (needs, _, code) = _llvm(), _engine(), product.partition(b"\n")
    for name in needs.decode().split():
        if not llvm.address_of_symbol(name):
            from numba.core.registry import cpu_target

            cpu_target.target_context.refresh()
        if not llvm.address_of_symbol(name):
            # LLVM would end the process.
            raise InternalError(f"the compiled loop {key} calls {name}, which is not defined")
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return int(engine.get_function_address(key))


def _read(key: str) -> bytes | None:
    return next(filter(None, (disk_cache.read(folder, key) for folder in folders())), None)


def _made(key: str, build: Callable[[], Any], waits: bool) -> bytes | None:
    """Of several processes that want it at once, one compiles it."""
    folder = next(filter(disk_cache.is_writable, folders()), None)
    if folder is None:
        return _emit(key, build()) if waits else None
    with disk_cache.claim(folder, key, waits) as is_mine:
        if not is_mine:
            return None
        if not (product := _read(key)):
            disk_cache.write(folder, key, product := _emit(key, build()))
        return product

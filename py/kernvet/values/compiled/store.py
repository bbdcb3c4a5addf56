"""Object code: optimised and loaded by llvmlite, and kept in files that are named by what it was made from."""

import contextlib
import ctypes
import hashlib
import importlib.util
import os
import stat
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from kernvet.support.deadlines import uncharged
from kernvet.support.errors import InputError, InternalError
from kernvet.support.files import write_atomically

# Names a cache that a build action fills once, for all tests to read.
SHARED_CACHE = "KERNVET_NUMBA_CACHE"
ENTRY = "entry"
# What an entry from Python needs. Once numba is loaded, the symbols of the exceptions mean something else.
CLASSES = (np.ndarray, TypeError, RuntimeError)
_DIGEST_BYTES = 32
_METH_FASTCALL = 0x80

_lock = threading.RLock()
_addresses: dict[str, int] = {}


def folders() -> list[Path]:
    """All are read, and the first that can be written to takes what is new."""
    beside = Path(__file__).parent / "__pycache__" / "loops"
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [Path(os.environ.get(SHARED_CACHE) or beside), Path(home, "kernvet", "loops")]


def key_of(name: str, fingerprint: str) -> str:
    return f"{name.strip('_<>')}_{hashlib.sha256(f'{fingerprint} {_toolchain()}'.encode()).hexdigest()[:32]}"


def load(key: str, build: Callable[[], Any]) -> int:
    """The address of the entry of the LLVM module that `build` returns."""
    with uncharged(), _lock:
        if key not in _addresses:
            _addresses[key] = _link(key, _read(key) or _write(key, _emit(key, build())))
        return _addresses[key]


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
    for folder in folders():
        with contextlib.suppress(OSError):
            data = (folder / f"{key}.o").read_bytes()
            if hashlib.sha256(data[_DIGEST_BYTES:]).digest() == data[:_DIGEST_BYTES]:
                return data[_DIGEST_BYTES:]
    return None


def _write(key: str, product: bytes) -> bytes:
    for folder in folders():
        with contextlib.suppress(OSError, InputError):
            folder.mkdir(parents=True, exist_ok=True)
            # Bazel's outputs are read-only, which would not stop root.
            if folder.stat().st_mode & stat.S_IWUSR:
                write_atomically(folder / f"{key}.o", hashlib.sha256(product).digest() + product)
                break
    return product

"""Loops that numpy cannot express. Each is compiled by numba on its first call, and kept on disk as object code.

Only compiling imports numba, which takes longer to start than a small check takes to run. So a module with loops
does not import it either, and gives types as text, as in `"i8(f4[::1], const(u1[:, :]), RECORD[::1])"`: numba's
names, `const` for an array that may be read-only, and the module's own numpy dtypes.
"""

import ctypes
import importlib
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from typing import Any, TypeVar, cast

from kernvet.support import cores, workers
from kernvet.support.workers import Worker
from kernvet.values.compiled import store
from kernvet.values.compiled.fingerprints import fingerprint

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Each takes a second and 200 MB to start.
MOST_COMPILERS = 4


class Helper:
    """A function that compiled code can call, from any file."""

    def __init__(self, function: Callable[..., Any], *signatures: str, **options: bool) -> None:
        update_wrapper(self, function)
        self.function, self.signatures, self.options = function, signatures, options

    def __fingerprint__(self) -> object:
        # A signature may name the module's dtypes.
        named = {name: value for name, value in self.function.__globals__.items() if f"{name}[" in str(self.signatures)}
        return self.function, self.signatures, self.options, named

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    @cached_property
    def _numba_type_(self) -> Any:
        from kernvet.values.compiled import translation

        return translation.type_of(self)


class Code:
    """Machine code with one entry, which is loaded or built when its address is first asked for."""

    def __init__(self, function: Callable[..., Any], made_of: object, build: Callable[[], Any]) -> None:
        self.name, self.module, self._made_of, self._build = function.__name__, function.__module__, made_of, build
        declared.append(self)

    def __fingerprint__(self) -> object:
        return self._made_of

    @cached_property
    def key(self) -> str:
        return store.key_of(self.name, fingerprint(self._made_of))

    @cached_property
    def address(self) -> int:
        return store.load(self.key, self._build, partial(_compile_ahead, self.module))

    def store(self) -> None:
        store.fill(self.key, self._build)

    def taking(self, count: int) -> Callable[..., int]:
        """For calls from Python, if the entry takes this many int64 and gives one."""
        return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + count))(self.address)


# All that `warm_cache` compiles, once it has imported the modules that import this one.
declared: list[Code] = []


_ahead: list[Worker] = []


def _compile_ahead(busy: str) -> None:
    """At the first loop that is missing, other cores start on those that are imported but not yet needed.

    This process is about to want the other loops of its package, so those come last.
    """
    if _ahead or not busy.startswith("kernvet."):
        return
    modules = [each for each in dict.fromkeys(code.module for code in declared) if each.startswith("kernvet.")]
    modules.sort(key=lambda module: module.split(".")[1] == busy.split(".")[1])
    for _ in range(min(cores.count(), 1 + cores.idle(), MOST_COMPILERS) - 1):
        _ahead.append(workers.shared(f"loops {len(_ahead)}"))
        _ahead[-1].start(f"{__name__}:store_all", *modules)


def store_all(*modules: str) -> None:
    for module in modules:
        importlib.import_module(module)
        for code in [each for each in declared if each.module == module]:
            code.store()


class Loop(Helper):
    """Called from Python, with numbers, tuples and arrays of exactly its signature's types."""

    _caller = "for_python"

    def __init__(self, function: Callable[..., Any], signature: str, **options: bool) -> None:
        super().__init__(function, signature, **options)
        self.code = Code(function, self, partial(_translated, self._caller, self))

    @cached_property
    def _entry(self) -> Callable[..., Any]:
        return store.as_builtin(self.code.address)

    def __call__(self, *arguments: Any) -> Any:
        return self._entry(*arguments)


class Native(Loop):
    """A C function whose arguments and result are all int64. If it raises, it returns the least int64."""

    _caller = "for_c"

    @property
    def address(self) -> int:
        return self.code.address

    @cached_property
    def _entry(self) -> Callable[..., Any]:
        return self.code.taking(self.function.__code__.co_argcount)


def _translated(how: str, loop: Loop) -> Any:
    from kernvet.values.compiled import translation

    return getattr(translation, how)(loop)


def compiled(signature: str, allocates: bool = True) -> Callable[[_Function], _Function]:
    """A loop returns nothing, a number or a tuple of them. One that makes arrays always loads numba, for its heap."""
    return cast(Any, partial(Loop, signature=signature, allocates=allocates))  # type: ignore[no-any-return]


def native(function: Callable[..., int]) -> Native:
    return Native(function, f"i8({', '.join(['i8'] * function.__code__.co_argcount)})", allocates=False)


def helper(function: _Function) -> _Function:
    """Compiled once for each choice of argument types. LLVM decides whether to inline it."""
    return cast(_Function, Helper(function))


def inlined(function: _Function) -> _Function:
    """A helper that is always inlined."""
    return cast(_Function, Helper(function, inlined=True))


def intrinsic(*signatures: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A helper written for llvmlite. It takes an `IRBuilder` and its operands, and returns a value, a tuple or None."""
    return lambda function: Helper(function, *signatures, emits=True)


def assembled(build: Callable[..., Any], *arguments: object) -> Code:
    """`build(*arguments)` returns an llvmlite `ir.Module`, whose entry is the function named `entry`."""
    return Code(build, (build, arguments), partial(build, *arguments))

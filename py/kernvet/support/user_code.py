"""Loading and calling functions from users' Python files."""

import contextlib
import hashlib
import importlib
import linecache
import sys
import traceback
import types
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.machinery import NamespaceLoader
from pathlib import Path
from typing import Any, cast

from kernvet.support.errors import InputError
from kernvet.support.text import abridged, decode, read_bytes, shown, suggest

_STANDARD_LIBRARY = Path(contextlib.__file__).parent
_OURS_TO_KEEP = {"kernvet", "jax", "triton"}


@contextlib.contextmanager
def forgetting_imports() -> Iterator[None]:
    """The user's modules that are first imported inside are read again by whoever imports them next."""
    modules, path, writes_none = set(sys.modules), list(sys.path), sys.dont_write_bytecode
    # Bytecode is judged by a file's size and second, which an edit may leave as they were.
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    linecache.checkcache()
    try:
        yield
    finally:
        sys.dont_write_bytecode, sys.path[:] = writes_none, path
        files = {name: _file_of(sys.modules[name]) for name in set(sys.modules) - modules}
        # A package with compiled parts cannot be loaded twice.
        kept = {name.partition(".")[0] for name, file in files.items() if file.endswith(".so")} | _OURS_TO_KEEP
        for name, file in files.items():
            if file and name.partition(".")[0] not in kept and not any(map(_holds_libraries, Path(file).parents)):
                del sys.modules[name]


@cache
def _holds_libraries(folder: Path) -> bool:
    return folder == _STANDARD_LIBRARY or (str(folder) in sys.path and any(folder.glob("*.dist-info")))


def _file_of(module: object) -> str:
    """For a package with no `__init__.py`, its folder."""
    attributes = getattr(module, "__dict__", {})
    file = attributes.get("__file__")
    if file is None and isinstance(getattr(attributes.get("__spec__"), "loader", None), NamespaceLoader):
        with contextlib.suppress(KeyError):  # Its parent may be gone.
            file = next(iter(attributes.get("__path__", ())), None)
    return file if isinstance(file, str) else ""


def load_function(path: Path | str, name: str, imports: Iterable[Path] = ()) -> Callable[..., Any]:
    """Runs the file once per content. Its own folder and `imports` are searched for the modules that it imports."""
    path = Path(path)
    found: Any = _load_module(path, imports)
    for part in name.split("."):
        if not hasattr(found, part):
            functions = [key for key in dir(found) if not key.startswith("_") and callable(getattr(found, key))]
            raise InputError(f"no function named `{name}`", shown(path), suggest(part, functions, "Or define it."))
        found = getattr(found, part)
    if not callable(found):
        raise InputError(f"`{name}` is a {type(found).__name__}, not a function", shown(path))
    return cast(Callable[..., Any], found)


def split_location(text: str) -> tuple[Path, str]:
    """The two halves of `file.py:function`."""
    path, _, name = text.rpartition(":")
    if not path or not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"`{text}` does not name a function", remedy='Write "file.py:function".')
    return Path(path), name


def user_error(error: BaseException, path: Path | str, doing: str) -> InputError:
    """An exception from the user's code, placed at the innermost line of `path` that it passed through."""
    here = Path(path).absolute()
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) == here]
    place = f"{shown(path)}:{lines[-1]}" if lines else shown(path)
    remedy = ""
    if isinstance(error, ModuleNotFoundError):
        remedy = "Install the module, or name its files in `deps` and its folder in `imports`."
    return InputError(f"{doing} raised {type(error).__name__}: {abridged(str(error), 300)}", place, remedy)


def _load_module(path: Path, imports: Iterable[Path]) -> types.ModuleType:
    data = read_bytes(path)
    absolute = path.absolute()
    name = "_kernvet_user_" + hashlib.sha256(bytes(absolute) + b"\0" + data).hexdigest()[:16]
    if name in sys.modules:
        return sys.modules[name]
    for folder in (absolute.parent, *(Path(folder).absolute() for folder in imports)):
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
    try:
        code = compile(decode(data), str(absolute), "exec", dont_inherit=True)
    except SyntaxError as error:
        place = f"{shown(path)}:{error.lineno or 1}"
        raise InputError(f"syntax error: {error.msg}", place, (error.text or "").strip()) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"not readable as Python: {error}", shown(path)) from None
    module = types.ModuleType(name)
    module.__file__ = str(absolute)
    sys.modules[name] = module
    try:
        exec(code, module.__dict__)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise user_error(error, path, "importing the file") from None
    return module

"""Runs Triton's compiler as far as PTX. Each public function answers one of `Build.ask`'s questions."""

import contextlib
import os
import traceback
from collections.abc import Iterator
from typing import Any

from triton._C.libtriton import ir
from triton.compiler import ASTSource, CompilationError, make_backend

from kernvet.frontends.triton import absent_gpu, importing, markers, source_lines
from kernvet.frontends.triton.binding import Binding, Entry
from kernvet.frontends.triton.request import Call, Source
from kernvet.support.errors import InputError, KernvetError
from kernvet.support.text import abridged, shown

_KEPT = 64
_FIRST_WITH_PDL = 90

# Many sizes share one specialisation.
_builds: dict[tuple[object, ...], dict[str, Any]] = {}


def autotuned(source: Source) -> list[dict[str, str]]:
    with _entry(source) as entry:
        return entry.configs()


def pruned(source: Source, *calls: Call) -> list[bool]:
    with _entry(source) as entry:
        return [entry.prunes(call) for call in calls]


def compiled(source: Source, call: Call) -> dict[str, Any]:
    with _entry(source) as entry:
        if entry.prunes(call):
            raise InputError("`early_config_prune` rules out this config at these sizes", entry.place, "Use another.")
        binding = entry.bind(call)
        return {**_built(source, entry, binding, {}), "parameters": binding.parameters, "values": binding.values}


def marked(source: Source, call: Call) -> str | None:
    """The same program with libdevice's elementary functions as single instructions."""
    with _entry(source) as entry, markers.library() as path:
        text: str = _built(source, entry, entry.bind(call), {"markers": str(path)})["ptx"]
    return text if markers.occur_in(text) else None


@contextlib.contextmanager
def _entry(source: Source) -> Iterator[Entry]:
    with absent_gpu.pretending(source.capability):
        function = importing.load_entry(source) if source.function is None else source.function
        yield Entry(function, source, make_backend(absent_gpu.target(source.capability)))


def _built(source: Source, entry: Entry, binding: Binding, libraries: dict[str, str]) -> dict[str, Any]:
    try:
        return _compile(source, entry, binding, libraries)
    except (KernvetError, MemoryError):
        raise
    except Exception as error:
        raise _explained(error, source, entry.place) from None


def _compile(source: Source, entry: Entry, binding: Binding, libraries: dict[str, str]) -> dict[str, Any]:
    """`triton.compile` would go on to run ptxas, and write to a cache in the user's home."""
    backend, keywords = entry.backend, {**binding.keywords, "extern_libs": libraries}
    options, signature, constants, attributes = entry.jit._pack_args(
        backend, keywords, binding.arguments, binding.specialization, {}
    )
    tree = ASTSource(entry.jit, signature, constants, attributes)
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    functions = backend.get_codegen_implementation(options)
    module = tree.make_ir(backend.target, options, functions, backend.get_module_map(), context)
    # Triton's own key for a function misses a constant that it takes from another module.
    text = module.str()
    key = (text, source.files, source.digest, source.capability, binding.key, *libraries)
    if key in _builds:
        return _builds[key]
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options, tree.language)
    metadata = {"target": backend.target, **vars(options)}
    for stage in ("ttir", "ttgir", "llir", "ptx"):
        module = stages[stage](module, metadata)
    if len(_builds) >= _KEPT:
        del _builds[next(iter(_builds))]
    _builds[key] = {
        "ptx": source_lines.localized(module, source.files),
        "symbol": metadata["name"],
        "warps": metadata["num_warps"],
        "blocks": options.num_ctas,
        "tensor_maps": metadata.get("tensordesc_meta") or [],
        "shared": metadata["shared"],
        "scratch": metadata["global_scratch_size"],
        "is_cooperative": bool(options.launch_cooperative_grid),
        "starts_early": bool(options.launch_pdl) and source.capability >= _FIRST_WITH_PDL,
        "calls_library": markers.are_needed(text),
    }
    return _builds[key]


def _explained(error: BaseException, source: Source, place: str) -> InputError:
    """At the innermost line of the user's that Triton was translating."""
    own = {os.path.realpath(file) for file in source.files}
    while True:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            visitor = frame.f_locals.get("self")
            line = getattr(getattr(visitor, "cur_node", None), "lineno", None)
            if visitor is not None and line is not None and os.path.realpath(visitor.file_name) in own:
                place = f"{shown(visitor.file_name)}:{visitor.begin_line + line}"
        cause = error.__cause__ or error.__context__
        if not isinstance(error, CompilationError) or cause is None:
            break
        error = cause
    message = (error.error_message if isinstance(error, CompilationError) else str(error)) or type(error).__name__
    remedy = "Check that line against `args` and `constants`."
    if "power of 2" in message:
        remedy = 'Round the size up, as in constants = {"BLOCK": "next_pow2(n)"}.'
    elif "not supported in this architecture" in message:
        remedy = 'Compile for a newer GPU, as in arch = "sm_90".'
    return InputError(f"Triton cannot compile this: {abridged(message, 400)}", place, remedy)

"""Triton's own compiler and cache, with PTX in place of the cubin."""

import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import triton
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler import ASTSource
from triton.runtime import JITFunction

from kernvet.frontends import artifacts
from kernvet.support import disk_cache
from kernvet.virtual_gpu.triton.patching import replaces, uncharged

_FORMAT = "kernvet's virtual GPU 1"
_FIRST_WITH_BF16 = 80
# So many warps can each have the most registers that there are.
_ROOMY_WARPS = 8
_NEEDS_REGISTERS = re.compile(r"\b(wgmma|tcgen05|setmaxnreg)\.")


def install() -> None:
    triton.runtime.cache.triton_key = _installation
    replaces(ASTSource, "hash")(_source_key)
    replaces(CUDABackend, "add_stages")(_add_stages)
    replaces(JITFunction, "_do_compile")(uncharged)
    if "TRITON_CACHE_DIR" not in os.environ and disk_cache.is_writable(folder := disk_cache.users_folder("triton")):
        os.environ["TRITON_CACHE_DIR"] = str(folder)


@cache
def _installation() -> str:
    """Part of every key, so no real GPU is ever given our PTX. Triton's own takes a second to hash its library."""
    root = Path(triton.__file__).parent
    files = sorted([*root.rglob("*.py"), *root.glob("_C/libtriton.*")])
    return artifacts.digest([_FORMAT, str(root), *(f"{each.st_size} {each.st_mtime}" for each in map(os.stat, files))])


def _source_key(original: Callable[[Any], str], source: Any) -> str:
    """With the kernel's file. Triton would reuse the build of a copy, and findings would point into that."""
    code = getattr(getattr(source.fn, "fn", None), "__code__", None)
    return artifacts.digest([original(source), os.path.abspath(code.co_filename) if code else ""])


def _add_stages(original: Callable[..., None], backend: Any, stages: dict[str, Any], options: Any, *more: Any) -> None:
    original(backend, stages, options, *more)
    lower, assemble = stages["llir"], stages["cubin"]
    # Until the kernel is seen to be all Triton's own work.
    is_handwritten = True

    def lowered(module: Any, metadata: dict[str, Any]) -> Any:
        nonlocal is_handwritten
        is_handwritten = "inline_asm" in module.str_nodebug()
        return lower(module, metadata)

    def assembled(ptx: str, metadata: dict[str, Any]) -> bytes:
        if is_handwritten or _ptxas_may_refuse(ptx, metadata):
            assemble(ptx, metadata)
        return ptx.encode()

    stages["llir"], stages["cubin"] = lowered, assembled


def _ptxas_may_refuse(ptx: str, metadata: dict[str, Any]) -> bool:
    """Otherwise it is not run, since it takes as long as the rest of the compiler."""
    return (
        metadata["target"].arch < _FIRST_WITH_BF16
        or any(metadata.get(option) for option in ("maxnreg", "ptx_options", "ir_override"))
        or ".extern .func" in re.sub(r"\.extern \.func[^;]*?\b(vprintf|__assertfail)\b", "", ptx)
        or (metadata["num_warps"] > _ROOMY_WARPS and bool(_NEEDS_REGISTERS.search(ptx)))
    )

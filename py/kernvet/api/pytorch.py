"""`torch_kernel`, whose `example` takes a run to turn into a declaration."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

from kernvet.frontends.python_files import problem_of
from kernvet.spec.declare import PathLike, Torch, amended, declare
from kernvet.spec.kernel import Kernel, Language
from kernvet.support.errors import InputError


def torch_kernel(
    src: PathLike | Callable[..., Any],
    entry: str = "",
    args: Sequence[str] | None = None,
    example: Sequence[Any] | None = None,
    **more: Unpack[Torch],
) -> Kernel:
    """A PyTorch function or module, or a file with `entry` in it. With no `args` or `example` it is a reference."""
    kernel = declare(Language.TORCH, {"src": src, "entry": entry, "args": args, **more})
    if example is None:
        return completed(kernel)
    if args is not None or kernel.sizes:
        raise InputError("`example` takes the place of `args` and `sizes`", "torch_kernel", "Give one or the other.")
    if not isinstance(example, tuple | list):
        raise InputError("expected a tuple of the function's arguments", "example", "Write example=(x,).")
    from kernvet.frontends.pytorch import examples

    return amended(kernel, examples.attributes_of(kernel, example))


def is_solution(kernel: Kernel) -> bool:
    """Whether it is KernelBench's, and has yet to take its arguments from its problem."""
    return kernel.language is Language.TORCH and kernel.args is None and bool(kernel.reference and problem_of(kernel))


def completed(kernel: Kernel) -> Kernel:
    if not is_solution(kernel):
        return kernel
    from kernvet.frontends.pytorch import problems

    return problems.declared(kernel)

"""What a check needs of its executor, before any case runs and while one does."""

from contextlib import AbstractContextManager, nullcontext

from kernvet.frontends.table import runs_on_xla
from kernvet.spec.kernel import Kernel
from kernvet.spec.settings import Settings
from kernvet.support.errors import InputError


def device_for(kernel: Kernel, check: str, executor: str) -> str:
    """For the report. Raises NoDevice, which nothing excuses."""
    if executor == "x86":
        return ""
    from kernvet.executors import targets
    from kernvet.executors.devices import access

    if check != "equiv":
        return access.describe(executor)
    if not runs_on_xla(kernel):
        remedy = "Use the x86 executor, whose proof is about the kernel's own PTX."
        raise InputError(f"`equiv` on {executor} validates XLA, so it takes only JAX and HLO", kernel.name, remedy)
    return f"none; compiled for {access.describe_compiler(targets.BY_NAME[f'{executor}_compiler'])}"


def device_held(check: str, settings: Settings) -> AbstractContextManager[None]:
    if settings.executor == "x86" or check == "equiv":
        return nullcontext()
    from kernvet import executors

    return executors.on(settings.executor, settings.deadline)

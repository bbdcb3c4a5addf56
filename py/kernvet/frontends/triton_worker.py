"""The child process that has Triton loaded."""

import os

from kernvet.support import workers

COMPILER = "kernvet.frontends.triton.compiler"
_ENVIRONMENT = {"TRITON_INTERPRET": "0", "TRITON_DISABLE_LINE_INFO": "0", "TRITON_OVERRIDE_ARCH": ""}
_SETTINGS = ("TRITON_", "DISABLE_LLVM_OPT", "DISABLE_MMA_V3")


def settings() -> dict[str, str]:
    return {name: os.environ[name] for name in sorted(os.environ) if name.startswith(_SETTINGS)}


def worker() -> workers.Worker:
    return workers.shared("triton", settings() | _ENVIRONMENT)

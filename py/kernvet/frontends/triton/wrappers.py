"""What is wrapped around a `@triton.jit` function: autotuners, heuristics, and libraries' own launchers."""

from typing import Any

from triton.runtime import JITFunction

from kernvet.support.text import shown


def layers(function: Any) -> list[Any]:
    """From the outside in. The last is the `JITFunction`, if there is one."""
    found = [function]
    while not isinstance(function, JITFunction) and (function := _inner(function)) is not None:
        if any(function is each for each in found):
            break
        found.append(function)
    return found


def _inner(wrapper: Any) -> Any:
    for name in ("fn", "__wrapped__"):
        if (inner := getattr(wrapper, name, None)) is not None:
            return inner
    # Any other object that is launched as `kernel[grid](...)` keeps it under a name of its own.
    held = getattr(wrapper, "__dict__", {}).values() if _is_launchable(wrapper) else ()
    return next((each for each in held if hasattr(each, "arg_names") and _is_launchable(each)), None)


def _is_launchable(value: Any) -> bool:
    return hasattr(type(value), "__getitem__")


def definition(jit: Any) -> tuple[str, int]:
    """The file and the line of the kernel's `def`."""
    offset = next(number for number, text in enumerate(jit.raw_src) if text.lstrip().startswith("def "))
    return shown(jit.fn.__code__.co_filename), jit.starting_line_number + offset

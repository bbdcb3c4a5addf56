"""How a child process fails to answer."""

import signal

from kernvet.support.errors import KernvetError, Undecided


class Crashed(KernvetError):
    """The child died. `signal` is a name such as `SIGSEGV`, or empty if it exited by itself."""

    signal = ""
    stderr = ""

    @staticmethod
    def of(what: str, status: int, stderr: str) -> "Crashed":
        name = signal_name(-status) if status < 0 else ""
        how = f"was ended by {name}" if name else f"exited with status {status}"
        last_lines = [line[:300] for line in stderr.splitlines() if line.strip()][-5:]
        error = Crashed(f"{what} {how}", remedy="\n  ".join(last_lines))
        error.signal, error.stderr = name, stderr
        return error


class TimedOut(Undecided):
    """The child overran its time and was ended."""

    stderr = ""

    @staticmethod
    def of(what: str, seconds: float, stderr: str) -> "TimedOut":
        error = TimedOut(f"{what} did not finish in {seconds:.3g} s", remedy="Use smaller sizes, or allow more time.")
        error.stderr = stderr
        return error


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"

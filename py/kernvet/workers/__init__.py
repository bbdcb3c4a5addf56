"""Child processes with limits: compilers abort, and users' code hangs."""

from kernvet.workers import scratch, tools
from kernvet.workers.errors import Crashed, TimedOut
from kernvet.workers.tools import run_tool
from kernvet.workers.worker import Worker, shared

__all__ = ["Crashed", "TimedOut", "Worker", "run_tool", "scratch", "shared", "tools"]

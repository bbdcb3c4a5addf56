"""Child processes with limits: compilers abort, and users' code hangs."""

from kernvet.support.workers import scratch, tools
from kernvet.support.workers.errors import Crashed, TimedOut
from kernvet.support.workers.tools import run_tool
from kernvet.support.workers.worker import Worker, shared

__all__ = ["Crashed", "TimedOut", "Worker", "run_tool", "scratch", "shared", "tools"]

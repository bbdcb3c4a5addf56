"""Whether a block fits a multiprocessor of the kernel's target. The driver refuses to launch one that does not."""

import math

from kernvet.ptx.parse.syntax import Module
from kernvet.ptx.simt.grid import WARP
from kernvet.spec.case import Case
from kernvet.support.errors import InputError

MOST_SHARED_BYTES = 227 << 10
# By compute capability, where it is less. Any older target is a compiler's default, and names no GPU in use.
_SHARED_KB = {70: 96, 72: 96, 75: 64, 80: 163, 86: 99, 87: 163, 88: 99, 89: 99, 120: 99, 121: 99}
# By compute capability: the multiprocessors of its largest device, and the blocks and threads that each holds.
DEVICES = {
    70: (80, 32, 2048),
    75: (72, 16, 1024),
    80: (108, 32, 2048),
    86: (84, 16, 1536),
    89: (142, 24, 1536),
    90: (132, 32, 2048),
    100: (148, 32, 2048),
    120: (188, 24, 1536),
}
_STATIC_KB = 48
_REGISTERS = 1 << 16
# A thread's registers and a block's warps are handed out in multiples of these.
_REGISTER_UNIT = 8
_WARP_UNIT = 4


def most_shared_bytes(capability: int) -> int:
    return _SHARED_KB.get(capability, MOST_SHARED_BYTES >> 10) << 10


def check_resources(module: Module, entry: str, case: Case, registers: int = 0) -> None:
    """`registers` is what ptxas gave each thread."""
    place = str(module.functions[entry].place)
    static = sum(each.size or 0 for each in module.inventory(entry).variables if each.space == "shared")
    # For relocatable code only the linker would say so. Targets such as sm_90a allow more.
    if static > _STATIC_KB << 10 and module.target[-1].isdigit():
        message = f"the kernel has {static:,} bytes of static shared memory, and {_STATIC_KB} KB is the most"
        raise InputError(message, place, "Make it `extern __shared__`, and set `shared_bytes`.")
    shared, most = static + case.shared_bytes, most_shared_bytes(module.capability) >> 10
    if shared > most << 10:
        message = f"the kernel needs {shared:,} bytes of shared memory, and a block on {module.target} has {most} KB"
        raise InputError(message, place, "Use smaller tiles or `shared_bytes`, or compile for a GPU that has more.")
    threads = math.prod(case.block)
    if _rounded_up(registers, _REGISTER_UNIT) * _rounded_up(threads, _WARP_UNIT * WARP) > _REGISTERS:
        message = f"{threads} threads of {registers} registers each do not fit the {_REGISTERS:,} that a block may have"
        raise InputError(message, place, f"Use a smaller block, or give the kernel `__launch_bounds__({threads})`.")


def resident_blocks(module: Module, threads: int, shared_bytes: int) -> int:
    """How many blocks the largest device of the target holds at once, if their registers do not limit that."""
    processors, blocks, most_threads = DEVICES.get(module.capability, DEVICES[100])
    shared_room = most_shared_bytes(module.capability) + 1024
    return processors * min(
        blocks, most_threads // _rounded_up(threads, WARP), shared_room // (shared_bytes + 1024) or 1
    )


def _rounded_up(count: int, unit: int) -> int:
    return count + -count % unit

"""From a PTX program and its inputs to what the driver is given, and from the driver's errors to ours."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kernvet.executors.devices.cuda_driver import DriverError, Launch, Parameter
from kernvet.executors.native.arena import Arena, to_bytes
from kernvet.frontends.ptx.program import PtxProgram
from kernvet.ptx.parse.syntax import Name, Variable
from kernvet.ptx.signature import layout, named_variables
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Scalar
from kernvet.spec.dtypes import U8, U64, Array
from kernvet.support import workers
from kernvet.support.errors import InputError, KernvetError, NoDevice, Undecided, Unsupported

_MAX_ARENA_BYTES = 1 << 30
# Errors that say nothing against the kernel's code.
_OBSTACLES: dict[str, tuple[type[KernvetError], str]] = {
    "OUT_OF_MEMORY": (Undecided, "Use smaller sizes, or a GPU that nothing else is using."),
    "INVALID_PTX": (InputError, "Check that `arch` suits this GPU, and the PTX with `ptxas`."),
    "NO_BINARY_FOR_GPU": (InputError, "Set `arch` to this GPU's."),
    "INVALID_VALUE": (InputError, "Check `grid`, `block` and `shared_bytes` against this GPU's limits."),
    "LAUNCH_OUT_OF_RESOURCES": (InputError, "Use a smaller block, or less shared memory."),
    "COOPERATIVE_LAUNCH_TOO_LARGE": (InputError, "Use a grid whose blocks all fit on the GPU at once."),
    "UNSUPPORTED_PTX_VERSION": (NoDevice, "The driver is older than the compiler. Update it."),
}
KERNEL_FAULTS = {
    "ILLEGAL_ADDRESS": "an access far outside every buffer",
    "MISALIGNED_ADDRESS": "a misaligned access",
    "INVALID_ADDRESS_SPACE": "an access to the wrong kind of memory",
    "ILLEGAL_INSTRUCTION": "a trap or an illegal instruction",
    "LAUNCH_FAILED": "a trap, or an access outside shared memory",
    "HARDWARE_STACK_ERROR": "a stack overflow",
    "INVALID_PC": "a jump to no code",
    "ASSERT": "a failed assertion",
    "INVALID_CLUSTER_SIZE": "a cluster that does not fit the grid or the GPU",
    "TENSOR_MEMORY_LEAK": "tensor memory that was never freed",
    "LAUNCH_TIMEOUT": "its watchdog's time limit",
}


def call(function: str, *args: object, seconds: float) -> Any:
    """A function of `cuda_driver`. DriverError means a kernel's fault, and its message is in KERNEL_FAULTS."""
    worker = workers.shared("cuda")
    try:
        return worker.call(f"kernvet.executors.devices.cuda_driver:{function}", *args, seconds=seconds)
    except NoDevice:
        worker.close()
        raise
    except DriverError as error:
        worker.close()
        if (name := error.message.removeprefix("CUDA_ERROR_")) in KERNEL_FAULTS:
            raise DriverError(name) from None
        kind, remedy = _OBSTACLES.get(name, (NoDevice, "Check the GPU with `nvidia-smi`."))
        log = f": {error.remedy.strip()}" if error.remedy else ""
        raise kind(f"the CUDA driver's {error.place} gave {error.message}{log}", remedy=remedy) from None


def arena_of(program: PtxProgram) -> Arena:
    for buffer in program.case.buffers:
        if dtypes.width(buffer.dtype) in (2, 4) or buffer.dtype.kind == "c":
            remedy = "Declare the buffer by the words that hold them, such as u8 or f32."
            raise Unsupported("4-bit and complex elements have no layout in PTX", f"`{buffer.name}`", remedy)
        if buffer.tensor_map:
            raise Unsupported("the gpu executor makes no tensor maps", f"`{buffer.name}`", "Use the x86 executor.")
    arena = Arena(program.case)
    if arena.size > _MAX_ARENA_BYTES or any(buffer.whole for buffer in program.case.buffers):
        remedy = "Use smaller sizes, or the x86 executor."
        raise Unsupported("these buffers are too large for the gpu executor", program.kernel.name, remedy)
    return arena


def image_of(program: PtxProgram, arena: Arena, inputs: Mapping[str, Array], poison: int) -> Array:
    """Every byte that the caller does not set is poison: outputs, scratch, gaps and guard zones."""
    image = np.full(arena.size, poison, U8)
    for buffer in program.case.buffers:
        if buffer.aliases is None and (buffer.is_input or buffer.fill is not None):
            start = inputs[buffer.name] if buffer.is_input else np.array(buffer.fill)
            arena.cells(buffer, image)[...] = to_bytes(start, buffer.dtype)
    return image


def launch_of(program: PtxProgram, arena: Arena, inputs: Mapping[str, Array]) -> Launch:
    case, module, parameters = program.case, program.module, []
    for parameter, formal in zip(case.parameters, module.functions[program.entry].parameters, strict=False):
        assert isinstance(formal, Variable) and formal.size is not None
        data, fields = bytearray(formal.size), layout(parameter)[0]
        for offset, leaf in fields:
            if isinstance(leaf, Scalar):
                value = np.array(inputs[leaf.name] if leaf.value is None else leaf.value, leaf.dtype)
            else:
                value = np.array(arena.first_cell(leaf) if isinstance(leaf, Buffer) else 0, U64)
            data[offset : offset + value.nbytes] = value.tobytes()
        parameters.append(Parameter(bytes(data), tuple(at for at, leaf in fields if isinstance(leaf, Buffer))))
    named = named_variables(module, program.entry, case)
    variables = tuple(
        (named[buffer.name].name, arena.region_of(buffer).start, buffer.extent * buffer.dtype.itemsize)
        for buffer in case.buffers
        if buffer.name in named
    )
    # `grid.sync()` finds its counter through this register.
    operands = (operand for step in module.instructions(program.entry) for operand in step.operands)
    is_cooperative = program.is_cooperative or Name("%envreg2") in operands
    geometry = (case.grid, case.block, case.shared_bytes)
    return Launch(module.text, program.entry, *geometry, tuple(parameters), variables, is_cooperative)

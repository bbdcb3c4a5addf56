"""Functions that PTX declares and leaves to the linker: libm, libdevice and a little of the C library."""

import numpy as np

from kernvet.ptx.instructions.decoder import check_size, known
from kernvet.ptx.instructions.floating import LIBM_ARITY
from kernvet.ptx.memory.access import load, store
from kernvet.ptx.memory.addresses import HEAP_BLOCK
from kernvet.ptx.memory.region import Owner, Region
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.parse.syntax import Call, Instruction, Operand, Register, Symbol
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.simt.printing import printed
from kernvet.spec.dtypes import F32, F64, S32, U8, U64, DType
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Unsupported
from kernvet.values.domain import Value
from kernvet.values.ops import Op

_SAME_NAME = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 floor fma log
    log1p log2 pow rsqrt sin sinh sqrt tan tanh trunc"""
_MATH: dict[str, Op] = {name: Op[name.upper()] for name in _SAME_NAME.split()} | {
    "fabs": Op.ABS,
    "fmax": Op.MAX_NUM,
    "fmin": Op.MIN_NUM,
    "fmod": Op.REM,
    "nearbyint": Op.ROUND_EVEN,
    "rint": Op.ROUND_EVEN,
    "round": Op.ROUND_AWAY,
}
_ABORTS = {"__assertfail": "an assertion fails", "__assert_fail": "an assertion fails", "abort": "the kernel aborts"}
_MAX_COPY_BYTES = 1 << 28


def run_library_call(lanes: Lanes, instruction: Instruction, name: str) -> None:
    call, machine = Call.of(instruction), lanes.machine
    plain = name.removeprefix("__nv_")
    op, dtype = (_MATH[plain], F64) if plain in _MATH else (_MATH.get(plain.removesuffix("f")), F32)
    result: Value
    if op is not None and len(call.arguments) == LIBM_ARITY.get(op, 1):
        result = machine.domain.apply(
            op, *(_argument(lanes, instruction, operand, dtype) for operand in call.arguments)
        )
    elif name in _ABORTS or name.startswith("__ubsan_handle_"):
        kind, message = (Kind.CRASH, _ABORTS[name]) if name in _ABORTS else (Kind.UNDEFINED_VALUE, name)
        site = machine.site("call", instruction, int(lanes.threads[0]))
        lanes.fault(np.ones(lanes.count, bool), Finding(kind=kind, message=message, sites=[site]))
        return
    elif name == "vprintf":
        result = np.zeros(1, S32)
        if machine.printed is not None:
            text, values = (np.asarray(_argument(lanes, instruction, each, U64)) for each in call.arguments)
            result = printed(lanes, instruction, text, values, machine.printed)
    elif name in ("malloc", "free") and len(call.arguments) == 1:
        result = _use_heap(lanes, instruction, name == "free")
    elif name in ("memcpy", "memmove", "memset") and len(call.arguments) == 3:
        result = _fill_bytes(lanes, instruction, name == "memset")
    else:
        remedy = "Define it in the kernel's source or headers."
        raise Unsupported(f"the function {name} has no definition here", str(instruction.place), remedy)
    for operand in call.results:
        if isinstance(operand, Register):
            check_size(lanes, operand, result.dtype.itemsize)
            lanes[operand.number] = result
        elif isinstance(operand, Symbol):
            store(lanes, Access(instruction, "param", result.dtype.itemsize), _address(lanes, operand), 0, [result])


def _address(lanes: Lanes, symbol: Symbol) -> np.ndarray:
    return np.array([lanes.region(symbol.variable).base])


def _argument(lanes: Lanes, instruction: Instruction, operand: Operand, dtype: DType) -> Value:
    if isinstance(operand, Symbol):
        return load(lanes, Access(instruction, "param", dtype.itemsize), _address(lanes, operand))[0].view(dtype)
    if isinstance(operand, Register) and operand.dtype.itemsize == dtype.itemsize:
        return lanes[operand.number].view(dtype)
    raise Unsupported("this way of passing an argument is not modelled", str(instruction.place))


def _use_heap(lanes: Lanes, instruction: Instruction, is_free: bool) -> Value:
    """Each block is a region of its own, so an overrun, or a use after it is freed, is a fault."""
    machine = lanes.machine
    if len(machine.batch.lanes) > 1 or (is_free and machine.path is not None):
        raise Unsupported("the heap is modelled for one thread, and `free` on all data alike", str(instruction.place))
    word = int(known(lanes, _argument(lanes, instruction, Call.of(instruction).arguments[0], U64), "a size")[0])
    if not is_free:
        if word > _MAX_COPY_BYTES:
            raise Unsupported(f"a heap block of {word:,} bytes is too large", str(instruction.place))
        region = Region(machine.domain, HEAP_BLOCK, "local", word, Owner.THREAD, 1)
        return np.array([machine.addresses.place(region).base], U64)
    if (block := machine.addresses.find(word)) and block.name == HEAP_BLOCK and block.base == word:
        machine.addresses.remove(block)
    elif word:
        site = machine.site("call", instruction, int(lanes.threads[0]))
        lanes.fault(np.ones(1, bool), Finding(kind=Kind.CRASH, message="frees no heap block", sites=[site]))
    return np.zeros(1, U64)


def _fill_bytes(lanes: Lanes, instruction: Instruction, is_memset: bool) -> Value:
    """Moves the widest words that alignment allows, so that abstract values stay whole."""
    target, source, length = Call.of(instruction).arguments
    pointer = known(lanes, _argument(lanes, instruction, target, U64), "an address")
    lengths = known(lanes, _argument(lanes, instruction, length, U64), "a length")
    second = _argument(lanes, instruction, source, S32 if is_memset else U64)
    origins = pointer if is_memset else known(lanes, second, "an address")
    addresses = lanes.machine.addresses
    for lane in range(lanes.count):
        one = lanes.subset(np.array([lane]))
        to, start, count = (int(values.view(np.int64)[lane % len(values)]) for values in (pointer, origins, lengths))
        count, region, bits = count % 2**64, addresses.find(start), to | start | count
        size = 1 if is_memset or not region else min(region.granule or region.item_size, bits & -bits or 1)
        # The first word past an end shows the fault, however wild the length.
        rooms = (_room(region, start), _room(addresses.find(to), to))
        count = next(((room // size + 1) * size for room in rooms if room < count), count)
        if count > _MAX_COPY_BYTES:
            raise Unsupported(f"writing {count:,} bytes in one call is too much", str(instruction.place))
        if count:
            access = Access(instruction, "", size, count // size, alignment=size)
            if is_memset:
                words = [lanes.machine.domain.convert(second[lane % second.shape[0] :][:1], U8)] * count
            else:
                loaded = load(one, access, np.array([start]))
                words = [loaded[k] for k in range(access.count)]
            store(one, access, np.array([to]), 0, words)
    return pointer


def _room(region: Region | None, address: int) -> int:
    return max(0, region.base + region.size - address) if region and address >= region.base else 0

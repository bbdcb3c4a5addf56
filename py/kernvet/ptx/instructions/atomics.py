"""`atom` and `red`. Lanes that meet at one address take their turns in order."""

from collections.abc import Callable

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Function, Step, constant, decodes, known
from kernvet.ptx.instructions.floating import element_of
from kernvet.ptx.instructions.moves import SCOPES, take_hints, take_space, take_vector
from kernvet.ptx.instructions.segments import rank_in_team, totals
from kernvet.ptx.memory import shadow
from kernvet.ptx.memory.access import Access, Target, read, resolve, write_merged
from kernvet.ptx.memory.region import Owner
from kernvet.ptx.parse.syntax import TYPES
from kernvet.ptx.simt.grid import BLOCK_SHIFT
from kernvet.ptx.simt.lanes import Lanes, blend, pick, spread
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, Array, DType
from kernvet.values.domain import Abstract, Value
from kernvet.values.exact import Exact
from kernvet.values.ops import Mode, Op

# The order of these does not change the final value, but for rounding.
_COMMUTATIVE = {"add": Op.ADD, "min": Op.MIN_NUM, "max": Op.MAX_NUM, "and": Op.AND, "or": Op.OR, "xor": Op.XOR}
_TYPES = ("b16", "b32", "b64", "s32", "s64", "u32", "u64", "f16", "bf16", "f32", "f64", "f16x2", "bf16x2")


def _update(decoder: Decoder, name: str, dtype: DType, mode: Mode) -> Function:
    """From the old value and the operands to the new value."""
    select, apply, zero = decoder.domain.select, decoder.apply, constant(0, dtype)
    if name in _COMMUTATIVE:
        return decoder.function(_COMMUTATIVE[name], dtype, mode)
    others: dict[str, Function] = {
        "exch": lambda old, new: new,
        "cas": lambda old, expected, new: select(apply(Op.EQ, old, expected), new, old),
        "inc": lambda old, top: select(apply(Op.LE, top, old), zero, apply(Op.ADD, old, 1)),
        "dec": lambda old, top: select(apply(Op.LE, top, apply(Op.SUB, old, 1)), top, apply(Op.SUB, old, 1)),
    }
    return others[name]


class _Atomic:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._name = decoder.require(*_COMMUTATIVE, "exch", "cas", "inc", "dec")
        self._returns = decoder.opcode == "atom" and decoder.result_is_used
        self._releases = decoder.take("relaxed", "acquire", "release", "acq_rel") in ("release", "acq_rel")
        self._block_only = decoder.take(*SCOPES) == "cta"
        decoder.take("noftz")
        policies, space, vector = take_hints(decoder), take_space(decoder), take_vector(decoder)
        name = decoder.require(*_TYPES)
        self._dtype, self._halves = element_of(name), 2 if name.endswith("x2") else 1
        self._access = Access(decoder.instruction, space, self._dtype.itemsize, vector * self._halves, shadow.ATOMIC)
        has_result, arity = int(decoder.opcode == "atom"), 2 if self._name == "cas" else 1
        operands = decoder.operands(has_result + 1 + arity + policies)
        self._address, self._offset = decoder.address(operands[has_result])
        results = decoder.items(operands[0], vector) if self._returns else ()
        self._writers = [decoder.writer(item, TYPES[name]) for item in results]
        self._readers = [
            [decoder.reader(item, TYPES[name]) for item in decoder.items(operand, vector)]
            for operand in operands[has_result + 1 : has_result + 1 + arity]
        ]

    def __call__(self, lanes: Lanes) -> None:
        decoder, machine, access = self._decoder, lanes.machine, self._access
        if self._releases:
            machine.ordering.fence(lanes.index, self._block_only)
        operands = [
            [part.view(self._dtype) for reader in readers for part in decoder.unpack(reader(lanes), self._halves)]
            for readers in self._readers
        ]
        returned: list[Value] = [constant(0, self._dtype)] * access.count
        for target in resolve(lanes, access, known(lanes, self._address(lanes), "an address"), self._offset, "write"):
            for position in range(access.count):
                own = [
                    spread(decoder.domain, pick(parts[position], target.selection), target.lanes.count)
                    for parts in operands
                ]
                old = self._apply(target._replace(elements=target.elements[position : position + 1]), own)
                if self._returns and target.selection is not None:
                    old = blend(decoder.domain, returned[position], target.selection, old, (lanes.count,))
                returned[position] = old
        machine.ordering.raise_flag(lanes.index)
        if self._returns:
            machine.ordering.read_flag(lanes.index)
        for position, write in enumerate(self._writers):
            write(lanes, decoder.pack(returned[position * self._halves : (position + 1) * self._halves]))

    def _apply(self, target: Target, operands: list[Value]) -> Value:
        """Returns what each lane found there, if anything reads that."""
        decoder, machine, region = self._decoder, target.lanes.machine, target.region
        elements, guard = target.elements[0], target.lanes.guard
        before = read(target, self._access, remember=False)[0].view(self._dtype)
        # Single-precision additions flush subnormals in global memory only.
        update = _update(decoder, self._name, self._dtype, Mode(flush=self._dtype == F32 and region.space == "global"))
        if (
            self._name in _COMMUTATIVE
            and not self._returns
            and not (isinstance(decoder.domain, Exact) and dtypes.is_float(self._dtype))
        ):
            found, after = before, self._all_at_once(elements, before, operands[0], guard, update)
        else:
            found, after = self._in_turn(elements, before, operands, guard, update)
        if isinstance(after, Abstract) or isinstance(before, Abstract) or before.tobytes() != after.tobytes():
            machine.changes += 1
        region.atomic_operations.add(f"{self._name}.{self._dtype}")
        is_contended = write_merged(target, self._access, after.reshape((1, len(elements))))
        if is_contended and (self._returns or self._name not in _COMMUTATIVE or len(region.atomic_operations) > 1):
            machine.depend_on_order(decoder.instruction)
        if machine.is_proof and region.owner is Owner.LAUNCH and (self._block_only or region.scope_owners):
            self._check_scope(target)
        return found

    def _check_scope(self, target: Target) -> None:
        owners, offsets = target.region.scope_owners, target.elements[0] * self._access.size
        for offset, block in zip(offsets.tolist(), (target.lanes.threads >> BLOCK_SHIFT).tolist(), strict=True):
            if (owners.setdefault(offset, block) if self._block_only else owners.get(offset, block)) != block:
                reason = "an atomic of block scope meets another block's, and is not atomic for it"
                target.lanes.machine.doubt(reason, self._decoder.instruction)

    def _all_at_once(
        self, elements: Array, before: Value, operand: Value, guard: Value | None, update: Function
    ) -> Value:
        if guard is not None:
            operand = self._decoder.domain.select(
                guard, operand, before if self._name in ("min", "max", "and", "or") else constant(0, self._dtype)
            )
        leaders, total = totals(self._decoder, _COMMUTATIVE[self._name], operand, elements)
        return update(before[leaders], total)[np.searchsorted(elements[leaders], elements)]

    def _in_turn(
        self, elements: Array, before: Value, operands: list[Value], guard: Value | None, update: Callable[..., Value]
    ) -> tuple[Value, Value]:
        domain = self._decoder.domain
        order, ranks = rank_in_team(elements)
        slots = np.searchsorted(elements[order[ranks == 0]], elements)
        current, found = before[order[ranks == 0]], []
        by_rank = order[np.argsort(ranks, kind="stable")]
        for turn in np.split(by_rank, np.cumsum(np.bincount(ranks))[:-1]):
            old = current[slots[turn]]
            new = update(old, *(operand[turn] for operand in operands))
            new = new if guard is None else domain.select(guard[turn], new, old)
            current = new if len(turn) == current.shape[0] else blend(domain, current, slots[turn], new, current.shape)
            found.append(old)
        return domain.rearrange(lambda *parts: np.concatenate(parts)[np.argsort(by_rank)], *found), current[slots]


@decodes("atom", "red")
def _atomic(decoder: Decoder) -> Step:
    if "async" in decoder.modifiers:
        raise decoder.unsupported()
    return _Atomic(decoder)

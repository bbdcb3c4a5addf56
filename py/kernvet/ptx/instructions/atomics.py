"""`atom` and `red`. Lanes that meet at one address take their turns in order."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kernvet.ptx.cfg.uses import is_plain_read
from kernvet.ptx.instructions.decoder import Decoder, Function, Step, constant, decodes, known
from kernvet.ptx.instructions.floating import element_of
from kernvet.ptx.instructions.moves import SCOPES, is_narrow_scope, take_hints, take_space, take_vector
from kernvet.ptx.instructions.segments import rank_in_team, totals
from kernvet.ptx.memory import races
from kernvet.ptx.memory.access import observe, read, resolve, strong_parts, strong_time, write_merged
from kernvet.ptx.memory.targets import Access, Target
from kernvet.ptx.parse.syntax import TYPES, Immediate
from kernvet.ptx.simt.columns import blend, pick, spread
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync import order
from kernvet.ptx.sync.exploration import MOST_UNORDERED, too_many_orders
from kernvet.ptx.sync.flags import Strong
from kernvet.ptx.sync.history import Source
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, Array, DType
from kernvet.values.domain import Abstract, Value
from kernvet.values.ops import Mode, Op

# The order of these does not change the final value, but for rounding.
COMMUTATIVE = {"add": Op.ADD, "min": Op.MIN_NUM, "max": Op.MAX_NUM, "and": Op.AND, "or": Op.OR, "xor": Op.XOR}
_TYPES = ("b16", "b32", "b64", "s32", "s64", "u32", "u64", "f16", "bf16", "f32", "f64", "f16x2", "bf16x2")


def _update(decoder: Decoder, name: str, dtype: DType, mode: Mode) -> Function:
    """From the old value and the operands to the new value."""
    select, apply, zero = decoder.domain.select, decoder.apply, constant(0, dtype)
    if name in COMMUTATIVE:
        return decoder.function(COMMUTATIVE[name], dtype, mode)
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
        self._name = decoder.require(*COMMUTATIVE, "exch", "cas", "inc", "dec")
        self._returns = decoder.opcode == "atom" and decoder.result_is_used
        semantics = decoder.take("relaxed", "acquire", "release", "acq_rel")
        self._releases, self._acquires = (semantics in (one, "acq_rel") for one in ("release", "acquire"))
        is_narrow = is_narrow_scope(decoder, decoder.take(*SCOPES))
        decoder.take("noftz")
        policies, space, vector = take_hints(decoder), take_space(decoder), take_vector(decoder)
        name = decoder.require(*_TYPES)
        self._dtype, self._halves = element_of(name), 2 if name.endswith("x2") else 1
        has_result, arity = int(decoder.opcode == "atom"), 2 if self._name == "cas" else 1
        operands = decoder.operands(has_result + 1 + arity + policies)
        self._address, self._offset = decoder.address(operands[has_result])
        self._only_reads = self._returns and not self._releases and is_plain_read(decoder.instruction)
        # With no use for each lane's own result, the lanes' operands are combined first.
        self._combines = self._name in COMMUTATIVE and not self._returns
        self._is_poll = decoder.instruction in decoder.flow.polls or decoder.analyses.uses.is_peeled(
            decoder.instruction
        )
        operation, last = f"{self._name}.{self._dtype}" * (self._name in COMMUTATIVE), operands[has_result + arity]
        if self._name in ("inc", "dec") or (self._name == "exch" and isinstance(last, Immediate) and not self._returns):
            operation = f"{self._name} {last}"
        op = COMMUTATIVE.get(self._name)
        source = Source(decoder.instruction, decoder.analyses.uses, operation, op, is_narrow, True, self._returns)
        kind = order.ATOMIC | order.NARROW * is_narrow | order.OBSERVES * self._returns
        kind |= order.READ_MODIFY_WRITE * (not self._only_reads)
        length = self._dtype.itemsize * vector * self._halves
        self._access = Access(decoder.instruction, space, self._dtype.itemsize, 1, kind, 0, source, self._acquires)
        self._whole = replace(self._access, count=vector * self._halves, alignment=length)
        results = decoder.items(operands[0], vector) if self._returns else ()
        self._writers = [decoder.writer(item, TYPES[name]) for item in results]
        self._readers = [
            [decoder.reader(item, TYPES[name]) for item in decoder.items(operand, vector)]
            for operand in operands[has_result + 1 : has_result + 1 + arity]
        ]

    def __call__(self, lanes: Lanes) -> None:
        decoder, access = self._decoder, self._whole
        operands = [
            [part.view(self._dtype) for reader in readers for part in decoder.unpack(reader(lanes), self._halves)]
            for readers in self._readers
        ]
        returned: list[Value] = [constant(0, self._dtype)] * access.count
        targets = resolve(lanes, access, known(lanes, self._address(lanes), "an address"), self._offset, "write")
        for target in targets if lanes.machine.schedule.turns and not self._only_reads else ():
            for part in strong_parts(target, access, target.region.contents.get(target.elements, access.size)):
                lanes.machine.flags.wait_for_turn(part)
        for target in targets:
            for position in range(access.count):
                own = [
                    spread(decoder.domain, pick(parts[position], target.selection), target.lanes.count)
                    for parts in operands
                ]
                one = target._replace(elements=target.elements[position : position + 1])
                old = read(one, self._access)[0].view(self._dtype) if self._only_reads else self._apply(one, own)
                if self._returns and target.selection is not None:
                    old = blend(decoder.domain, returned[position], target.selection, old, (lanes.count,))
                returned[position] = old
        for position, write in enumerate(self._writers):
            write(lanes, decoder.pack(returned[position * self._halves : (position + 1) * self._halves]))

    def _apply(self, target: Target, operands: list[Value]) -> Value:
        """Returns what each lane found there, if anything reads that."""
        decoder, lanes, region, access = self._decoder, target.lanes, target.region, self._access
        machine, elements, guard = lanes.machine, target.elements[0], lanes.guard
        if (
            self._returns
            and machine.domain.is_symbolic
            and guard is not None
            and np.unique(elements, return_counts=True)[1].max() > MOST_UNORDERED
        ):
            raise too_many_orders(str(access.instruction.place))
        before = region.contents.get(target.elements, access.size)
        parts, time = strong_parts(target, access, before), 0
        if parts:
            released = machine.fences.released_by(lanes.threads, parts[0].source.is_narrow, self._releases)
            time = strong_time(lanes, access)
        if not region.table.is_read_only:
            before = races.check_read(target, access, before, remembers=self._returns)
        before = before[0].view(self._dtype)
        # Single-precision additions flush subnormals in global memory only.
        update = _update(decoder, self._name, self._dtype, Mode(flush=self._dtype == F32 and region.space == "global"))
        if self._combines and not (decoder.domain.is_real and dtypes.is_float(self._dtype)):
            found = made = before
            after = self._all_at_once(elements, before, operands[0], guard, update)
        else:
            found, made, after = self._in_turn(elements, before, operands, guard, update)
        if isinstance(after, Abstract) or isinstance(before, Abstract) or before.tobytes() != after.tobytes():
            machine.table.changes += 1
        write_merged(target, access, after.reshape((1, len(elements))))
        for part in parts:
            self._note(part, lanes, time, released, (found, made, operands[0]))
        return found

    def _note(self, part: Strong, lanes: Lanes, time: int, released: Array, values: tuple[Value, Value, Value]) -> None:
        (found, made, operand), machine, domain = values, lanes.machine, self._decoder.domain
        if part.source.op is not None and (guard := lanes.guard) is not None:
            operand = domain.select(guard, operand, self._neutral(found))
        is_made = None
        if self._is_poll and not isinstance(changed := machine.domain.differs(found, made), Abstract):
            is_made = changed
        machine.table.changes += is_made is None
        seen = machine.flags.write(part, time, operand if part.source.op else made, released, self._releases, is_made)
        observe(lanes, seen, self._acquires, part.source)

    def _neutral(self, before: Value) -> Value:
        return before if self._name in ("min", "max", "and", "or") else constant(0, self._dtype)

    def _all_at_once(
        self, elements: Array, before: Value, operand: Value, guard: Value | None, update: Function
    ) -> Value:
        if guard is not None:
            operand = self._decoder.domain.select(guard, operand, self._neutral(before))
        leaders, total = totals(self._decoder, COMMUTATIVE[self._name], operand, elements)
        return update(before[leaders], total)[np.searchsorted(elements[leaders], elements)]

    def _in_turn(
        self, elements: Array, before: Value, operands: list[Value], guard: Value | None, update: Callable[..., Value]
    ) -> tuple[Value, Value, Value]:
        """What each lane finds, what it leaves, and what is there in the end."""
        domain = self._decoder.domain
        lanes, ranks = rank_in_team(elements)
        slots = np.searchsorted(elements[lanes[ranks == 0]], elements)
        current, found, made = before[lanes[ranks == 0]], [], []
        by_rank = lanes[np.argsort(ranks, kind="stable")]
        for turn in np.split(by_rank, np.cumsum(np.bincount(ranks))[:-1]):
            old = current[slots[turn]]
            new = update(old, *(operand[turn] for operand in operands))
            new = new if guard is None else domain.select(guard[turn], new, old)
            current = new if len(turn) == current.shape[0] else blend(domain, current, slots[turn], new, current.shape)
            found.append(old)
            made.append(new)
        old, new = (
            domain.rearrange(lambda *parts: np.concatenate(parts)[np.argsort(by_rank)], *each) for each in (found, made)
        )
        return old, new, current[slots]


@decodes("atom", "red")
def _atomic(decoder: Decoder) -> Step:
    if "async" in decoder.modifiers:
        raise decoder.unsupported()
    return _Atomic(decoder)

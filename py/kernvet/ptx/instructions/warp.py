"""Instructions that exchange values between the lanes of a warp."""

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Lowered, Step, constant, decodes, known
from kernvet.ptx.instructions.floating import take_extremum
from kernvet.ptx.instructions.segments import fold_teams
from kernvet.ptx.instructions.synchronization import lanes_present, members_of
from kernvet.ptx.loop import exchanges
from kernvet.ptx.loop.traces import NotLowered, Trace
from kernvet.ptx.parse.syntax import TYPES, Group, Name, Operand, Sink
from kernvet.ptx.simt.columns import spread
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.simt.taints import Taint
from kernvet.spec.dtypes import F32, PRED, S32, U32, Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Value
from kernvet.values.ops import Op


def _pair(decoder: Decoder, operand: Operand) -> tuple[Operand, ...]:
    """`d` or `d|p`."""
    return decoder.items(operand, 2) if isinstance(operand, Group) else (operand, Sink())


def _teams(lanes: Lanes, decoder: Decoder) -> Array:
    return np.asarray(lanes.warps << 32 | members_of(lanes, decoder.instruction))


def _from_lanes(lanes: Lanes, decoder: Decoder, value: Value, source: Array) -> Value:
    """Each lane's copy of the value in lane `source` of its warp, which is undefined if that takes no part."""
    wanted = lanes.index - lanes.lane_ids + source
    is_whole_batch = lanes.count == len(lanes.machine.batch.lanes)
    position = np.minimum(wanted if is_whole_batch else np.searchsorted(lanes.index, wanted), lanes.count - 1)
    members = members_of(lanes, decoder.instruction)
    absent = (lanes.index[position] != wanted) | (lanes.warps[position] != lanes.warps) | (members >> source & 1 == 0)
    value = spread(decoder.domain, value, lanes.count)[position]
    if not absent.any():
        return value
    machine, lane = lanes.machine, int(np.argmax(absent))
    taint = Taint.at(Kind.UNDEFINED_VALUE, decoder.instruction.place)
    message = f"shuffle from lane {source[lane]}, which takes no part in it"
    site = machine.site("shuffle", decoder.instruction, int(lanes.threads[lane]))
    machine.taints.note(taint, lambda: Finding(kind=taint.kind, message=message, sites=[site]))
    value = decoder.domain.select(absent, np.zeros(1, value.dtype), value)
    return machine.taints.poison(taint, value, absent[:, None])


@decodes("shfl")
class _Shuffle(Lowered):
    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._mode = decoder, decoder.require("up", "down", "bfly", "idx")
        decoder.require("b32")
        operands = decoder.operands(5 if decoder.take("sync") else 4)
        self._write, self._write_validity = map(decoder.writer, _pair(decoder, operands[0]), (U32, PRED))
        self._read = decoder.reader(operands[1], U32)
        self._read_own, self._read_lane, self._read_limits, *self._read_members = (
            decoder.reader(operand, S32) for operand in (Name("%laneid"), *operands[2:])
        )

    def _source(self, lanes: Lanes, operand: Value, limits: Value) -> tuple[Value, Value]:
        """The lane that each lane reads, and whether that is the one that it asked for."""
        apply, own = self._decoder.apply, self._read_own(lanes)
        operand, segment = apply(Op.AND, operand, 31), apply(Op.AND, apply(Op.SHIFT_RIGHT, limits, 8), 31)
        is_whole = isinstance(segment, np.ndarray) and not segment.any()

        def in_segment(lane: Value) -> Value:
            return (
                lane
                if is_whole
                else apply(Op.OR, apply(Op.AND, own, segment), apply(Op.AND, lane, apply(Op.NOT, segment)))
            )

        limit, ops = in_segment(apply(Op.AND, limits, 31)), {"up": Op.SUB, "down": Op.ADD, "bfly": Op.XOR}
        source = apply(ops[self._mode], own, operand) if self._mode in ops else in_segment(operand)
        if self._mode in ("bfly", "idx") and isinstance(limit, np.ndarray) and (limit == 31).all():
            return source, np.ones(1, PRED)
        is_valid = apply(Op.LE, limit, source) if self._mode == "up" else apply(Op.LE, source, limit)
        return self._decoder.domain.select(is_valid, source, own), is_valid

    def __call__(self, lanes: Lanes) -> None:
        operand = known(lanes, self._read_lane(lanes), "the lane of a shuffle")
        source, is_valid = self._source(
            lanes, operand, known(lanes, self._read_limits(lanes), "the width of a shuffle")
        )
        sources = np.broadcast_to(np.asarray(source), lanes.count).astype(np.int64)
        self._write(lanes, _from_lanes(lanes, self._decoder, self._read(lanes), sources))
        self._write_validity(lanes, is_valid)

    def lower(self, trace: Trace, registers: Lanes) -> None:
        if not self._read_members:
            raise NotLowered
        source, is_valid = self._source(registers, self._read_lane(registers), self._read_limits(registers))
        operands = trace.in_a_row(self._read(registers)), trace.in_a_row(source), self._read_members[0](registers)
        [result] = trace.emit((exchanges.shuffle, exchanges.shuffle_terms), operands, [U32], is_in_place=False)
        self._write(registers, result)
        self._write_validity(registers, is_valid)


@decodes("vote")
def _vote(decoder: Decoder) -> Step:
    mode = decoder.require("all", "any", "uni", "ballot")
    dtype, operands = TYPES[decoder.require("pred", "b32")], decoder.operands(3 if decoder.take("sync") else 2)
    write, read = decoder.writer(operands[0], dtype), decoder.reader(operands[1], PRED)

    def step(lanes: Lanes) -> None:
        votes, teams = spread(decoder.domain, read(lanes), lanes.count), _teams(lanes, decoder)
        if mode == "ballot":
            bits = decoder.domain.select(votes, (1 << lanes.lane_ids).astype(U32), constant(0, U32))
            write(lanes, fold_teams(decoder, Op.OR, bits, teams))
        elif mode == "uni":
            write(lanes, decoder.apply(Op.EQ, *(fold_teams(decoder, op, votes, teams) for op in (Op.AND, Op.OR))))
        else:
            write(lanes, fold_teams(decoder, Op.AND if mode == "all" else Op.OR, votes, teams))

    return step


@decodes("redux")
def _reduce_warp(decoder: Decoder) -> Step:
    decoder.require("sync")
    dtype, operands = TYPES[decoder.require("s32", "u32", "b32", "f32")], decoder.operands(3)
    if dtype == F32:
        op = take_extremum(decoder, decoder.require("min", "max") == "min")
    else:
        op = Op[decoder.require("add", "min", "max", "and", "or", "xor").upper()]
    of_magnitudes = dtype == F32 and decoder.take("abs")
    write, read = decoder.writer(operands[0], dtype), decoder.reader(operands[1], dtype)

    def step(lanes: Lanes) -> None:
        values = spread(decoder.domain, read(lanes), lanes.count)
        values = decoder.apply(Op.ABS, values) if of_magnitudes else values
        write(lanes, fold_teams(decoder, op, values, _teams(lanes, decoder)))

    return step


@decodes("match")
def _match(decoder: Decoder) -> Step:
    decoder.require("sync")
    needs_all, dtype = decoder.require("any", "all") == "all", TYPES[decoder.require("b32", "b64")]
    operands = decoder.operands(3)
    write, write_agreement = map(decoder.writer, _pair(decoder, operands[0]), (U32, PRED))
    read = decoder.reader(operands[1], dtype)

    def step(lanes: Lanes) -> None:
        values = np.broadcast_to(known(lanes, read(lanes), "a value to match"), lanes.count)
        teams, own_bit = _teams(lanes, decoder), (1 << lanes.lane_ids).astype(U32)
        _, classes = np.unique(np.stack([teams, values.astype(np.int64)], axis=1), axis=0, return_inverse=True)
        peers = fold_teams(decoder, Op.OR, own_bit, classes.ravel())
        if needs_all:
            agree = decoder.apply(Op.EQ, peers, fold_teams(decoder, Op.OR, own_bit, teams))
            peers = decoder.domain.select(agree, peers, constant(0, U32))
            write_agreement(lanes, agree)
        write(lanes, peers)

    return step


@decodes("activemask")
def _active_mask(decoder: Decoder) -> Step:
    decoder.require("b32")
    write = decoder.writer(decoder.operands(1)[0], U32)

    def step(lanes: Lanes) -> None:
        machine, bits = lanes.machine, (1 << lanes.lane_ids).astype(U32)
        machine.asks_who_is_active |= bool(machine.table.has_diverged)
        if machine.schedule.splits_warps and machine.table.has_diverged:
            write(lanes, (lanes_present(lanes)[lanes.warps] & 0x55555555 << lanes.lane_ids % 2).astype(U32))
        elif (guard := lanes.guard) is not None:
            write(lanes, fold_teams(decoder, Op.OR, decoder.domain.select(guard, bits, constant(0, U32)), lanes.warps))
        else:
            write(lanes, lanes_present(lanes)[lanes.warps].astype(U32))

    return step


@decodes("elect")
def _elect(decoder: Decoder) -> Step:
    decoder.require("sync")
    write, write_elected = map(decoder.writer, _pair(decoder, decoder.operands(2)[0]), (U32, PRED))

    def step(lanes: Lanes) -> None:
        own = lanes.lane_ids.astype(U32)
        leader = fold_teams(decoder, Op.MIN, own, _teams(lanes, decoder))
        write(lanes, leader)
        write_elected(lanes, decoder.apply(Op.EQ, leader, own))

    return step

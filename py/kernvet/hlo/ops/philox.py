"""`rng-bit-generator` by Philox 4x32 with ten rounds, laid out as XLA's CPU and GPU compilers do."""

import numpy as np

from kernvet.hlo.machine import Handler, Machine
from kernvet.hlo.module import Instruction
from kernvet.hlo.shapes import ArrayShape, arrays_in
from kernvet.hlo.tensors import Tree
from kernvet.spec.dtypes import U32, U64
from kernvet.values.domain import Value
from kernvet.values.ops import Op

_MULTIPLIERS = np.array(0xD2511F53, U32), np.array(0xCD9E8D57, U32)
_KEY_STEPS = np.array(0x9E3779B9, U32), np.array(0xBB67AE85, U32)
_ROUNDS = 10


def is_modelled(instruction: Instruction) -> bool:
    shapes = list(arrays_in(instruction.shape))
    return (
        instruction.attributes.get("algorithm") in ("rng_default", "rng_philox")
        and len(shapes) == 2
        and [operand.shape for operand in instruction.operands] == shapes[:1]
        and shapes[0] in (ArrayShape("u64", (2,)), ArrayShape("u64", (3,)))
        and shapes[1].element in ("u8", "u16", "u32", "u64")
    )


def _generate(machine: Machine, instruction: Instruction, *operands: Value) -> Tree:
    if not is_modelled(instruction):
        raise instruction.unsupported("this form of `rng-bit-generator`")
    domain, apply, (state,), (_, shape) = machine.domain, machine.domain.apply, operands, arrays_in(instruction.shape)
    blocks = -(-shape.size // (2 if shape.element == "u64" else 4))
    # A state of two words has no room for the counter's high half, so the key stands in.
    low = apply(Op.ADD, state[1], np.arange(blocks + 1, dtype=U64))
    high = apply(Op.ADD, state[2 % state.size], domain.convert(apply(Op.LT, low, state[1]), U64))
    key, words = domain.split(state[0]), (*domain.split(low[:-1]), *domain.split(high[:-1]))
    for _ in range(_ROUNDS):
        (low0, high0), (low1, high1) = (
            [apply(op, word, factor) for op in (Op.MUL, Op.MUL_HIGH)]
            for word, factor in zip(words[::2], _MULTIPLIERS, strict=True)
        )
        mixed = [
            apply(Op.XOR, apply(Op.XOR, *pair), key[n]) for n, pair in enumerate(((high1, words[1]), (high0, words[3])))
        ]
        words = mixed[0], low1, mixed[1], low0
        key = apply(Op.ADD, key[0], _KEY_STEPS[0]), apply(Op.ADD, key[1], _KEY_STEPS[1])
    columns = [domain.join(*words[:2]), domain.join(*words[2:])] if shape.element == "u64" else words
    bits = domain.rearrange(lambda *cells: np.stack(cells, -1).ravel()[: shape.size].reshape(shape.dims), *columns)
    return machine.concatenate([state[:1], low[-1:], high[-1:]][: state.size], 0), domain.convert(bits, shape.dtype)


HANDLERS: dict[str, Handler] = {"rng-bit-generator": _generate}

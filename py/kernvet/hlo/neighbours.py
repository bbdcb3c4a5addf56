"""The part of a module that lies around one instruction, for a report to draw."""

from collections import defaultdict

from kernvet.hlo.module import Instruction, Module
from kernvet.hlo.shapes import spell
from kernvet.spec.proto.figures_pb2 import Node
from kernvet.support.text import abridged

_MOST_NODES, _MOST_OF_ONE = 14, 4
_LONGEST_SHAPE = 60
_TRIVIAL = ("parameter", "constant", "bitcast")


def around(module: Module, name: str) -> list[Node]:
    """The nearest instructions, by operands and users. Empty if nothing has that name."""
    found = ((computation, each) for computation in module.computations for each in computation.instructions)
    computation, centre = next((pair for pair in found if pair[1].name == name), (None, None))
    if computation is None or centre is None:
        return []
    users = defaultdict[Instruction, list[Instruction]](list)
    for user in computation.instructions:
        for operand in user.operands:
            users[operand].append(user)
    near = [centre]
    for each in near:
        beside = dict.fromkeys((*each.operands[:_MOST_OF_ONE], *users[each][:_MOST_OF_ONE]))
        near += [other for other in beside if other not in near][: _MOST_NODES - len(near)]
    return [node_of(each) for each in computation.instructions if each in near]


def node_of(instruction: Instruction) -> Node:
    inside = instruction.body.instructions if instruction.opcode == "fusion" else ()
    return Node(
        name=instruction.name,
        opcode=instruction.opcode,
        shape=abridged(spell(instruction.shape), _LONGEST_SHAPE),
        operands=[operand.name for operand in instruction.operands],
        inside=list(dict.fromkeys(each.opcode for each in inside if each.opcode not in _TRIVIAL)),
    )

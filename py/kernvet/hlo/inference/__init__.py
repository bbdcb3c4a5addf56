"""Works out each instruction's shape from its operands, since XLA's parser believes whatever is written."""

from kernvet.hlo.inference import arrays, calls, contractions, indexed, matrices
from kernvet.hlo.module import Instruction
from kernvet.hlo.shapes import arrays_in, spell

_RULES = {**arrays.RULES, **calls.RULES, **contractions.RULES, **indexed.RULES, **matrices.RULES}
# Their operands do not determine their shape.
_NEED_A_SHAPE = frozenset(
    {"parameter", "constant", "iota", "broadcast", "reshape", "convert", "bitcast", "bitcast-convert", "custom-call"}
)
_TAKE_TOKENS = frozenset({"tuple", "get-tuple-element", "call", "fusion", "while", "conditional"})


def check(instruction: Instruction, has_shape: bool) -> None:
    """Raises InputError unless the shape, operands and attributes agree. Fills in a shape that was left out."""
    rule = _RULES.get(instruction.opcode)
    if not has_shape and (rule is None or instruction.opcode in _NEED_A_SHAPE):
        raise instruction.invalid("needs a shape", f"Write it first, as in `f32[2,3] {instruction.opcode}(...)`.")
    if rule is None or any(operand.unmodelled_shape for operand in instruction.operands):
        return
    if has_shape and instruction.unmodelled_shape:
        return
    if instruction.opcode not in _TAKE_TOKENS:
        shapes = (instruction.shape, *(operand.shape for operand in instruction.operands))
        if any(array.element == "token" for array in arrays_in(shapes)):
            if instruction.opcode in ("copy", "opt-barrier", "add-dependency", "domain"):
                return
            raise instruction.invalid("cannot work on a token")
    if not has_shape and instruction.operands:
        # The rules for dots and convolutions read the element type from here.
        instruction.shape = instruction.operands[0].shape
    inferred = rule(instruction)
    if not has_shape:
        instruction.shape = inferred
    elif inferred != instruction.shape:
        raise instruction.invalid(f"is declared {spell(instruction.shape)}, but its operands give {spell(inferred)}")

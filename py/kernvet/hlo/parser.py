"""Reads HLO text, as written by hand or dumped by XLA."""

import re

from kernvet.hlo import inference
from kernvet.hlo.literals import read_literals
from kernvet.hlo.module import ELIDED, Computation, Instruction, Module
from kernvet.hlo.scanner import BLANK, COMMENT, MAX_TUPLE_DEPTH, NAME, Scanner
from kernvet.hlo.shapes import ArrayShape
from kernvet.hlo.sources import SourceTables
from kernvet.support.text import fitting_in_memory
from kernvet.values.domain import Place

_HEADER = re.compile(r"HloModule\b")
_ENTRY = re.compile(r"ENTRY\b")
_ROOT = re.compile(r"ROOT\s")
_ATTRIBUTE = re.compile(rf",{BLANK.pattern}([A-Za-z_][\w\-]*)\s*=", re.DOTALL)
_ELEMENT = re.compile(r"#(\d+)")
_NESTED = re.compile(r"[a-z][a-z0-9\-]*\(")
_NAMES_ONE_COMPUTATION = frozenset(
    {"to_apply", "calls", "condition", "body", "select", "scatter", "true_computation", "false_computation"}
)
_NAMES_COMPUTATIONS = frozenset({"branch_computations", "called_computations"})
_UNQUOTED_ATTRIBUTES = re.compile(r", (metadata|backend_config|sharding|frontend_attributes)=.*")
_LONGEST_QUOTE = 200
_MOST_PARTS_INFERRED = 10_000


def parse(text: str, path: str, allow_elided: bool = False) -> Module:
    """Raises InputError, naming `path` and a line, for bad syntax and for shapes that do not fit.

    With `allow_elided`, a constant printed as `{...}` gets an opcode that nothing can run.
    """
    scanner = Scanner(text, path)
    try:
        with fitting_in_memory(path):
            return _Parser(scanner, allow_elided).module()
    except RecursionError:
        raise scanner.error("this is nested too deeply to read") from None


class _Parser:
    def __init__(self, scanner: Scanner, allow_elided: bool) -> None:
        self._scanner = scanner
        self._allow_elided = allow_elided
        self._computations: dict[str, Computation] = {}
        self._header: dict[str, str] = {}
        self._name = "module"
        if scanner.take_pattern(_HEADER):
            self._name = scanner.name("the module's name")
            while attribute := scanner.take_pattern(_ATTRIBUTE):
                self._header[attribute[1]] = scanner.attribute_value()
        self._tables = SourceTables(scanner)

    def module(self) -> Module:
        scanner, entry = self._scanner, None
        if scanner.at_end:
            raise scanner.error("there is no computation in this file", "A module needs `ENTRY main { ... }`.")
        while not scanner.at_end:
            is_entry = scanner.take_pattern(_ENTRY)
            if is_entry and entry:
                raise scanner.error("a second ENTRY computation", "Keep one module in each file.")
            name = scanner.name("a computation")
            if name == "HloModule":
                raise scanner.error("a second module", "Keep one module in each file.")
            if name in self._computations:
                raise scanner.error(f"the computation `{name}` is defined twice")
            if scanner.sees("("):
                scanner.bracketed()
                scanner.expect("->")
                scanner.shape()
            computation = self._computation(name)
            entry = computation if is_entry else entry
            while scanner.take_pattern(_ATTRIBUTE):
                scanner.attribute_value()
        computations = tuple(self._computations.values())
        return Module(self._name, self._header, computations, entry or computations[-1])

    def _computation(self, name: str) -> Computation:
        scanner, root = self._scanner, None
        scope: dict[str, Instruction] = {}
        scanner.expect("{")
        while not scanner.sees("}"):
            is_root = scanner.take_pattern(_ROOT)
            if is_root and root:
                raise scanner.error(f"`{name}` has a second ROOT")
            start = scanner.position
            result = scanner.name("an instruction or `}`")
            if result in scope:
                raise scanner.error(f"`{result}` is defined twice")
            scanner.expect("=")
            instruction = self._instruction(result, start, scope)
            root = instruction if is_root else root
        if not scope:
            raise scanner.error(f"the computation `{name}` is empty")
        scanner.expect("}")
        instructions = tuple(scope.values())
        computation = Computation(name, instructions, _parameters(instructions), root or instructions[-1])
        self._computations[name] = computation
        return computation

    def _instruction(self, name: str, start: int, scope: dict[str, Instruction], nested: bool = False) -> Instruction:
        scanner = self._scanner
        declared = scanner.shape() if scanner.sees_shape() else None
        opcode = scanner.name("an opcode")
        if not scanner.sees("("):
            raise scanner.expected(f"`(` after `{opcode}`")
        instruction = Instruction(name, opcode, declared or (), (), Place("", 0))
        if opcode == "constant":
            instruction.argument = scanner.bracketed()
        elif opcode == "parameter":
            instruction.argument = scanner.bracketed().strip()
        else:
            instruction.operands = self._operands(scope)
        if not nested:
            self._attributes(instruction)
        instruction.source = self._tables.source_of(instruction.attributes.get("metadata", ""))
        instruction.place = Place(scanner.path, scanner.line_at(start), self._quote(start), name)
        inference.check(instruction, has_shape=declared is not None)
        if declared is None:
            self._check_inferred(instruction)
        if opcode == "constant" and self._allow_elided and "..." in instruction.argument:
            instruction.opcode = ELIDED
        elif opcode == "constant" and not instruction.unmodelled_shape:
            instruction.literals = read_literals(instruction)
        scope[name] = instruction
        return instruction

    def _check_inferred(self, instruction: Instruction) -> None:
        """Unlike a written shape, it can double with each line."""
        pending = [(instruction.shape, 0)]
        for shape, depth in pending:
            if isinstance(shape, ArrayShape):
                if min(self._scanner.checked(shape).dims, default=0) < 0:
                    raise instruction.invalid(f"its operands give {shape}, which has a negative size")
            elif depth >= MAX_TUPLE_DEPTH or len(pending) + len(shape) > _MOST_PARTS_INFERRED:
                raise instruction.invalid("its tuple is too deep or too large to infer", "Write its shape.")
            else:
                pending += ((part, depth + 1) for part in shape)

    def _quote(self, start: int) -> str:
        text = self._scanner.text[start : min(self._scanner.position, start + 2 * _LONGEST_QUOTE)]
        text = _UNQUOTED_ATTRIBUTES.sub("", " ".join(COMMENT.sub("", text).split()))
        return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."

    def _operands(self, scope: dict[str, Instruction]) -> tuple[Instruction, ...]:
        operands: list[Instruction] = []
        self._scanner.expect("(")
        while not self._scanner.take(")"):
            if operands and not self._scanner.take(","):
                raise self._scanner.expected("`,` or `)`")
            operands.append(self._operand(scope))
        return tuple(operands)

    def _operand(self, scope: dict[str, Instruction]) -> Instruction:
        scanner, start = self._scanner, self._scanner.position
        shape = scanner.shape() if scanner.sees_shape() else None
        if scanner.sees_pattern(_NESTED):
            scanner.move_to(start)
            return self._instruction(f"nested.{start}", start, scope, nested=True)
        name = scanner.name("an operand")
        if name not in scope:
            scanner.move_to(start)
            raise scanner.error(f"`{name}` is not defined", "An operand must come earlier in the same computation.")
        operand = scope[name]
        while element := scanner.take_pattern(_ELEMENT):
            operand = self._element(operand, element[1], start, scope)
        if shape is not None and shape != operand.shape:
            scanner.move_to(start)
            raise scanner.error(f"`{name}` was defined with another shape, on line {scope[name].place.line}")
        return operand

    def _element(self, whole: Instruction, index: str, start: int, scope: dict[str, Instruction]) -> Instruction:
        """Dumps write `get-tuple-element(t), index=0` as `t#0`."""
        name = f"{whole.name}.element-{index}"
        if name not in scope:
            place = Place(self._scanner.path, self._scanner.line_at(start), f"{whole.name}#{index}", name)
            scope[name] = Instruction(name, "get-tuple-element", (), (whole,), place, {"index": index})
            inference.check(scope[name], has_shape=False)
        return scope[name]

    def _attributes(self, instruction: Instruction) -> None:
        scanner = self._scanner
        while attribute := scanner.take_pattern(_ATTRIBUTE):
            key = attribute[1]
            if key in _NAMES_COMPUTATIONS:
                instruction.called[key] = self._callees()
            elif key in _NAMES_ONE_COMPUTATION:
                instruction.called[key] = (self._callee(),)
            else:
                instruction.attributes[key] = scanner.attribute_value()
        if scanner.take(","):
            raise scanner.expected("an attribute such as `dimensions={0}`")

    def _callees(self) -> tuple[Computation, ...]:
        callees: list[Computation] = []
        self._scanner.expect("{")
        while not self._scanner.take("}"):
            if callees:
                self._scanner.expect(",")
            callees.append(self._callee())
        return tuple(callees)

    def _callee(self) -> Computation:
        scanner = self._scanner
        if scanner.sees("{"):
            return self._computation(f"inline.{scanner.position}")
        match = NAME.match(scanner.text, scanner.position)
        if match and match[1] not in self._computations:
            raise scanner.error(f"the computation `{match[1]}` is not defined", "Define it above its first use.")
        return self._computations[scanner.name("the name of a computation")]


def _parameters(instructions: tuple[Instruction, ...]) -> tuple[Instruction, ...]:
    found = [instruction for instruction in instructions if instruction.opcode == "parameter"]
    unused = {str(number) for number in range(len(found))}
    for parameter in found:
        if parameter.argument not in unused:
            raise parameter.invalid(f"the parameters must be numbered 0 to {len(found) - 1}, once each")
        unused.remove(parameter.argument)
    return tuple(sorted(found, key=lambda parameter: int(parameter.argument)))

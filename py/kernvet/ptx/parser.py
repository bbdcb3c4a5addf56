"""Reads PTX text, from nvcc, NVRTC, clang, Triton or a person."""

import math
from typing import Any

import numpy as np

from kernvet.ptx.operands import OperandParser
from kernvet.ptx.scopes import Scope
from kernvet.ptx.syntax import (
    TYPES,
    Formal,
    Function,
    Group,
    Immediate,
    Instruction,
    Module,
    Name,
    Negated,
    Register,
    Symbol,
    Variable,
)
from kernvet.ptx.tokens import Tokens
from kernvet.spec.dtypes import U8, DType
from kernvet.spec.errors import InputError, Unsupported
from kernvet.values.domain import Place

_SPACES = (".reg", ".global", ".const", ".shared", ".local", ".param")
_LINKAGE = (".visible", ".extern", ".weak", ".common")
# Declaring one of the opaque types is harmless; an instruction that uses it is unsupported.
_DECLARABLE = TYPES | dict.fromkeys(("b128", "texref", "samplerref", "surfref"), np.dtype("V16"))
_MAX_NESTING = 100
_RESERVED_SHARED_BYTES = 1024


def parse(text: str, path: str) -> Module:
    tokens = Tokens(text.removeprefix("\ufeff"), path)
    try:
        return _Parser(tokens).module()
    except RecursionError:
        raise tokens.error("brackets are nested too deeply") from None


class _Parser(OperandParser):
    def __init__(self, tokens: Tokens) -> None:
        super().__init__(tokens)
        # From sm_80 on each block has this scratch space, in which cooperative groups keep their barriers.
        reserved = Variable("reserved memory", "shared", U8, _RESERVED_SHARED_BYTES, 16, Place(tokens.path, 1))
        self.scope.names["%reserved_smem_offset_1"] = reserved
        self.jumps: list[tuple[Instruction, Scope, int]] = []

    def module(self) -> Module:
        tokens, module = self.tokens, Module(self.tokens.path, self.tokens.text)
        if tokens.next != ".version":
            raise tokens.error("this is not PTX, which starts with `.version`", "Compile CUDA with `nvcc -ptx`.")
        while tokens.next:
            if tokens.accept(".address_size"):
                if tokens.integer() != 64:
                    raise Unsupported("32-bit addressing is not modelled", f"{tokens.path}:{tokens.line}")
            elif tokens.next in (".version", ".target", ".file"):
                tokens.rest_of_line()
            elif tokens.next in (".section", ".pragma", ".alias"):
                tokens.skip_past("}" if tokens.next == ".section" else ";")
            elif tokens.next in _LINKAGE:
                tokens.take()
            elif tokens.next in (".entry", ".func"):
                function = self._function()
                if function.body is not None or function.name not in module.functions:
                    module.functions[function.name] = function
            elif tokens.next in _SPACES and tokens.next != ".reg":
                self._declarations()
            else:
                raise tokens.unexpected("a function or a variable")
        variables = (each for each in self.scope.names.values() if isinstance(each, Variable))
        module.variables = [variable for variable in variables if variable.space in ("global", "const")]
        return module

    def _function(self) -> Function:
        tokens = self.tokens
        self.locations.current = None
        function = Function("", tokens.next == ".entry", self._place())
        tokens.take()
        outer, self.scope = self.scope, Scope(self.scope, function)
        function.results = self._parameters()
        function.name = tokens.name()
        function.parameters = self._parameters()
        while tokens.next.startswith("."):
            if tokens.next == ".pragma":
                tokens.skip_past(";")
                continue
            directive, numbers = tokens.take()[1:], []
            while tokens.next[:1].isdigit():
                numbers.append(tokens.integer())
                tokens.accept(",")
            function.directives[directive] = tuple(numbers)
        if not tokens.accept(";"):
            function.body = []
            self._block(function, 0)
            self._resolve_jumps(function)
        self.scope = outer
        return function

    def _parameters(self) -> list[Formal]:
        parameters: list[Formal] = []
        if self.tokens.accept("("):
            while not self.tokens.accept(")"):
                if parameters:
                    self.tokens.expect(",")
                if self.tokens.next not in (".param", ".reg"):
                    raise self.tokens.unexpected("`.param` or `.reg`")
                declared = self._declare(*self._storage())
                if declared is None:
                    raise self.tokens.error("a parameter must be one register or variable")
                parameters.append(declared)
        return parameters

    def _block(self, function: Function, depth: int) -> None:
        tokens = self.tokens
        if depth > _MAX_NESTING:
            raise tokens.error("braces are nested too deeply")
        tokens.expect("{")
        self.scope = Scope(self.scope)
        while not tokens.accept("}"):
            if tokens.next == "{":
                self._block(function, depth + 1)
            elif tokens.next in (".loc", ".file"):
                self._location(function)
            elif tokens.next == ".pragma":
                tokens.skip_past(";")
            elif tokens.next in _LINKAGE or tokens.next == ";":
                tokens.take()
            elif tokens.next in _SPACES:
                self._declarations()
            else:
                self._statement(function)
        assert self.scope.parent is not None
        self.scope = self.scope.parent

    def _location(self, function: Function) -> None:
        directive, *words = self.tokens.rest_of_line()
        is_first = self.locations.current is None
        if directive == ".loc":
            self.locations.follow(words)
        if is_first and self.locations.current:
            function.place = self._place()

    def _storage(self) -> tuple[str, DType, int, int]:
        """The state space, type, vector length and alignment that start a declaration."""
        tokens = self.tokens
        space, dtype, length, align, is_pointer = tokens.take()[1:], None, 1, 0, False
        while tokens.next.startswith("."):
            word = tokens.next[1:]
            if word in _DECLARABLE:
                dtype = _DECLARABLE[word]
            elif word in ("v2", "v4", "v8"):
                length = int(word[1])
            elif word not in ("align", "ptr", "attribute") and tokens.next not in _SPACES:
                raise tokens.unexpected("a type")
            tokens.take()
            is_pointer |= word == "ptr"
            if word == "align":
                stated = tokens.integer()
                align = align if is_pointer else stated
            elif word == "attribute":
                tokens.skip_past(")")
        if dtype is None:
            raise tokens.unexpected("a type")
        return space, dtype, length, align or dtype.itemsize * length

    def _declarations(self) -> None:
        storage = self._storage()
        self._declare(*storage)
        while self.tokens.accept(","):
            self._declare(*storage)
        self.tokens.expect(";")

    def _declare(self, space: str, dtype: DType, length: int, align: int) -> Formal | None:
        tokens, place = self.tokens, self._place()
        name = tokens.name()
        if space == "reg":
            return self._declare_register(name, dtype, length)
        shape: list[int | None] = []
        while tokens.accept("["):
            shape.append(None if tokens.next == "]" else tokens.integer())
            tokens.expect("]")
        counts = [*shape, length] if length > 1 else shape
        variable = Variable(name, space, dtype, None, align, place)
        self.scope.names[name] = variable
        if tokens.accept("="):
            variable.initial = self._initializer(variable, counts)
        if None not in counts:
            variable.size = dtype.itemsize * math.prod(count or 0 for count in counts)
        elif variable.initial is not None:
            variable.size = dtype.itemsize * len(variable.initial)
        if variable.initial is not None and dtype.itemsize * len(variable.initial) > (variable.size or 0):
            raise tokens.error(f"{name} has more initial values than elements")
        return variable

    def _declare_register(self, name: str, dtype: DType, length: int) -> Register | Group | None:
        if self.tokens.accept("<"):
            count = self.tokens.integer()
            self.tokens.expect(">")
            if length == 1:
                self.scope.families[name] = (count, dtype)
            for number in range(min(count, 10_000) if length > 1 else 0):
                self.scope.add_vector(f"{name}{number}", dtype, length)
        elif length > 1:
            return self.scope.add_vector(name, dtype, length)
        else:
            return self.scope.add_register(name, dtype)
        return None

    def _initializer(self, variable: Variable, counts: list[int | None]) -> list[Immediate | Symbol | Name]:
        tokens = self.tokens
        if not tokens.accept("{"):
            return [self._initial_value(variable)]
        values: list[Immediate | Symbol | Name] = []
        row = math.prod(count or 1 for count in counts[1:])
        while not tokens.accept("}"):
            is_row = tokens.next == "{"
            inner = self._initializer(variable, counts[1:])
            values += inner + [Immediate(0)] * (min(row, 1 << 24) - len(inner) if is_row else 0)
            if tokens.next != "}":
                tokens.expect(",")
        return values

    def _initial_value(self, variable: Variable) -> Immediate | Symbol | Name:
        tokens = self.tokens
        if tokens.accept("generic"):
            tokens.expect("(")
            value = self._operand()
            tokens.expect(")")
            if isinstance(value, Symbol) and tokens.next in ("+", "-"):
                value = Symbol(value.variable, self._integer())
        else:
            value = self._operand()
        if isinstance(value, Immediate) and tokens.next == "(" and variable.dtype == U8:
            raise Unsupported("an address in a packed initial value is not modelled", str(self._place()))
        if not isinstance(value, Immediate | Symbol | Name):
            raise tokens.unexpected("a constant")
        return value

    def _statement(self, function: Function) -> None:
        tokens = self.tokens
        assert function.body is not None
        start, line, place = tokens.offset, tokens.line, self._place()
        guard = self._operand() if tokens.accept("@") else None
        if guard is not None and not isinstance(guard, Register | Negated):
            raise tokens.error("a guard must be a declared predicate register")
        if not tokens.at_name():
            raise tokens.unexpected("an instruction")
        word = tokens.take()
        if guard is None and tokens.accept(":"):
            self._label(function, word)
            return
        self.in_call = word.startswith("call")
        operands = [] if tokens.next == ";" else self._operands()
        text, span = " ".join(tokens.text[start : tokens.offset].split()), (start, tokens.offset + 1)
        if not tokens.accept(";"):
            raise InputError(f"expected ';' after `{text[:80]}`", f"{tokens.path}:{line}", "Check the PTX here.")
        opcode, *modifiers = word.split(".")
        instruction = Instruction(opcode, tuple(modifiers), tuple(operands), guard, place._replace(text=text), span)
        function.body.append(instruction)
        if opcode in ("bra", "brx"):
            self.jumps.append((instruction, self.scope, line))

    def _label(self, function: Function, name: str) -> None:
        tokens = self.tokens
        unique = self.scope.labels[name] = f"{name}#{len(function.labels) + len(function.tables)}"
        if tokens.accept(".branchtargets"):
            function.tables[unique] = [tokens.name()]
            while tokens.accept(","):
                function.tables[unique].append(tokens.name())
            tokens.expect(";")
        elif tokens.next in (".callprototype", ".calltargets"):
            tokens.skip_past(";")
        else:
            function.labels[unique] = len(function.body or ())

    def _resolve_jumps(self, function: Function) -> None:
        def resolve(name: str, among: dict[str, Any], scope: Scope, line: int) -> str:
            unique = name if name in among else scope.find_label(name)
            if unique is None or unique not in among:
                raise InputError(f"there is no label {name}", f"{self.tokens.path}:{line}", "Check its spelling.")
            return unique

        for jump, scope, line in self.jumps:
            is_table = jump.opcode == "brx"
            target = jump.operands[-1] if len(jump.operands) == 1 + is_table else None
            name = target.text if isinstance(target, Name) else f"in `{jump.place.text}`"
            unique = resolve(name, function.tables if is_table else function.labels, scope, line)
            jump.operands = (*jump.operands[:-1], Name(unique))
            if is_table:
                labels = function.tables[unique]
                labels[:] = [resolve(label, function.labels, scope, line) for label in labels]
        self.jumps.clear()

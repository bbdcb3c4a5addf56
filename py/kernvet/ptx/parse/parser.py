"""Reads PTX text, from nvcc, clang, Triton or a person."""

import re
from typing import Any

from kernvet.ptx.parse.scopes import Scope
from kernvet.ptx.parse.storage import SPACES, StorageParser
from kernvet.ptx.parse.syntax import (
    Formal,
    Function,
    Instruction,
    Module,
    Name,
    Negated,
    Register,
    Variable,
)
from kernvet.ptx.parse.tokens import Tokens
from kernvet.spec.dtypes import U8
from kernvet.support.errors import InputError, Unsupported
from kernvet.support.text import fitting_in_memory
from kernvet.values.domain import Place

_LINKAGE = (".visible", ".extern", ".weak", ".common")
_MAX_NESTING = 100
_RESERVED_SHARED_BYTES = 1024


def parse(text: str, path: str) -> Module:
    tokens = Tokens(text.removeprefix("\ufeff"), path)
    try:
        with fitting_in_memory(path):
            return _Parser(tokens).module()
    except RecursionError:
        raise tokens.error("brackets are nested too deeply") from None


class _Parser(StorageParser):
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
            elif tokens.next == ".target":
                targets = (word for word in tokens.rest_of_line() if re.fullmatch(r"(sm|compute)_\d{2,3}[a-z]?", word))
                module.target = next(targets, module.target).replace("compute", "sm")
            elif tokens.next in (".version", ".file"):
                tokens.rest_of_line()
            elif tokens.next in (".section", ".pragma", ".alias"):
                tokens.skip_past("}" if tokens.next == ".section" else ";")
            elif tokens.next in _LINKAGE:
                tokens.take()
            elif tokens.next in (".entry", ".func"):
                function = self._function()
                if function.body is not None or function.name not in module.functions:
                    module.functions[function.name] = function
            elif tokens.next in SPACES and tokens.next != ".reg":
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
            elif tokens.next in SPACES:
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

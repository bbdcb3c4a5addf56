"""The part of the PTX parser that reads declarations of registers and variables."""

import math

import numpy as np

from kernvet.ptx.parse.operands import OperandParser
from kernvet.ptx.parse.syntax import TYPES, Formal, Group, Immediate, Name, Register, Symbol, Variable
from kernvet.spec.dtypes import U8, DType
from kernvet.spec.parameters import MAX_BUFFER_BYTES, MAX_RANK
from kernvet.support.errors import Unsupported

SPACES = (".reg", ".global", ".const", ".shared", ".local", ".param")
# Declaring one of the opaque types is harmless; an instruction that uses it is unsupported.
_DECLARABLE = TYPES | dict.fromkeys(("b128", "texref", "samplerref", "surfref"), np.dtype("V16"))
_MAX_ALIGNMENT = 1 << 23
# A few words can ask for any number of these: the zeros that pad an initial value, and vector registers.
_MAX_IMPLIED_ZEROS, _MAX_VECTOR_REGISTERS = 1 << 24, 20_000


class StorageParser(OperandParser):
    zeros = vectors = 0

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
            elif word not in ("align", "ptr", "attribute") and tokens.next not in SPACES:
                raise tokens.unexpected("a type")
            tokens.take()
            is_pointer |= word == "ptr"
            if word == "align":
                if (stated := tokens.integer()).bit_count() != 1 or stated > _MAX_ALIGNMENT:
                    raise tokens.error(f"an alignment is a power of two up to {_MAX_ALIGNMENT:,}, not {stated}")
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
            if len(shape) > MAX_RANK or dtype.itemsize * math.prod(filter(None, shape)) > MAX_BUFFER_BYTES:
                raise tokens.error(f"{name} is larger than the limit of 1 TiB in {MAX_RANK} dimensions")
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
                return None
            self.vectors += count
            if self.vectors > _MAX_VECTOR_REGISTERS:
                raise self.tokens.error(f"more vector registers than the limit of {_MAX_VECTOR_REGISTERS:,}")
            for number in range(count):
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
            zeros = max(0, row - len(inner)) if is_row else 0
            self.zeros += zeros
            if self.zeros > _MAX_IMPLIED_ZEROS:
                raise tokens.error(f"initial values leave out more than the limit of {_MAX_IMPLIED_ZEROS:,} elements")
            values += inner + [Immediate(0)] * zeros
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

"""What a name means at each point of a PTX file."""

import re

from kernvet.ptx.parse.syntax import Function, Group, Register, Variable
from kernvet.spec.dtypes import DType

_NUMBERED = re.compile(r"(.*?)(0|[1-9]\d{0,8})")


class Scope:
    """The module, a function, or a pair of braces in one."""

    def __init__(self, parent: "Scope | None" = None, function: Function | None = None) -> None:
        self.parent = parent
        self.function: Function | None = function or (parent.function if parent else None)
        self.names: dict[str, Register | Group | Variable] = {}
        self.labels: dict[str, str] = {}
        # `%r<100>` declares a hundred registers, which are made only when they are used.
        self.families: dict[str, tuple[int, DType]] = {}

    def add_register(self, name: str, dtype: DType) -> Register:
        assert self.function is not None
        register = Register(len(self.function.registers), name, dtype)
        self.function.registers.append(register)
        self.names[name] = register
        return register

    def add_vector(self, name: str, dtype: DType, length: int) -> Group:
        parts = tuple(self.add_register(f"{name}.{letter}", dtype) for letter in "xyzw4567"[:length])
        self.names |= {f"{name}.{letter}": part for letter, part in zip("rgba", parts, strict=False)}
        self.names[name] = vector = Group(parts)
        return vector

    def find(self, name: str) -> Register | Group | Variable | None:
        scope: Scope | None = self
        while scope is not None:
            if name in scope.names:
                return scope.names[name]
            if scope.families and (match := _NUMBERED.fullmatch(name)) and match[1] in scope.families:
                count, dtype = scope.families[match[1]]
                if int(match[2]) < count:
                    return scope.add_register(name, dtype)
            scope = scope.parent
        return None

    def find_label(self, name: str) -> str | None:
        """The label's name made unique in the function: inline assembly repeats labels in braces."""
        scope: Scope | None = self
        while scope is not None and name not in scope.labels:
            scope = scope.parent
        return scope.labels[name] if scope else None

from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Proof(_message.Message):
    __slots__ = ("methods", "assumptions", "cells", "groups", "solver_calls")
    METHODS_FIELD_NUMBER: _ClassVar[int]
    ASSUMPTIONS_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    SOLVER_CALLS_FIELD_NUMBER: _ClassVar[int]
    methods: _containers.RepeatedScalarFieldContainer[str]
    assumptions: _containers.RepeatedScalarFieldContainer[str]
    cells: int
    groups: int
    solver_calls: int
    def __init__(self, methods: _Optional[_Iterable[str]] = ..., assumptions: _Optional[_Iterable[str]] = ..., cells: _Optional[int] = ..., groups: _Optional[int] = ..., solver_calls: _Optional[int] = ...) -> None: ...

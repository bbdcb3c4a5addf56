from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Fuzzing(_message.Message):
    __slots__ = ("runs", "cells", "cells_judged")
    RUNS_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    CELLS_JUDGED_FIELD_NUMBER: _ClassVar[int]
    runs: int
    cells: int
    cells_judged: int
    def __init__(self, runs: _Optional[int] = ..., cells: _Optional[int] = ..., cells_judged: _Optional[int] = ...) -> None: ...

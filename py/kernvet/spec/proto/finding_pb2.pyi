from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Site(_message.Message):
    __slots__ = ("role", "file", "line", "text", "block", "thread", "instruction")
    ROLE_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    THREAD_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTION_FIELD_NUMBER: _ClassVar[int]
    role: str
    file: str
    line: int
    text: str
    block: _containers.RepeatedScalarFieldContainer[int]
    thread: _containers.RepeatedScalarFieldContainer[int]
    instruction: str
    def __init__(self, role: _Optional[str] = ..., file: _Optional[str] = ..., line: _Optional[int] = ..., text: _Optional[str] = ..., block: _Optional[_Iterable[int]] = ..., thread: _Optional[_Iterable[int]] = ..., instruction: _Optional[str] = ...) -> None: ...

class CellMap(_message.Message):
    __slots__ = ("shape", "tile_rows", "tile_columns", "rows")
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    TILE_ROWS_FIELD_NUMBER: _ClassVar[int]
    TILE_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedScalarFieldContainer[int]
    tile_rows: int
    tile_columns: int
    rows: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., tile_rows: _Optional[int] = ..., tile_columns: _Optional[int] = ..., rows: _Optional[_Iterable[str]] = ...) -> None: ...

class Finding(_message.Message):
    __slots__ = ("kind", "message", "sites", "case", "buffer", "index", "details", "reproducer", "excuse", "cells")
    KIND_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    SITES_FIELD_NUMBER: _ClassVar[int]
    CASE_FIELD_NUMBER: _ClassVar[int]
    BUFFER_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    REPRODUCER_FIELD_NUMBER: _ClassVar[int]
    EXCUSE_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    kind: str
    message: str
    sites: _containers.RepeatedCompositeFieldContainer[Site]
    case: str
    buffer: str
    index: _containers.RepeatedScalarFieldContainer[int]
    details: _containers.RepeatedScalarFieldContainer[str]
    reproducer: str
    excuse: str
    cells: CellMap
    def __init__(self, kind: _Optional[str] = ..., message: _Optional[str] = ..., sites: _Optional[_Iterable[_Union[Site, _Mapping]]] = ..., case: _Optional[str] = ..., buffer: _Optional[str] = ..., index: _Optional[_Iterable[int]] = ..., details: _Optional[_Iterable[str]] = ..., reproducer: _Optional[str] = ..., excuse: _Optional[str] = ..., cells: _Optional[_Union[CellMap, _Mapping]] = ...) -> None: ...

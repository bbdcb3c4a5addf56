from kernvet.spec.proto import finding_pb2 as _finding_pb2
from kernvet.spec.proto import kernel_pb2 as _kernel_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Reproducer(_message.Message):
    __slots__ = ("format_version", "kernel", "sizes", "finding", "target")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    FINDING_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    kernel: _kernel_pb2.KernelSpec
    sizes: _containers.RepeatedCompositeFieldContainer[Size]
    finding: _finding_pb2.Finding
    target: str
    def __init__(self, format_version: _Optional[int] = ..., kernel: _Optional[_Union[_kernel_pb2.KernelSpec, _Mapping]] = ..., sizes: _Optional[_Iterable[_Union[Size, _Mapping]]] = ..., finding: _Optional[_Union[_finding_pb2.Finding, _Mapping]] = ..., target: _Optional[str] = ...) -> None: ...

class Size(_message.Message):
    __slots__ = ("name", "integer", "real", "word")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    REAL_FIELD_NUMBER: _ClassVar[int]
    WORD_FIELD_NUMBER: _ClassVar[int]
    name: str
    integer: int
    real: float
    word: str
    def __init__(self, name: _Optional[str] = ..., integer: _Optional[int] = ..., real: _Optional[float] = ..., word: _Optional[str] = ...) -> None: ...

class SavedLaunch(_message.Message):
    __slots__ = ("format_version", "entry", "grid", "block", "shared_bytes", "parameters", "names", "allocations", "finding", "lacks_grid_barrier", "element_bytes")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    ENTRY_FIELD_NUMBER: _ClassVar[int]
    GRID_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    SHARED_BYTES_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    ALLOCATIONS_FIELD_NUMBER: _ClassVar[int]
    FINDING_FIELD_NUMBER: _ClassVar[int]
    LACKS_GRID_BARRIER_FIELD_NUMBER: _ClassVar[int]
    ELEMENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    entry: str
    grid: _containers.RepeatedScalarFieldContainer[int]
    block: _containers.RepeatedScalarFieldContainer[int]
    shared_bytes: int
    parameters: _containers.RepeatedScalarFieldContainer[bytes]
    names: _containers.RepeatedScalarFieldContainer[str]
    allocations: _containers.RepeatedCompositeFieldContainer[SavedAllocation]
    finding: _finding_pb2.Finding
    lacks_grid_barrier: bool
    element_bytes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, format_version: _Optional[int] = ..., entry: _Optional[str] = ..., grid: _Optional[_Iterable[int]] = ..., block: _Optional[_Iterable[int]] = ..., shared_bytes: _Optional[int] = ..., parameters: _Optional[_Iterable[bytes]] = ..., names: _Optional[_Iterable[str]] = ..., allocations: _Optional[_Iterable[_Union[SavedAllocation, _Mapping]]] = ..., finding: _Optional[_Union[_finding_pb2.Finding, _Mapping]] = ..., lacks_grid_barrier: bool = ..., element_bytes: _Optional[_Iterable[int]] = ...) -> None: ...

class SavedAllocation(_message.Message):
    __slots__ = ("address", "size", "slot", "label", "is_freed", "variable")
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    IS_FREED_FIELD_NUMBER: _ClassVar[int]
    VARIABLE_FIELD_NUMBER: _ClassVar[int]
    address: int
    size: int
    slot: _containers.RepeatedScalarFieldContainer[int]
    label: str
    is_freed: bool
    variable: str
    def __init__(self, address: _Optional[int] = ..., size: _Optional[int] = ..., slot: _Optional[_Iterable[int]] = ..., label: _Optional[str] = ..., is_freed: bool = ..., variable: _Optional[str] = ...) -> None: ...

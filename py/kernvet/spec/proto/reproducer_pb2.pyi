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

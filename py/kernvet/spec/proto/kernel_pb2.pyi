from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class KernelSpec(_message.Message):
    __slots__ = ("format_version", "language", "name", "src", "entry", "args", "has_args", "grid", "block", "shared_bytes", "hdrs", "includes", "defines", "copts", "arch", "deps", "imports", "sizes", "let", "assume", "inputs", "corpus", "reference", "bind", "known_findings", "allow_unknown", "skip", "strict", "min_gain", "srcs", "constants", "num_warps", "num_stages", "configs", "steps", "jaxlib", "validate", "grad", "ensure", "cluster")
    class BindEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class KnownFindingsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AllowUnknownEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class SkipEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    LANGUAGE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SRC_FIELD_NUMBER: _ClassVar[int]
    ENTRY_FIELD_NUMBER: _ClassVar[int]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    HAS_ARGS_FIELD_NUMBER: _ClassVar[int]
    GRID_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    SHARED_BYTES_FIELD_NUMBER: _ClassVar[int]
    HDRS_FIELD_NUMBER: _ClassVar[int]
    INCLUDES_FIELD_NUMBER: _ClassVar[int]
    DEFINES_FIELD_NUMBER: _ClassVar[int]
    COPTS_FIELD_NUMBER: _ClassVar[int]
    ARCH_FIELD_NUMBER: _ClassVar[int]
    DEPS_FIELD_NUMBER: _ClassVar[int]
    IMPORTS_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    LET_FIELD_NUMBER: _ClassVar[int]
    ASSUME_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    CORPUS_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    BIND_FIELD_NUMBER: _ClassVar[int]
    KNOWN_FINDINGS_FIELD_NUMBER: _ClassVar[int]
    ALLOW_UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    STRICT_FIELD_NUMBER: _ClassVar[int]
    MIN_GAIN_FIELD_NUMBER: _ClassVar[int]
    SRCS_FIELD_NUMBER: _ClassVar[int]
    CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    NUM_WARPS_FIELD_NUMBER: _ClassVar[int]
    NUM_STAGES_FIELD_NUMBER: _ClassVar[int]
    CONFIGS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    JAXLIB_FIELD_NUMBER: _ClassVar[int]
    VALIDATE_FIELD_NUMBER: _ClassVar[int]
    GRAD_FIELD_NUMBER: _ClassVar[int]
    ENSURE_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    language: str
    name: str
    src: str
    entry: str
    args: _containers.RepeatedScalarFieldContainer[str]
    has_args: bool
    grid: _containers.RepeatedScalarFieldContainer[str]
    block: _containers.RepeatedScalarFieldContainer[str]
    shared_bytes: str
    hdrs: _containers.RepeatedScalarFieldContainer[str]
    includes: _containers.RepeatedScalarFieldContainer[str]
    defines: _containers.RepeatedScalarFieldContainer[str]
    copts: _containers.RepeatedScalarFieldContainer[str]
    arch: str
    deps: _containers.RepeatedScalarFieldContainer[str]
    imports: _containers.RepeatedScalarFieldContainer[str]
    sizes: _containers.RepeatedCompositeFieldContainer[SizeGrid]
    let: _containers.RepeatedCompositeFieldContainer[Binding]
    assume: _containers.RepeatedScalarFieldContainer[str]
    inputs: str
    corpus: _containers.RepeatedScalarFieldContainer[str]
    reference: KernelSpec
    bind: _containers.ScalarMap[str, str]
    known_findings: _containers.ScalarMap[str, str]
    allow_unknown: _containers.ScalarMap[str, str]
    skip: _containers.ScalarMap[str, str]
    strict: bool
    min_gain: float
    srcs: _containers.RepeatedScalarFieldContainer[str]
    constants: _containers.RepeatedCompositeFieldContainer[Binding]
    num_warps: str
    num_stages: str
    configs: _containers.RepeatedCompositeFieldContainer[TritonConfig]
    steps: _containers.RepeatedCompositeFieldContainer[SequenceStep]
    jaxlib: _containers.RepeatedScalarFieldContainer[str]
    validate: _containers.RepeatedScalarFieldContainer[str]
    grad: _containers.RepeatedScalarFieldContainer[str]
    ensure: str
    cluster: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, format_version: _Optional[int] = ..., language: _Optional[str] = ..., name: _Optional[str] = ..., src: _Optional[str] = ..., entry: _Optional[str] = ..., args: _Optional[_Iterable[str]] = ..., has_args: bool = ..., grid: _Optional[_Iterable[str]] = ..., block: _Optional[_Iterable[str]] = ..., shared_bytes: _Optional[str] = ..., hdrs: _Optional[_Iterable[str]] = ..., includes: _Optional[_Iterable[str]] = ..., defines: _Optional[_Iterable[str]] = ..., copts: _Optional[_Iterable[str]] = ..., arch: _Optional[str] = ..., deps: _Optional[_Iterable[str]] = ..., imports: _Optional[_Iterable[str]] = ..., sizes: _Optional[_Iterable[_Union[SizeGrid, _Mapping]]] = ..., let: _Optional[_Iterable[_Union[Binding, _Mapping]]] = ..., assume: _Optional[_Iterable[str]] = ..., inputs: _Optional[str] = ..., corpus: _Optional[_Iterable[str]] = ..., reference: _Optional[_Union[KernelSpec, _Mapping]] = ..., bind: _Optional[_Mapping[str, str]] = ..., known_findings: _Optional[_Mapping[str, str]] = ..., allow_unknown: _Optional[_Mapping[str, str]] = ..., skip: _Optional[_Mapping[str, str]] = ..., strict: bool = ..., min_gain: _Optional[float] = ..., srcs: _Optional[_Iterable[str]] = ..., constants: _Optional[_Iterable[_Union[Binding, _Mapping]]] = ..., num_warps: _Optional[str] = ..., num_stages: _Optional[str] = ..., configs: _Optional[_Iterable[_Union[TritonConfig, _Mapping]]] = ..., steps: _Optional[_Iterable[_Union[SequenceStep, _Mapping]]] = ..., jaxlib: _Optional[_Iterable[str]] = ..., validate: _Optional[_Iterable[str]] = ..., grad: _Optional[_Iterable[str]] = ..., ensure: _Optional[str] = ..., cluster: _Optional[_Iterable[str]] = ...) -> None: ...

class TritonConfig(_message.Message):
    __slots__ = ("values",)
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedCompositeFieldContainer[Binding]
    def __init__(self, values: _Optional[_Iterable[_Union[Binding, _Mapping]]] = ...) -> None: ...

class SequenceStep(_message.Message):
    __slots__ = ("kernel", "bind")
    class BindEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    BIND_FIELD_NUMBER: _ClassVar[int]
    kernel: KernelSpec
    bind: _containers.ScalarMap[str, str]
    def __init__(self, kernel: _Optional[_Union[KernelSpec, _Mapping]] = ..., bind: _Optional[_Mapping[str, str]] = ...) -> None: ...

class SizeGrid(_message.Message):
    __slots__ = ("axes",)
    AXES_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedCompositeFieldContainer[SizeAxis]
    def __init__(self, axes: _Optional[_Iterable[_Union[SizeAxis, _Mapping]]] = ...) -> None: ...

class SizeAxis(_message.Message):
    __slots__ = ("name", "values", "range")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    name: str
    values: _containers.RepeatedScalarFieldContainer[str]
    range: str
    def __init__(self, name: _Optional[str] = ..., values: _Optional[_Iterable[str]] = ..., range: _Optional[str] = ...) -> None: ...

class Binding(_message.Message):
    __slots__ = ("name", "expression")
    NAME_FIELD_NUMBER: _ClassVar[int]
    EXPRESSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    expression: str
    def __init__(self, name: _Optional[str] = ..., expression: _Optional[str] = ...) -> None: ...

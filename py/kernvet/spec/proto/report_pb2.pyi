from kernvet.spec.proto import finding_pb2 as _finding_pb2
from kernvet.spec.proto import fuzzing_pb2 as _fuzzing_pb2
from kernvet.spec.proto import layout_pb2 as _layout_pb2
from kernvet.spec.proto import proof_pb2 as _proof_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CaseResult(_message.Message):
    __slots__ = ("name", "verdict", "reason", "findings", "warnings", "seconds", "fuzzing", "proof", "layout", "excuse")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    FUZZING_FIELD_NUMBER: _ClassVar[int]
    PROOF_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    EXCUSE_FIELD_NUMBER: _ClassVar[int]
    name: str
    verdict: str
    reason: str
    findings: _containers.RepeatedCompositeFieldContainer[_finding_pb2.Finding]
    warnings: _containers.RepeatedCompositeFieldContainer[_finding_pb2.Finding]
    seconds: float
    fuzzing: _fuzzing_pb2.Fuzzing
    proof: _proof_pb2.Proof
    layout: _layout_pb2.Layout
    excuse: str
    def __init__(self, name: _Optional[str] = ..., verdict: _Optional[str] = ..., reason: _Optional[str] = ..., findings: _Optional[_Iterable[_Union[_finding_pb2.Finding, _Mapping]]] = ..., warnings: _Optional[_Iterable[_Union[_finding_pb2.Finding, _Mapping]]] = ..., seconds: _Optional[float] = ..., fuzzing: _Optional[_Union[_fuzzing_pb2.Fuzzing, _Mapping]] = ..., proof: _Optional[_Union[_proof_pb2.Proof, _Mapping]] = ..., layout: _Optional[_Union[_layout_pb2.Layout, _Mapping]] = ..., excuse: _Optional[str] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("format_version", "kernel", "check", "verdict", "findings", "warnings", "cases", "ok", "stale", "reason", "executor", "seed", "device", "launches")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    CHECK_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    CASES_FIELD_NUMBER: _ClassVar[int]
    OK_FIELD_NUMBER: _ClassVar[int]
    STALE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    EXECUTOR_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    LAUNCHES_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    kernel: str
    check: str
    verdict: str
    findings: _containers.RepeatedCompositeFieldContainer[_finding_pb2.Finding]
    warnings: _containers.RepeatedCompositeFieldContainer[_finding_pb2.Finding]
    cases: _containers.RepeatedCompositeFieldContainer[CaseResult]
    ok: bool
    stale: _containers.RepeatedScalarFieldContainer[str]
    reason: str
    executor: str
    seed: int
    device: str
    launches: Launches
    def __init__(self, format_version: _Optional[int] = ..., kernel: _Optional[str] = ..., check: _Optional[str] = ..., verdict: _Optional[str] = ..., findings: _Optional[_Iterable[_Union[_finding_pb2.Finding, _Mapping]]] = ..., warnings: _Optional[_Iterable[_Union[_finding_pb2.Finding, _Mapping]]] = ..., cases: _Optional[_Iterable[_Union[CaseResult, _Mapping]]] = ..., ok: bool = ..., stale: _Optional[_Iterable[str]] = ..., reason: _Optional[str] = ..., executor: _Optional[str] = ..., seed: _Optional[int] = ..., device: _Optional[str] = ..., launches: _Optional[_Union[Launches, _Mapping]] = ...) -> None: ...

class Launches(_message.Message):
    __slots__ = ("run", "skipped", "unsupported", "configs_left_out")
    RUN_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    UNSUPPORTED_FIELD_NUMBER: _ClassVar[int]
    CONFIGS_LEFT_OUT_FIELD_NUMBER: _ClassVar[int]
    run: int
    skipped: int
    unsupported: int
    configs_left_out: int
    def __init__(self, run: _Optional[int] = ..., skipped: _Optional[int] = ..., unsupported: _Optional[int] = ..., configs_left_out: _Optional[int] = ...) -> None: ...

from kernvet.spec.proto import finding_pb2 as _finding_pb2
from kernvet.spec.proto import fuzzing_pb2 as _fuzzing_pb2
from kernvet.spec.proto import layout_pb2 as _layout_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Hunt(_message.Message):
    __slots__ = ("format_version", "subject", "verdict", "findings", "dismissed", "sources", "notes", "tokens", "steps", "fingerprint", "doubts")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    DISMISSED_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    DOUBTS_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    subject: str
    verdict: str
    findings: _containers.RepeatedCompositeFieldContainer[Lead]
    dismissed: _containers.RepeatedCompositeFieldContainer[Dismissal]
    sources: _containers.RepeatedCompositeFieldContainer[Source]
    notes: _containers.RepeatedScalarFieldContainer[str]
    tokens: int
    steps: int
    fingerprint: str
    doubts: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, format_version: _Optional[int] = ..., subject: _Optional[str] = ..., verdict: _Optional[str] = ..., findings: _Optional[_Iterable[_Union[Lead, _Mapping]]] = ..., dismissed: _Optional[_Iterable[_Union[Dismissal, _Mapping]]] = ..., sources: _Optional[_Iterable[_Union[Source, _Mapping]]] = ..., notes: _Optional[_Iterable[str]] = ..., tokens: _Optional[int] = ..., steps: _Optional[int] = ..., fingerprint: _Optional[str] = ..., doubts: _Optional[_Iterable[str]] = ...) -> None: ...

class Lead(_message.Message):
    __slots__ = ("kind", "message", "severity", "source", "cause", "finding", "isolation", "evidence", "duplicates", "test", "workaround", "bug_report", "patch", "rejected", "mechanical_repairs_tried")
    KIND_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    SEVERITY_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    FINDING_FIELD_NUMBER: _ClassVar[int]
    ISOLATION_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    DUPLICATES_FIELD_NUMBER: _ClassVar[int]
    TEST_FIELD_NUMBER: _ClassVar[int]
    WORKAROUND_FIELD_NUMBER: _ClassVar[int]
    BUG_REPORT_FIELD_NUMBER: _ClassVar[int]
    PATCH_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    MECHANICAL_REPAIRS_TRIED_FIELD_NUMBER: _ClassVar[int]
    kind: str
    message: str
    severity: int
    source: str
    cause: str
    finding: _finding_pb2.Finding
    isolation: _fuzzing_pb2.Isolation
    evidence: _containers.RepeatedScalarFieldContainer[str]
    duplicates: int
    test: str
    workaround: str
    bug_report: str
    patch: Patch
    rejected: _containers.RepeatedCompositeFieldContainer[Patch]
    mechanical_repairs_tried: bool
    def __init__(self, kind: _Optional[str] = ..., message: _Optional[str] = ..., severity: _Optional[int] = ..., source: _Optional[str] = ..., cause: _Optional[str] = ..., finding: _Optional[_Union[_finding_pb2.Finding, _Mapping]] = ..., isolation: _Optional[_Union[_fuzzing_pb2.Isolation, _Mapping]] = ..., evidence: _Optional[_Iterable[str]] = ..., duplicates: _Optional[int] = ..., test: _Optional[str] = ..., workaround: _Optional[str] = ..., bug_report: _Optional[str] = ..., patch: _Optional[_Union[Patch, _Mapping]] = ..., rejected: _Optional[_Iterable[_Union[Patch, _Mapping]]] = ..., mechanical_repairs_tried: bool = ...) -> None: ...

class Patch(_message.Message):
    __slots__ = ("author", "summary", "diff", "rejection", "moved_the_fault", "verdict", "evidence", "file", "apply")
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    DIFF_FIELD_NUMBER: _ClassVar[int]
    REJECTION_FIELD_NUMBER: _ClassVar[int]
    MOVED_THE_FAULT_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    APPLY_FIELD_NUMBER: _ClassVar[int]
    author: str
    summary: str
    diff: str
    rejection: str
    moved_the_fault: bool
    verdict: str
    evidence: _containers.RepeatedScalarFieldContainer[str]
    file: str
    apply: str
    def __init__(self, author: _Optional[str] = ..., summary: _Optional[str] = ..., diff: _Optional[str] = ..., rejection: _Optional[str] = ..., moved_the_fault: bool = ..., verdict: _Optional[str] = ..., evidence: _Optional[_Iterable[str]] = ..., file: _Optional[str] = ..., apply: _Optional[str] = ...) -> None: ...

class Dismissal(_message.Message):
    __slots__ = ("source", "test", "reason")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    TEST_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    source: str
    test: str
    reason: str
    def __init__(self, source: _Optional[str] = ..., test: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class Source(_message.Message):
    __slots__ = ("name", "tries", "tests", "confirmed", "duplicates", "dismissed", "wasted")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TRIES_FIELD_NUMBER: _ClassVar[int]
    TESTS_FIELD_NUMBER: _ClassVar[int]
    CONFIRMED_FIELD_NUMBER: _ClassVar[int]
    DUPLICATES_FIELD_NUMBER: _ClassVar[int]
    DISMISSED_FIELD_NUMBER: _ClassVar[int]
    WASTED_FIELD_NUMBER: _ClassVar[int]
    name: str
    tries: int
    tests: int
    confirmed: int
    duplicates: int
    dismissed: int
    wasted: int
    def __init__(self, name: _Optional[str] = ..., tries: _Optional[int] = ..., tests: _Optional[int] = ..., confirmed: _Optional[int] = ..., duplicates: _Optional[int] = ..., dismissed: _Optional[int] = ..., wasted: _Optional[int] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("format_version", "model", "prompt", "text", "fault", "tokens")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    model: str
    prompt: str
    text: str
    fault: str
    tokens: int
    def __init__(self, format_version: _Optional[int] = ..., model: _Optional[str] = ..., prompt: _Optional[str] = ..., text: _Optional[str] = ..., fault: _Optional[str] = ..., tokens: _Optional[int] = ...) -> None: ...

class Evolution(_message.Message):
    __slots__ = ("format_version", "subject", "verdict", "findings", "candidates", "winner", "held_out", "files", "notes", "tokens", "fingerprint")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    WINNER_FIELD_NUMBER: _ClassVar[int]
    HELD_OUT_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    subject: str
    verdict: str
    findings: _containers.RepeatedCompositeFieldContainer[_finding_pb2.Finding]
    candidates: _containers.RepeatedCompositeFieldContainer[Candidate]
    winner: int
    held_out: HeldOut
    files: _containers.RepeatedScalarFieldContainer[str]
    notes: _containers.RepeatedScalarFieldContainer[str]
    tokens: int
    fingerprint: str
    def __init__(self, format_version: _Optional[int] = ..., subject: _Optional[str] = ..., verdict: _Optional[str] = ..., findings: _Optional[_Iterable[_Union[_finding_pb2.Finding, _Mapping]]] = ..., candidates: _Optional[_Iterable[_Union[Candidate, _Mapping]]] = ..., winner: _Optional[int] = ..., held_out: _Optional[_Union[HeldOut, _Mapping]] = ..., files: _Optional[_Iterable[str]] = ..., notes: _Optional[_Iterable[str]] = ..., tokens: _Optional[int] = ..., fingerprint: _Optional[str] = ...) -> None: ...

class Candidate(_message.Message):
    __slots__ = ("parent", "source", "rejection", "parameters", "reward", "island", "is_judged")
    class ParametersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    PARENT_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    REJECTION_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    REWARD_FIELD_NUMBER: _ClassVar[int]
    ISLAND_FIELD_NUMBER: _ClassVar[int]
    IS_JUDGED_FIELD_NUMBER: _ClassVar[int]
    parent: int
    source: str
    rejection: str
    parameters: _containers.ScalarMap[str, int]
    reward: float
    island: int
    is_judged: bool
    def __init__(self, parent: _Optional[int] = ..., source: _Optional[str] = ..., rejection: _Optional[str] = ..., parameters: _Optional[_Mapping[str, int]] = ..., reward: _Optional[float] = ..., island: _Optional[int] = ..., is_judged: bool = ...) -> None: ...

class HeldOut(_message.Message):
    __slots__ = ("start", "winner", "within_functions", "confirmed", "layout")
    START_FIELD_NUMBER: _ClassVar[int]
    WINNER_FIELD_NUMBER: _ClassVar[int]
    WITHIN_FUNCTIONS_FIELD_NUMBER: _ClassVar[int]
    CONFIRMED_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    start: float
    winner: float
    within_functions: float
    confirmed: bool
    layout: _layout_pb2.Layout
    def __init__(self, start: _Optional[float] = ..., winner: _Optional[float] = ..., within_functions: _Optional[float] = ..., confirmed: bool = ..., layout: _Optional[_Union[_layout_pb2.Layout, _Mapping]] = ...) -> None: ...

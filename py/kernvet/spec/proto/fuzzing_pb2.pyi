from kernvet.spec.proto import figures_pb2 as _figures_pb2
from kernvet.spec.proto import finding_pb2 as _finding_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Fuzzing(_message.Message):
    __slots__ = ("runs", "cells", "cells_judged", "distributions", "variants", "notes", "fusions", "isolations", "generation", "resolution")
    class ResolutionEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    RUNS_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    CELLS_JUDGED_FIELD_NUMBER: _ClassVar[int]
    DISTRIBUTIONS_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    FUSIONS_FIELD_NUMBER: _ClassVar[int]
    ISOLATIONS_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    RESOLUTION_FIELD_NUMBER: _ClassVar[int]
    runs: int
    cells: int
    cells_judged: int
    distributions: _containers.RepeatedScalarFieldContainer[str]
    variants: _containers.RepeatedScalarFieldContainer[str]
    notes: _containers.RepeatedScalarFieldContainer[str]
    fusions: Fusions
    isolations: _containers.RepeatedCompositeFieldContainer[Isolation]
    generation: Generation
    resolution: _containers.ScalarMap[str, float]
    def __init__(self, runs: _Optional[int] = ..., cells: _Optional[int] = ..., cells_judged: _Optional[int] = ..., distributions: _Optional[_Iterable[str]] = ..., variants: _Optional[_Iterable[str]] = ..., notes: _Optional[_Iterable[str]] = ..., fusions: _Optional[_Union[Fusions, _Mapping]] = ..., isolations: _Optional[_Iterable[_Union[Isolation, _Mapping]]] = ..., generation: _Optional[_Union[Generation, _Mapping]] = ..., resolution: _Optional[_Mapping[str, float]] = ...) -> None: ...

class Fusions(_message.Message):
    __slots__ = ("count", "distinct", "cells", "cells_judged")
    COUNT_FIELD_NUMBER: _ClassVar[int]
    DISTINCT_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    CELLS_JUDGED_FIELD_NUMBER: _ClassVar[int]
    count: int
    distinct: int
    cells: int
    cells_judged: int
    def __init__(self, count: _Optional[int] = ..., distinct: _Optional[int] = ..., cells: _Optional[int] = ..., cells_judged: _Optional[int] = ...) -> None: ...

class Isolation(_message.Message):
    __slots__ = ("cause", "faulty_pass", "fusion", "instruction", "avoiding_flag", "small_module", "instructions", "programs", "graph")
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    FAULTY_PASS_FIELD_NUMBER: _ClassVar[int]
    FUSION_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTION_FIELD_NUMBER: _ClassVar[int]
    AVOIDING_FLAG_FIELD_NUMBER: _ClassVar[int]
    SMALL_MODULE_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    PROGRAMS_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    cause: str
    faulty_pass: str
    fusion: str
    instruction: str
    avoiding_flag: str
    small_module: str
    instructions: int
    programs: int
    graph: _containers.RepeatedCompositeFieldContainer[_figures_pb2.Node]
    def __init__(self, cause: _Optional[str] = ..., faulty_pass: _Optional[str] = ..., fusion: _Optional[str] = ..., instruction: _Optional[str] = ..., avoiding_flag: _Optional[str] = ..., small_module: _Optional[str] = ..., instructions: _Optional[int] = ..., programs: _Optional[int] = ..., graph: _Optional[_Iterable[_Union[_figures_pb2.Node, _Mapping]]] = ...) -> None: ...

class Generation(_message.Message):
    __slots__ = ("programs", "programs_run", "programs_refused", "features", "seconds")
    PROGRAMS_FIELD_NUMBER: _ClassVar[int]
    PROGRAMS_RUN_FIELD_NUMBER: _ClassVar[int]
    PROGRAMS_REFUSED_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    programs: int
    programs_run: int
    programs_refused: int
    features: int
    seconds: float
    def __init__(self, programs: _Optional[int] = ..., programs_run: _Optional[int] = ..., programs_refused: _Optional[int] = ..., features: _Optional[int] = ..., seconds: _Optional[float] = ...) -> None: ...

class Campaign(_message.Message):
    __slots__ = ("format_version", "identity", "batches", "totals", "causes", "corpus", "templates", "seen", "runs")
    class TemplatesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: TemplateRecord
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[TemplateRecord, _Mapping]] = ...) -> None: ...
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    TOTALS_FIELD_NUMBER: _ClassVar[int]
    CAUSES_FIELD_NUMBER: _ClassVar[int]
    CORPUS_FIELD_NUMBER: _ClassVar[int]
    TEMPLATES_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    identity: str
    batches: int
    totals: Generation
    causes: _containers.RepeatedCompositeFieldContainer[Cause]
    corpus: _containers.RepeatedCompositeFieldContainer[Recipe]
    templates: _containers.MessageMap[str, TemplateRecord]
    seen: bytes
    runs: bytes
    def __init__(self, format_version: _Optional[int] = ..., identity: _Optional[str] = ..., batches: _Optional[int] = ..., totals: _Optional[_Union[Generation, _Mapping]] = ..., causes: _Optional[_Iterable[_Union[Cause, _Mapping]]] = ..., corpus: _Optional[_Iterable[_Union[Recipe, _Mapping]]] = ..., templates: _Optional[_Mapping[str, TemplateRecord]] = ..., seen: _Optional[bytes] = ..., runs: _Optional[bytes] = ...) -> None: ...

class Recipe(_message.Message):
    __slots__ = ("template", "seed", "choices", "feature")
    TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    CHOICES_FIELD_NUMBER: _ClassVar[int]
    FEATURE_FIELD_NUMBER: _ClassVar[int]
    template: str
    seed: int
    choices: _containers.RepeatedScalarFieldContainer[int]
    feature: int
    def __init__(self, template: _Optional[str] = ..., seed: _Optional[int] = ..., choices: _Optional[_Iterable[int]] = ..., feature: _Optional[int] = ...) -> None: ...

class TemplateRecord(_message.Message):
    __slots__ = ("programs", "novel", "wasted")
    PROGRAMS_FIELD_NUMBER: _ClassVar[int]
    NOVEL_FIELD_NUMBER: _ClassVar[int]
    WASTED_FIELD_NUMBER: _ClassVar[int]
    programs: float
    novel: float
    wasted: float
    def __init__(self, programs: _Optional[float] = ..., novel: _Optional[float] = ..., wasted: _Optional[float] = ...) -> None: ...

class Cause(_message.Message):
    __slots__ = ("finding", "isolation", "is_warning", "pattern", "symptom", "found_after", "aliases", "form_of")
    FINDING_FIELD_NUMBER: _ClassVar[int]
    ISOLATION_FIELD_NUMBER: _ClassVar[int]
    IS_WARNING_FIELD_NUMBER: _ClassVar[int]
    PATTERN_FIELD_NUMBER: _ClassVar[int]
    SYMPTOM_FIELD_NUMBER: _ClassVar[int]
    FOUND_AFTER_FIELD_NUMBER: _ClassVar[int]
    ALIASES_FIELD_NUMBER: _ClassVar[int]
    FORM_OF_FIELD_NUMBER: _ClassVar[int]
    finding: _finding_pb2.Finding
    isolation: Isolation
    is_warning: bool
    pattern: _containers.RepeatedScalarFieldContainer[str]
    symptom: str
    found_after: int
    aliases: _containers.RepeatedScalarFieldContainer[str]
    form_of: str
    def __init__(self, finding: _Optional[_Union[_finding_pb2.Finding, _Mapping]] = ..., isolation: _Optional[_Union[Isolation, _Mapping]] = ..., is_warning: bool = ..., pattern: _Optional[_Iterable[str]] = ..., symptom: _Optional[str] = ..., found_after: _Optional[int] = ..., aliases: _Optional[_Iterable[str]] = ..., form_of: _Optional[str] = ...) -> None: ...

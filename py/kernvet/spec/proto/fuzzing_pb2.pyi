from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Fuzzing(_message.Message):
    __slots__ = ("runs", "cells", "cells_judged", "distributions", "variants", "notes", "fusions", "isolations", "generation")
    RUNS_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    CELLS_JUDGED_FIELD_NUMBER: _ClassVar[int]
    DISTRIBUTIONS_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    FUSIONS_FIELD_NUMBER: _ClassVar[int]
    ISOLATIONS_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    runs: int
    cells: int
    cells_judged: int
    distributions: _containers.RepeatedScalarFieldContainer[str]
    variants: _containers.RepeatedScalarFieldContainer[str]
    notes: _containers.RepeatedScalarFieldContainer[str]
    fusions: Fusions
    isolations: _containers.RepeatedCompositeFieldContainer[Isolation]
    generation: Generation
    def __init__(self, runs: _Optional[int] = ..., cells: _Optional[int] = ..., cells_judged: _Optional[int] = ..., distributions: _Optional[_Iterable[str]] = ..., variants: _Optional[_Iterable[str]] = ..., notes: _Optional[_Iterable[str]] = ..., fusions: _Optional[_Union[Fusions, _Mapping]] = ..., isolations: _Optional[_Iterable[_Union[Isolation, _Mapping]]] = ..., generation: _Optional[_Union[Generation, _Mapping]] = ...) -> None: ...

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
    __slots__ = ("cause", "faulty_pass", "fusion", "instruction", "avoiding_flag", "small_module", "instructions", "programs")
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    FAULTY_PASS_FIELD_NUMBER: _ClassVar[int]
    FUSION_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTION_FIELD_NUMBER: _ClassVar[int]
    AVOIDING_FLAG_FIELD_NUMBER: _ClassVar[int]
    SMALL_MODULE_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    PROGRAMS_FIELD_NUMBER: _ClassVar[int]
    cause: str
    faulty_pass: str
    fusion: str
    instruction: str
    avoiding_flag: str
    small_module: str
    instructions: int
    programs: int
    def __init__(self, cause: _Optional[str] = ..., faulty_pass: _Optional[str] = ..., fusion: _Optional[str] = ..., instruction: _Optional[str] = ..., avoiding_flag: _Optional[str] = ..., small_module: _Optional[str] = ..., instructions: _Optional[int] = ..., programs: _Optional[int] = ...) -> None: ...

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

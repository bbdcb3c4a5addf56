from kernvet.spec.proto import figures_pb2 as _figures_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Layout(_message.Message):
    __slots__ = ("summary", "policy", "parameters", "hot_functions", "blocks", "hot_blocks", "reordered", "before", "after", "timing", "files", "steps", "block_map")
    class ParametersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    HOT_FUNCTIONS_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    HOT_BLOCKS_FIELD_NUMBER: _ClassVar[int]
    REORDERED_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    TIMING_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    BLOCK_MAP_FIELD_NUMBER: _ClassVar[int]
    summary: _containers.RepeatedScalarFieldContainer[str]
    policy: str
    parameters: _containers.ScalarMap[str, int]
    hot_functions: int
    blocks: int
    hot_blocks: int
    reordered: bool
    before: Simulation
    after: Simulation
    timing: Timing
    files: _containers.RepeatedScalarFieldContainer[str]
    steps: _containers.RepeatedCompositeFieldContainer[Layout]
    block_map: _figures_pb2.BlockMap
    def __init__(self, summary: _Optional[_Iterable[str]] = ..., policy: _Optional[str] = ..., parameters: _Optional[_Mapping[str, int]] = ..., hot_functions: _Optional[int] = ..., blocks: _Optional[int] = ..., hot_blocks: _Optional[int] = ..., reordered: bool = ..., before: _Optional[_Union[Simulation, _Mapping]] = ..., after: _Optional[_Union[Simulation, _Mapping]] = ..., timing: _Optional[_Union[Timing, _Mapping]] = ..., files: _Optional[_Iterable[str]] = ..., steps: _Optional[_Iterable[_Union[Layout, _Mapping]]] = ..., block_map: _Optional[_Union[_figures_pb2.BlockMap, _Mapping]] = ...) -> None: ...

class Simulation(_message.Message):
    __slots__ = ("instructions", "taken_branches", "instruction_cache_misses", "instruction_tlb_misses", "warps")
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    TAKEN_BRANCHES_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTION_CACHE_MISSES_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTION_TLB_MISSES_FIELD_NUMBER: _ClassVar[int]
    WARPS_FIELD_NUMBER: _ClassVar[int]
    instructions: int
    taken_branches: int
    instruction_cache_misses: int
    instruction_tlb_misses: int
    warps: int
    def __init__(self, instructions: _Optional[int] = ..., taken_branches: _Optional[int] = ..., instruction_cache_misses: _Optional[int] = ..., instruction_tlb_misses: _Optional[int] = ..., warps: _Optional[int] = ...) -> None: ...

class Timing(_message.Message):
    __slots__ = ("pairs", "seconds_before", "seconds_after", "gain", "gain_low", "gain_high", "confidence", "uncontrolled", "clock", "counters_before", "counters_after")
    class CountersBeforeEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class CountersAfterEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    PAIRS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_BEFORE_FIELD_NUMBER: _ClassVar[int]
    SECONDS_AFTER_FIELD_NUMBER: _ClassVar[int]
    GAIN_FIELD_NUMBER: _ClassVar[int]
    GAIN_LOW_FIELD_NUMBER: _ClassVar[int]
    GAIN_HIGH_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    UNCONTROLLED_FIELD_NUMBER: _ClassVar[int]
    CLOCK_FIELD_NUMBER: _ClassVar[int]
    COUNTERS_BEFORE_FIELD_NUMBER: _ClassVar[int]
    COUNTERS_AFTER_FIELD_NUMBER: _ClassVar[int]
    pairs: int
    seconds_before: float
    seconds_after: float
    gain: float
    gain_low: float
    gain_high: float
    confidence: float
    uncontrolled: _containers.RepeatedScalarFieldContainer[str]
    clock: str
    counters_before: _containers.ScalarMap[str, int]
    counters_after: _containers.ScalarMap[str, int]
    def __init__(self, pairs: _Optional[int] = ..., seconds_before: _Optional[float] = ..., seconds_after: _Optional[float] = ..., gain: _Optional[float] = ..., gain_low: _Optional[float] = ..., gain_high: _Optional[float] = ..., confidence: _Optional[float] = ..., uncontrolled: _Optional[_Iterable[str]] = ..., clock: _Optional[str] = ..., counters_before: _Optional[_Mapping[str, int]] = ..., counters_after: _Optional[_Mapping[str, int]] = ...) -> None: ...

"""The words that reports use."""

from enum import StrEnum

from kernvet.spec.proto.report_pb2 import CaseResult


class Verdict(StrEnum):
    PROVED = "proved"
    SAFE = "safe"
    PASSED = "passed"
    FAILED = "failed"
    UNKNOWN = "unknown"
    UNSUPPORTED = "unsupported"
    SKIPPED = "skipped"


class Kind(StrEnum):
    WRONG_VALUE = "wrong_value"
    RACE = "race"
    OUT_OF_BOUNDS_READ = "out_of_bounds_read"
    OUT_OF_BOUNDS_WRITE = "out_of_bounds_write"
    UNINITIALIZED_READ = "uninitialized_read"
    UNWRITTEN_OUTPUT = "unwritten_output"
    INPUT_MODIFIED = "input_modified"
    MISALIGNED_ACCESS = "misaligned_access"
    BARRIER_DIVERGENCE = "barrier_divergence"
    UNDEFINED_VALUE = "undefined_value"
    SPECIAL_VALUE = "special_value"
    LOST_ROUNDING = "lost_rounding"
    NONDETERMINISM = "nondeterminism"
    USE_AFTER_FREE = "use_after_free"
    FAILED_LAUNCH = "failed_launch"
    REPEATED_UPDATE = "repeated_update"
    CRASH = "crash"
    TIMEOUT = "timeout"
    ORDER_NOT_APPLIED = "order_not_applied"
    INSUFFICIENT_GAIN = "insufficient_gain"


ACCEPTED = (Verdict.PROVED, Verdict.SAFE, Verdict.PASSED)
UNDECIDED = (Verdict.UNKNOWN, Verdict.UNSUPPORTED)


def case_is_ok(case: CaseResult) -> bool:
    """Whether the case lets its test pass."""
    if case.verdict == Verdict.FAILED:
        return bool(case.findings) and all(finding.excuse for finding in case.findings)
    return case.verdict in ACCEPTED or bool(case.excuse)

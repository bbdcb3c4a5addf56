"""Error codes: a thread's last error, faults that surface at the next wait, and failed launches that nobody notices."""

import re
import threading
from functools import cache

from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.virtual_gpu.callers import Caller, sites_of
from kernvet.virtual_gpu.cuda import headers
from kernvet.virtual_gpu.cuda.calls import Failure, Int, exports, require, text_address, write
from kernvet.virtual_gpu.reporter import current_reporter

BLAS_STATUSES = {
    0: "SUCCESS",
    1: "NOT_INITIALIZED",
    3: "ALLOC_FAILED",
    7: "INVALID_VALUE",
    8: "ARCH_MISMATCH",
    11: "MAPPING_ERROR",
    13: "EXECUTION_FAILED",
    14: "INTERNAL_ERROR",
    15: "NOT_SUPPORTED",
    16: "LICENSE_ERROR",
}
_IN_BLAS = {"InitializationError": 1, "InvalidValue": 7, "NotSupported": 15}
_BLAS_EXECUTION_FAILED = 13
_IN_DRIVER = {"InvalidConfiguration": "InvalidValue", "InvalidDeviceFunction": "InvalidResourceHandle"}
# Tests match on these words. The other errors are described by their names.
_DESCRIPTIONS = {
    "cudaSuccess": "no error",
    "InvalidValue": "invalid argument",
    "MemoryAllocation": "out of memory",
    "InvalidConfiguration": "invalid configuration argument",
    "InvalidDevice": "invalid device ordinal",
    "InvalidSymbol": "invalid device symbol",
    "NoKernelImageForDevice": "no kernel image is available for execution on the device",
    "IllegalAddress": "an illegal memory access was encountered",
    "LaunchOutOfResources": "too many resources requested for launch",
    "Assert": "device-side assert triggered",
    "LaunchFailure": "unspecified launch failure",
    "CooperativeLaunchTooLarge": "too many blocks in cooperative launch",
    "NotSupported": "operation not supported",
}
_FAULTS = {
    Kind.MISALIGNED_ACCESS: "MisalignedAddress",
    **dict.fromkeys((Kind.OUT_OF_BOUNDS_READ, Kind.OUT_OF_BOUNDS_WRITE, Kind.USE_AFTER_FREE), "IllegalAddress"),
    Kind.TIMEOUT: "LaunchTimeout",
}


class _Errors:
    def __init__(self) -> None:
        # By thread.
        self.last: dict[int, int] = {}
        self.unnoticed: dict[int, tuple[int, Finding]] = {}
        # Of a kernel. Every wait fails with it from then on.
        self.fault = ""

    def settle(self) -> None:
        """A test or the program has ended. The next test has a fresh context."""
        for _, finding in self.unnoticed.values():
            current_reporter().report(finding)
        self.last, self.unnoticed, self.fault = {}, {}, ""


@cache
def _errors() -> _Errors:
    errors = _Errors()
    current_reporter().at_end(errors.settle)
    return errors


def code_of(name: str) -> int:
    return headers.constants("driver_types.h", "cudaError")[name]


def failed(call: str, name: str) -> int:
    """What the call returns."""
    if call.startswith("cublas"):
        return _IN_BLAS.get(name, _BLAS_EXECUTION_FAILED)
    if not call.startswith(("cuda", "__cuda")):
        return code_of(_IN_DRIVER.get(name, name))
    if name != "NotReady":
        _errors().last[threading.get_ident()] = code_of(name)
    return code_of(name)


def launch_failed(kernel: str, failure: Failure, caller: Caller) -> None:
    """It is a finding unless the program goes on to ask for the error."""
    message = f"the launch fails with cudaError{failure.name}, and nothing checks for that: {failure.reason}"
    finding = Finding(kind=Kind.FAILED_LAUNCH, message=message, case=kernel, sites=sites_of(caller, "launch"))
    finding.details.append("The kernel does not run. Mend the launch, and check `cudaGetLastError()` after it.")
    _errors().unnoticed.setdefault(threading.get_ident(), (code_of(failure.name), finding))


def noticed(code: int) -> int:
    unnoticed, thread = _errors().unnoticed, threading.get_ident()
    if thread in unnoticed and unnoticed[thread][0] == code:
        del unnoticed[thread]
    return code


def kernel_ended_early(finding: Finding | None) -> None:
    """With no finding, it was not run."""
    if finding is None:
        name = "NotSupported"
    else:
        name = "Assert" if "assertion" in finding.message else _FAULTS.get(Kind(finding.kind), "LaunchFailure")
    _errors().fault = _errors().fault or name


def check_for_fault() -> None:
    require(not _errors().fault, _errors().fault)


def forget_fault() -> None:
    _errors().fault = ""


@exports("cudaGetLastError")
def take_last() -> int:
    return noticed(_errors().last.pop(threading.get_ident(), 0))


@exports("cudaPeekAtLastError")
def _peek_at_last() -> int:
    return noticed(_errors().last.get(threading.get_ident(), 0))


def name_of(code: int) -> str:
    return f"cudaError{headers.name_of(code, 'driver_types.h', 'cudaError')}" if code else "cudaSuccess"


def description_of(code: int) -> str:
    name = name_of(code).removeprefix("cudaError")
    return _DESCRIPTIONS.get(name) or re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()


@exports("cudaGetErrorName")
def _runtime_name(code: Int) -> int:
    return text_address(name_of(noticed(code)))


@exports("cudaGetErrorString")
def _runtime_description(code: Int) -> int:
    return text_address(description_of(noticed(code)))


@exports("cuGetErrorName")
def _driver_name(code: Int, out: int) -> None:
    name = f"CUDA_ERROR_{headers.name_of(code, 'cuda.h', 'CUDA_ERROR_')}" if code else "CUDA_SUCCESS"
    write(out, "Q", text_address(name))


@exports("cuGetErrorString")
def _driver_description(code: Int, out: int) -> None:
    write(out, "Q", text_address(description_of(code)))


@exports("cublasGetStatusName", "cublasGetStatusString", "kernvet_torch_blas_status")
@exports("cublasLtGetStatusName", "cublasLtGetStatusString")
def _blas_name(status: Int) -> int:
    return text_address(f"CUBLAS_STATUS_{BLAS_STATUSES.get(status, status)}")

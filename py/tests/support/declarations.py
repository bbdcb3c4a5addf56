"""Kernels that are declared but never compiled, and checks that answer from a script."""

import kernvet
from kernvet.api import driver
from kernvet.spec import sizes
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.proto.report_pb2 import CaseResult


def declared(*args, **attributes):
    """Any file serves as the source of a kernel that is never compiled."""
    return kernvet.cuda_kernel(**{"src": __file__, "entry": "k", "args": args, "grid": 1, "block": 1, **attributes})


def only_case(*args, **attributes):
    (case,) = sizes.cases(declared(*args, **attributes))
    return case


def finding(kind="race", line=1, **fields):
    return Finding(kind=kind, message=f"{kind} on y", sites=[Site(file="declarations.py", line=line)], **fields)


def failed(*findings):
    return CaseResult(verdict="failed", findings=findings)


def script_checks(monkeypatch, answers):
    """Each check gives `answers[n]`, a result or an error, and otherwise passes. Returns the calls as they are made."""
    calls = []

    def check_case(kernel, case, settings):
        calls.append((case, settings))
        answer = answers.get(case.sizes.get("n"), CaseResult(verdict="passed"))
        if isinstance(answer, BaseException):
            raise answer
        return answer(settings) if callable(answer) else CaseResult.FromString(answer.SerializeToString())

    monkeypatch.setenv("KERNVET_CORES", "1")
    monkeypatch.setattr(driver, "checker_for", lambda check: check_case)
    return calls

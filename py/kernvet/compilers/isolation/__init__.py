"""Traces a fault of XLA's to its pass or fusion and its instruction, and shrinks it to a few instructions."""

from kernvet.compilers.isolation.example import Failure
from kernvet.compilers.isolation.reporting import report, report_if_miscompiled

__all__ = ["Failure", "report", "report_if_miscompiled"]

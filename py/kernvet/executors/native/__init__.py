"""Runs a C kernel as native code, in a process that may crash."""

from kernvet.executors.native.judge import execute

__all__ = ["execute"]

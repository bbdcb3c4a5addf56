"""Reads HLO text, and interprets it in any value domain."""

from kernvet.hlo.interpreter import evaluate
from kernvet.hlo.module import Computation, Instruction, Module
from kernvet.hlo.parser import parse

__all__ = ["Computation", "Instruction", "Module", "evaluate", "parse"]

"""Parses PTX and runs it, all threads at once, in any value domain."""

from kernvet.ptx.parser import parse
from kernvet.ptx.running import launch
from kernvet.ptx.signature import check_launch
from kernvet.ptx.syntax import Module

__all__ = ["Module", "check_launch", "launch", "parse"]

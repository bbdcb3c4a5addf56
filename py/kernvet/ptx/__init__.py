"""Parses PTX and runs it, all threads at once, in any value domain."""

from kernvet.ptx.contraction import contracted
from kernvet.ptx.parser import parse
from kernvet.ptx.resources import check_resources
from kernvet.ptx.running import launch
from kernvet.ptx.signature import check_launch
from kernvet.ptx.syntax import Module

__all__ = ["Module", "check_launch", "check_resources", "contracted", "launch", "parse"]

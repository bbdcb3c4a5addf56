"""Parses PTX and runs it, all threads at once, in any value domain."""

from kernvet.ptx.cfg.contraction import contracted
from kernvet.ptx.launching import launch
from kernvet.ptx.parse.parser import parse
from kernvet.ptx.parse.syntax import Module
from kernvet.ptx.resources import check_resources
from kernvet.ptx.signature import check_launch

__all__ = ["Module", "check_launch", "check_resources", "contracted", "launch", "parse"]

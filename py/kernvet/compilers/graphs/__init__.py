"""Checks XLA on a user's module, function or dump folder: as a whole, and then fusion by fusion."""

from kernvet.compilers.graphs.check import check_case

__all__ = ["check_case"]

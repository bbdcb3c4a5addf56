"""Profile-guided block layout: build, profile, order, relink, verify and measure."""

from kernvet.layout.kernel import check_case, precompile

__all__ = ["check_case", "precompile"]

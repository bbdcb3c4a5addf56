"""Runs a kernel on generated inputs, and judges its outputs by the reference's error bounds."""

from kernvet.fuzz.campaign import check_case

__all__ = ["check_case"]

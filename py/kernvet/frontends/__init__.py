"""Turns a kernel in any language into a Program: PTX or HLO, which kernvet interprets."""

from kernvet.frontends.loading import cases, configured, load, load_reference, precompile

__all__ = ["cases", "configured", "load", "load_reference", "precompile"]

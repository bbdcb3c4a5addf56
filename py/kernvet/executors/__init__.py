"""Really runs a program: in the PTX executor, on XLA:CPU, or as native code."""

from kernvet.executors.dispatch import execute, variants

__all__ = ["execute", "variants"]

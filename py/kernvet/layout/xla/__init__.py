"""Lays out the machine code that XLA:CPU emits for a module."""

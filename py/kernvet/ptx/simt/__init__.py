"""Threads that run in step, part and meet again: their registers, calls and scheduler."""

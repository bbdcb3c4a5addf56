"""Kernels, their arguments and sizes, and the messages that kernvet stores."""

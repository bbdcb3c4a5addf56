"""Kernels launched one after another over the same memory."""

"""Plumbing that knows nothing of kernels: errors, text, files, deadlines and child processes."""

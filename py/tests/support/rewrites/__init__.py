"""Tests the judge itself, on kernels whose source is rewritten to be wrong or to stay right. See docs/benchmarks.md."""

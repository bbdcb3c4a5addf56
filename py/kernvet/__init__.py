"""Fuzz tests, equivalence proofs and layout benchmarks for kernels."""

"""Proofs that cover many values of a size or a free integer."""

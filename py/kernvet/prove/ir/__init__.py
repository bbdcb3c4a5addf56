"""Scalar expressions: their nodes, how they are read from a tape, and how they are printed."""

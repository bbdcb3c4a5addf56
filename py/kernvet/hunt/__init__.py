"""Closed loops in which a model may propose, and only kernvet's own checks confirm."""

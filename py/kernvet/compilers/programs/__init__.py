"""Generates programs for XLA, checks them in batches, and groups what goes wrong by its cause."""

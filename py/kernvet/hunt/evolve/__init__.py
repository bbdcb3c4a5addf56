"""Evolves a layout policy's source with a model, while Optuna sets its numbers."""

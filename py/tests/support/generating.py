"""Campaigns of generated programs that are cheap enough for a test."""

import pytest

from kernvet.compilers.programs import campaign


class _ThisProcess:
    def __init__(self, environment):
        pass

    def call(self, function, *args, seconds):
        return function(*args)

    def close(self):
        pass


@pytest.fixture
def small_batches(monkeypatch):
    """Four programs each, checked in this process, so that its worker for XLA is used again."""
    monkeypatch.setattr(campaign, "BATCH", 4)
    monkeypatch.setattr(campaign, "Worker", _ThisProcess)

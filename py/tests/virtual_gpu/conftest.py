import pytest


@pytest.fixture
def one_worker(monkeypatch):
    monkeypatch.setenv("KERNVET_CORES", "1")

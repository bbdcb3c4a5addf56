"""How tools/pool keeps track of its processes."""

import importlib
import os
from pathlib import Path

import pytest


@pytest.fixture
def daemons(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "tools" / "pools")
    return importlib.import_module("daemons")


def test_starts_once_and_stops(daemons, tmp_path):
    daemon = daemons.Daemon(tmp_path, "worker")
    daemon.start(["sleep", "60"])
    first = daemon.pid
    daemon.start(["sleep", "60"])
    assert first and [each.pid for each in daemons.recorded(tmp_path)] == [first]
    daemon.stop()
    assert not daemons._birth(first) and not daemons.recorded(tmp_path)


def test_a_number_that_passed_to_another_process_is_left_alone(daemons, tmp_path, monkeypatch):
    signalled = []
    monkeypatch.setattr(os, "killpg", lambda *arguments: signalled.append(arguments))
    (tmp_path / "worker.pid").write_text(f"{os.getpid()} another boot")
    daemons.Daemon(tmp_path, "worker").stop()
    assert not signalled

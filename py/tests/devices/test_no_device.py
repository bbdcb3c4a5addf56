"""Asking for a device that is not there is an error, never a run on the CPU."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kernvet
from kernvet.executors.devices import access
from kernvet.support import workers
from kernvet.support.errors import NoDevice
from support.processes import python_environment

MODULE = Path(__file__).parents[3] / "testdata" / "hlo_bugs" / "ds_of_ds.hlo"


@pytest.fixture(autouse=True)
def hide_devices(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(access, "_PCI_DEVICES", tmp_path)
    workers.shared("cuda").close()


def test_the_command_exits_with_a_message():
    command = [sys.executable, "-m", "kernvet", "fuzz", MODULE, "--executor", "gpu"]
    done = subprocess.run(command, env=python_environment(), capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "there is no GPU" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("executor", ["gpu", "tpu"])
def test_neither_a_check_nor_a_run_falls_back(executor):
    kernel = kernvet.hlo_module(src=MODULE, allow_unknown={"fuzz": "no reason"})
    inputs = {"in0": np.zeros(7, np.int32), "in1": np.int32(0), "in2": np.int32(0)}
    with pytest.raises(NoDevice, match=f"there is no {executor.upper()}"):
        kernvet.fuzz(kernel, executor=executor)
    with pytest.raises(NoDevice, match=f"there is no {executor.upper()}"):
        kernvet.run(kernel, inputs, executor=executor)


def test_a_clouds_network_card_is_not_taken_for_a_tpu(tmp_path):
    (card := tmp_path / "0000:00:04.0").mkdir()
    (card / "vendor").write_text("0x1ae0\n")
    (card / "device").write_text("0x0042\n")
    with pytest.raises(NoDevice, match="there is no TPU"):
        access.describe("tpu")

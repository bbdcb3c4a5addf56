import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kernvet.support.errors import InputError
from kernvet.support.workers import Crashed, TimedOut, Worker, run_tool, tools
from support.processes import eventually, has_ended, python_environment


@pytest.fixture
def worker():
    with Worker({"GREETING": "hello"}) as worker:
        yield worker


def test_calls_share_one_child_that_has_its_own_environment(worker):
    assert worker.call(os.getpid, seconds=60) == worker.call("os:getpid", seconds=60) != os.getpid()
    assert worker.call(os.getenv, "GREETING", seconds=60) == "hello"


def test_large_arguments_and_noisy_calls_do_not_block(worker):
    data = bytes(range(256)) * 40_000
    assert worker.call(bytes.hex, data, seconds=60) == data.hex()
    assert worker.call(print, "x" * 1_000_000, seconds=60) is None


def test_an_abort_names_its_signal_and_the_next_call_works(worker):
    with pytest.raises(Crashed) as caught:
        worker.call(exec, "import os; print('check failed'); os.abort()", seconds=60)
    assert (caught.value.signal, caught.value.remedy) == ("SIGABRT", "check failed")
    assert worker.call(abs, -3, seconds=60) == 3


def test_a_call_that_overruns_ends_the_child(worker):
    child = worker.call(os.getpid, seconds=60)
    with pytest.raises(TimedOut):
        worker.call(time.sleep, 600, seconds=0.2)
    assert has_ended(child)


def test_our_errors_cross_whole_and_others_become_our_bug(worker):
    with pytest.raises(InputError, match="no-such-tool is not on PATH"):
        worker.call(tools.find, "no-such-tool", seconds=60)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        worker.call(divmod, 1, 0, seconds=60)


def test_a_childs_temporary_files_go_when_it_crashes(worker):
    folder = Path(worker.call("tempfile:mkdtemp", seconds=60))
    assert folder.is_dir()
    with pytest.raises(Crashed):
        worker.call(os.abort, seconds=60)
    assert not folder.exists()


def test_no_child_and_no_temporary_folder_outlives_a_parent_that_is_killed(tmp_path):
    script = (
        "import os, time; from kernvet.support.workers import Worker; worker = Worker(); "
        "worker.call('tempfile:mkdtemp', seconds=60); "
        "print(worker.call(os.getpid, seconds=60), flush=True); worker.call(time.sleep, 600, seconds=600)"
    )
    environment = python_environment(TMPDIR=str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment) as parent:
        child = int(parent.stdout.readline())
        assert os.listdir(tmp_path)
        parent.send_signal(signal.SIGKILL)
    assert has_ended(child)
    assert eventually(lambda: not os.listdir(tmp_path))


def test_a_tool_leaves_nothing_running():
    result = run_tool(["/bin/sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!; exit 3"], 60)
    assert result.returncode == 3
    assert has_ended(int(result.stdout))


def test_a_tool_that_cannot_start_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="cannot be run"):
        run_tool([tmp_path / "absent"], 60)

import fcntl
import socket
import sys
from pathlib import Path

import pytest

from kernvet.hunt.sandbox import Confinement, Sandbox, Stopped, choose_confinement, confinement
from kernvet.support.errors import InputError


@pytest.fixture(params=[Confinement.BUBBLEWRAP, Confinement.NAMESPACES])
def run(request, tmp_path, monkeypatch):
    if obstacle := confinement.obstacle_to(request.param):
        pytest.skip(obstacle)
    monkeypatch.setenv("SOME_TOKEN", "hush")
    (tmp_path / "shown").mkdir()
    (tmp_path / "shown" / "given").write_text("given")
    (tmp_path / "private").write_text("hush")
    with Sandbox(request.param, [tmp_path / "shown"], memory=200 << 20) as sandbox:

        def run(code, seconds=60):
            return sandbox.call(eval, f"exec({code!r}, scope := {{}}) or scope.get('result')", {}, seconds=seconds)

        run.sandbox = sandbox
        yield run


def test_it_reads_what_it_is_shown_and_writes_only_to_its_folder(run, tmp_path):
    assert (
        run(f"print('noise'); result = open('{tmp_path}/shown/given').read(); open('made', 'w').write('x')") == "given"
    )
    assert (run.sandbox.scratch / "made").read_text() == "x"
    for path in (tmp_path / "shown" / "given", tmp_path / "shown" / "new", tmp_path / "new"):
        with pytest.raises(Stopped, match="Read-only"):
            run(f"open('{path}', 'w')")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["given", "private", "shown"]
    with pytest.raises(Stopped, match="No such file"):
        run(f"open('{tmp_path}/private')")
    assert "hush" not in run("import os; result = str(os.environ)")


def test_it_cannot_reach_a_server_of_ours(run):
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(Stopped, match=r"unreachable|refused"):
        run(f"import socket; socket.create_connection({server.getsockname()}, 5)")


def test_limits_stop_it_and_the_next_call_works(run):
    with pytest.raises(Stopped, match="did not finish"):
        run("import time; time.sleep(600)", seconds=0.3)
    with pytest.raises(Stopped, match="out of memory"):
        run("result = len(bytearray(400 << 20))")
    with pytest.raises(Stopped, match="died: last words"):
        run("import os; os.write(2, b'last words'); os._exit(3)")
    assert run("result = 1") == 1


def test_what_it_started_ends_with_it(run):
    child = (
        "import fcntl, time; fcntl.flock(held := open('held', 'w'), fcntl.LOCK_EX); print(flush=True); time.sleep(600)"
    )
    start = f"Popen({[sys.executable, '-c', child]}, stdout=PIPE, start_new_session=True)"
    run(f"from subprocess import *; {start}.stdout.readline()")
    with (run.sandbox.scratch / "held").open() as held:
        with pytest.raises(BlockingIOError):
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        run.sandbox.stop()
        fcntl.flock(held, fcntl.LOCK_EX)


def test_links_are_not_taken_out_of_it(run, tmp_path):
    run(f"import os; os.mkdir('out'); open('out/plain', 'w'); os.symlink('{tmp_path}/private', 'out/link')")
    run.sandbox.take(run.sandbox.scratch / "out", tmp_path / "taken")
    assert [path.name for path in Path(tmp_path, "taken").iterdir()] == ["plain"]
    with pytest.raises(Stopped, match="outside"):
        run.sandbox.take(tmp_path, tmp_path / "taken")


def test_with_no_sandbox_the_user_must_opt_in(monkeypatch):
    monkeypatch.setattr(confinement, "obstacle_to", lambda _: "not permitted")
    with pytest.raises(InputError, match="--allow-unsandboxed"):
        choose_confinement(may_do_without=False)
    assert choose_confinement(may_do_without=True) is Confinement.NONE

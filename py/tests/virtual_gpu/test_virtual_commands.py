"""`kernvet exec` and `pytest --kernvet-gpu` around programs that use the device directly."""

import json
import sys

import pytest

from support.virtual import execute, pytest_on_gpu, python, write

GPU = '''
    import struct
    from kernvet import ptx
    from kernvet.virtual_gpu import device
    from kernvet.virtual_gpu.operations import Launch

    def fill(cells, threads, instruction=""):
        module = ptx.parse(f""".version 8.0 .target sm_80 .address_size 64
            .visible .entry fill(.param .u64 y) {{ .reg .b32 %t; .reg .b64 %y;
            mov.u32 %t, %tid.x; ld.param.u64 %y, [y]; mad.wide.u32 %y, %t, 4, %y; {instruction}
            st.global.u32 [%y], %t; ret; }}""", "fill.ptx")
        gpu = device.current()
        y = gpu.memory.allocate(4 * cells, "cudaMalloc")
        gpu.submit(Launch(module, "fill", (1, 1, 1), (threads, 1, 1), 0, [struct.pack("Q", y.address)]))
        gpu.interrupt()
'''


def run(folder, code, **keywords):
    write(folder, {"gpu.py": GPU})
    return execute(folder, sys.executable, "-c", f"import gpu, os, sys; {code}", **keywords)


@pytest.mark.parametrize(
    ("code", "status", "verdict"),
    [
        ("gpu.fill(4, 4)", 0, "passed"),
        ("gpu.fill(4, 4); sys.exit(7)", 7, "failed"),
        ("gpu.fill(4, 4); os.kill(os.getpid(), 9)", 137, "failed"),
        ("gpu.fill(4, 5); os._exit(7)", 1, "failed"),
        ("gpu.fill(4, 4); gpu.fill(4, 4, 'pmevent.unheard_of %t; sust.b.1d.b32.trap %t;')", 3, "unsupported"),
    ],
)
def test_the_exit_status(tmp_path, code, status, verdict):
    found, report, _ = run(tmp_path, code)
    assert (found, report["verdict"], report["launches"]["run"]) == (status, verdict, 1)


def test_a_finding_is_saved_once_and_replays(tmp_path):
    _, report, _ = run(tmp_path, "[gpu.fill(4, 5) for _ in range(3)]")
    (finding,) = report["findings"]
    assert json.loads((tmp_path / "out/report.json").read_text()) == report
    assert "3 launches run" in (tmp_path / "out/report.html").read_text()
    done = python(tmp_path, "-m", "kernvet", "replay", finding["reproducer"])
    assert done.returncode == 1 and "out_of_bounds_write" in done.stdout
    (tmp_path / finding["reproducer"] / "kernel.ptx").write_text(".version 8.0 .target sm_80 .address_size 64")
    done = python(tmp_path, "-m", "kernvet", "replay", finding["reproducer"])
    assert done.returncode == 2 and "do not fit" in done.stderr


def test_a_known_finding_is_excused_however_the_file_was_saved(tmp_path):
    (tmp_path / "kernvet.toml").write_text('[known_findings]\r\n"out_of_bounds_write at fill" = "padded"', "utf-16")
    (folder := tmp_path / "below").mkdir()
    status, report, _ = run(folder, "gpu.fill(4, 5)")
    assert (status, report["ok"], report["findings"][0]["excuse"]) == (0, True, "padded")


@pytest.mark.parametrize(
    ("arguments", "known", "words"),
    [
        (["--"], "", "no command"),
        (["--", "no-such-program"], "", "no-such-program: no such command"),
        (["--arch", "sm_81", "--", "true"], "", "Choose from sm_75"),
        (["--", "true"], '[known_findings]\n"raec" = "why"', "Did you mean `race`?"),
        (["--", "true"], '[known_findings]\n"race" = ""', "has no reason"),
        (["--", "true"], "[known]", "unexpected `known`"),
        (["--", "true"], "race at", "kernvet.toml: not valid TOML"),
    ],
)
def test_mistakes_are_named(tmp_path, arguments, known, words):
    (tmp_path / "kernvet.toml").write_text(known)
    done = python(tmp_path, "-m", "kernvet", "exec", *arguments)
    assert done.returncode == 2 and words in done.stderr


def test_a_sitecustomize_of_the_users_still_runs(tmp_path, monkeypatch):
    write(tmp_path, {"own/sitecustomize.py": "import os\nos.environ['OWN'] = os.environ.get('OWN', '') + 'x'"})
    monkeypatch.syspath_prepend(tmp_path / "own")
    assert run(tmp_path, "sys.exit(len(os.environ['OWN']))")[0] == 2


def test_workers_and_child_processes_are_counted_and_blame_their_test(tmp_path):
    pytest.importorskip("xdist")
    tests = """
        import subprocess, sys
        import gpu, pytest

        @pytest.mark.parametrize("cells", [4, 5, 6])
        def test_right(cells):
            gpu.fill(cells, 4)

        def test_in_a_child():
            subprocess.run([sys.executable, "-c", "import gpu; gpu.fill(4, 5)"], check=True)
    """
    write(tmp_path, {"gpu.py": GPU, "test_it.py": tests})
    done = pytest_on_gpu(tmp_path, "--kernvet-gpu=sm_80", "-n2")
    assert "1 failed, 3 passed" in done.stdout and "FAILED test_it.py::test_in_a_child" in done.stdout, done.stdout
    assert "4 launches run, 0 skipped, 0 unsupported" in done.stdout


def test_a_finding_outside_any_test_fails_the_run(tmp_path):
    files = {"gpu.py": GPU, "conftest.py": "import gpu\ngpu.fill(4, 5)", "test_it.py": "def test_it(): pass"}
    write(tmp_path, files)
    done = pytest_on_gpu(tmp_path, "--kernvet-gpu=sm_80")
    assert done.returncode == 1 and "1 passed" in done.stdout
    assert "outside any test" in done.stderr

"""tools/bazel, against a stand-in for micromamba that installs a Bazel which prints its arguments."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

TOOL = Path(__file__).parents[3] / "tools" / "bazel"

MICROMAMBA = """#!/bin/sh
while [ "$1" != --prefix ]; do shift; done
echo installing
echo attempt >> "$SCRATCH/attempts"
[ ! -e "$2" ] || exit 9
mkdir -p "$2/bin" "$2/share/bazel/install/hash"
if [ -e "$SCRATCH/hold" ]; then read -r _ < "$SCRATCH/hold"; fi
[ ! -e "$SCRATCH/fail" ] || exit 1
touch "$2/share/bazel/install/hash/A-server.jar"
printf '#!/bin/sh\\nprintf "%%s\\\\n" "$@"\\n' > "$2/bin/bazel-real"
chmod +x "$2/bin/bazel-real"
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "micromamba").write_text(MICROMAMBA)
    (tmp_path / "micromamba").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:/usr/bin:/bin", "SCRATCH": str(tmp_path), "XDG_CACHE_HOME": f"{tmp_path}/é x"}

    def start(*arguments, **more):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [sys.executable, TOOL, *arguments], cwd=tmp_path, env=environment | more, text=True, **pipes
        )

    return start


def attempts(tmp_path):
    return len((tmp_path / "attempts").read_text().split())


def test_installs_once_and_keeps_arguments_and_standard_output_intact(start, tmp_path):
    first, progress = start("query", "a b").communicate()
    second, silence = start("query", "a b").communicate()
    assert first == second and first.splitlines()[2:] == ["query", "a b"]
    assert "installing bazel" in progress and silence == ""
    assert attempts(tmp_path) == 1


def test_dates_the_installation_as_bazel_demands(start, tmp_path):
    start("info").communicate()
    (server,) = tmp_path.glob("é x/kernvet/tools/bazel-*/share/bazel/install/hash/A-server.jar")
    assert server.stat().st_mtime > time.time() + 9 * 366 * 24 * 3600


def test_starts_afresh_after_a_failed_installation(start, tmp_path):
    (tmp_path / "fail").touch()
    failed = start("info")
    message = failed.communicate()[1]
    assert failed.returncode == 36 and "try again" in message and "Traceback" not in message
    (tmp_path / "fail").unlink()
    assert start("info").communicate()[0].endswith("info\n")


@pytest.mark.parametrize("kill_first", [False, True])
def test_a_second_start_waits_for_the_installer(start, tmp_path, kill_first):
    os.mkfifo(tmp_path / "hold")
    first = start("info")
    with open(tmp_path / "hold", "w"):  # Opens once the installer is waiting on it.
        (tmp_path / "hold").unlink()
        if kill_first:
            first.kill()
            first.wait()
        second = start("info")
        assert "waiting for another process" in second.stderr.readline()
    first.communicate()
    assert second.communicate()[0].endswith("info\n")
    assert attempts(tmp_path) == (2 if kill_first else 1)


def test_names_the_setting_when_the_cache_cannot_be_written(start, tmp_path):
    (tmp_path / "file").touch()
    message = start("info", KERNVET_TOOLS_DIR=str(tmp_path / "file" / "tools")).communicate()[1]
    assert "Set KERNVET_TOOLS_DIR" in message and "Traceback" not in message


def test_offline_settings_name_this_checkout_from_any_workspace(start):
    flag = start("info", KERNVET_OFFLINE="1").communicate()[0].splitlines()[2]
    settings = Path(flag.removeprefix("--bazelrc=")).read_text()
    assert "--registry=file:" in settings and "%workspace%" not in settings
    assert "--downloader_config=" in settings
    assert f"--override_module=platforms={TOOL.resolve().parents[1]}/third_party/offline/platforms" in settings


def test_an_unknown_major_version_is_refused(start):
    assert "Choose from 9, 7" in start("info", KERNVET_BAZEL="6").communicate()[1]

"""A virtual GPU of a test's own, and projects that run on one in a child process."""

import json
import os
import subprocess
import sys
import textwrap

from kernvet.virtual_gpu import journal
from kernvet.virtual_gpu.device import Device
from kernvet.virtual_gpu.reporter import Reporter
from kernvet.virtual_gpu.settings import Settings


def device_in(folder, **settings):
    """The device, and a reader of its journal."""
    settings = Settings(out=str(folder / "out"), journal=str(folder / "journal"), **settings)
    return Device(settings, Reporter(settings)), journal.Reader(folder / "journal")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))


def python(folder, *arguments):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))}
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)


def execute(folder, *command, flags=()):
    """`kernvet exec`: its status, its report and all that the command printed."""
    done = python(folder, "-m", "kernvet", "exec", "--json", "--out", "out", *flags, "--", *command)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout), done.stderr


def pytest_on_gpu(folder, *arguments):
    """The plugin is named, since the package need not be installed."""
    (folder / "pytest.ini").touch()
    plugins = "-p", "no:kernvet", "-p", "kernvet.cli.pytest_plugin", "-p", "no:hypothesispytest"
    return python(folder, "-m", "pytest", "-c", "pytest.ini", "--rootdir=.", *plugins, *arguments)

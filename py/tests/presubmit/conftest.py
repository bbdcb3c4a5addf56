import json
import subprocess
import sys

import pytest

from kernvet.cli.main import main

# Answers from files beside it, in the forms that Bazel 7 and 9 write.
BAZEL = """#!{python}
import pathlib, shutil, signal, sys
here = pathlib.Path(__file__).parent
flags = dict(argument.split("=", 1) for argument in sys.argv if "=" in argument)
if sys.argv[1] == "query":
    print((here / "graph").read_text(), end="")
    sys.exit(int((here / "query_status").read_text()))
signal.signal(signal.SIGINT, lambda *_: sys.exit(8))
shutil.copy(flags["--target_pattern_file"], here / "asked")
shutil.copy(here / "events", flags["--build_event_json_file"])
if (here / "status").read_text() == "hang":
    signal.pause()
sys.exit(int((here / "status").read_text()))
"""

FILES = {
    "MODULE.bazel": 'use_extension("//:pins.bzl", "pins").read("//a:lock.txt")\nlocal_path_override(path = "vendor")',
    "README.md": "",
    "pins.bzl": "",
    "vendor/MODULE.bazel": "",
    "common/BUILD": "",
    "common/exported.txt": "",
    "common/h.h": "",
    "common/sizes.bzl": 'load(":deep.bzl", "x")',
    "common/deep.bzl": "",
    "a/BUILD.bazel": 'load(\n    "//common:sizes.bzl",\n    "SIZES",\n)',
    "a/k é.cu": "one\ntwo\n",
    "a/lock.txt": "",
    "a/notes.md": "",
    "b/BUILD.bazel": 'srcs = glob(["*.hlo"])',
    "b/dump/0.txt": "",
    "b/gone.hlo": "",
    "b/make.py": "",
}
RULES = {
    "//a:k": ("kernel", ["//a:k é.cu", "//common:h.h", "@other//:x"]),
    "//a:k.equiv": ("kernvet_test", ["//a:k"]),
    "//a:k.manual": ("kernvet_test", ["//a:k"]),
    "//b:make": ("genrule", ["//b:make.py"]),
    "//b:m": ("kernel", ["//b:made.hlo", "//b:dump", "//common:h.h"]),
    "//b:m.fuzz_x86": ("kernvet_test", ["//b:m"]),
    "//b:m.tests": ("test_suite", ["//b:m.fuzz_x86"]),
}
SOURCES = ["//a:BUILD.bazel", "//a:k é.cu", "//b:BUILD.bazel", "//b:dump", "//b:make.py", "//common:BUILD"]
SOURCES += ["//common:exported.txt", "//common:h.h"]


class Repository:
    """Its workspace is a folder inside it."""

    def __init__(self, folder, capsys):
        self.folder, self.workspace, self._capsys = folder, folder / "repository" / "ws", capsys
        for name, text in FILES.items():
            self.write(name, text)
        self.git("init", "-b", "main", "..")
        self.commit()
        targets = [{"sourceFile": {"name": name}} for name in SOURCES]
        targets.append({"generatedFile": {"name": "//b:made.hlo", "generatingRule": "//b:make"}})
        for name, (kind, inputs) in RULES.items():
            tags = {"name": "tags", "stringListValue": ["manual"] if "manual" in name else []}
            rule = {"name": name, "ruleClass": kind, "location": "BUILD:3:1", "ruleInput": inputs, "attribute": [tags]}
            targets.append({"rule": rule})
        self.answer("graph", targets)
        self.answer("query_status", 0)
        (folder / "bazel").write_text(BAZEL.format(python=sys.executable))
        (folder / "bazel").chmod(0o755)

    def write(self, name, text="changed"):
        (self.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.workspace / name).open("a") as file:
            file.write(text)

    def git(self, *arguments):
        settings = ["-c", "user.name=t", "-c", "user.email=t@localhost", "-c", "core.hooksPath=/dev/null"]
        subprocess.run(["git", *settings, *arguments], cwd=self.workspace, check=True, capture_output=True)

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "-m", "change")

    def answer(self, name, value):
        text = "".join(json.dumps(each) + "\n" for each in value) if isinstance(value, list) else str(value)
        (self.folder / name).write_text(text)

    def presubmit(self, *flags):
        status = main(["presubmit", f"--bazel={self.folder}/bazel", f"--out={self.folder}/out", *flags])
        printed = self._capsys.readouterr()
        return status, printed.out + printed.err

    def saved(self, name):
        return (self.folder / "out" / name).read_text()


@pytest.fixture
def repository(tmp_path, monkeypatch, capsys):
    made = Repository(tmp_path, capsys)
    monkeypatch.chdir(made.workspace / "a")
    return made

"""Files as people save them give the result of a clean one. Bad ones exit with 2, and name their place."""

import codecs
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from kernvet.cli.main import main
from support.processes import python_environment

DATA = Path(__file__).parents[3] / "testdata"
REVERSE = ["--arg=y: out Float32[n]", "--arg=x: in F32[n]", "--arg=scale: float", "--arg=n: int32 = n", "--size=n=8"]
REVERSE += ["--grid=1", "--block=8"]
CLAMP = ["--arg=y: out s32[n]", "--arg=x: in s32[n]", "--arg=n: s32 = n", "--size=n=8"]
CUDA, HLO = str(DATA / "api/reverse.cu"), str(DATA / "api/negate.hlo")
# A sample, the mark of its comments, and a command in which FILE stands for it.
KINDS = {
    "cuda": ("api/reverse.cu", "//", ["equiv", "FILE", "--entry=racy", *REVERSE]),
    "ptx": ("stored/reproducers/ptx_race/sources/racy.ptx", "//", ["equiv", "FILE", *REVERSE]),
    "jax": ("api/reverse.py", "#", ["equiv", CUDA, "FILE", "--entry=right", *REVERSE]),
    "hlo": ("api/negate.hlo", "//", ["equiv", "FILE", HLO]),
    "c": ("api/clamp.c", "//", ["equiv", "FILE", *CLAMP]),
    "report": ("stored/reports/race.json", "", ["report", "FILE"]),
}
READERS = {
    **{name: (sample, command) for name, (sample, _, command) in KINDS.items()},
    "spec": ("stored/kernel.json", ["fuzz", "FILE"]),
    "corpus": ("stored/corpus.npz", ["fuzz", CUDA, "--entry=right", *REVERSE, "--corpus", "FILE"]),
    "replay": ("stored/reproducers/ptx_race/reproducer.json", ["replay", "."]),
    "init": ("hunt/unmasked.py", ["init", "FILE"]),
    "layout": ("stored/reproducers/ptx_race/sources/racy.ptx", ["layout", "FILE", *REVERSE]),
    "hunt": ("api/negate.hlo", ["hunt", "FILE"]),
}
DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: data.rindex(b"(" if b"(" in data else b'"' if b'"' in data else b"P") + 1],
    "an image": lambda data: b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)),
    "too deep": lambda data: data[: len(data) // 2] + b"[" * 3000,
}


@pytest.fixture(autouse=True)
def empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def outcome(capsys, command, file, data=None):
    if data is not None:
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(data)
    words = [str(file) if word == "FILE" else word for word in command]
    status = main(words if command[0] == "init" else [*words, "--out=out"])
    return status, "".join(capsys.readouterr())


@pytest.mark.parametrize("kind", KINDS)
def test_ordinary_files_give_the_clean_result(capsys, kind):
    sample, mark, command = KINDS[kind]
    text, name = (DATA / sample).read_text(), Path(sample).name
    comment = f"{mark} café 日本語 Мир\n" if mark else ""
    forms = {
        "clean": text.encode(),
        "Windows é (copy 2)": codecs.BOM_UTF8 + (text + comment).replace("\n", " \r\n").encode(),
        "$it's; 日本": (text.rstrip() + "\n" + comment).encode("utf-8" if kind == "c" else "utf-16"),  # As clang does.
        "legacy": text.encode() + comment.encode("euc_jp"),
    }
    results = []
    for folder, data in forms.items():
        status, printed = outcome(capsys, command, Path(folder, name), data)
        results.append((status, re.sub("replay: .*", "", printed.replace(folder, "")).split()))
    assert results[0][0] in (0, 1) and results == [results[0]] * len(forms)


def test_a_folder_whose_name_is_not_utf_8(capsys):
    sample, _, command = KINDS["ptx"]
    status, printed = outcome(capsys, command, Path(os.fsdecode(b"caf\xe9"), "k.ptx"), (DATA / sample).read_bytes())
    assert status == 1 and "race on" in printed


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", READERS)
def test_a_bad_file_is_refused_with_its_place(capsys, kind, damage):
    sample, command = READERS[kind]
    file = Path(Path(sample).name)
    status, printed = outcome(capsys, command, file, DAMAGE[damage]((DATA / sample).read_bytes()))
    assert status == 2 and re.search(f"^error: {file}", printed, re.MULTILINE), printed
    assert len(printed) < 1500 and "\x1a" not in printed


@pytest.mark.parametrize("kind", READERS)
def test_a_file_that_is_too_large_is_not_read(capsys, kind):
    sample, command = READERS[kind]
    (file := Path(Path(sample).name)).touch()
    os.truncate(file, 2 << 30)
    status, printed = outcome(capsys, command, file)
    assert status == 2 and f"{file}: the file is larger than the limit" in printed


def test_a_corpus_that_unpacks_to_too_much(capsys):
    with zipfile.ZipFile("bomb.npz", "w") as archive:
        archive.writestr("x.npy", b"")
        archive.filelist[0].file_size = 5 << 30
    status, printed = outcome(capsys, READERS["corpus"][1], Path("bomb.npz"))
    assert status == 2 and "unpacks to more than the limit" in printed


UNDER_A_CAP = """
import resource, sys
from kernvet import ptx, hlo
from kernvet.cli.main import main
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20),) * 2)
print([main(["init" if name.endswith("ptx") else "equiv", name]) for name in sys.argv[1:]])
"""


def test_a_file_that_does_not_fit_in_memory():
    Path("zeros.ptx").write_text(".version 8.0\n.global .b8 a[1][16000000] = {{}};")
    Path("long.hlo").write_text("ENTRY e { c = f32[3000000] constant({" + "1.5," * 3_000_000 + "}) }")
    Path("blank.hlo").touch()
    os.truncate("blank.hlo", 200 << 20)
    command = [sys.executable, "-c", UNDER_A_CAP, "zeros.ptx", "long.hlo", "blank.hlo"]
    done = subprocess.run(command, env=python_environment(), capture_output=True, text=True, timeout=300)
    assert (done.stdout, done.stderr.count("too large for the memory")) == ("[2, 2, 2]\n", 3), done.stderr

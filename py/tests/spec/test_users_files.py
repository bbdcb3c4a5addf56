import sys

import pytest

from kernvet import InputError
from kernvet.support.files import write_atomically
from kernvet.support.text import read_source
from kernvet.support.user_code import load_function


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_marks_and_line_ends_leave_no_trace(tmp_path, encoding):
    (tmp_path / "é k.cu").write_bytes("a\r\n// é\rb\n".encode(encoding))
    assert read_source(tmp_path / "é k.cu") == "a\n// é\nb\n"


def test_a_write_makes_folders_and_leaves_no_draft(tmp_path):
    write_atomically(tmp_path / "a" / "f", b"old")
    write_atomically(tmp_path / "a" / "f", "é")
    with pytest.raises(InputError, match="cannot write"):
        write_atomically(tmp_path / "a", b"onto a folder")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "f"]
    assert (tmp_path / "a" / "f").read_bytes() == "é".encode()


def test_a_function_loads_with_its_imports_and_a_latin1_comment(tmp_path):
    write_atomically(tmp_path / "lib" / "far_away_helper.py", "K = 3")
    write_atomically(tmp_path / "f.py", b"from far_away_helper import K  # caf\xe9\r\ndef f(): return K\r\n")
    assert load_function(tmp_path / "f.py", "f", [tmp_path / "lib"])() == 3


def test_an_edited_file_is_loaded_again(tmp_path):
    for value in (1, 2):
        write_atomically(tmp_path / "f.py", f"def f(): return {value}")
        assert load_function(tmp_path / "f.py", "f")() == value


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\ndef softmax(:", r"f.py:2: syntax error"),
        ("\n\n1 / 0", r"f.py:3: importing the file raised ZeroDivisionError"),
        ("import no_such_module", "`deps`"),
        ("raise SystemExit(0)", "SystemExit"),
        ("def soft_max(): pass", "Did you mean `soft_max`"),
        ("softmax = 3", "not a function"),
    ],
)
def test_loading_errors(tmp_path, source, message):
    write_atomically(tmp_path / "f.py", source)
    with pytest.raises(InputError, match=message):
        load_function(tmp_path / "f.py", "softmax")

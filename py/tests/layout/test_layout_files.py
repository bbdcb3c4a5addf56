from pathlib import Path

import pytest

from kernvet.layout import callgrind, propeller
from kernvet.layout.graph import Order, Piece
from kernvet.support.errors import InputError

RECORDING = """# callgrind format
positions: instr line
events: Ir I1mr
ob=(1) /somewhere/app
fn=(1) f
0x100 1 10 1
+4 1 50
jcnd=40/50 * 1
* 1
+2 2 10
jcnd=3/10 +10 4
* 2
cob=(2) /lib/libc.so.6
cfn=(2) puts
calls=7 0x100 0
+2 3 700 5
ob=(2)
fn=(2)
0x100 0 700 5
totals: 770 6
"""


def test_propeller_files_round_trip(tmp_path):
    order = Order((Piece("f", (3, 1)), Piece("g", (0,)), Piece("f", (0, 2))), cold=("f",))
    clusters, symbols = propeller.write(order, tmp_path)
    assert clusters.read_text() == "v1\nf f\nc0 2\nc3 1\nf g\nc0\n"
    assert symbols.read_text() == "f.__part.1\ng\nf\nf.cold\n"
    clusters.write_bytes(b"\xef\xbb\xbf# caf\xe9\r\n" + clusters.read_bytes().replace(b"\n", b"\r\n"))
    assert propeller.read(clusters, symbols) == order


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v2\n", ":1: this is a v2"),
        ("v1\nc0\n", ":2: cannot read"),
        ("v1\nf a\nc0 1\nc1\n", ":4: .* twice"),
        ("v1\nm a.c\nf f\nc0 1\nc2\nm b.c\nf f\nc0 2\n", ":7: f is listed again"),
        ("!f M=a.c\n!!0 1\n!f/g M=b.c\n!!0\n", ":3: f is listed again"),
        ("x", ":1"),
    ],
)
def test_a_bad_cluster_file_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "cc").write_text(text)
    with pytest.raises(InputError, match=message):
        propeller.read(tmp_path / "cc", tmp_path / "cc")


def test_a_function_may_be_listed_again_with_the_same_clusters(tmp_path):
    (tmp_path / "cc").write_text("v1\n" + "f f\nc0 2\nc1\n" * 2)
    assert propeller.read(tmp_path / "cc", tmp_path / "cc").pieces == (Piece("f", (0, 2)), Piece("f", (1,)))


def test_callgrind_counts_leave_out_repeat_steps_and_other_objects(tmp_path):
    (tmp_path / "out").write_text(RECORDING)
    profile = callgrind.read(tmp_path / "out", Path("app"))
    assert profile.executions == {0x100: 10, 0x104: 10, 0x106: 10}
    assert profile.transfers == {(0x106, 0x110): 3}
    assert (profile.instructions, profile.taken_branches, profile.instruction_cache_misses) == (770, 10, 6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty or cut short"),
        (RECORDING.partition("totals")[0], "cut short"),
        (RECORDING.replace("/app", "/other"), "another program"),
        (RECORDING.replace("instr line", "line"), "no addresses"),
        ("PERFILE2", ":1: this is not a callgrind profile"),
    ],
)
def test_a_bad_recording_names_the_cause(tmp_path, text, message):
    (tmp_path / "out").write_text(text)
    with pytest.raises(InputError, match=message):
        callgrind.read(tmp_path / "out", Path("app"))

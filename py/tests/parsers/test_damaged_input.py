"""A short, seeded share of tools/benchmarks/parser_campaign.py, and the kinds of input that have broken a parser."""

import json
import random

import pytest

from kernvet import InputError, hlo, ptx
from kernvet.hlo import printer
from kernvet.layout import propeller
from kernvet.layout.graph import Piece
from kernvet.report.findings import headline
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.support.errors import Unsupported
from support import damage
from support.parsers import PARSERS, attempt, cpu_limit

# Far above what any of these takes, and below what a quadratic search does.
CPU_SECONDS = 120
KERNEL = ".version 8.0\n.entry k() {\n%s\n}"
MODULE = "HloModule m\nENTRY e {\nx = f32[2] parameter(0)\n%s\n}"
HUGE = "9" * 5000


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PARSERS)
def test_damage_is_refused_or_read(name, tmp_path):
    parser, rng = PARSERS[name], random.Random(0)
    seeds = sorted(parser.seeds, key=len)[:6]
    assert any(attempt(parser, seed, tmp_path, CPU_SECONDS) for seed in seeds)
    for _ in range(30):
        attempt(parser, damage.damaged(rng.choice(seeds), seeds, rng), tmp_path, CPU_SECONDS)
    attempt(parser, damage.pumped(seeds[0], rng, 5000), tmp_path, CPU_SECONDS)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("/* " * 300_000, "never closed"),
        ('"' + '\\"' * 300_000, "expected an instruction"),
        ("mov.b32 r, ~1e999;", "takes an integer"),
        (f"mov.b32 r, {HUGE};", "expected a number"),
        (".reg .v4 .b32 r<4000000000>;", "vector registers"),
        (".local .b8 a[9][99999999] = {{}, {}};", "leave out more"),
        (".local .b64 a[99999999][99999999];", "1 TiB"),
        (".local .align 3 .b8 a[1];", "power of two"),
        ("{" * 5000, "too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_hard_ptx(line, message):
    with pytest.raises(InputError, match=f"k.ptx:3: .*{message}"):
        ptx.parse(KERNEL % line, "k.ptx")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y = f32[] constant(" + "/* " * 300_000, "never closed"),
        ('y = f32[] constant("' + '\\"' * 300_000, "never closed"),
        ("y = negate(x), " + "/* */" * 100 + "!", "expected an attribute"),
        (f"y = f32[{HUGE}] parameter(1)", "1,000 digits"),
        (f"y = reverse(x), dimensions={{{HUGE}}}", "1,000 digits"),
        (f't = tuple(x) y = get-tuple-element(t), index="{HUGE}"', "1,000 digits"),
        ("y = f32[99999999999,99999999999] parameter(1)", "larger than the limit"),
        ("y = f32[9223372036854775807,0] parameter(1)", "an empty array"),
        ("z = f32[] constant(0) y = pad(x, z), padding=-9_0", "negative size"),
        ("t0 = tuple(x) " + " ".join(f"t{n + 1} = tuple(t{n}, t{n})" for n in range(80)), "too large to infer"),
        ("y = " + "(" * 5000, "too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_hard_hlo(line, message):
    with pytest.raises(InputError, match=f"m.hlo:4: .*{message}"):
        hlo.parse(MODULE % line, "m.hlo")


LONG = 400_000


@pytest.mark.parametrize(
    ("name", "text", "is_accepted"),
    [
        ("patch", "<<<<<<< SEARCH\n=======\n" * (LONG // 10), False),
        ("declaration", "--known-finding=fuzz_x86: race " + "[at " * LONG + "=why", False),
    ],
    ids=["edit", "over_the_limit"],
)
def test_a_long_word_or_what_never_ends_is_read_once(name, text, is_accepted, tmp_path):
    assert attempt(PARSERS[name], text.encode(), tmp_path, CPU_SECONDS) == is_accepted


def test_many_decorators_share_one_search_of_the_imports(tmp_path):
    source = "@jit\n" * 100_000 + "@triton.jit\ndef k(y_ptr): pass\n"
    assert attempt(PARSERS["triton_signature"], source.encode(), tmp_path, CPU_SECONDS)


def test_a_repeated_assumption_is_checked_once(tmp_path):
    flags = "--arg=y: inout f32[n]\n--grid=1\n--block=1\n--size=n=1..1000\n" + "--assume=abs(y) < n\n" * 20_000
    assert attempt(PARSERS["declaration"], flags.encode(), tmp_path, CPU_SECONDS)


def test_interleaved_rows_are_checked_without_listing_each_sizes_cells(tmp_path):
    flags = "--arg=y: out f32[2, n] strides(3, 2)\n--grid=1\n--block=1\n--size=n=" + ",".join(
        map(str, range(2_000_000, 2_001_000))
    )
    assert attempt(PARSERS["declaration"], flags.encode(), tmp_path, CPU_SECONDS)


def test_a_path_of_many_parts_is_refused_at_once(tmp_path):
    spec = json.dumps({"format_version": 1, "language": "hlo", "src": "a/" * LONG + "m.hlo"})
    assert not attempt(PARSERS["kernel_spec"], spec.encode(), tmp_path, CPU_SECONDS)


def test_a_function_of_many_aliases_and_many_clusters(tmp_path):
    many = range(30_000)
    clusters, symbols = tmp_path / "clusters", tmp_path / "symbols"
    clusters.write_text("v1\nf " + " ".join(f"f{n}" for n in many) + "".join(f"\nc{n}" for n in many))
    symbols.write_text("f7.__part.9\nkernvet.gap.1.3\nf8\nother.cold\nf9.cold\n")
    with cpu_limit(CPU_SECONDS):
        order = propeller.read(clusters, symbols)
    assert order.pieces[:3] == (Piece("f0", (9,)), Piece("f0", (0,), gap=3), Piece("f0", (1,)))
    assert (len(order.pieces), order.cold) == (len(many), ("f0",))


def test_a_type_that_is_not_modelled_is_named():
    module = hlo.parse(MODULE % "y = u1[64] bitcast(x)", "m.hlo")
    with pytest.raises(Unsupported, match="arrays of u1"):
        printer.portable_text(module)


def test_any_space_may_surround_a_parameters_number():
    module = hlo.parse(MODULE % "y = f32[2] parameter( 1\x1c)", "m.hlo")
    assert [parameter.name for parameter in module.entry.parameters] == ["x", "y"]


def test_a_stored_kind_is_text():
    assert headline(Finding(kind="*_(", message="it broke")) == "*_(: it broke"
    assert headline(Finding(kind="a.c", message="abc broke")) == "a.c: abc broke"

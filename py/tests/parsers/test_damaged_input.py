"""A short, seeded share of tools/benchmarks/parser_campaign.py, and the kinds of input that have broken a parser."""

import json
import random

import pytest

from kernvet import InputError, hlo, ptx
from kernvet.frontends import sources
from kernvet.frontends.cuda.device_code import Complaint, DeviceCode
from kernvet.frontends.cuda.scanning import Macros
from kernvet.hlo import printer
from kernvet.layout import propeller
from kernvet.layout.graph import Piece
from kernvet.report.findings import headline
from kernvet.spec.declare import cuda_kernel
from kernvet.spec.errors import Unsupported
from kernvet.spec.proto.finding_pb2 import Finding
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
        ("cuda_signature", "a" * LONG + " {}\n__global__ void k(float* y) {}", True),
        ("cuda_signature", "void f(int *" + "a" * LONG + ", int) {}\n__global__ void k(float* y) {}", True),
        ("cuda_signature", "__global__ void k(float* y) {}\n" + "/* " * LONG, True),
        ("cuda_signature", "__global__ void k(float* y) {}\n" + '"\\' * LONG, True),
        ("cuda_source", "__global__ void k(float* y) {}\n" + "#if A\n" * (LONG // 4), True),
        ("patch", "<<<<<<< SEARCH\n=======\n" * (LONG // 10), False),
        ("declaration", "--known-finding=fuzz_x86: race " + "[at " * LONG + "=why", False),
    ],
    ids=["name", "pointer", "comment", "string", "conditional", "edit", "over_the_limit"],
)
def test_a_long_word_or_what_never_ends_is_read_once(name, text, is_accepted, tmp_path):
    assert attempt(PARSERS[name], text.encode(), tmp_path, CPU_SECONDS) == is_accepted


@pytest.mark.parametrize("text", ["f(x } " * 30_000, "int " * 30_000 + "x = " + "{} " * 30_000], ids=["stray", "value"])
def test_a_declaration_of_many_braces_is_read_once(text, tmp_path):
    source = "__global__ void k(float* y) {}\n" + text + ";"
    assert attempt(PARSERS["cuda_signature"], source.encode(), tmp_path, CPU_SECONDS)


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


def test_a_namespace_that_another_bracket_closes(tmp_path):
    assert attempt(PARSERS["cuda_signature"], b"namespace { );\n__global__ void k(float* y) {}", tmp_path, CPU_SECONDS)


def nested(opening, inner, depth):
    return (f"{opening} {{\n" * depth + inner + "};" * depth).encode()


@pytest.mark.parametrize("name", ["cuda_source", "cuda_signature"])
@pytest.mark.parametrize("scope", ["namespace a", 'extern "C"'])
def test_namespaces_nest_up_to_a_limit(name, scope, tmp_path):
    kernel = "__global__ void k(float* y) {}"
    assert attempt(PARSERS[name], nested(scope, kernel, 100), tmp_path, CPU_SECONDS)
    with pytest.raises(InputError, match=r"k\.cu:101: .*too deeply"):
        PARSERS[name].read(nested(scope, kernel, 2000), tmp_path)


def test_deeply_nested_classes_stay_whole(tmp_path):
    source = nested("struct S", "int innermost;", 2000) + b"__global__ void k(S* y) {}"
    texts, *_ = PARSERS["cuda_source"].read(source, tmp_path)
    assert texts == [source.decode()]


def test_a_long_chain_of_calls_stays_and_the_rest_goes(tmp_path):
    chain = "".join(f"__device__ int f{n}() {{ return f{n + 1}(); }}\n" for n in reversed(range(20_000)))
    source = "__device__ int unused() { return f7(); }\n" + chain + "__global__ void k(int* y) { *y = f0(); }"
    with cpu_limit(CPU_SECONDS):
        (text,), *_ = PARSERS["cuda_source"].read(source.encode(), tmp_path)
    assert text.lstrip() == source.partition("\n")[2]


def test_many_complaints_about_a_long_file_remove_just_their_declarations(tmp_path):
    many = 20_000
    types = [f"struct S{n} {{\n  S{n + 1}* next;\n}};\n" for n in reversed(range(many))]
    (tmp_path / "k.cu").write_text("".join(types) + "__global__ void k(S0* y) {}")
    code = DeviceCode(sources.gather(cuda_kernel(tmp_path / "k.cu", "k", [], grid=1, block=1), {}))
    code.want(["k"])
    # They fall on the first, middle and last lines of the first hundred types in turn.
    complaints = [Complaint(0, 3 * n + n % 3 + 1, "host code") for n in range(100)]
    with cpu_limit(CPU_SECONDS):
        assert code.give_up(complaints)
    assert [code.why_missing(f"S{many - 1 - n}") for n in range(101)] == [*complaints, None]
    assert code.texts[0].lstrip().startswith("".join(types[100:]))


def test_complaints_about_a_large_class_remove_just_their_methods(tmp_path):
    methods = [f"constexpr int f{n}() {{ return 1; }}\nint g{n}() {{ return 1; }}\n" for n in range(10_000)]
    (tmp_path / "k.cu").write_text("struct S {\n" + "".join(methods) + "};\n__global__ void k(S* y) {}")
    code = DeviceCode(sources.gather(cuda_kernel(tmp_path / "k.cu", "k", [], grid=1, block=1), {}))
    code.want(["k"])
    complaints = [Complaint(0, 2 + 2 * n, "host code") for n in range(9_980, 10_000)]
    with cpu_limit(CPU_SECONDS):
        assert code.give_up(complaints)
        assert code.texts[0].count("return") == 9_980
    assert [code.why_missing(f"f{n}") for n in (9_979, 9_980, 9_999)] == [None, complaints[0], complaints[-1]]


def test_a_long_chain_of_macros_is_followed_to_its_end():
    chain = "".join(f"#define M{n} M{n + 1}\n" for n in range(100_000))
    with cpu_limit(CPU_SECONDS):
        macros = Macros([chain + "#define M100000 __device__ int a;\n#define OTHER 1"], [])
    assert macros.names - macros.device == macros.names - macros.closing == {"OTHER"}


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

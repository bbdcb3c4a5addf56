"""Each parser that kernvet has for a file or a reply from outside, with valid inputs to start fuzzing from.

A reader takes bytes and a folder, and goes on to use what it parsed. It may refuse them with one of REFUSALS.
"""

import argparse
import contextlib
import gzip
import io
import re
import shutil
import signal
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kernvet import hlo, ptx
from kernvet.api import driver
from kernvet.cli import flags, init
from kernvet.frontends import python_files, sources, supplied
from kernvet.frontends.hlo import modules as hlo_front_end
from kernvet.hlo import printer
from kernvet.hunt import patches, state
from kernvet.hunt import text as hunt_text
from kernvet.hunt.evolve import text as evolve_text
from kernvet.hunt.focus import Focus
from kernvet.hunt.kernels import proposals, replies, statements
from kernvet.hunt.models import Wasted
from kernvet.hunt.xla import proposals as xla_proposals
from kernvet.layout import callgrind, graph_file, perf_data, propeller
from kernvet.layout.policies import load_policy, with_parameters
from kernvet.layout.programs import declaration
from kernvet.report import junit
from kernvet.report.model import Report
from kernvet.spec import assume, dtypes, sizes
from kernvet.spec.case import Buffer, Case, Role, Scalar
from kernvet.spec.declare import cc_kernel, cuda_kernel, declare
from kernvet.spec.evaluate import evaluate
from kernvet.spec.expressions import parse
from kernvet.spec.kernel import Language
from kernvet.spec.proto.fuzzing_pb2 import Campaign
from kernvet.spec.proto.hunt_pb2 import Evolution, Hunt
from kernvet.spec.serialize import from_spec, read_spec, to_spec
from kernvet.spec.settings import Settings
from kernvet.support import stored
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, Undecided, Unsupported
from kernvet.support.text import decode
from kernvet.values.exact import EXACT

REFUSALS = (InputError, Unsupported, Undecided, Wasted, patches.Rejected)
DATA = Path(__file__).parents[3] / "testdata"
_LARGEST_SEED = 4000
_MOST_CELLS_RUN = 1 << 12
_CPU_SECONDS_A_RUN = 0.5
_LONG_SECONDS = 3600.0
_EDITS = b'{"summary": "A barrier.", "edits": [{"file": "reverse.cu", "old": "int i = threadIdx.x;", "new": "int i;"}]}'
_MODULES = b'{"modules": [{"computations": [], "entry": ["x = f32[8] parameter(0)", "ROOT y = f32[8] negate(x)"]}]}'
_REVERSE = ["y: out f32[n]", "x: in f32[n]", "scale: f32", "n: s32 = n"]


class Parser(NamedTuple):
    read: Callable[[bytes, Path], object]
    seeds: list[bytes]


class Hang(BaseException):
    pass


class _CpuDeadline(Deadline):
    """A busy machine must not end a run before it has begun."""

    def __init__(self):
        super().__init__()
        vars(self)["end"] = time.process_time() + _CPU_SECONDS_A_RUN

    @property
    def seconds_left(self):
        # Some callers wait for so long on the wall's clock.
        return _LONG_SECONDS if time.process_time() < self.end else 0.0

    def allot(self, allowance):
        return self

    def check(self, doing):
        if not self.seconds_left:
            raise Undecided(doing)


PARSERS: dict[str, Parser] = {}


@contextlib.contextmanager
def cpu_limit(cpu_seconds):
    def stop(*_):
        raise Hang(f"no answer in {cpu_seconds} CPU-seconds")

    previous = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def attempt(parser, data, folder, cpu_seconds):
    """Whether the input was accepted. Any exception that comes out is a bug."""
    try:
        with cpu_limit(cpu_seconds):
            parser.read(data, folder)
    except REFUSALS:
        return False
    return True


def _parser(*seeds):
    """A seed is bytes, or a pattern for files under testdata/."""

    def register(read):
        found = []
        for seed in seeds:
            files = [] if isinstance(seed, bytes) else sorted(DATA.glob(seed))
            assert files or isinstance(seed, bytes), seed
            quick = [file for file in files if file.suffix == ".json" or file.stat().st_size < _LARGEST_SEED]
            found += [file.read_bytes() for file in quick] if files else [seed]
        PARSERS[read.__name__.removeprefix("_")] = Parser(read, found)

    return register


def _file(folder, name, data):
    (folder / name).write_bytes(data)
    return folder / name


def _draft(path):
    with contextlib.redirect_stdout(io.StringIO()):
        init.run(argparse.Namespace(file=path, entry=None, python=False))


def _members(name):
    with zipfile.ZipFile(DATA / name) as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def _labelled(members):
    return [name.encode() + b"\0" + data for name, data in members.items()]


def _zipped(data, members):
    """Checksums would stop all damage at the door, so an input may be just one member, after its name."""
    if data.startswith(b"PK"):
        return data
    name, _, content = data.partition(b"\0")
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for member, original in members.items():
            archive.writestr(member, content if member.encode() == name else original)
    return stream.getvalue()


_PTX = ("parsers/*.ptx", "layout/*.ptx", "stored/**/*.ptx", "h200/kernels/*/*.ptx", "h200/xla/[cg]*/*.ptx")
_HLO = ("parsers/*.hlo", "hlo/ops/*.hlo", "hlo/open/*.hlo", "h200/xla/[cg]*/optimized.hlo")


@_parser(*_PTX)
def _ptx(data, folder):
    module = ptx.parse(decode(data), "k.ptx")
    for entry in list(module.functions)[:3]:
        module.constants(entry)
        [variable.source_name for variable in module.inventory(entry).variables]


_HEADER, *_ONE_INSTRUCTION_EACH = (DATA / "h200/instructions.ptx").read_bytes().split(b".visible")


@_parser(*_PTX, *(_HEADER + entry for entry in _ONE_INSTRUCTION_EACH))
def _ptx_instructions(data, folder):
    """An instruction's operands are read only when it runs."""
    module = ptx.parse(decode(data), "k.ptx")
    for entry, function in list(module.functions.items())[-1:]:
        arguments = tuple(
            Buffer(f"p{number}", Role.INOUT, dtypes.U32, (_MOST_CELLS_RUN,))
            if getattr(formal, "size", 0) == 8
            else Scalar(f"p{number}", dtypes.F32 if getattr(formal, "dtype", "") == "f4" else dtypes.U32, 8)
            for number, formal in enumerate(function.parameters[:16])
        )
        case = Case("", arguments, block=(*(function.directives.get("reqntid") or (32,)), 1, 1)[:3], shared_bytes=64)
        ptx.check_launch(module, entry, case)
        inputs = {buffer.name: np.ones(buffer.shape, buffer.dtype) for buffer in case.buffers}
        ptx.launch(module, entry, case, inputs, EXACT, _CpuDeadline())


@_parser(*_HLO)
def _hlo(data, folder):
    hlo_front_end.converter_for(data)
    printer.portable_text(hlo.parse(decode(data), "m.hlo"))


@_parser(*_HLO)
def _hlo_instructions(data, folder):
    """Some attributes are read only when their instruction runs."""
    program = hlo_front_end.from_module(hlo.parse(text := decode(data), "m.hlo"), text)
    if all(array.size <= _MOST_CELLS_RUN for each in program.module.instructions for array in _arrays(each)):
        inputs = {buffer.name: np.ones(buffer.shape, buffer.dtype) for buffer in program.case.inputs}
        program.interpret(EXACT, inputs, _CpuDeadline())


def _arrays(instruction):
    return hlo.shapes.arrays_in(instruction.shape)


@_parser(b"min(cdiv(n, 0x80), 3) ** 2 % 5 if 0 < n <= 1e3 && T == f16 else ~n >> 1", b"!n ? log2(pi / n) : sizeof(T)")
def _expression(data, folder):
    evaluate(parse(data.decode(errors="surrogateescape")), {"n": 100, "T": "f16"})


def _use(kernel):
    from_spec(to_spec(kernel), Path())
    for case in sizes.cases(kernel)[:3]:
        assume.assumptions(kernel, case)
        [sizes.substitute(text, case.sizes) for text in (kernel.entry, *kernel.defines)]


@_parser("parsers/flags.txt")
def _declaration(data, folder):
    given = argparse.Namespace(**{flag.attribute: [] for flag in flags.FLAGS})
    attributes = {f"--{flag.name}": flag.attribute for flag in flags.FLAGS}
    for line in data.decode(errors="surrogateescape").split("\n"):
        if (name := line.partition("=")[0]) in attributes:
            getattr(given, attributes[name]).append(line.partition("=")[2])
    _use(declare(Language.CUDA, {"src": __file__, "entry": "k<T, rows>", **flags.attributes_of(given)}))


@_parser("stored/kernel.json")
def _kernel_spec(data, folder):
    _use(from_spec(read_spec(_file(folder, "k.json", data)), DATA / "stored"))


@_parser("parsers/*.cu", "api/*.c", "hunt/faults.*")
def _c_statements(data, folder):
    sources.gather(cc_kernel(_file(folder, "k.c", data), "k", []), {})
    code = statements.bare(decode(data))
    for _, start, end in statements.bodies(code):
        list(statements.parse(code[:end], start).walk())


@_parser("hunt/unmasked.py")
def _triton_signature(data, folder):
    python_files.gather(declare(Language.TRITON, {"src": _file(folder, "k.py", data), **_TRITON}))
    _draft(folder / "k.py")


_TRITON = {"entry": "k", "args": [], "grid": 1}


@_parser("stored/reports/*.json")
def _report(data, folder):
    report = Report.from_json(decode(data))
    return str(report).encode(), report.to_html().encode(), report.to_json(), junit.render(report.message).encode()


@_parser("stored/reproducers/ptx_race/reproducer.json")
def _reproducer(data, folder):
    if not (folder / "sources").exists():
        shutil.copytree(DATA / "stored/reproducers/ptx_race", folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    _file(folder, "reproducer.json", data)
    driver.replay(folder, Settings(deadline=_CpuDeadline()))


_CORPUS, _GRAPH = _members("stored/corpus.npz"), _members("stored/layout/graph.npz")


@_parser("stored/corpus.npz", *_labelled(_CORPUS))
def _corpus(data, folder):
    case = Case("", (Buffer("x", Role.IN, dtypes.BY_NAME["bf16"], (4,)), Scalar("scale", dtypes.F32)))
    supplied.from_file(_file(folder, "inputs.npz", _zipped(data, _CORPUS)), case)


@_parser("stored/layout/graph.npz", *_labelled(_GRAPH))
def _profiled_graph(data, folder):
    load_policy("hot_cold").order(graph_file.load(_file(folder, "graph.npz", _zipped(data, _GRAPH))))


@_parser("stored/layout/parameters.json")
def _policy_parameters(data, folder):
    with_parameters(load_policy(), _file(folder, "parameters.json", data))


_CAMPAIGN = re.sub(
    rb'"[A-Za-z0-9+/=]{999,}"', b'"AAEA"', gzip.decompress((DATA / "stored/campaign.json.gz").read_bytes())
)


@_parser("stored/hunt/report.json", "stored/evolve/report.json", _CAMPAIGN)
def _search_state(data, folder):
    if b'"identity"' in data:
        stored.parse_json(decode(data), Campaign(), 1, "campaign.json")
    elif b'"candidates"' in data:
        evolve_text.render(state.read(_file(folder, "report.json", data), Evolution()))
    else:
        hunt_text.render(state.read(_file(folder, "report.json", data), Hunt()), 5, folder)


@_parser("parsers/program.json")
def _program_declaration(data, folder):
    declared = declaration.read(_file(folder, "program.json", data))
    return declared.training, declared.testing


@_parser("parsers/callgrind.out")
def _callgrind(data, folder):
    callgrind.read(_file(folder, "callgrind.out", data), Path("program"))


@_parser("parsers/perf.data")
def _perf_data(data, folder):
    perf_data.read(_file(folder, "perf.data", data), DATA / "parsers/program.elf")


@_parser("parsers/program.elf")
def _elf(data, folder):
    perf_data.read(DATA / "parsers/perf.data", _file(folder, "program", data))


@_parser("stored/layout/cc_profile.txt", b"!f/g M=m.c\n!!0 2 1\n!!3\n# a comment\n")
def _propeller(data, folder):
    propeller.write(propeller.read(_file(folder, "clusters", data), folder / "clusters"), folder)


@_parser("parsers/reply.md", (DATA / "parsers/reply.md").read_bytes().partition(b"```\n")[2], _EDITS)
def _patch(data, folder):
    reply, source = data.decode(errors="replace"), (DATA / "api/reverse.cu").read_text()
    Focus.of([str(_file(folder, "focus.diff", data))]).among(["dot", "dynamic-slice"])
    patches.as_blocks(reply)
    change = patches.applied(reply, patches.edits_in(reply, "reverse.cu"), lambda name: source, {})
    patches.check_size("".join(patches.unified_diff(name, source, new) for name, new in change.files.items()), 40)


@_parser(
    "parsers/reply.md", _MODULES, b'{"tests": [{"sizes": {"n": 33}, "inputs": {"x": [0.5, -1e4, 0], "scale": 2}}]}'
)
def _model_reply(data, folder):
    reply = data.decode(errors="replace")
    with contextlib.suppress(*REFUSALS):
        for module in xla_proposals.in_reply(reply):
            xla_proposals.summary(module), xla_proposals.parsed(module)
    kernel = cuda_kernel(DATA / "api/reverse.cu", "racy", _REVERSE, grid=1, block=128, sizes={"n": 64})
    for proposal in replies.tests_in(reply):
        str(proposal), proposals.prepared(kernel, proposal, folder)

"""Runs a program under callgrind, which needs no hardware counters, and reads what it recorded."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from kernvet.layout.profile import Profile
from kernvet.layout.workload import Workload
from kernvet.spec.proto.layout_pb2 import Simulation
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, Undecided, Unsupported
from kernvet.support.workers import Crashed, tools

_NEEDED = ("--tool=callgrind", "--dump-instr=yes", "--collect-jumps=yes")
_OPTIONS = (
    *_NEEDED,
    *("--dump-line=no", "--skip-plt=no", "--separate-recs=1", "--demangle=no"),
    *("--quiet", "--vgdb=no", "--command-line-only=yes", "--read-inline-info=no"),
)
# Bytes, ways and bytes a line. They are fixed, or the counts would depend on the host's caches.
INSTRUCTION_CACHE = (32768, 8, 64)
_OTHER_CACHES = ("--cache-sim=yes", "--D1=32768,8,64", "--LL=1048576,16,64")
_PAGE = 4096
_TLB_ENTRIES = 64
_RECORD_AGAIN = f"Record it again with valgrind {' '.join(_NEEDED)} --demangle=no."
_NAME = re.compile(r"\((\d+)\) ?(.*)")
_OUT = "kernvet-callgrind.out"


def record(program: Path, workload: Workload, deadline: Deadline, cache: tuple[int, int, int] | None = None) -> Profile:
    options = [*_OPTIONS, *([f"--toggle-collect={workload.region}"] if workload.region else [])]
    if cache:
        options += [*_OTHER_CACHES, "--I1={},{},{}".format(*cache)]
    with workload.folder(program) as folder:
        _run_valgrind([*options, f"--callgrind-out-file={folder / _OUT}"], workload, folder, deadline)
        profile = read(folder / _OUT, program.resolve())
    profile.name = workload.name
    return profile


def simulate(program: Path, workload: Workload, deadline: Deadline) -> Simulation:
    profile = record(program, workload, deadline, INSTRUCTION_CACHE)
    # While all the pages fit, each misses once. Otherwise the TLB is simulated as a cache whose lines are pages.
    tlb_misses = len(profile.pages)
    if tlb_misses > _TLB_ENTRIES:
        tlb = _TLB_ENTRIES * _PAGE, _TLB_ENTRIES, _PAGE
        tlb_misses = count_misses(program, workload, tlb, deadline)
    return Simulation(
        instructions=profile.instructions,
        taken_branches=profile.taken_branches,
        instruction_cache_misses=profile.instruction_cache_misses,
        instruction_tlb_misses=tlb_misses,
    )


def count_misses(program: Path, workload: Workload, cache: tuple[int, int, int], deadline: Deadline) -> int:
    if workload.region:
        return record(program, workload, deadline, cache).instruction_cache_misses
    # Cachegrind is several times faster, but knows no regions.
    with workload.folder(program) as folder:
        options = ["--tool=cachegrind", "--quiet", "--vgdb=no", "--command-line-only=yes", *_OTHER_CACHES]
        options += ["--I1={},{},{}".format(*cache), f"--cachegrind-out-file={folder / _OUT}"]
        _run_valgrind(options, workload, folder, deadline)
        return int((folder / _OUT).read_text(errors="replace").rpartition("summary:")[2].split()[1])


def _run_valgrind(options: Sequence[str], workload: Workload, folder: Path, deadline: Deadline) -> None:
    valgrind = tools.find("valgrind")
    try:
        workload.start(folder, "the program", deadline.seconds_left, [str(valgrind), *options], _environment(valgrind))
    except Crashed as crash:
        if crash.signal == "SIGILL" or "unhandled instruction" in crash.stderr:
            remedy = "Valgrind has no AVX-512. Add -mno-avx512f to copts, or skip the layout test."
            raise Unsupported("valgrind cannot run one of the program's instructions", remedy=remedy) from None
        raise Undecided(f"under valgrind, {crash.message}", remedy=crash.remedy) from None


def _environment(valgrind: Path) -> dict[str, str]:
    """Valgrind remembers where it was installed, which is wrong once it has been copied to a sandbox or a worker."""
    library = valgrind.parent.parent / "libexec" / "valgrind"
    return {"VALGRIND_LIB": str(library)} if library.is_dir() else {}


def read(path: Path, program: Path) -> Profile:
    """Addresses are kept for the object that has the file name of `program`. Totals cover its libraries too."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as lines:
            return _Reader(path, program.name).read(lines)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", str(path), _RECORD_AGAIN) from None


class _Reader:
    def __init__(self, path: Path, program: str) -> None:
        self.path = path
        self.program = program
        self.profile = Profile(str(path))
        self.names: dict[tuple[str, str], str] = {}
        self.objects: set[str] = set()
        self.positions = ["line"]
        self.events: list[str] = []
        self.complete = False
        self.in_program = self.callee_in_program = False
        self.object = self.function = ""
        self.address = 0
        # A jump or call whose source is on the next line: is it a call, its count and its target.
        self.transfer: tuple[bool, int, int] | None = None

    def read(self, lines: Iterable[str]) -> Profile:
        for number, line in enumerate(lines, 1):
            try:
                self._line(line.strip())
            except (ValueError, IndexError, KeyError):
                raise InputError("this is not a callgrind profile", f"{self.path}:{number}", _RECORD_AGAIN) from None
        if not self.complete:
            raise self._error("the profile is empty or cut short, as when the program is killed")
        if self.profile.instructions and self.program not in self.objects:
            raise self._error(f"the profile is of another program: nothing in it is called {self.program}")
        return self.profile

    def _error(self, message: str) -> InputError:
        return InputError(message, str(self.path), _RECORD_AGAIN)

    def _line(self, line: str) -> None:
        if not line or line[0] == "#":
            return
        if line[0] in "0123456789+-*":
            self._costs(line.split())
        elif header := re.match(r"(\w+):(.*)", line):
            self._header(header[1], header[2].split())
        else:
            key, value = line.split("=", 1)
            self._setting(key, value)

    def _header(self, key: str, words: list[str]) -> None:
        if key == "positions":
            self.positions = words
            if words[0] != "instr":
                raise self._error("the profile has source lines but no addresses")
        elif key == "events":
            self.events = words
        elif key == "totals":
            self.complete = True

    def _setting(self, key: str, value: str) -> None:
        if key in ("ob", "cob"):
            name = Path(self._name("object", value)).name
            self.objects.add(name)
            # Valgrind gives the PLT to no object.
            self.callee_in_program = name == self.program or (key == "cob" and name == "???")
            if key == "ob":
                self.object, self.in_program = name, self.callee_in_program
        elif key in ("fn", "cfn", "jfn"):
            name = self._name("function", value)
            if key == "fn":
                self.function = name
        elif key in ("calls", "jump", "jcnd"):
            counts, target = value.split()[:2]
            self.transfer = key == "calls", int(counts.partition("/")[0]), self._position(target)

    def _name(self, table: str, text: str) -> str:
        """`(7) name` defines a number, which `(7)` then stands for."""
        if not (numbered := _NAME.fullmatch(text)):
            return text
        if numbered[2]:
            self.names[table, numbered[1]] = numbered[2]
        return self.names[table, numbered[1]]

    def _position(self, word: str) -> int:
        if word == "*":
            return self.address
        return int(word, 0) + (self.address if word[0] in "+-" else 0)

    def _costs(self, words: list[str]) -> None:
        self.address = self._position(words[0])
        profile = self.profile
        if self.transfer is not None:
            self._transfer(*self.transfer)
            return
        costs = dict(zip(self.events, words[len(self.positions) :], strict=False))
        executions = int(costs.get("Ir", 0))
        profile.instructions += executions
        profile.instruction_cache_misses += int(costs.get("I1mr", 0))
        if executions:
            profile.pages.add((self.object, self.address // _PAGE))
        if self.in_program and executions:
            profile.executions[self.address] += executions
            profile.seen_at.setdefault(self.function, self.address)

    def _transfer(self, is_call: bool, count: int, target: int) -> None:
        profile = self.profile
        if target == self.address and not is_call:
            # Each step of a `rep` instruction is recorded as a jump to itself.
            if self.in_program:
                profile.executions[target] -= count
        else:
            profile.taken_branches += count
            if self.in_program and (self.callee_in_program or not is_call):
                profile.transfers[self.address, target] += count
        self.transfer = None
        self.callee_in_program = self.in_program

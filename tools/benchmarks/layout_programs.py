"""Lays out SQLite and Lua, and compares the builds with BOLT's on a held-out workload.

SOURCES holds `sqlite/` (sqlite3.c, sqlite3.h and test/speedtest1.c of its source package) and
`lua/` (src/ of Lua 5.4's tarball).
"""

import argparse
import dataclasses
import json
import shutil
import statistics
import subprocess
import sys
from functools import cached_property
from pathlib import Path

from kernvet.layout import callgrind, graph_file, propeller, timing
from kernvet.layout.build import link
from kernvet.layout.policies import load_policy
from kernvet.layout.programs import compiling, tuning
from kernvet.layout.programs.declaration import Declaration
from kernvet.layout.programs.steps import Compiled
from kernvet.support.deadlines import Deadline
from kernvet.support.files import write_atomically
from kernvet.support.workers import scratch

SCRIPTS = Path(__file__).with_name("lua")
# Bytes, ways and bytes a line.
GEOMETRIES = [(16384, 4, 64), (32768, 8, 64), (65536, 4, 64)]
# Bytes put before the hot code. They are whole lines, since both tools align it, and move it against the C library.
OFFSETS = [0, 1344, 2752]
BOLT_OPTIONS = "-reorder-blocks=ext-tsp -reorder-functions=cdsort -split-functions -split-all-cold -split-eh -icf=safe"
# The first has the options that BOLT's README gives. The second also calls libraries without the PLT.
BOLTS = {"BOLT": BOLT_OPTIONS, "BOLT -plt": f"{BOLT_OPTIONS} -plt=hot"}
BUILDS = ["plain", *BOLTS, "within", "across", "tuned"]
NEVER = Deadline()


def declare(name, sources):
    if name == "sqlite":
        return Declaration(
            name,
            srcs=(str(sources / "sqlite/sqlite3.c"), str(sources / "sqlite/speedtest1.c")),
            defines=("SQLITE_THREADSAFE=0", "SQLITE_OMIT_LOAD_EXTENSION"),
            workloads=("--size 1 --verify",),
            held_out="--size 1 --verify --primarykey --pagesize 2048 --reprepare --utf16le",
            ignore=r" *\d+\.\d+s$",
        )
    return Declaration(
        name,
        srcs=tuple(str(path) for path in sorted(sources.glob("lua/*.c")) if path.name != "luac.c"),
        # Or hashes and pivots would change with addresses and the clock.
        defines=("luai_makeseed(L)=0", "l_randomizePivot()=0", "LUA_USE_POSIX"),
        workloads=("orders.lua 600",),
        held_out="logs.lua 3000",
        data={path.name: str(path) for path in SCRIPTS.glob("*.lua")},
    )


@dataclasses.dataclass
class Benchmark:
    """One program at one level. Each step leaves its result in `folder`, and is not taken twice."""

    declared: Declaration
    folder: Path
    options: argparse.Namespace

    @cached_property
    def compiled(self):
        kept, scratch = self.folder / "compiled", self.folder / "scratch"
        if not (kept / "target.json").exists():
            built = Compiled.from_sources(self.declared, scratch, NEVER)
            compiling.save(built.target, built.plain, kept)
        return Compiled.from_folder(self.declared, kept, scratch, NEVER)

    @cached_property
    def graph(self):
        if not (self.folder / "graph").exists():
            graph_file.save(self.compiled.profile(), self.folder / "graph")
        return graph_file.load(self.folder / "graph")

    def remembered(self, name, produce):
        path = self.folder / f"{name}.json"
        if not path.exists():
            write_atomically(path, json.dumps(produce()))
        return json.loads(path.read_text())

    def programs(self, build):
        """At each offset."""
        make = self.bolted if build in BOLTS else self.shifted
        return [self.folder / path for path in self.remembered(f"{build} programs", lambda: make(build))]

    def tuned(self):
        bench, policy = tuning.Bench(self.compiled, self.graph), load_policy()
        winner, notes = tuning.tune(bench, policy, self.options.trials, 0, self.folder / "trials")
        print(*notes, sep="\n", file=sys.stderr)
        return {name: value for name, value in winner.values.items() if value != policy.values[name]}

    def shifted(self, build):
        built = self.compiled.scratch / "old"
        if build != "plain":
            values = (
                self.remembered("tuned", self.tuned)
                if build == "tuned"
                else {"across_functions": int(build == "across")}
            )
            built = self.compiled.relink(load_policy().using(**values).order(self.graph)).path.parent
        return [self.relinked(built, f"{build} {offset}", offset) for offset in OFFSETS]

    def relinked(self, built, name, padding=0, flags=()):
        """The objects in the folder `built`, linked again after some bytes of padding."""
        folder, order, target = self.folder / name, built / propeller.SYMBOLS, self.compiled.target
        write_atomically(folder / "pad.s", f'.section .text.pad,"axR",@progbits\npad: .fill {padding},1,0xcc\n')
        write_atomically(folder / "order", "pad\n" + (order.read_text() if order.exists() else ""))
        code = [folder / "pad.s", *(built / f"module{number}.o" for number in range(len(target.modules)))]
        link(target.name, code, target.objects, [*target.link_flags, *flags], folder / "order", folder, NEVER)
        return f"{name}/program"

    def bolted(self, build):
        """Profiled by BOLT's own instrumentation, on the same workload."""
        self.relinked(self.compiled.scratch / "old", build, flags=["-Wl,--emit-relocs"])
        folder = self.folder / build

        def run(*options):
            command = [self.options.bolt, "program", "-no-threads", *options]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)

        run("-instrument", f"-instrumentation-file={folder / 'counts'}", "-o", "instrumented")
        self.compiled.runner.outputs(folder / "instrumented", self.declared.training[0])
        options = ["-data=counts", *BOLTS[build].split()]
        run(*options, "-generate-function-order=functions", "-o", "at0")
        first = (folder / "functions").read_text().split()[0]
        for offset in OFFSETS[1:]:
            run(*options, f"-pad-funcs-before={first}:{offset}", "-o", f"at{offset}")
        return [f"{build}/at{offset}" for offset in OFFSETS]

    def simulated(self, build):
        def simulate():
            programs, workload = self.programs(build), self.declared.testing
            for program in programs:
                self.compiled.runner.compare(self.compiled.plain, program, workload)
            misses = [
                [callgrind.count_misses(each, workload, cache, NEVER) for each in programs] for cache in GEOMETRIES
            ]
            counts = callgrind.simulate(programs[0], workload, NEVER)
            return {"misses": misses, "taken": counts.taken_branches, "tlb": counts.instruction_tlb_misses}

        return self.remembered(f"{build} simulated", simulate)

    def timed(self, build):
        def time():
            # The offset moves the time by more than an interval's width, so the middle result stands for all.
            pairs = zip(self.programs("BOLT"), self.programs(build), strict=True)
            results = [timing.compare(*pair, self.declared.testing, NEVER) for pair in pairs]
            found = sorted(results, key=lambda result: result.gain)[len(results) // 2]
            return f"{-found.gain:+.1%} ({-found.gain_high:+.1%} to {-found.gain_low:+.1%})"

        return self.remembered(f"{build} timed", time)

    def row(self, name):
        # Where tuning changed nothing, the two builds are one.
        build = "across" if name == "tuned" and not self.remembered("tuned", self.tuned) else name
        ours = self.simulated(build)
        cells = [name, *(f"{statistics.median(row) / 1000:,.0f} k" for row in ours["misses"])]
        for bolt in BOLTS:
            rows = zip(ours["misses"], self.simulated(bolt)["misses"], strict=True)
            ratios = [misses / statistics.median(theirs) - 1 for row, theirs in rows for misses in row]
            cells.append("" if bolt == build else f"{statistics.median(ratios):+.1%}")
        cells += [f"{ours['tlb']:,}", f"{ours['taken'] / 1e6:.1f} M"]
        cells.append("" if self.options.untimed or build in BOLTS else self.timed(build))
        return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, metavar="SOURCES")
    parser.add_argument("--bolt", default=shutil.which("llvm-bolt-22") or "llvm-bolt", help="llvm-bolt's path")
    parser.add_argument("--state", type=Path, metavar="DIR", help="keeps what is done, for a later run to go on from")
    parser.add_argument("--programs", nargs="+", choices=["sqlite", "lua"], default=["sqlite", "lua"])
    parser.add_argument("--levels", nargs="+", choices=["O2", "PGO"], default=["O2", "PGO"])
    parser.add_argument("--builds", nargs="+", choices=BUILDS, default=BUILDS)
    parser.add_argument("--trials", type=int, default=6, help="of tuning")
    parser.add_argument("--untimed", action="store_true", help="on a busy machine")
    options = parser.parse_args()
    state = (options.state or scratch.new_folder()).absolute()
    heads = [*(f"{size >> 10} KiB" for size, _, _ in GEOMETRIES), *(f"Against {bolt}" for bolt in BOLTS)]
    for name in options.programs:
        for level in options.levels:
            declared = dataclasses.replace(declare(name, options.sources.absolute()), pgo=level == "PGO")
            benchmark = Benchmark(declared, state / f"{name}-{level}", options)
            print(f"\n| {name}, {level} | {' | '.join(heads)} | TLB misses | Taken branches | CPU time against BOLT |")
            for build in options.builds:
                print(benchmark.row(build), flush=True)


if __name__ == "__main__":
    main()

"""Lays out SQLite and Lua, and compares the builds with BOLT's on a held-out workload.

SOURCES holds `sqlite/` (sqlite3.c, sqlite3.h and test/speedtest1.c of its source package) and
`lua/` (src/ of Lua 5.4's tarball).
"""

import argparse
import dataclasses
import shutil
import statistics
import subprocess
from pathlib import Path

from kernvet.layout import callgrind, propeller, timing
from kernvet.layout.build import link
from kernvet.layout.policies import load_policy
from kernvet.layout.programs import tuning
from kernvet.layout.programs.declaration import Declaration
from kernvet.layout.programs.steps import Compiled, scratch_folder
from kernvet.spec.settings import Deadline

SCRIPTS = Path(__file__).with_name("lua")
# Bytes, ways and bytes a line.
GEOMETRIES = [(16384, 4, 64), (32768, 8, 64), (65536, 4, 64)]
# Bytes put before the hot code. They move it within its lines, and against the C library.
OFFSETS = [0, 1360, 2720]
BOLT_OPTIONS = "-reorder-blocks=ext-tsp -reorder-functions=cdsort -split-functions -split-all-cold -split-eh -icf=safe"
NEVER = Deadline()


def declare(name, sources):
    if name == "sqlite":
        return Declaration(
            name,
            srcs=(str(sources / "sqlite/sqlite3.c"), str(sources / "sqlite/speedtest1.c")),
            defines=("SQLITE_THREADSAFE=0", "SQLITE_OMIT_LOAD_EXTENSION"),
            workloads=("--size 1 --verify",),
            held_out="--size 2 --verify --primarykey --pagesize 2048",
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


def relinked(compiled, built, folder, padding=0, flags=()):
    """The objects in the folder `built`, linked again after some bytes of padding."""
    folder.mkdir(parents=True)
    (folder / "pad.s").write_text(f'.section .text.pad,"axR",@progbits\npad: .fill {padding},1,0xcc\n')
    order = built / propeller.SYMBOLS
    (folder / "order").write_text("pad\n" + (order.read_text() if order.exists() else ""))
    code, target = [folder / "pad.s", *sorted(built.glob("module*.o"))], compiled.target
    return link(target.name, code, target.objects, [*target.link_flags, *flags], folder / "order", folder, NEVER)


def shifted(compiled, built, name):
    return [relinked(compiled, built, compiled.scratch / f"{name} {offset}", offset) for offset in OFFSETS]


def bolted(compiled, bolt):
    """Profiled by BOLT's own instrumentation, on the same workload."""
    folder = compiled.scratch / "bolt"
    original = relinked(compiled, compiled.scratch / "old", folder, flags=["-Wl,--emit-relocs"])

    def run(*options):
        subprocess.run([bolt, original, "-no-threads", *options], cwd=folder, check=True, capture_output=True)

    run("-instrument", f"-instrumentation-file={folder / 'counts'}", "-o", "instrumented")
    compiled.runner.outputs(folder / "instrumented", compiled.declared.training[0])
    options = ["-data=counts", *BOLT_OPTIONS.split()]
    run(*options, "-generate-function-order=functions", "-o", "at0")
    first = (folder / "functions").read_text().split()[0]
    for offset in OFFSETS[1:]:
        run(*options, f"-pad-funcs-before={first}:{offset}", "-o", f"at{offset}")
    return [folder / f"at{offset}" for offset in OFFSETS]


def builds_of(compiled, options):
    graph, policy = compiled.profile(), load_policy("interprocedural")
    policies = {"within": load_policy("cdsort"), "across": policy}
    if options.trials:
        policies["tuned"], notes = tuning.tune(tuning.Bench(compiled, graph), policy, options.trials, 0, None)
        print(*notes, dict(policies["tuned"].values), sep="\n")
    builds = {"plain": shifted(compiled, compiled.scratch / "old", "plain")}
    for name, chosen in policies.items():
        builds[name] = shifted(compiled, compiled.relink(chosen.order(graph)).path.parent, name)
    return builds | {"BOLT": bolted(compiled, options.bolt)}


def compare(compiled, builds, is_timed):
    workload, misses = compiled.declared.testing, {}
    sizes = " | ".join(f"{size >> 10} KiB" for size, _, _ in GEOMETRIES)
    print(f"| Build | {sizes} | Median against BOLT | Taken branches | CPU time against BOLT |")
    for name in reversed(builds):
        programs = builds[name]
        for program in programs:
            compiled.runner.compare(compiled.plain, program, workload)
        misses[name] = [
            [callgrind.count_misses(each, workload, cache, NEVER) for each in programs] for cache in GEOMETRIES
        ]
        ratios = [
            ours / statistics.median(theirs) - 1
            for row, theirs in zip(misses[name], misses["BOLT"], strict=True)
            for ours in row
        ]
        cells = [name, *(f"{statistics.median(row) / 1000:,.0f} k" for row in misses[name])]
        cells.append(f"{statistics.median(ratios):+.1%}")
        cells.append(f"{callgrind.record(programs[0], workload, NEVER).taken_branches / 1e6:.2f} M")
        if is_timed and name != "BOLT":
            found = timing.compare(builds["BOLT"][0], programs[0], workload, NEVER)
            cells.append(f"{-found.gain:+.1%} ({-found.gain_high:+.1%} to {-found.gain_low:+.1%})")
        print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, metavar="SOURCES")
    parser.add_argument("--bolt", default=shutil.which("llvm-bolt-22") or "llvm-bolt", help="llvm-bolt's path")
    parser.add_argument("--programs", nargs="+", choices=["sqlite", "lua"], default=["sqlite", "lua"])
    parser.add_argument("--levels", nargs="+", choices=["O2", "PGO"], default=["O2", "PGO"])
    parser.add_argument("--trials", type=int, default=20, help="of tuning; 0 leaves that build out")
    parser.add_argument("--untimed", action="store_true", help="on a busy machine")
    options = parser.parse_args()
    for name in options.programs:
        for level in options.levels:
            print(f"\n{name}, {level}", flush=True)
            declared = dataclasses.replace(declare(name, options.sources.absolute()), pgo=level == "PGO")
            with scratch_folder() as scratch:
                compiled = Compiled.from_sources(declared, scratch, NEVER)
                compare(compiled, builds_of(compiled, options), not options.untimed)


if __name__ == "__main__":
    main()

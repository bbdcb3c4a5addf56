"""Fuzzes kernvet's parsers, each in a process of its own, for a traceback or a hang.

With atheris installed, coverage guides the search. Without it, the same damage is done to the seeds blindly.
"""

import argparse
import functools
import gc
import hashlib
import importlib.util
import json
import multiprocessing
import os
import random
import resource
import sys
import time
import traceback
import types
import warnings
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "py" / "tests"))

import kernvet  # noqa: E402
from kernvet.support.files import write_atomically  # noqa: E402
from kernvet.support.workers import scratch  # noqa: E402
from support import damage  # noqa: E402
from support.parsers import PARSERS, Hang, attempt  # noqa: E402

PACKAGE = str(Path(kernvet.__file__).parent)
LONGEST_INPUT, PUMPED_BYTES = 16_000, 60_000
SHARE_OF_TIME_PUMPED = 0.25
SPARE_MEMORY = 1 << 30
SECONDS_BETWEEN_SAVES = 10


class Campaign:
    """Of one parser. Its folder holds `corpus/`, `failures/` with one input for each place that failed, and a log."""

    def __init__(self, name: str, options: argparse.Namespace, work: Path) -> None:
        self.parser, self.options, self.work, self.folder = PARSERS[name], options, work, options.out / name
        self.parent = os.getpid()
        self.saved_at, self.pumping_seconds = 0.0, 0.0
        self.tally = {"cpu_seconds": 0, "inputs": 0, "accepted": 0, "failures": {}}
        # Only a clean run goes on. After a failure, the time counts from nothing.
        if (earlier := result_in(self.folder)) and not earlier["failures"]:
            self.tally = earlier
        self.rng = random.Random(options.seed + self.tally["inputs"])

    def run(self) -> None:
        (self.folder / "corpus").mkdir(parents=True, exist_ok=True)
        os.dup2(os.open(self.folder / "log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), sys.stderr.fileno())
        warnings.simplefilter("ignore")
        files = self.files_reached()
        limit = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + SPARE_MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        for file in sorted(self.folder.glob("failures/*.input")):
            data = file.read_bytes()
            file.unlink(), file.with_suffix(".txt").unlink(missing_ok=True)
            self.judge(data)
        if importlib.util.find_spec("atheris"):
            self.guided(files)
        while True:
            self.step(damage.damaged(self.rng.choice(self.parser.seeds), self.parser.seeds, self.rng))

    def files_reached(self) -> set[str]:
        files = set()
        sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
        for seed in self.parser.seeds:
            attempt(self.parser, seed, self.work, cpu_seconds=600)
        sys.setprofile(None)
        return {file for file in files if file.startswith(PACKAGE)}

    def guided(self, files: set[str]) -> None:
        import atheris

        for each in gc.get_objects():
            if type(each) is types.FunctionType and each.__code__.co_filename in files:
                # Atheris never frees the result of a comparison that it traces, and ours may be whole arrays.
                each.__code__ = atheris.patch_code(each.__code__, trace_dataflow=False)
        for seed in self.parser.seeds:
            (self.folder / "corpus" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)

        valid = list(self.parser.seeds)

        # Once for each member of the corpus. Anything kept for each input would use up the parser's memory.
        @functools.cache
        def is_valid(data: bytes) -> bool:
            if accepted := self.judge(data):
                valid.append(data)
            return accepted

        def mutate(data: bytes, most: int, _: int) -> bytes:
            # Most of the corpus is refused early on, and more damage to it reaches nothing new.
            if not is_valid(data) and self.rng.random() < 0.8:
                data = self.rng.choice(valid)
            if self.rng.random() < 0.2:
                return atheris.Mutate(data, most)
            return damage.damaged(data, self.parser.seeds, self.rng)[:most]

        # Our own limits count CPU time, which means the same on a busy machine.
        flags = [f"-max_len={LONGEST_INPUT}", "-len_control=0", "-timeout=100000", "-rss_limit_mb=0", "-mutate_depth=1"]
        flags += [f"-seed={self.rng.randrange(1, 1 << 31)}", f"-artifact_prefix={self.folder}/"]
        flags.append("-report_slow_units=100000")
        atheris.Setup(["fuzz", str(self.folder / "corpus"), *flags], self.step, custom_mutator=mutate)
        atheris.Fuzz()

    def step(self, data: bytes) -> None:
        self.saved_at = self.saved_at or time.process_time()
        if os.getppid() != self.parent:
            os._exit(1)
        self.judge(data)
        if self.pumping_seconds < SHARE_OF_TIME_PUMPED * (before := time.process_time()):
            self.judge(damage.pumped(self.rng.choice((data, *self.parser.seeds)), self.rng, PUMPED_BYTES))
            self.pumping_seconds += time.process_time() - before
        unsaved = time.process_time() - self.saved_at
        is_done = self.tally["cpu_seconds"] + unsaved >= self.options.seconds
        if is_done or unsaved >= SECONDS_BETWEEN_SAVES:
            self.saved_at += unsaved
            self.tally["cpu_seconds"] += unsaved
            write_atomically(self.folder / "result.json", json.dumps(self.tally))
        if is_done:
            os._exit(0)  # libFuzzer has no other way out.

    def judge(self, data: bytes) -> bool:
        """Whether it was accepted."""
        self.tally["inputs"] += 1
        try:
            if attempt(self.parser, data, self.work, self.options.input_seconds):
                self.tally["accepted"] += 1
                return True
        except (Exception, Hang) as error:
            cause = error.__cause__ or error
            frames = [each for each in traceback.extract_tb(cause.__traceback__) if each.filename.startswith(PACKAGE)]
            where = f"{Path(frames[-1].filename).stem}.{frames[-1].name.strip('<>')}" if frames else "reader"
            file = self.folder / "failures" / f"{type(cause).__name__}-{where}.input"
            self.tally["failures"][file.stem] = self.tally["failures"].get(file.stem, 0) + 1
            if not file.exists() or len(data) < file.stat().st_size:
                write_atomically(file, data)
                write_atomically(file.with_suffix(".txt"), "".join(traceback.format_exception(cause, limit=-12)))
        return False


def result_in(folder: Path) -> dict:
    path = folder / "result.json"
    return json.loads(path.read_text()) if path.exists() else {}


def main() -> int:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("parsers", nargs="*", metavar="PARSER", help=f"by default all: {', '.join(PARSERS)}")
    flags.add_argument("--seconds", type=float, default=60, help="of CPU time for each parser, earlier runs included")
    flags.add_argument("--input-seconds", type=float, default=10, help="the CPU time after which an input is a hang")
    flags.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="parsers at once")
    flags.add_argument("--seed", type=int, default=0)
    flags.add_argument("--out", type=Path, required=True, help="keeps corpora and failures, for the next run to go on")
    options = flags.parse_args()
    options.out = Path(os.environ.get("BUILD_WORKING_DIRECTORY", ""), options.out).absolute()
    if unknown := set(options.parsers) - PARSERS.keys():
        flags.error(f"there is no parser {', '.join(unknown)}")
    print("| Parser | CPU-seconds | Inputs | Accepted | Failures |\n|---|---|---|---|---|", flush=True)
    names = options.parsers or list(PARSERS)
    rounds = [names[start : start + options.jobs] for start in range(0, len(names), options.jobs)]
    return int(sum(run_together(each, options) for each in rounds) > 0)


def run_together(names: list[str], options: argparse.Namespace) -> int:
    """Gives the number of parsers that failed."""
    failed, processes = 0, {}
    for name in names:
        campaign = Campaign(name, options, scratch.new_folder())
        processes[name] = multiprocessing.get_context("fork").Process(target=campaign.run, daemon=True)
        processes[name].start()
    for name, process in processes.items():
        process.join()
        result = result_in(options.out / name)
        row = [f"{result.get(key, 0):,.0f}" for key in ("cpu_seconds", "inputs", "accepted")]
        failures = ", ".join(result.get("failures", ()))
        if process.exitcode:
            (options.out / name / "result.json").unlink(missing_ok=True)
            failures = f"the process died: see {options.out / name / 'log'}"
        print(f"| {' | '.join([name, *row, failures or 'none'])} |", flush=True)
        failed += bool(failures)
    return failed


if __name__ == "__main__":
    sys.exit(main())

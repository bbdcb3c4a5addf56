"""Runs in the sandbox: builds and tests a copy of XLA's source."""

import json
import math
import shutil
import tempfile
from pathlib import Path

from kernvet.support import budget
from kernvet.support.deadlines import Deadline
from kernvet.support.text import abridged
from kernvet.support.workers import TimedOut, run_tool

_COPY, _PATCHED = Path("tree").absolute(), Path("patched.json").absolute()
_DRAWS = 3
_LAST_WORDS = 400


def build(tree: str, files: dict[str, str], command: str) -> str:
    """Why it failed, or nothing. The copy is kept, so that later builds are incremental."""
    if not _PATCHED.exists():
        shutil.copytree(
            tree, _COPY, symlinks=True, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git", "bazel-*")
        )
    for name in json.loads(_PATCHED.read_text()) if _PATCHED.exists() else ():
        shutil.copyfile(Path(tree, name), _COPY / name)
    _PATCHED.write_text(json.dumps(list(files)))
    for name, text in files.items():
        (_COPY / name).write_bytes(text.encode(errors="surrogateescape"))
    return _failure(command, {}, math.inf)


def test(command: str, folder: str, seconds: float) -> str:
    """Why it failed, or nothing."""
    return _failure(command, {"KERNVET_FINDING": folder}, seconds)


def further_tests(text: str, workaround: str) -> list[str]:
    """Folders like a finding's, for a module on new inputs.

    Only those count on which the installed XLA is right with the workaround, since the rest show some other fault.
    """
    from kernvet.compilers import xla_inputs
    from kernvet.compilers.isolation import folder
    from kernvet.compilers.isolation.example import Example, portable
    from kernvet.compilers.isolation.tracing import Trace
    from kernvet.fuzz.inputs import InputSource
    from kernvet.fuzz.trial import Trial
    from kernvet.hunt.xla.proposals import parsed
    from kernvet.spec.proto.finding_pb2 import Finding
    from kernvet.support.files import write_atomically

    program, folders = portable(parsed(text)), []
    trial, source = Trial(program, None, Deadline.after(budget.TOOL_SECONDS)), InputSource(program, seed=1)
    for number, distribution in enumerate(xla_inputs.FOR_A_MODULE[:_DRAWS]):
        inputs = source.draw(distribution, number)
        judgement = None if inputs is None else trial.check(inputs, workaround)
        if inputs is not None and judgement and not judgement.findings and not judgement.warnings:
            example = Example(program.module, program.arrays(inputs))
            folders.append(tempfile.mkdtemp())
            trace = Trace(example, Finding(buffer=program.output_names[0]), is_minimal=False, variant="", is_race=False)
            for name, content in folder.files_for(trace).items():
                write_atomically(Path(folders[-1], name), content)
    return folders


def _failure(command: str, environment: dict[str, str], seconds: float) -> str:
    try:
        done = run_tool(["/bin/sh", "-c", command], seconds, cwd=_COPY, env=environment)
    except TimedOut as error:
        return error.message
    words = abridged((done.stdout + done.stderr)[-_LAST_WORDS:], _LAST_WORDS)
    return (words or f"exit status {done.returncode}") if done.returncode else ""

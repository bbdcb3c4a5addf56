"""A failure as a folder that replays from anywhere."""

import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

from google.protobuf import json_format

from kernvet import executors, frontends
from kernvet.executors import targets
from kernvet.frontends import supplied
from kernvet.frontends.program import Program
from kernvet.fuzz import snapshot
from kernvet.fuzz.random_outputs import Sampling
from kernvet.fuzz.tally import Tally
from kernvet.fuzz.trial import Trial
from kernvet.spec.case import Sizes
from kernvet.spec.dtypes import Array
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.proto.reproducer_pb2 import Reproducer, Size
from kernvet.spec.serialize import from_spec
from kernvet.spec.settings import Settings
from kernvet.spec.sizes import case_at, cases
from kernvet.support.errors import InputError
from kernvet.support.files import move_to_free_name, write_atomically
from kernvet.support.stored import parse_json
from kernvet.support.text import read_source, shown

FORMAT_VERSION = 1
_MANIFEST = "reproducer.json"
_SOURCES = "sources"
# A race inside XLA does not show in every run.
_REPEATS_ON_XLA = 8


def save(out_dir: Path | None, program: Program, inputs: Mapping[str, Array], finding: Finding) -> None:
    """Sets `finding.reproducer`. With no folder, nothing is saved."""
    if out_dir is None:
        return
    draft = out_dir / f".{uuid.uuid4().hex}.draft"
    try:
        write_atomically(draft / supplied.INPUTS_FILE, supplied.to_npz(inputs))
        kernel, sizes = program.kernel, program.case.sizes
        manifest = Reproducer(
            format_version=FORMAT_VERSION,
            kernel=snapshot.copy_kernel(kernel, sizes, draft / _SOURCES),
            sizes=[_size(name, value) for name, value in sizes.items() if name not in kernel.let],
            finding=finding,
            target=targets.current().name if targets.current().is_absent else "",
        )
        write_atomically(
            draft / _MANIFEST, json_format.MessageToJson(manifest, preserving_proto_field_name=True) + "\n"
        )
        finding.reproducer = str(move_to_free_name(draft, out_dir / finding.kind))
    except OSError as error:
        raise InputError(
            f"cannot save a reproducer: {error.strerror}", shown(out_dir), "Choose another folder."
        ) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _size(name: str, value: int | float | str) -> Size:
    if isinstance(value, str):
        return Size(name=name, word=value)
    return Size(name=name, real=value) if isinstance(value, float) else Size(name=name, integer=int(value))


def replay(directory: Path, settings: Settings) -> tuple[Kernel, CaseResult]:
    """Runs the saved inputs through the saved sources, under each compiler variant until one fails."""
    directory = Path(directory)
    path = directory / _MANIFEST
    if not path.is_file():
        remedy = "Give the folder that a finding names after `replay:`."
        raise InputError(f"not a reproducer: there is no {_MANIFEST} in it", shown(directory), remedy)
    manifest = parse_json(read_source(path), Reproducer(), FORMAT_VERSION, shown(path))
    kernel = from_spec(manifest.kernel, directory / _SOURCES)
    sizes = {size.name: getattr(size, size.WhichOneof("value") or "integer") for size in manifest.sizes}
    if not kernel.jaxlib:
        return kernel, _rerun(kernel, sizes, manifest.target, directory, settings)
    from kernvet.frontends.jax import worker as jax_worker

    with jax_worker.release(kernel.jaxlib[0]):
        return kernel, _rerun(kernel, sizes, manifest.target, directory, settings)


def _rerun(kernel: Kernel, sizes: Sizes, target: str, directory: Path, settings: Settings) -> CaseResult:
    absent = targets.BY_NAME.get(target) if settings.executor == "x86" else None
    with (
        targets.in_force(absent) if absent and absent.is_absent else executors.on(settings.executor, settings.deadline)
    ):
        program = frontends.load(kernel, cases(kernel)[0] if kernel.args is None else case_at(kernel, sizes))
        inputs = supplied.from_file(directory, program.case)
        if inputs is None or len(inputs) != len(program.case.inputs):
            remedy = "Restore the folder, or run the test again for a new one."
            raise InputError("the saved inputs do not fit the saved kernel", shown(directory), remedy)
        return _replayed(program, inputs, settings)


def _replayed(program: Program, inputs: Mapping[str, Array], settings: Settings) -> CaseResult:
    reference = frontends.load_reference(program)
    is_random = reference is not None and reference.is_random(inputs, settings.deadline)
    trial = Trial(program, None if is_random else reference, settings.deadline, settings.executor)
    tally = Tally(trial)
    for variant in (*[""] * (_REPEATS_ON_XLA if trial.runs_on_xla else 1), *executors.variants(program)[1:]):
        judgement = trial.check(inputs, variant)
        tally.count(judgement, "saved", variant, vouches=True)
        tally.findings += judgement.findings
        if tally.findings:
            break
    result = tally.result()
    if reference and is_random and not result.findings:
        Sampling(trial, reference, inputs, settings.seed).add_to(result)
    return result

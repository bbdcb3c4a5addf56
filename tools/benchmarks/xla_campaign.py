"""A campaign of generated programs, after which StableHLO's interpreter gives a second opinion on each cause."""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

import kernvet
from kernvet import hlo, workers
from kernvet.hlo import building, printer
from kernvet.hlo.shapes import ArrayShape

WIDEST = {"f": "f64", "b": "f64", "c": "c128", "s": "s64", "p": "s64", "u": "u64"}


def agrees(folder: Path) -> bool:
    """Whether it gives the result that kernvet expects. It aborts on what it lacks, so this runs in a worker."""
    from jax.interpreters import mlir
    from jaxlib import _hlo, _jax
    from jaxlib.mlir import ir, passmanager
    from jaxlib.mlir.dialects import stablehlo

    about, stored = json.loads((folder / "small.json").read_text()), np.load(folder / "small.npz")
    entry = hlo.parse((folder / "small.hlo").read_text(), "small.hlo").entry
    output = list(building.arrays_of(entry.root))[about["output"]]
    root = building.make("widened", "convert", [output], ArrayShape(WIDEST[output.array.element[0]], output.array.dims))
    text = printer.portable_text(building.module("m", building.computation("main", entry.parameters, root)))
    inputs = [
        np.frombuffer(stored[f"in{number}"].tobytes(), dtype).reshape(shape)
        for number, (dtype, shape) in enumerate(about["inputs"])
    ]
    with mlir.make_ir_context(), ir.Location.unknown():
        proto = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
        module = ir.Module.parse(_jax.mlir.hlo_to_stablehlo(proto))
        stablehlo.register_stablehlo_passes()
        passes = "builtin.module(func.func(chlo-legalize-to-stablehlo,stablehlo-legalize-deprecated-ops))"
        passmanager.PassManager.parse(passes).run(module.operation)
        got = np.array(stablehlo.eval_module(module, list(map(mlir.ir_attribute, inputs)))[0])
    got = np.stack([got.real, got.imag], -1) if got.dtype.kind == "c" else got
    expected, radius = stored["expected"], stored["radius"]
    with np.errstate(all="ignore"):
        near = (radius > 0) & (np.abs(got.astype(float) - expected.astype(float)) <= radius)
    return bool(np.all((got == expected) | near | np.isinf(radius) | (got != got) & (expected != expected)))


def second_opinion(folder: Path, kind: str, worker: workers.Worker) -> str:
    if workers.run_tool([sys.executable, folder / "reproduce.py"], 300).returncode == 0:
        return "NOT REPRODUCED"
    if kind == "crash":
        return "crashes"
    try:
        return "confirmed" if worker.call("xla_campaign:agrees", folder, seconds=120) else "FALSE"
    except (kernvet.KernvetError, RuntimeError):
        return "no second opinion"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a campaign that is there is resumed")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    report = kernvet.xla_fuzz_test(**vars(options), resume=True)
    (case,) = report.cases
    print(*case.fuzzing.notes, sep="\n")
    sys.path.append(str(Path(__file__).parent))
    with workers.Worker({"JAX_ENABLE_X64": "1", "JAX_PLATFORMS": "cpu"}) as worker:
        for finding, found in zip(case.findings, case.fuzzing.isolations, strict=False):
            has_script = Path(finding.reproducer, "reproduce.py").exists()
            opinion = second_opinion(Path(finding.reproducer), finding.kind, worker) if has_script else "hangs"
            print(f"{found.cause:50} {found.programs:5} programs  {opinion:18} {finding.reproducer}", flush=True)


if __name__ == "__main__":
    main()

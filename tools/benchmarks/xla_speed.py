"""Three figures, in CPU time: the interpreter against StableHLO's, batches against a plain loop, and growth."""

import argparse
import os
import random
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from kernvet import hlo
from kernvet.compilers import screening
from kernvet.compilers.isolation.example import Example, named
from kernvet.compilers.programs import batch, feedback
from kernvet.compilers.programs.choices import Choices
from kernvet.compilers.programs.templates import TEMPLATES, generate
from kernvet.executors import xla
from kernvet.frontends.jax import worker as jax_worker
from kernvet.spec.proto.fuzzing_pb2 import Campaign
from kernvet.support.deadlines import Deadline

SUM = "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
MODULES = {
    "dot": "x = f32[32,32] parameter(0)  r = f32[32,32] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
    "softmax": """x = f32[32,128] parameter(0)  e = f32[32,128] exponential(x)  z = f32[] constant(0)
        s = f32[32] reduce(e, z), dimensions={1}, to_apply=sum  b = f32[32,128] broadcast(s), dimensions={0}
        r = f32[32,128] divide(e, b)""",
    "convolution": """x = f32[1,12,12,4] parameter(0)  k = f32[3,3,4,4] parameter(1)
        r = f32[1,10,10,4] convolution(x, k), window={size=3x3}, dim_labels=b01f_01io->b01f""",
    "pooling": """x = f32[8,32,32] parameter(0)  z = f32[] constant(0)
        r = f32[8,16,16] reduce-window(x, z), window={size=1x2x2 stride=1x2x2}, to_apply=sum""",
    "element-wise": """x = f32[128,128] parameter(0)  t = f32[128,128] transpose(x), dimensions={1,0}
        m = f32[128,128] multiply(x, t)  r = f32[128,128] tanh(m)""",
}


def interpreters() -> None:
    from jax.interpreters import mlir
    from jaxlib import _hlo, _jax
    from jaxlib.mlir import ir, passmanager
    from jaxlib.mlir.dialects import stablehlo

    ratios = []
    for name, body in MODULES.items():
        text = f"HloModule m\n{SUM}\nENTRY main {{ {body} }}"
        module, rng = hlo.parse(text, name), np.random.default_rng(0)
        arrays = [rng.standard_normal(each.array.dims, np.float32) for each in module.entry.parameters]
        Example(module, arrays).values([module.entry.root], Deadline())
        started = time.process_time()
        for _ in range(20):
            (ours,) = Example(module, arrays).values([module.entry.root], Deadline())
        our_time = (time.process_time() - started) / 20
        proto = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
        with mlir.make_ir_context(), ir.Location.unknown():
            theirs, given = ir.Module.parse(_jax.mlir.hlo_to_stablehlo(proto)), list(map(mlir.ir_attribute, arrays))
            stablehlo.register_stablehlo_passes()
            passes = passmanager.PassManager.parse("builtin.module(func.func(stablehlo-legalize-deprecated-ops))")
            passes.run(theirs.operation)
            started = time.process_time()
            (result,) = stablehlo.eval_module(theirs, given)
            their_time = time.process_time() - started
            np.testing.assert_allclose(ours, np.array(result), rtol=1e-3, atol=1e-4)
        ratios.append(their_time / our_time)
        print(f"  {name:14} ours {1000 * our_time:6.2f} ms, eval_module {1000 * their_time:7.1f} ms: {ratios[-1]:.0f}x")
    print(f"interpreter: {statistics.geometric_mean(ratios):.0f}x in the geometric mean, {min(ratios):.0f}x at least")


def cpu() -> float:
    return time.process_time() + jax_worker.run("time:process_time", seconds=60)


def one_at_a_time(recipes: list) -> None:
    """The same programs, inputs and comparison, with a compilation for each."""
    for recipe in recipes:
        module = generate(TEMPLATES[recipe.template], Choices(recipe.seed, recipe.choices))
        subject = screening.subject_of(module, recipe.seed)
        for draw, arrays in enumerate(subject.draws):
            outcome = xla.execute(subject.program, named(subject.program, arrays), Deadline())
            subject.compare(draw, subject.program.results(outcome.outputs))


def generation(batches: int) -> None:
    """On programs that XLA gets right, so that neither side spends time on tracing faults."""
    steering, groups = feedback.Feedback(Campaign()), []
    for number in range(batches):
        recipes = steering.recipes(64, random.Random(number))
        modules = (generate(TEMPLATES[each.template], Choices(each.seed)) for each in recipes)
        subjects = [screening.subject_of(module, each.seed) for module, each in zip(modules, recipes, strict=True)]
        screening.check_passes(subjects, Deadline())
        pairs = zip(recipes, subjects, strict=True)
        groups.append(
            [recipe for recipe, subject in pairs if subject.draw_to_confirm is None and not subject.is_refused]
        )
    count, rates = sum(map(len, groups)), {}
    for name, check in (
        ("one at a time", one_at_a_time),
        ("as a campaign checks them", lambda recipes: batch.check(batch.Job(recipes, Deadline()))),
        (
            "in batches, all run as machine code",
            lambda recipes: batch.check(batch.Job(recipes, Deadline(), share_run=1)),
        ),
    ):
        jax_worker.worker().close()
        one_at_a_time(groups[0][:2])
        started = cpu()
        for recipes in groups:
            check(recipes)
        rates[name] = count / (cpu() - started)
        print(f"  {name:36} {rates[name]:5.1f} programs a second: {rates[name] / rates['one at a time']:.1f}x")
    print(f"generation: {count} programs")


def growth(instructions: int) -> None:
    planted = runpy.run_path(str(Path(__file__).parents[2] / "testdata/hlo/large_graphs.py"))["planted"]
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        for size in (instructions // 10, instructions):
            path = Path(folder, "graph.hlo")
            path.write_text(planted("shifted_update", size))
            command = [sys.executable, "-m", "kernvet", "fuzz", path, "--seconds=3000", "--out", folder]
            environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
                traced = [line.strip() for line in process.stdout if "first to diverge" in line]
                usage = os.wait4(process.pid, 0)[2]
            costs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10))
            print("  {:6,} instructions: {:5.1f} s, {} MB;".format(size, *costs[-1]), *traced or ["not traced"])
    print(f"growth: {costs[1][0] / costs[0][0]:.1f}x the time, {costs[1][1] / costs[0][1]:.1f}x the memory")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["interpreter", "generation", "growth"])
    parser.add_argument("--batches", type=int, default=6)
    parser.add_argument("--instructions", type=int, default=10_000)
    options = parser.parse_args()
    if options.only in (None, "interpreter"):
        interpreters()
    if options.only in (None, "generation"):
        generation(options.batches)
    if options.only in (None, "growth"):
        growth(options.instructions)

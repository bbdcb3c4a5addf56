from functools import partial
from pathlib import Path

import numpy as np
import pytest

from kernvet import hlo
from kernvet.compilers.isolation.example import Example
from kernvet.compilers.programs import batch, campaign
from kernvet.frontends.jax import worker as jax_worker
from kernvet.hunt.xla import XlaTarget
from kernvet.support.deadlines import Deadline
from support.generating import small_batches  # noqa: F401
from support.hunting import report_of

SATURATES = """ENTRY main {
    k = u8[1,1,2] constant({{{100, 100}}})  image = u8[2,1,1] constant({{{100}}, {{101}}})
    c = u8[1,1,1] convolution(image, k), window={size=1}, dim_labels=fb0_0oi->b0f }"""


@pytest.mark.usefixtures("small_batches")
def test_the_generators_findings_are_grouped_verified_and_written_up(tmp_path, monkeypatch):
    generate, planted = batch.generate, [hlo.parse(SATURATES, "planted") for _ in range(2)]
    monkeypatch.setattr(batch, "generate", lambda *given: planted.pop() if planted else generate(*given))
    monkeypatch.setattr(campaign, "Plan", partial(campaign.Plan, programs=4, jobs=1))
    monkeypatch.setattr(XlaTarget, "sources", lambda self: {"generator": 1})
    (lead,) = report_of("hunt", "--seconds", 1200, "--out", tmp_path)["findings"]
    assert (lead["source"], lead["cause"]) == ("generator", "constant_folding convolution")
    assert int(lead["isolation"]["programs"]) == 2
    assert any("a second reference, gives the expected result" in line for line in lead["evidence"])
    assert lead["workaround"] in Path(lead["bug_report"]).read_text()


def test_the_second_reference_answers_on_forms_that_its_interpreter_lacks():
    text = """HloModule m ENTRY main {
        x = s8[3,2,4] parameter(0)  k = s8[3,3,2] parameter(1)  z = c64[2] parameter(2)
        c = s32[2,2,2] convolution(x, k), window={size=3}, dim_labels=fb0_i0o->f0b
        t = (s32[2,2,1], s32[2,2,1]) topk(c), k=1, largest=true  best = s32[2,2,1] get-tuple-element(t), index=0
        r = f32[2] real(z)  e = f32[2] erf(r)  w = c64[2] complex(e, r)
        ROOT all = (s32[2,2,1], c64[2]) tuple(best, w) }"""
    rng, module = np.random.default_rng(0), hlo.parse(text, "m")
    arrays = [
        rng.integers(-99, 99, (3, 2, 4), np.int8),
        rng.integers(-99, 99, (3, 3, 2), np.int8),
        np.complex64([1j, 2]),
    ]
    for output, ours in enumerate(Example(module, arrays).values([module.entry.root], Deadline())):
        theirs = jax_worker.run("kernvet.hunt.xla.in_jax:evaluate", text, arrays, output, seconds=600)
        np.testing.assert_allclose(theirs, ours, rtol=1e-5)

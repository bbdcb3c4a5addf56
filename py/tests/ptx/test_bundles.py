"""Instructions that run side by side give what they give one by one."""

import random

import numpy as np
import pytest

from kernvet import ptx
from kernvet.ptx import code
from kernvet.ptx.bundles import arrange
from kernvet.spec.case import Buffer, Case, Role
from kernvet.spec.dtypes import U32
from support.recordings import launch

REGISTERS, THREADS, CELLS = 24, 32, 64
FORMS = [
    "add.s32 {}, {}, {n};",
    "shr.s32 {}, {}, {n};",
    "mad.lo.s32 {}, {}, {}, {};",
    "fma.rn.f32 {}, {}, {}, {};",
    "max.f32 {}, {}, {};",
    "cvt.rn.f32.s32 {}, {};",
    "ld.global.b32 {}, [%x+{offset}];",
    "ld.shared.b32 {}, [%own+{offset}];",
    "@%p ld.global.b32 {}, [%x+{offset}];",
]


def kernel(*lines):
    """%x and %own point at the thread's cell of the input and of shared memory, which has a copy of it."""
    start = [
        ".version 8.0\n.target sm_80\n.entry k(.param .u64 x, .param .u64 y) {",
        f".reg .b32 %r<{REGISTERS}>, %t, %own; .reg .b64 %x, %y; .reg .pred %p; .shared .align 4 .b8 s[{4 * CELLS}];",
        "ld.param.u64 %x, [x]; ld.param.u64 %y, [y]; mov.u32 %t, %tid.x; setp.lt.u32 %p, %t, 20;",
        f"mad.wide.u32 %x, %t, 4, %x; mad.wide.u32 %y, %t, {4 * REGISTERS}, %y; mov.u32 %own, s;",
        "mad.lo.s32 %own, %t, 4, %own; ld.global.b32 %r0, [%x]; ld.global.b32 %r1, [%x+128];",
        "st.shared.b32 [%own], %r0; st.shared.b32 [%own+128], %r1; bar.sync 0;",
        " ".join(f"mov.b32 %r{number}, {number};" for number in range(2, REGISTERS)),
    ]
    end = " ".join(f"st.global.b32 [%y+{4 * number}], %r{number};" for number in range(REGISTERS))
    return ptx.parse("\n".join([*start, *lines, end, "}"]), "k.ptx")


def run(module):
    buffers = Buffer("x", Role.IN, U32, (CELLS,)), Buffer("y", Role.OUT, U32, (THREADS, REGISTERS))
    x = np.random.default_rng(0).standard_normal(CELLS).astype(np.float32).view(U32)
    return launch(module, "k", Case("", buffers, block=(THREADS, 1, 1)), {"x": x})


def random_lines(seed):
    generator = random.Random(seed)
    for _ in range(30):
        form = generator.choice(FORMS)
        for result in generator.sample(range(12), generator.choice([3, 10])):
            sources = [f"%r{generator.randrange(REGISTERS)}" for _ in range(3)]
            numbers = {"n": generator.randrange(40), "offset": 4 * generator.randrange(CELLS - THREADS)}
            yield form.format(f"%r{result + 12 * (generator.random() < 0.2)}", *sources, **numbers)


@pytest.mark.parametrize("seed", range(20))
def test_random_code_gives_the_same_bits(seed, monkeypatch):
    module = kernel(*random_lines(seed))
    assert sum(len(bundle) for bundle in arrange(module.functions["k"].body) if len(bundle) > 1) > 30
    together = run(module)
    monkeypatch.setattr(code, "MOST_LANES_TO_BUNDLE", 0)
    assert together.faults == []
    np.testing.assert_array_equal(together.outputs["y"], run(module).outputs["y"])


def test_a_load_is_not_taken_past_a_store():
    lines = "ld.shared.b32 %r2, [%own];", "st.shared.b32 [%own], %r5;", "ld.shared.b32 %r3, [%own];"
    y = run(kernel(*lines)).outputs["y"]
    assert (y[:, 2] == y[:, 0]).all()
    assert (y[:, 3] == 5).all()


@pytest.mark.parametrize(
    ("kind", "culprit", "after"),
    [
        ("out_of_bounds_read", "ld.shared.b32 %r3, [%own+132];", ""),
        ("race", "ld.shared.b32 %r3, [%own+4];", "st.shared.b32 [%own], %r5;"),
    ],
)
def test_a_fault_names_the_member_at_fault(kind, culprit, after):
    (fault,) = run(kernel("ld.shared.b32 %r2, [%own];", culprit, "ld.shared.b32 %r4, [%own+128];", after)).faults
    assert (fault.kind, fault.sites[0].line) == (kind, 11)

"""The matrix instructions that no recording covers, against numpy."""

import re
from pathlib import Path

import numpy as np
import pytest

import kernvet
from kernvet import ptx
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Case, Role
from support.recordings import launch, recorded_kernel

DOTS = Path(__file__).parents[3] / "testdata" / "instructions" / "dots.py"


def small_integers(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, shape).astype(dtypes.BY_NAME[dtype]) for shape in shapes]


def dot_kernel(entry, factor, total, arch, m, n, k):
    args = [f"a: in {factor}[{k}, {m}]", f"b: in {factor}[{n}, {k}]", f"c: out {total}[{m}, {n}]"]
    constants = {"M": m, "N": n, "K": k}
    return kernvet.triton_kernel(src=DOTS, entry=entry, args=args, grid=[1], constants=constants, arch=arch)


@pytest.mark.parametrize(
    "form",
    [
        ("by_pointers", "bf16", "f32", "sm_90", 64, 32, 128),
        ("by_pointers", "s8", "s32", "sm_90", 64, 32, 128),
        ("by_pointers", "f8e4m3fn", "f32", "sm_90", 64, 32, 128),
        ("by_tensor_maps", "f16", "f32", "sm_90", 56, 20, 136),
    ],
    ids=str,
)
def test_a_triton_dot_is_exact_on_small_integers(form):
    *_, m, n, k = form
    a, b = small_integers(form[1], (k, m), (n, k))
    outputs = kernvet.run(dot_kernel(*form), {"a": a, "b": b})
    np.testing.assert_array_equal(outputs["c"], a.astype(float).T @ b.astype(float).T)


@pytest.mark.parametrize("name", ["triton_matmul_f16_sm80", "triton_matmul_f16_sm90"])
def test_a_pipeline_that_waits_for_one_group_too_few_has_a_race(name):
    (module, entry, case), inputs, _ = recorded_kernel(name)
    wait = r"wgmma\.wait_group\.sync\.aligned" if name.endswith("90") else r"cp\.async\.wait_group"
    text = re.sub(rf"({wait}\s+)([1-9])", lambda match: f"{match[1]}{int(match[2]) + 1}", module.text)
    (fault,) = launch(ptx.parse(text, "changed.ptx"), entry, case, inputs).faults
    assert (fault.kind, "waited for" in fault.message) == ("race", True)


@pytest.mark.parametrize("orders", ["row.col", "col.row"])
@pytest.mark.parametrize(
    ("shape", "factor", "total", "registers"),
    [
        ((32, 8, 16), "f16", "f16", (8, 8, 4)),
        ((8, 32, 16), "bf16", "f32", (2, 8, 8)),
        ((16, 16, 8), "tf32", "f32", (4, 4, 8)),
        ((16, 16, 16), "s8", "s32", (2, 2, 8)),
        ((8, 8, 4), "f64", "f64", (1, 1, 2)),
    ],
)
def test_wmma_multiplies_and_adds(shape, factor, total, registers, orders):
    (m, n, k), stored = shape, factor.replace("tf32", "f32")
    a, b, c = (f"{{{', '.join(f'%{x}{i}' for i in range(count))}}}" for x, count in zip("abc", registers, strict=True))
    of, types = f"m{m}n{n}k{k}", f"{total}.{total}" if factor == "f16" else f"{total}.{factor}.{factor}.{total}"
    text = f""".version 8.0
        .target sm_90
        .entry product(.param .u64 a, .param .u64 b, .param .u64 c) {{
          .reg .b{64 if factor == "f64" else 32} %a<8>, %b<8>, %c<8>; .reg .b64 %p;
          ld.param.u64 %p, [a]; wmma.load.a.sync.aligned.{orders[:3]}.{of}.{factor} {a}, [%p];
          ld.param.u64 %p, [b]; wmma.load.b.sync.aligned.{orders[4:]}.{of}.{factor} {b}, [%p], 32;
          ld.param.u64 %p, [c]; wmma.load.c.sync.aligned.row.{of}.{total} {c}, [%p];
          wmma.mma.sync.aligned.{orders}.{of}.{types} {c}, {a}, {b}, {c};
          wmma.store.d.sync.aligned.row.{of}.{total} [%p], {c};
        }}"""
    (left, right), (addend,) = small_integers(stored, (m, k), (32, 32)), small_integers(total, (m, n))
    given = {"a": left, "b": right.T.copy()} if orders == "row.col" else {"a": left.T.copy(), "b": right}
    buffers = [Buffer(name, Role.IN, array.dtype, array.shape) for name, array in given.items()]
    case = Case("", (*buffers, Buffer("c", Role.INOUT, addend.dtype, addend.shape)), block=(32, 1, 1))
    outcome = launch(ptx.parse(text, "product.ptx"), "product", case, given | {"c": addend})
    assert [fault.message for fault in outcome.faults] == []
    np.testing.assert_array_equal(outcome.outputs["c"], left.astype(float) @ right[:k, :n].astype(float) + addend)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_a_dot_on_tensor_cores_is_proved(arch):
    kernel = dot_kernel("by_pointers", "f16", "f32", arch, 64, 16, 64)
    report = kernvet.equiv(kernel, reference=lambda a, b: a.T.astype("float32") @ b.T.astype("float32"))
    assert report.verdict == "proved", report.to_json()

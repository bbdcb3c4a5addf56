"""Faults of arithmetic, of builds and of ordering, each found for its true reason with default settings."""

from importlib.util import find_spec

import pytest

from kernvet import InputError
from support import cases

_EXPECTED = {
    "numerics/attention_max_zero": ("special_value", "is nan"),
    "numerics/bf16_accumulator": ("wrong_value", "accumulates in a narrow type"),
    "numerics/bf16_bias_gradient": (),
    "numerics/bf16_mma_f32_out": (),
    "numerics/bf16_through_f16": ("wrong_value", "to a type's range"),
    "numerics/doubled_gradient": ("wrong_value", "different things"),
    "numerics/flash_backward": (),
    "numerics/found_inf_misses_nan": ("wrong_value", "on NaN inputs"),
    "numerics/master_weights_rounded": ("wrong_value", "rounds to bf16"),
    "numerics/merge_empty_states": ("special_value", "masked inputs"),
    "numerics/one_pass_variance": ("wrong_value", "loses the answer"),
    "numerics/paged_stale_slots": ("special_value", "on garbage"),
    "numerics/remainder_sign_overflow": ("wrong_value", "wide integer"),
    "numerics/rms_f16_square_overflow": ("wrong_value", "to a type's range"),
    "numerics/silu_backward_nan": ("special_value", "is nan"),
    "numerics/sincospi": (),
    "numerics/swiglu_f16_large_nan": ("special_value", "is nan"),
    "numerics/topk_bin_overflow": ("wrong_value", "nearly tied"),
    "numerics/triton_tf32_vs_highest": ("wrong_value", "tf32"),
    "builds/arch_copt_ignored": ("wrong_value",),
    "builds/c10_half": (),
    "builds/c_memcpy_overlap": ("undefined_value", "memcpy"),
    "builds/c_widen_scalar": ("undefined_value", "overflow"),
    "builds/constexpr_macro": (),
    "builds/dependent_launch": (),
    "builds/device_lambda": (),
    "builds/dropped_specialization": ("wrong_value",),
    "builds/int64_reference_narrowed": ("wrong_value", "wide integer"),
    "builds/jax_unique_indices": ("undefined_value", "unique"),
    "builds/library_macro": ("wrong_value",) if find_spec("torch") else (InputError, "torch"),
    "builds/static_smem_64k": (InputError, "shared"),
    "builds/triton_free_stride": ("wrong_value",),
    "hopper/cluster_exit": ("race", "may already have exited"),
    "hopper/mbarrier_ring_parity": ("timeout", "deadlock"),
    "hopper/tcgen05_matmul": (),
    "hopper/tma_copy": (),
    "ordering/atomic_block_scope": ("race",),
    "ordering/divergent_barrier_helper": ("barrier_divergence",),
    "ordering/last_block_no_acquire": ("race", "partial"),
    "ordering/mask_without_caller": ("undefined_value",),
    "ordering/relaxed_acquire": ("race", "data"),
    "ordering/shuffle_as_syncwarp": ("race",),
    "ordering/wait_on_later_block": (),
    "ordering/welford_reduce": (),
    "ordering/wgmma_no_wait": ("race",),
    "ordering/wrong_flag": ("race", "part"),
}
# One size stands for a range.
_SIZES = {
    "hopper/mbarrier_ring_parity": {"rows": (5,)},
    "numerics/merge_empty_states": {"rows": (5,), "D": (32,)},
    "numerics/one_pass_variance": {"rows": (4,), "cols": (257,)},
    "numerics/remainder_sign_overflow": {"T": ("s32", "s64"), "n": (130,)},
    "numerics/topk_bin_overflow": {"rows": (2,), "n": (4096,)},
    "ordering/last_block_no_acquire": {"n": (1000,)},
}
_ON_ONE_JAXLIB = "builds/xla_unsigned_constant_index"


def test_every_case_is_listed():
    found = {path.parent.relative_to(cases.FOLDER).as_posix() for path in cases.FOLDER.glob("*/*/case.py")}
    # Those need PyTorch, and are in the tests of the virtual GPU.
    assert {name for name in found if not name.startswith("launchers/")} == {*_EXPECTED, _ON_ONE_JAXLIB}


@pytest.mark.parametrize("name", _EXPECTED)
def test_the_case_holds(name):
    if name == "builds/c10_half":
        pytest.importorskip("torch")
    cases.assert_holds(cases.load(name, _SIZES.get(name)), *_EXPECTED[name])

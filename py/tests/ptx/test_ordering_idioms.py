"""The ways in which shipped kernels synchronise: each is proved, and each way of breaking it is found."""

import re
from pathlib import Path

import jax.numpy as jnp
import pytest

import kernvet

FOLDER = Path(__file__).parents[3] / "testdata" / "ordering"
RACE, UNDEFINED = {"race"}, {"undefined_value"}
STUCK = {"barrier_divergence", "timeout"}
# Nothing races, and the likeliest schedule gives the right result. Others do not.
UNPROVABLE = set()


def _first_column_sum(x):
    return x[:, 0].sum(keepdims=True)


_LOCK_FAULTS = dict.fromkeys(("NO_ACQUIRE", "NO_RELEASE", "BLOCK_SCOPE"), RACE)
_FLAG_FAULTS = dict.fromkeys(("NO_ACQUIRE", "NO_RELEASE"), RACE)
# The output, the reference, and for each fault the findings that would be right.
ACROSS_BLOCKS = {
    "CAS_LOCK": ("f32[1] = 0", _first_column_sum, _LOCK_FAULTS | {"WAITS_WHILE_HELD": STUCK}),
    "REF_LOCK": ("f32[1] = 0", _first_column_sum, _LOCK_FAULTS),
    "TICKET_LOCK": ("f32[1] = 0", _first_column_sum, _FLAG_FAULTS | {"NO_WAIT": RACE}),
    "WORK_QUEUE": ("f32[3, 32]", lambda x: 2 * x, {"NOT_ATOMIC": RACE, "NO_BARRIER": RACE | {"uninitialized_read"}}),
    "LAST_BLOCK": ("f32[1]", _first_column_sum, {"NO_RELEASE": UNPROVABLE, "BLOCK_SCOPE": UNPROVABLE}),
    "SPLIT_K": ("f32[32]", lambda x: x.sum(0), _FLAG_FAULTS | {"NO_WAIT": RACE, "NO_BARRIER": RACE}),
    "LOOK_BACK": ("f32[3]", lambda x: jnp.cumsum(x[:, 0]), _FLAG_FAULTS),
    "WHOEVER_SEES_ALL": ("f32[1] = 0", _first_column_sum, _FLAG_FAULTS | {"WEAK_FENCE": {"wrong_value"}}),
    "COUNTER_BARRIER": ("f32[1] = 0", _first_column_sum, dict.fromkeys(("EXACT_COUNT", "EARLY_RESET"), STUCK)),
    "PAIR": ("f32[3]", lambda x: jnp.cumsum(x[:, 0]), {}),
    "GRID_SYNC": ("f32[3, 32]", lambda x: 2 * x, {"NO_BARRIER": RACE}),
    "BLOCK_ATOMICS": ("f32[3] = 0", lambda x: x.sum(1), {"ONE_CELL": RACE}),
    "READ_BACK": ("f32[3, 32]", lambda x: 2 * x, {"NON_COHERENT": RACE | UNDEFINED}),
}
WITHIN_A_BLOCK = {
    "STAGES": dict.fromkeys(("NO_WAIT", "SHORT_WAIT", "NO_BARRIER", "EARLY_REFILL"), RACE),
    "SPLIT_BARRIER": {
        **dict.fromkeys(("NO_WAIT", "EARLY_ARRIVE", "EARLY_REFILL"), RACE),
        "NO_BARRIER": RACE | {"uninitialized_read"},
    },
    "COPY_BARRIER": {"NO_WAIT": RACE, "EARLY_REFILL": RACE},
    "COPY_ARRIVE": {"PLAIN_ARRIVE": RACE},
    "NAMED_BARRIERS": {
        **dict.fromkeys(("EARLY_ARRIVE", "EARLY_REFILL"), RACE),
        **dict.fromkeys(("ODD_COUNT", "LARGE_COUNT", "UNEQUAL_COUNTS"), STUCK | UNDEFINED),
    },
    "SHUFFLE": {
        "MASK_WITHOUT_CALLER": UNDEFINED,
        "MASK_WITHOUT_SOURCE": UNDEFINED,
        "UNEQUAL_MASKS": STUCK | UNDEFINED,
        "ACTIVE_MASK": UNPROVABLE,
    },
    "SYNCWARP": {
        "NO_SYNCWARP": RACE,
        "MASK_WITHOUT_CALLER": RACE | UNDEFINED,
        "MASK_WITHOUT_SOURCE": RACE,
        "ACTIVE_MASK": UNPROVABLE,
    },
    "BULK_LOAD": {**dict.fromkeys(("NO_WAIT", "EARLY_REFILL", "NO_SYNCWARP"), RACE), "LARGE_COUNT": STUCK},
    "BULK_STORE": dict.fromkeys(("NO_PROXY_FENCE", "EARLY_PROXY_FENCE", "NO_BARRIER", "NO_WAIT", "EARLY_EXIT"), RACE),
    "PIPELINE": {"NO_WAIT": RACE},
}
WARPGROUP = {
    **dict.fromkeys(("NO_PROXY_FENCE", "NO_BARRIER", "EARLY_REFILL"), RACE),
    **dict.fromkeys(("NO_WGMMA_FENCE", "NO_COMMIT", "NO_WAIT", "SHORT_WAIT"), RACE | UNDEFINED),
}


def _declare(source, args, choices, **keywords):
    """`choices` are members of the source's enums. They are passed at run time, so that one compilation serves all."""
    text = (FOLDER / source).read_text()
    for enum, member in choices.items():
        members = re.search(rf"enum {enum} {{ (.*) }}", text)[1].split(", ")
        args = [*args, f"{enum.lower()}: s32 = {members.index(member)}"]
    return kernvet.cuda_kernel(src=FOLDER / source, entry="run", args=args, **keywords)


def _assert_judged(kernel, kinds):
    if kinds is None:
        assert (report := kernvet.fuzz(kernel)).verdict == "passed" and not report.warnings, report
        assert (report := kernvet.equiv(kernel)).verdict == "proved", report
    elif kinds is UNPROVABLE:
        assert (report := kernvet.equiv(kernel)).verdict in ("failed", "unknown"), report
    else:
        for report in (kernvet.fuzz(kernel), kernvet.equiv(kernel)):
            assert report.verdict == "failed" and report.findings[0].kind in kinds, report


@pytest.mark.parametrize(
    ("idiom", "fault"),
    [(idiom, fault) for idiom, (*_, faults) in ACROSS_BLOCKS.items() for fault in ("NONE", *faults)],
)
def test_across_blocks(idiom, fault):
    output, reference, faults = ACROSS_BLOCKS[idiom]
    args = [f"y: out {output}", "x: in f32[3, 32]", "parts: scratch f32[96] = 0", "flags: scratch s32[3] = 0"]
    choices = {"Idiom": idiom, "Fault": fault}
    kernel = _declare("across_blocks.cu", args, choices, grid=[3], block=[32], reference=reference)
    _assert_judged(kernel, faults.get(fault))


@pytest.mark.parametrize(
    ("idiom", "fault"), [(idiom, fault) for idiom, faults in WITHIN_A_BLOCK.items() for fault in ("NONE", *faults)]
)
def test_within_a_block(idiom, fault):
    args, choices = ["y: out f32[8, 32]", "x: in f32[8, 32]"], {"Idiom": idiom, "Fault": fault}
    launch = {"grid": [1], "block": [64], "arch": "sm_90" if idiom.startswith("BULK") else "sm_80"}
    kernel = _declare("within_a_block.cu", args, choices, **launch, reference=lambda x: x[:, ::-1])
    _assert_judged(kernel, WITHIN_A_BLOCK[idiom].get(fault))


@pytest.mark.parametrize(("traps", "kinds"), [("true", None), ("false", UNPROVABLE)])
def test_a_lock_that_gives_up(traps, kinds):
    args = ["y: out f32[1] = 0", "x: in f32[3, 32]", "lock: scratch s32[1] = 0"]
    source, launch = FOLDER / "across_blocks.cu", {"grid": [3], "block": [1], "reference": _first_column_sum}
    _assert_judged(kernvet.cuda_kernel(src=source, entry=f"impatient<{traps}>", args=args, **launch), kinds)


@pytest.mark.parametrize("fault", ["NONE", *WARPGROUP])
def test_a_warpgroup_product(fault):
    def reference(a, b):
        return jnp.dot(a, b.T, preferred_element_type=jnp.float32)

    args = ["y: out f32[64, 8]", "a: in f16[64, 32]", "b: in f16[8, 32]"]
    launch = {"grid": [1], "block": [128], "arch": "sm_90a"}
    kernel = _declare("warpgroup.cu", args, {"Fault": fault}, **launch, reference=reference)
    _assert_judged(kernel, WARPGROUP.get(fault))

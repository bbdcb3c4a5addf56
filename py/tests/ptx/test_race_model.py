"""Random scripts of loads, stores and barriers, against a model that compares every pair of accesses."""

from pathlib import Path

import numpy as np
import pytest

import kernvet

SOURCE = Path(__file__).parents[3] / "testdata" / "memory" / "scripted.cu"
LOAD, STORE, SYNC_BLOCK, SYNC_WARP, SYNC_HALVES = range(5)
GROUP = {SYNC_BLOCK: 64, SYNC_WARP: 32, SYNC_HALVES: 16}
THREADS, STEPS = 128, 8


def script(rng):
    actions = rng.choice(5, STEPS, p=[0.25, 0.25, 0.2, 0.2, 0.1])
    cells = np.full((STEPS, THREADS), -1, np.int32)
    reach = rng.choice([16, 32, 64, 64, 128])
    for step, action in enumerate(actions):
        count = rng.integers(1, 9 if action == LOAD else 3)
        cells[step, rng.choice(reach, count, replace=False)] = rng.integers(0, 2, count)
    return actions.astype(np.int32), cells


def races(actions, cells, in_shared):
    def accesses(kind):
        return [(step, thread) for step, thread in np.argwhere(cells >= 0).tolist() if actions[step] == kind]

    def place(access):
        return cells[access], in_shared and access[1] // 64

    def precedes(first, second):
        groups = [GROUP.get(action, 1) for action in actions[first[0] : second[0]]]
        return any(first[1] // size == second[1] // size for size in groups)

    def is_ambiguous(stores):
        return sum(not any(precedes(store, other) for other in stores) for store in stores) > 1

    for load in accesses(LOAD):
        stores = [store for store in accesses(STORE) if place(store) == place(load)]
        if any(not precedes(store, load) and not precedes(load, store) for store in stores):
            return True
        if is_ambiguous([store for store in stores if precedes(store, load)]):
            return True
    return not in_shared and any(is_ambiguous([s for s in accesses(STORE) if cells[s] == cell]) for cell in range(2))


@pytest.mark.parametrize("in_shared", [0, 1])
def test_a_race_is_reported_just_where_the_model_has_one(in_shared):
    args = [f"seen: out u32[{THREADS}]", "memory: out u32[8] = 0", f"actions: in s32[{STEPS}]"]
    args += [f"cells: in s32[{STEPS}, {THREADS}]", f"steps: s32 = {STEPS}", f"in_shared: s32 = {in_shared}"]
    kernel = kernvet.cuda_kernel(src=SOURCE, entry="scripted", args=args, grid=[2], block=[64])
    expected, found = {}, {}
    for seed in range(300, 400):
        actions, cells = script(np.random.default_rng(seed))
        expected[seed] = ["race"] if races(actions, cells, in_shared) else []
        try:
            kernvet.run(kernel, {"actions": actions, "cells": cells})
            found[seed] = []
        except kernvet.KernelFault as fault:
            found[seed] = [finding.kind for finding in fault.findings]
    assert found == expected
    assert 0.2 < np.mean([bool(kinds) for kinds in expected.values()]) < 0.8

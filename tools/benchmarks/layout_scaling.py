"""CPU time and memory to order a program in which every block is hot, at two sizes."""

import argparse
import dataclasses
import random
import resource
import time

import numpy as np

from kernvet.layout.graph import Block, Edge, Function, Graph, Transfer
from kernvet.layout.policies import load_policy

EACH = 25
TRACED = 1 << 23


def program(size):
    """Functions with short forward branches, some loops and two calls. The trace has phases of 60 functions."""
    rng = random.Random(0)
    functions = [Function(f"f{number}", range(EACH * number, EACH * (number + 1))) for number in range(size // EACH)]
    blocks = [Block(at // EACH, at % EACH, rng.randrange(2, 40), rng.randrange(1, 2000)) for at in range(size)]
    edges = []
    for function in functions:
        first, last = function.blocks[0], function.blocks[-1]
        for block in range(first, last):
            jump = min(last, max(first + 1, block + rng.randrange(-4, 9))) if rng.random() < 0.6 else block + 1
            targets = sorted({block + 1, jump})
            edges += [Edge(block, target, rng.randrange(1, 1000)) for target in targets]
            ways = tuple(target - first for target in targets)
            blocks[block] = dataclasses.replace(blocks[block], jump_bytes=2 * (len(ways) - 1), ways=ways)
        for _ in range(2):
            callee = rng.choice(functions).blocks.start
            edges.append(Edge(rng.choice(function.blocks), callee, rng.randrange(1, 1000), Transfer.CALL))
    draws = np.random.default_rng(0)
    phases = draws.integers(len(functions), size=(TRACED >> 14, 60))
    called = np.take_along_axis(phases, draws.integers(60, size=(len(phases), 1 << 14)), 1).ravel()
    return Graph(functions, blocks, edges, (EACH * called + draws.integers(EACH, size=TRACED)).astype(np.int32))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--policies", nargs="+", default=["interprocedural", "ext_tsp", "cdsort"])
    options = parser.parse_args()
    policies = [load_policy(name) for name in options.policies]
    for size in options.blocks:
        graph = program(size // EACH * EACH)
        for policy in policies:
            start = time.process_time()
            policy.order(graph)
            seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
            print(f"{policy.name}, {size:,} blocks: {seconds:.1f} s, at most {peak:,} MiB so far", flush=True)


if __name__ == "__main__":
    main()

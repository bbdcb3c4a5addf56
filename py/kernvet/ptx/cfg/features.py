"""Which means of synchronising a kernel has, so that a run keeps track of no more than it needs."""

import math
from functools import lru_cache
from typing import NamedTuple

from kernvet.ptx.cfg.analyses import analyses_of
from kernvet.ptx.cfg.flow import is_strong, results
from kernvet.ptx.cfg.uses import impatient_polls
from kernvet.ptx.parse.syntax import Instruction, Module

_COMMUTATIVE = frozenset({"add", "min", "max", "and", "or", "xor"})


class Features(NamedTuple):
    # Whether it uses the result of a strong read, without which nothing is ever acquired.
    observes: bool
    reads_volatile: bool
    # The state spaces that it may write with atomics, or with strong stores that are not volatile.
    atomic_spaces: frozenset[str]
    # Whether it has more than atomics of one kind that commute, so that the order in which threads arrive may matter.
    may_depend_on_order: bool
    # Whether a loop waits on what may be global memory.
    waits_for_blocks: bool
    reads_block_index: bool
    # A poll of a loop that goes on after so many rounds.
    gives_up: Instruction | None
    # In a cluster of several blocks, an instruction of that scope which might order global memory.
    of_cluster_scope: Instruction | None


def _is_atomic_write(step: Instruction) -> bool:
    return step.opcode != "ld" and "volatile" not in step.modifiers


def _spaces(step: Instruction) -> set[str]:
    spaces = {"shared", "global"}
    return spaces.intersection(each.partition("::")[0] for each in step.modifiers) or spaces


@lru_cache(maxsize=64)
def features_of(module: Module, entry: str) -> Features:
    flows = [analyses_of(function).flow for function in module.reachable(entry) if function.body is not None]
    strong = [(step, flow) for flow in flows for step in flow.function.body or () if is_strong(step)]
    reads = [step for step, flow in strong if results(step) & flow.used]
    kinds = {(*sorted(_COMMUTATIVE.intersection(step.modifiers)), step.modifiers[-1]) for step, _ in strong}
    commute = len(kinds) <= 1 and all(len(kind) == 2 for kind in kinds)
    opcodes = module.inventory(entry).opcodes
    names = (getattr(operand, "text", "") for step in module.instructions(entry) for operand in step.operands)
    has_clusters = math.prod(module.functions[entry].directives.get("reqnctapercluster", ())) > 1
    in_global = [step for step, _ in strong if has_clusters and "global" in _spaces(step)]
    fences = [step for step in module.instructions(entry) if step.opcode == "fence" and set(in_global) & set(reads)]
    return Features(
        of_cluster_scope=next((step for step in (*in_global, *fences) if "cluster" in step.modifiers), None),
        observes=bool(reads) or "mbarrier" in opcodes or has_clusters,
        atomic_spaces=frozenset(space for step, _ in strong if _is_atomic_write(step) for space in _spaces(step)),
        reads_volatile=any("volatile" in step.modifiers for step in reads),
        may_depend_on_order=bool(reads) or not commute or not {"mbarrier", "activemask"}.isdisjoint(opcodes),
        waits_for_blocks=bool(reads) and any(loop.listens for flow in flows for loop in flow.loops),
        reads_block_index=any(name.startswith(("%ctaid", "%cluster", "%smid")) for name in names),
        gives_up=next((poll for flow in flows for poll in impatient_polls(flow)), None),
    )

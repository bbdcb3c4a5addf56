"""The registers that a `wgmma` may still be working on. Until it is waited for, no other instruction may use them."""

from kernvet.ptx.cfg.flow import Block, Flow, registers_read, registers_written
from kernvet.ptx.parse.syntax import Group, Instruction, Register, parts_of

# By register, each product that may have it, with the fewest groups that have been committed since.
_State = dict[int, dict[Instruction, int]]
_MANY_GROUPS = 8


def _numbers(operand: object) -> list[int]:
    return (
        [part.number for part in parts_of(operand) if isinstance(part, Register)] if isinstance(operand, Group) else []
    )


def _after(step: Instruction, state: _State, found: dict[Instruction, set[Instruction]]) -> _State:
    """Compilers copy accumulators freely, as ptxas takes such copies out again. So a copy is in flight too."""
    if step.opcode == "wgmma":
        if "mma_async" in step.modifiers:
            return state | {number: {step: 0} for operand in step.operands[:2] for number in _numbers(operand)}
        ages = range(_MANY_GROUPS + 1)
        if "wait_group" in step.modifiers and step.operands:
            ages = range(int(getattr(step.operands[0], "value", 0)) + 1)
        more = "commit_group" in step.modifiers
        aged = {
            n: {p: min(age + more, _MANY_GROUPS) for p, age in own.items() if age in ages} for n, own in state.items()
        }
        return {number: products for number, products in aged.items() if products}
    products = {product: age for n in registers_read(step) for product, age in state.get(n, {}).items()}
    if products and step.opcode != "mov":
        found.setdefault(step, set()).update(products)
        products = {}
    written = registers_written(step)
    if products or not written.isdisjoint(state):
        state = {number: own for number, own in state.items() if number not in written}
        state |= dict.fromkeys(written if products else (), products)
    return state


def early_uses(flow: Flow) -> dict[Instruction, set[Instruction]]:
    """For each instruction that may read such a register, the products that may be in flight."""
    found: dict[Instruction, set[Instruction]] = {}
    states: dict[Block, _State] = {flow.entry: {}}
    pending = {flow.entry} if any(step.opcode == "wgmma" for step in flow.function.body or ()) else set()
    while pending:
        pending.remove(block := min(pending, key=lambda each: each.rank))
        state = states[block]
        for step in block.body:
            state = _after(step, state, found) if state or step.opcode == "wgmma" else state
        for successor in block.successors:
            merged = dict(states.get(successor, {}))
            for number, products in state.items():
                old = merged.get(number, {})
                merged[number] = old | {product: min(age, old.get(product, age)) for product, age in products.items()}
            if merged != states.get(successor):
                states[successor] = merged
                pending.add(successor)
    return found


def unfenced_products(flow: Flow) -> set[Instruction]:
    """Those that can be reached with no `wgmma.fence` on the way."""
    found, seen, pending = set(), {flow.entry}, [flow.entry]
    while pending:
        block = pending.pop()
        actions = {action: step for step in block.body if step.opcode == "wgmma" for action in step.modifiers}
        found |= {actions["mma_async"]} if "mma_async" in actions else set()
        if "fence" not in actions:
            pending += [each for each in block.successors if each not in seen]
            seen.update(block.successors)
    return found

"""Cuts a PTX function's text into blocks, and puts them together in another order."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from kernvet.ptx.parse.syntax import Function, Instruction, Module, Name

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"', re.DOTALL)
_BRACE_OR_DECLARATION = re.compile(
    r"[{}]|\.(?:reg|local|shared|param|const|global)\b[^;]*;"
    r"|(?<![\w$%])[\w$%]+\s*:\s*\.(?:branchtargets|callprototype|calltargets)[^;]*;"
)
_LOCATION = re.compile(r"^[ \t]*\.loc\s+\d+\s+\d+\s+\d+", re.MULTILINE)
# It names an earlier `.loc`, which may now come later.
_INLINED_AT = re.compile(r",\s*function_name[^\n]*")
_GUARD = re.compile(r"@\s*(!?)")
_LABEL = re.compile(r"\$L__kernvet(\d+)_(\d+)")


def never_falls_through(instruction: Instruction) -> bool:
    return instruction.guard is None and instruction.opcode in ("bra", "brx", "ret", "exit", "trap")


@dataclass(frozen=True)
class TextBlock:
    """Instructions that move as one: a scope in braces is never cut. `text` has offsets in the module's."""

    instructions: range
    text: range


class Body:
    """A run is straight-line code with one way in, and a block is one or more runs."""

    def __init__(self, module: Module, function: Function) -> None:
        self.function = function
        self.instructions = function.body or []
        self._text = module.text
        # Those outside inner scopes. They must come before their uses in any order.
        self._declarations: list[range] = []
        self._cuts = self._find_cuts()
        # PTX that has been reordered before has labels of ours already.
        earlier = (int(match[1]) for label in function.labels if (match := _LABEL.match(label)))
        self._label = f"$L__kernvet{max(earlier, default=0) + 1}_"

    @cached_property
    def run_starts(self) -> list[int]:
        starts = {0}
        for position, instruction in enumerate(self.instructions):
            if instruction.opcode in ("bra", "brx") or never_falls_through(instruction):
                starts.update([position + 1, *self.targets(instruction)])
        return sorted(starts - {len(self.instructions)})

    @cached_property
    def blocks(self) -> list[TextBlock]:
        targets = {target for instruction in self.instructions for target in self.targets(instruction)}

        def is_second_way(position: int) -> bool:
            """`@p bra A; bra B;` is one branch."""
            branch, jump = self.instructions[position - 1 : position + 1]
            is_pair = branch.opcode == jump.opcode == "bra" and branch.guard is not None and jump.guard is None
            return is_pair and position not in targets

        starts = [start for start in self.run_starts[1:] if start in self._cuts and not is_second_way(start)]
        edges = pairwise([0, *starts, len(self.instructions)])
        return [TextBlock(range(first, end), range(self._cuts[first], self._cuts[end])) for first, end in edges]

    def targets(self, instruction: Instruction) -> list[int]:
        label = instruction.operands[-1] if instruction.opcode in ("bra", "brx") else None
        if not isinstance(label, Name):
            return []
        return [self.function.labels[name] for name in self.function.tables.get(label.text, [label.text])]

    def reordered(self, order: Sequence[int]) -> tuple[range, str]:
        """What to replace in the module's text. `order` lists every block, starting with 0."""
        hoisted = self._declarations
        parts = [self._slice(span) + "\n\t" for span in hoisted]
        for number, following in zip(order, [*order[1:], None], strict=True):
            block = self.blocks[number]
            end, jumps = self._ending(number, following)
            locations = _LOCATION.findall(self._text, self._cuts[0], block.text.start)
            code = self._without(range(block.text.start, end), hoisted)
            parts += [f"\n{self._label}{number}:\n", *(line + "\n" for line in locations[-1:]), code]
            parts += [f"\n\t{jump}" for jump in jumps]
        return range(self._cuts[0], self.blocks[-1].text.stop), _INLINED_AT.sub("", "".join(parts)) + "\n"

    def _ending(self, number: int, following: int | None) -> tuple[int, list[str]]:
        """Where the block's own text stops, and the branches that take its place from there."""
        block = self.blocks[number]
        end, position = block.text.stop, block.instructions.stop - 1
        otherwise: int | None = number + 1

        def plain_branch() -> int | None:
            """The block that the instruction at `position` goes to, if it is a `bra` that may be rewritten."""
            step = self.instructions[position]
            if position < block.instructions.start or step.opcode != "bra":
                return None
            if self._code[step.span[1] : end].strip() or position + 1 not in self._cuts:
                return None
            [target] = self.targets(step)
            return self._first_instructions.get(target)

        # An inner scope may end with a label, so control can leave one whatever its last instruction is.
        if never_falls_through(self.instructions[position]) and self.instructions[position].span[1] == end:
            if (otherwise := plain_branch()) is None:
                return end, []
            end, position = self.instructions[position].span[0], position - 1
        if otherwise == following:
            return end, []
        if otherwise == len(self.blocks):
            return end, ["ret;"]
        branch = self.instructions[position]
        if following is not None and branch.guard is not None and plain_branch() == following:
            head = self._code[slice(*branch.span)].rstrip("; \t\n").rsplit(None, 1)[0]
            inverted = _GUARD.sub(lambda match: "@" if match[1] else "@!", head, count=1)
            return branch.span[0], [f"{inverted} {self._label}{otherwise};"]
        return end, [f"bra.uni {self._label}{otherwise};"]

    @cached_property
    def _first_instructions(self) -> dict[int, int]:
        return {block.instructions.start: number for number, block in enumerate(self.blocks)}

    @cached_property
    def _code(self) -> str:
        """The text with comments, strings and line directives blanked."""
        code = _COMMENT_OR_STRING.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), self._text)
        return re.sub(r"\.loc\b[^\n]*", lambda match: " " * len(match[0]), code)

    def _find_cuts(self) -> dict[int, int]:
        """For each instruction that is outside all inner scopes, or opens one, where its text begins."""
        code, steps = self._code, self.instructions
        header = max(code.rfind(word, 0, steps[0].span[0]) for word in (".entry", ".func"))
        opening = code.index("{", header) + 1
        cuts, depth = {0: opening}, 0
        ends = [opening, *(step.span[1] for step in steps)]
        for position, (start, stop) in enumerate(
            zip(ends, [*(step.span[0] for step in steps), len(code)], strict=True)
        ):
            if depth == 0:
                cuts[position] = start
            for match in _BRACE_OR_DECLARATION.finditer(code, start, stop):
                if position == len(steps) and position in cuts:
                    break
                depth += {"{": 1, "}": -1}.get(match[0], 0)
                if depth == 0 and match[0] == "}":
                    cuts.setdefault(position, match.end())
                elif depth == 0:
                    self._declarations.append(range(*match.span()))
        return cuts

    def _slice(self, span: range) -> str:
        return self._text[span.start : span.stop]

    def _without(self, span: range, holes: Sequence[range]) -> str:
        edges = [span.start, *(e for hole in holes if hole.start in span for e in (hole.start, hole.stop)), span.stop]
        return "".join(self._text[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True))


def bodies_of(module: Module, entry: str) -> list[Body]:
    return [Body(module, function) for function in module.reachable(entry) if function.body]


def rewritten(module: Module, orders: Mapping[Body, Sequence[int]]) -> str:
    text = module.text
    edits = [body.reordered(order) for body, order in orders.items()]
    for span, replacement in sorted(edits, key=lambda edit: -edit[0].start):
        text = text[: span.start] + "\n\t" + replacement + text[span.stop :]
    return text


def order_in(function: Function) -> list[int]:
    """The blocks' numbers, as a function that was rewritten has them."""
    ours = [(int(match[1]), int(match[2])) for label in function.labels if (match := _LABEL.match(label))]
    return [block for rewrite, block in ours if rewrite == max(ours)[0]]

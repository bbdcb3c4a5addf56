"""What steers generation: which passes fired on which pairs of operations, and what they were fused into."""

import random
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernvet import hlo
from kernvet.compilers.programs.choices import mutated
from kernvet.compilers.programs.templates import TEMPLATES
from kernvet.compilers.screening import Subject
from kernvet.hlo import survey
from kernvet.hlo.shapes import arrays_in
from kernvet.spec.proto.fuzzing_pb2 import Campaign, Recipe

SLOTS = 1 << 17
_SHARE_MUTATED = 0.3
_LARGEST_CORPUS = 2000
# A template's record fades by this much with each of its programs.
_FADING = 0.998
# Of so many kept programs, the one with the rarest feature is mutated.
_CONTESTANTS = 4
_EDGES = {
    "negative": re.compile("-"),
    "dilated": re.compile(r"dilate=[1x]*[2-9]|\d_-?\d_[1-9]"),
    "strided": re.compile(r"stride=[1x]*[2-9]|:\d+:[2-9]"),
}


class Result(NamedTuple):
    """Of one program."""

    recipe: Recipe
    rewrites: list[int]
    kernels: list[int]
    was_run: bool
    is_refused: bool
    # Whether it led to a cause that was known already, or to a crash.
    is_wasted: bool


def rewrite_features(subject: Subject) -> list[int]:
    return sorted({_slot(name, *pair) for name, instruction in subject.rewrites for pair in _pairs(instruction)})


def kernel_features(subject: Subject) -> list[int]:
    found = set()
    for step in survey.steps(subject.optimized) if subject.optimized else ():
        inside = [each for each, _ in step.body.steps] if step.opcode == "fusion" else [step]
        found |= {_slot(step.attributes.get("kind", ""), *pair) for each in inside for pair in _pairs(each)}
    return sorted(found)


def _pairs(instruction: hlo.Instruction) -> Iterator[tuple[str, str, str]]:
    element = next((array.element for array in arrays_in(instruction.shape)), "")
    family = "narrow " * (element[1:2] in ("4", "8") or "16" in element) + element[:1]
    return ((_form(instruction), _form(operand), family) for operand in instruction.operands)


def _form(instruction: hlo.Instruction) -> str:
    """The opcode, and the edges of it that a rewrite must mind."""
    text = " ".join(instruction.attributes.get(name, "") for name in ("window", "padding", "slice"))
    marks = [name for name, pattern in _EDGES.items() if pattern.search(text)] if text.strip() else []
    meets_itself = len(instruction.operands) == 2 and instruction.operands[0] is instruction.operands[1]
    return " ".join([instruction.opcode, *marks, *["itself"] * meets_itself])


def _slot(*words: str) -> int:
    return zlib.crc32(" ".join(words).encode()) % SLOTS


def rarity(kernels: Sequence[int], runs: bytes) -> float:
    """How much running a program would add, given how often each kernel feature has been run."""
    return max((1 / (1 + runs[slot]) for slot in kernels), default=0.0)


class Feedback:
    """Its state lives in `campaign`, so that it is saved and resumed with it."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._seen, self.runs = (
            bytearray(saved.ljust(SLOTS, b"\0")[:SLOTS]) for saved in (campaign.seen, campaign.runs)
        )

    def store(self) -> None:
        self._campaign.seen, self._campaign.runs = bytes(self._seen), bytes(self.runs)
        self._campaign.totals.features = SLOTS - self._seen.count(0)

    def recipes(self, count: int, rng: random.Random) -> list[Recipe]:
        corpus = self._campaign.corpus
        weights = [template.weight * self._promise(name) for name, template in TEMPLATES.items()]
        chosen = []
        for name in rng.choices(list(TEMPLATES), weights, k=count):
            recipe = Recipe(template=name, seed=rng.getrandbits(62))
            if corpus and rng.random() < _SHARE_MUTATED and (old := self._rare(rng)).template in TEMPLATES:
                recipe.template, recipe.choices[:] = old.template, mutated(old.choices, rng)
            chosen.append(recipe)
        return chosen

    def _rare(self, rng: random.Random) -> Recipe:
        return min(
            rng.choices(self._campaign.corpus, k=_CONTESTANTS), key=lambda recipe: self._seen[recipe.feature % SLOTS]
        )

    def _promise(self, name: str) -> float:
        record = self._campaign.templates[name]
        programs = record.programs + 50
        return (0.3 + (record.novel + 25) / programs) / (1 + 10 * record.wasted / programs)

    def learn(self, result: Result) -> None:
        features = (*result.rewrites, *result.kernels)
        novel = [slot for slot in features if not self._seen[slot]]
        is_novel = bool(novel)
        for slot in features:
            self._seen[slot] = min(255, self._seen[slot] + 1)
        for slot in result.kernels if result.was_run else ():
            self.runs[slot] = min(255, self.runs[slot] + 1)
        record, corpus = self._campaign.templates[result.recipe.template], self._campaign.corpus
        is_wasted = result.is_wasted or result.is_refused
        record.programs = record.programs * _FADING + 1
        record.novel = record.novel * _FADING + is_novel
        record.wasted = record.wasted * _FADING + is_wasted
        if is_novel and not is_wasted:
            result.recipe.feature = novel[0]
            if len(corpus) < _LARGEST_CORPUS:
                corpus.append(result.recipe)
            else:
                corpus[result.recipe.seed % _LARGEST_CORPUS].CopyFrom(result.recipe)

"""Makes one batch of programs and checks it. The same job has the same outcome in any process."""

import contextlib
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kernvet import hlo
from kernvet.compilers import screening
from kernvet.compilers.isolation.example import Failure
from kernvet.compilers.programs import causes, feedback
from kernvet.compilers.programs.choices import Choices
from kernvet.compilers.programs.templates import TEMPLATES, generate
from kernvet.compilers.screening import Subject
from kernvet.executors import xla
from kernvet.executors.xla_variants import BRIEFLY_REPEATED, REPEATED
from kernvet.hlo import survey
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.fuzzing_pb2 import Cause, Recipe
from kernvet.spec.verdicts import Kind
from kernvet.support import budget
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, Undecided, Unsupported

# Of the small programs, those whose fusions have been run least are also compiled to machine code.
SHARE_RUN = 1 / 10
_TRIES_FOR_AN_OPCODE = 200


@dataclass(frozen=True)
class Job:
    recipes: Sequence[Recipe]
    deadline: Deadline
    known: Sequence[Cause] = ()
    # How often each kernel feature has been run.
    runs: bytes = bytes(feedback.SLOTS)
    strict: bool = False
    # Each program is to hold one of these, if there are any.
    opcodes: frozenset[str] = frozenset()
    share_run: float = SHARE_RUN


class Hit(NamedTuple):
    """A program that failed a real run."""

    cause: str
    text: str
    arrays: Sequence[Array]
    finding: Finding


@dataclass
class Outcome:
    results: list[feedback.Result] = field(default_factory=list)
    discoveries: list[causes.Discovery] = field(default_factory=list)
    hits: list[Hit] = field(default_factory=list)
    variant: str = ""


def check(job: Job) -> Outcome:
    """Raises Undecided if time runs out."""
    made = [_program(recipe, job.opcodes) for recipe in job.recipes]
    subjects = [screening.subject_of(module, recipe.seed, job.strict) for module, recipe in made]
    small = [each for each in subjects if survey.largest_array(each.program.module) < screening.LARGE]
    # These are for the libraries and the threads, so they are always run, and their passes are not checked apart.
    large = [each for each in subjects if each not in small]
    screening.check_passes(small, job.deadline)
    kernels = {each: feedback.kernel_features(each) for each in subjects}
    sound = [each for each in small if each.draw_to_confirm is None and not each.is_refused and kernels[each]]
    sound.sort(key=lambda each: -feedback.rarity(kernels[each], job.runs))
    chosen = sound[: round(job.share_run * len(small))]

    variants = [name for name in xla.variants(subjects[0].program) if name != REPEATED]
    rng = random.Random(job.recipes[0].seed)
    outcome = Outcome(variant=rng.choice(variants) if rng.random() < 0.4 else "")
    screening.check_code(chosen, outcome.variant, job.deadline)
    for subject in large:
        screening.check_code([subject], "", job.deadline)
        if subject.draw_to_confirm is None and not subject.is_refused:
            screening.check_code([subject], BRIEFLY_REPEATED, job.deadline)

    for subject, (_, recipe) in zip(subjects, made, strict=True):
        tried = (outcome.variant,) if subject in chosen else ("", REPEATED) if subject in large else ("",)
        failure = None if subject.draw_to_confirm is None else _confirmed(subject, tried, job.deadline)
        is_wasted = failure is not None and _attribute(failure, job, outcome)
        features = feedback.rewrite_features(subject), kernels[subject]
        was_run = subject in chosen or subject in large or subject.draw_to_confirm is not None
        outcome.results.append(feedback.Result(recipe, *features, was_run, subject.is_refused, is_wasted))
    return outcome


def _program(recipe: Recipe, opcodes: frozenset[str]) -> tuple[hlo.Module, Recipe]:
    """With the recipe that makes it again."""
    rng = random.Random(recipe.seed)
    for _ in range(_TRIES_FOR_AN_OPCODE):
        choices = Choices(recipe.seed, recipe.choices)
        module = generate(TEMPLATES[recipe.template], choices)
        if not opcodes or any(each.opcode in opcodes for each in module.instructions):
            break
        recipe = Recipe(template=rng.choice(list(TEMPLATES)), seed=rng.getrandbits(62))
    return module, Recipe(template=recipe.template, seed=recipe.seed, choices=choices.made)


def _confirmed(subject: Subject, variants: Sequence[str], deadline: Deadline) -> Failure | None:
    """Under the default settings if it fails under those too."""
    for variant in dict.fromkeys(("", *variants)):
        with contextlib.suppress(Unsupported, Undecided, InputError):
            if failure := subject.confirmed(variant, deadline.allot(budget.CONFIRMING)):
                return failure
    deadline.check("confirming a fault")
    return None


def _attribute(failure: Failure, job: Job, outcome: Outcome) -> bool:
    """Finds its cause, and says whether the effort was wasted."""
    known = [*job.known, *(discovery.cause for discovery in outcome.discoveries)]
    cause = causes.known_cause(failure, known, job.deadline.allot(budget.CONFIRMING))
    is_new = False
    if cause is None:
        discovery = causes.discover(failure, job.deadline.allot(budget.TRACING))
        cause = discovery.cause
        if all(each.isolation.cause != cause.isolation.cause for each in known):
            outcome.discoveries.append(discovery)
            is_new = not any(set(each.aliases) & set(cause.aliases) for each in known)
    program = failure.program
    outcome.hits.append(Hit(cause.isolation.cause, program.text, program.arrays(failure.inputs), failure.finding))
    return not is_new or failure.finding.kind == Kind.CRASH

"""OpenEvolve keeps the islands, chooses each parent, writes the prompt and applies the reply.

Its controller is not used: that would call the model and run candidates itself, outside our budget and our sandbox.
"""

import inspect
import logging
from collections.abc import Sequence

from kernvet.hunt.models import INSTALL, Wasted
from kernvet.layout import graph
from kernvet.spec.proto.hunt_pb2 import Candidate
from kernvet.support.errors import InputError

try:
    from openevolve.config import Config
    from openevolve.database import Program, ProgramDatabase
    from openevolve.prompt.sampler import PromptSampler
    from openevolve.utils.code_utils import apply_diff, extract_diffs
except ImportError:
    raise InputError("evolving needs the package `openevolve`", remedy=INSTALL) from None

ISLANDS = 3
_GENERATIONS_BETWEEN_MIGRATIONS = 5
_LONGEST_SOURCE = 40_000
_MOST_REJECTIONS_SHOWN = 3
_SYSTEM = """You improve a code layout policy: a Python function that orders the basic blocks of a profiled program \
so that it takes fewer branches and misses less in the instruction cache and TLB. The score is the percentage of the \
program's cost that is saved. Change the algorithm, and leave numbers to the tuner: declare each as a Parameter in \
PARAMETERS, and `order` gets it as a keyword. Place each block at most once. Be deterministic, and touch no file.
These are the types, from kernvet.layout.graph:
"""


class Population:
    """Built anew from the candidates, so that a run has one state and not two."""

    def __init__(self, candidates: Sequence[Candidate], url: str, seed: int) -> None:
        logging.getLogger("openevolve").setLevel(logging.ERROR)
        config = Config()
        config.llm.api_base = url  # The default is a public host.
        config.database.num_islands, config.database.migration_interval = ISLANDS, _GENERATIONS_BETWEEN_MIGRATIONS
        config.database.random_seed = seed + len(candidates)
        config.prompt.system_message = _SYSTEM + "\n".join(
            map(inspect.getsource, (graph.Block, graph.Edge, graph.Function, graph.Graph))
        )
        config.prompt.num_top_programs, config.prompt.num_diverse_programs = 2, 0
        config.prompt.suggest_simplification_after_chars = _LONGEST_SOURCE // 2
        self._candidates, self._config = candidates, config
        self._database = ProgramDatabase(config.database)
        for number, candidate in enumerate(candidates):
            if candidate.source and not candidate.rejection:
                self._add(number, candidate)

    def _add(self, number: int, candidate: Candidate) -> None:
        program = Program(
            id=str(number),
            code=candidate.source,
            parent_id=str(candidate.parent) if number else None,
            metrics=_metrics(candidate),
            iteration_found=number,
        )
        self._database.add(program, iteration=number, target_island=candidate.island)
        self._database.increment_island_generation(candidate.island)
        if self._database.should_migrate():
            self._database.migrate_programs()

    def choose_parent(self, island: int) -> int:
        """A migrant is a copy, so it is found by its source."""
        parent, _ = self._database.sample_from_island(island, num_inspirations=0)
        return next(n for n, each in enumerate(self._candidates) if each.source == parent.code and not each.rejection)

    def prompt(self, child: Candidate) -> tuple[str, str]:
        parent = self._candidates[child.parent]
        best = self._database.get_top_programs(self._config.prompt.num_top_programs + 1, island_idx=child.island)
        others = [program.to_dict() for program in best if program.code != parent.source]
        rejections = [each.rejection for each in self._candidates if each.rejection][-_MOST_REJECTIONS_SHOWN:]
        facts = {"tuned parameters": str(dict(sorted(parent.parameters.items())))}
        facts |= {"why earlier changes were rejected": "\n".join(rejections)} if rejections else {}
        prompt = PromptSampler(self._config.prompt).build_prompt(
            current_program=parent.source,
            parent_program=parent.source,
            program_metrics=_metrics(parent),
            previous_programs=others,
            top_programs=others,
            evolution_round=len(self._candidates),
            program_artifacts=facts,
            feature_dimensions=self._config.database.feature_dimensions,
        )
        # Its closing section asks for another form of reply than ours.
        return prompt["system"], prompt["user"].rpartition("\n# Task\n")[0] or prompt["user"]

    def offspring(self, child: Candidate, reply: str) -> str:
        source = self._candidates[child.parent].source
        try:
            if not extract_diffs(reply):
                raise Wasted("the reply holds no SEARCH and REPLACE block")
            changed = str(apply_diff(source, reply))
        except ValueError as error:
            raise Wasted(f"the reply is malformed: {error}") from None
        if changed == source:
            raise Wasted("the reply's blocks match nothing, or change nothing")
        if any(changed == each.source for each in self._candidates):
            raise Wasted("that policy was tried before")
        if len(changed) > _LONGEST_SOURCE:
            raise Wasted(f"the policy would be longer than {_LONGEST_SOURCE:,} characters")
        return changed


def _metrics(candidate: Candidate) -> dict[str, float]:
    return {"combined_score": 100 * candidate.reward}

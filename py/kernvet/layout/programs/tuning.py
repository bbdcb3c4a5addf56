"""Searches a policy's parameters for the best measured reward, 1 - cost / baseline."""

import dataclasses
import math
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kernvet.frontends import artifacts
from kernvet.layout import callgrind, timing
from kernvet.layout.graph import Graph, Order
from kernvet.layout.policies import Parameter, Policy
from kernvet.layout.programs.steps import Compiled
from kernvet.layout.workload import Workload
from kernvet.spec.proto.layout_pb2 import Simulation
from kernvet.support.errors import InputError
from kernvet.support.text import read_bytes

COSTS = ("simulated", "time")
# Rough delays of a core's front end, in instructions that it could have issued.
_TAKEN_BRANCH, _CACHE_MISS, _TLB_MISS = 3, 40, 30
# A wider range than this is searched on a logarithmic scale.
_WIDEST_LINEAR = 64
# Most of a wide range is far worse than the start, so the first trials stay close to it.
_NEARBY_TRIALS = 6
_JOURNAL = "trials.jsonl"


def simulated_cost(counts: Simulation) -> int:
    delays = _TAKEN_BRANCH * counts.taken_branches + _CACHE_MISS * counts.instruction_cache_misses
    return counts.instructions + delays + _TLB_MISS * counts.instruction_tlb_misses


@dataclass
class Bench:
    """Measures orders of one program. One that is not applied, or changes an output, raises Failure."""

    compiled: Compiled
    graph: Graph
    cost: str = COSTS[0]
    _baselines: dict[Workload, int] = dataclasses.field(default_factory=dict)
    _orders: dict[Policy, Order] = dataclasses.field(default_factory=dict)
    _rewards: dict[Order, float] = dataclasses.field(default_factory=dict)

    def order(self, policy: Policy) -> Order:
        if policy not in self._orders:
            self._orders[policy] = policy.order(self.graph)
        return self._orders[policy]

    def reward(self, order: Order) -> float:
        """The mean over the profiled workloads, from a quick relink."""
        if order not in self._rewards:
            program, workloads = self.compiled.relink(order, is_quick=True).path, self.compiled.declared.training
            self._rewards[order] = sum(self._gain(program, workload) for workload in workloads) / len(workloads)
        return self._rewards[order]

    def confirm(self, order: Order) -> float:
        """The reward on the held-out workload, from a real relink."""
        program, workload = self.compiled.relink(order).path, self.compiled.declared.testing
        self.compiled.runner.compare(self.compiled.plain, program, workload)
        return self._gain(program, workload)

    def _gain(self, program: Path, workload: Workload) -> float:
        plain, deadline = self.compiled.plain, self.compiled.deadline
        if self.cost == "time":
            return timing.compare(plain, program, workload, deadline).gain
        if workload not in self._baselines:
            self._baselines[workload] = simulated_cost(callgrind.simulate(plain, workload, deadline))
        return 1 - simulated_cost(callgrind.simulate(program, workload, deadline)) / self._baselines[workload]


def search(bench: Bench, policy: Policy, trials: int, seed: int = 0, state: Path | None = None) -> tuple[Policy, float]:
    """The best of `trials` in all, the first at the policy's own values. Those in the folder `state` count."""
    try:
        import optuna
        from optuna.storages.journal import JournalFileBackend
        from tqdm import tqdm  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        raise InputError("tuning needs Optuna", remedy='Run `pip install "kernvet[tune]"`.') from None
    if not policy.parameters:
        raise InputError("the policy has no parameters to tune", policy.name, "Declare some in PARAMETERS.")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = None
    if state is not None:
        try:
            state.mkdir(parents=True, exist_ok=True)
            storage = optuna.storages.JournalStorage(JournalFileBackend(str(state / _JOURNAL)))
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"cannot keep trials here: {error}", str(state), "Choose another folder.") from None
    name = _study_name(bench, policy)
    study = optuna.create_study(storage=storage, study_name=name, direction="maximize", load_if_exists=True)
    done = len(study.get_trials(states=[optuna.trial.TrialState.COMPLETE]))
    # A resumed search must not draw the same points again.
    study.sampler = optuna.samplers.TPESampler(seed=(seed + done) % 2**32, n_startup_trials=_NEARBY_TRIALS)
    with tqdm(total=trials, initial=min(done, trials), unit="trial", file=sys.stderr, disable=None) as bar:
        for number in range(done, trials):
            if number < _NEARBY_TRIALS:
                study.enqueue_trial(_nearby(policy, random.Random(seed + number)) if number else dict(policy.values))
            trial = study.ask()
            values = {each.name: _suggest(trial.suggest_int, each) for each in policy.parameters}
            study.tell(trial, bench.reward(bench.order(policy.using(**values))))
            bar.set_postfix_str(f"best reward {study.best_value:+.3%}", refresh=False)
            bar.update()
    return policy.using(**study.best_params), float(study.best_value)


def tune(bench: Bench, policy: Policy, trials: int, seed: int, state: Path | None) -> tuple[Policy, list[str]]:
    """The winner if the held-out workload confirms it, or else the policy as it was; and an account for people."""
    winner, reward = search(bench, policy, trials, seed, state)
    lines = [f"tuned in {trials} trials: the best reward is {reward:+.3%} ({bench.cost} cost)"]
    if winner.values == policy.values:
        return policy, [*lines, "no trial did better than the parameters as they were"]
    old, new = (bench.confirm(bench.order(each)) for each in (policy, winner))
    outcome = "confirmed" if new > old else "not confirmed, so the parameters stay as they were"
    lines.append(f"on the held-out workload its reward is {new:+.3%}, against {old:+.3%}: {outcome}")
    return winner if new > old else policy, lines


def _nearby(policy: Policy, rng: random.Random) -> dict[str, int]:
    """Its values, with a third of them about halved or doubled."""
    values = dict(policy.values)
    for each in rng.sample(policy.parameters, 1 + len(policy.parameters) // 3):
        step = rng.uniform(0.5, 1) * (abs(each.value) or (each.high - each.low) / 4)
        moved = (max(each.low, each.value - math.ceil(step / 2)), min(each.high, each.value + math.ceil(step)))
        values[each.name] = rng.choice([value for value in moved if value != each.value] or moved)
    return values


def _suggest(suggest: Callable[..., int], parameter: Parameter) -> int:
    is_wide = parameter.low > 0 and parameter.high > _WIDEST_LINEAR * parameter.low
    return suggest(parameter.name, parameter.low, parameter.high, log=is_wide)


def _study_name(bench: Bench, policy: Policy) -> str:
    """Trials of another program, workload, policy or cost say nothing about this one."""
    declared = bench.compiled.declared
    source = read_bytes(Path(declared.policy)) if declared.policy.endswith(".py") else b""
    ranges = [(each.name, each.low, each.high) for each in policy.parameters]
    facts = repr((policy.name, ranges, bench.cost, declared.workloads))
    return artifacts.digest([*bench.compiled.target.modules, source, facts])

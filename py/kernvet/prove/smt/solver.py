"""Asks z3 whether a condition can hold, with what both sides share cut off first."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from kernvet.prove.algebra.normal_form import NormalForm
from kernvet.prove.analysis.facts import Facts
from kernvet.prove.analysis.ranges import ANYTHING
from kernvet.prove.ir.expressions import PARTIAL, REAL, Expr, Node, fold, walk
from kernvet.prove.ir.reading import Reader
from kernvet.prove.smt.query import Answer, Query, QueryNode
from kernvet.spec import dtypes
from kernvet.support import budget, workers
from kernvet.support.deadlines import Deadline
from kernvet.values.ops import Op

# Values for some cells of the inputs, by name and flat index.
Assignment: TypeAlias = dict[tuple[str, int], int | float]
_Key: TypeAlias = tuple[int, int]

_SECONDS_TO_START = 10.0
_MOST_STEPS = 50_000
_PIECEWISE = frozenset({Op.NEG, Op.ABS, Op.MIN, Op.MAX, Node.SELECT, Node.ROUND})
_OPAQUE = frozenset({Node.INPUT, Op.EXP, Op.LOG, Op.SIN, Op.COS, Op.ERF})


class _Writer:
    """Writes expressions as steps. Those with one normal form share a step, and those that are `cut` are variables."""

    def __init__(self, reader: Reader, form: NormalForm[Any], cut: set[_Key]) -> None:
        self.steps: list[QueryNode] = []
        self.inputs: dict[int, Expr] = {}
        self._reader = reader
        self._form = form
        self._cut = cut
        self._memo: dict[Expr, int] = {}
        self._by_key: dict[_Key, int] = {}

    def write(self, expr: Expr) -> int:
        return fold(expr, self._memo, self._needs, self._compute)

    def _key(self, expr: Expr) -> _Key:
        return expr.width, self._form.key(expr)

    def _is_cut(self, expr: Expr) -> bool:
        return bool(expr.args) and self._key(expr) in self._cut

    def _needs(self, expr: Expr) -> Sequence[Expr]:
        if self._is_cut(expr) or self._key(expr) in self._by_key:
            return ()
        return expr.args[:1] if expr.op is Node.WINNER else expr.args[::-1]

    def _compute(self, expr: Expr) -> int:
        key, is_cut = self._key(expr), self._is_cut(expr)
        if key in self._by_key and expr.op is not Node.INPUT:
            return self._by_key[key]
        if not is_cut and (
            expr.op in (Node.WINNER, Node.FIELD) or (expr.op is Node.ROUND and not self._form.keeps_roundings)
        ):
            return self._memo[expr.args[0]]
        is_total = not expr.traits & PARTIAL
        known = self._reader.graph.ranges.of(expr) if is_total and (is_cut or expr.op in _OPAQUE) else ANYTHING
        at = len(self.steps)
        if expr.op is Node.INPUT:
            self.inputs[at] = expr
            self.steps.append(
                QueryNode(Node.INPUT, expr.width, (), dtypes.name_of(self._reader.input_types[expr]), known)
            )
        elif is_cut:
            self.steps.append(QueryNode(Node.INPUT, expr.width, (), None, known))
        else:
            self.steps.append(
                QueryNode(expr.op, expr.width, tuple(self._memo[arg] for arg in expr.args), expr.data, known)
            )
        # One that may be undefined must not stand for an equal one that is not.
        if is_total or is_cut:
            self._by_key[key] = at
        return at


class Solver:
    def __init__(self, reader: Reader, facts: Facts, deadline: Deadline) -> None:
        self.calls = 0
        self._reader = reader
        self._facts = facts
        self._deadline = deadline
        self._answers: dict[Query, Answer] = {}

    def why_possible(
        self,
        condition: Expr,
        sides: Sequence[Expr],
        form: NormalForm[Any],
        replay: Callable[[Assignment], bool],
        apart: bool = False,
    ) -> str | None:
        """None if no inputs make the condition true. It stops at the first model that `replay` confirms.

        Subterms that the two `sides` share are cut off. With `apart`, models in which they differ widely come first.
        """
        reason = ""
        models: list[Assignment] = []
        for cut in self._cuts(sides, form):
            writer = _Writer(self._reader, form, cut)
            truths = [writer.write(condition)]
            distant = tuple(map(writer.write, sides)) if apart and sides[0].width == REAL else ()
            for variable in list(writer.inputs.values()):
                truths += map(writer.write, self._facts.about(variable))
            if len(writer.steps) > _MOST_STEPS:
                return "the expressions are too large for the solver"
            query = Query(tuple(writer.steps), tuple(truths), distant)
            is_new, answer = query not in self._answers, self._ask(query)
            if answer.impossible:
                return None
            reason = "the solver's counterexample does not replay" if answer.models else "the solver gave up"
            models += (
                {writer.inputs[at].data: value for at, value in model.items()} for model in answer.models if model
            )
            # Models that did not replay for an earlier cell wait, since a finer cut may well be impossible again.
            while is_new and models:
                if replay(models.pop(0)):
                    return "a counterexample was found"
        return "a counterexample was found" if any(map(replay, models)) else reason

    def _cuts(self, sides: Sequence[Expr], form: NormalForm[Any]) -> Iterator[set[_Key]]:
        """All that is shared; its smooth parts, which leaves z3 the branches; those it has no theory of; nothing."""
        if sides:
            first, second = ({(expr.width, form.key(expr)): expr for expr in walk([side])} for side in sides)
            leaves = {(expr.width, form.key(expr)) for expr in walk(sides) if all(arg.is_constant for arg in expr.args)}
            shared = (first.keys() & second.keys()) - leaves
            smooth = {key for key in shared if key[0] == REAL and not {first[key].op, second[key].op} & _PIECEWISE}
            if shared != smooth:
                yield shared
            if smooth:
                yield smooth
            if (opaque := {key for key in smooth if first[key].op in _OPAQUE}) and opaque != smooth:
                yield opaque
        yield set()

    def _ask(self, query: Query) -> Answer:
        if query not in self._answers:
            self._deadline.check("solving")
            self.calls += 1
            left = self._deadline.seconds_left
            seconds = self._deadline.seconds_for(budget.SOLVER_QUERY)
            try:
                answer = workers.shared("solver").call(
                    "kernvet.prove.smt.z3_worker:solve", query, seconds, seconds=min(left, seconds + _SECONDS_TO_START)
                )
            except (workers.TimedOut, workers.Crashed):
                answer = Answer()
            self._answers[query] = answer
        return self._answers[query]

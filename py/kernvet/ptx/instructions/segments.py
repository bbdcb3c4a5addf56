"""Combining the values of lanes that belong together."""

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder
from kernvet.ptx.simt.columns import blend
from kernvet.spec.dtypes import Array
from kernvet.values.domain import Value
from kernvet.values.ops import Op


def rank_in_team(teams: Array) -> tuple[Array, Array]:
    """The lanes in order of team, and the position of each of those in its team."""
    order = np.argsort(teams, kind="stable")
    return order, np.arange(len(teams)) - np.searchsorted(teams[order], teams[order])


def totals(decoder: Decoder, op: Op, values: Value, teams: Array) -> tuple[Array, Value]:
    """The first lane of each team, by ascending team, and its values folded with an associative `op`."""
    lanes, ranks = rank_in_team(teams)
    values = values[lanes]
    while len(odd := np.flatnonzero(ranks % 2)):
        values = blend(decoder.domain, values, odd - 1, decoder.apply(op, values[odd - 1], values[odd]), values.shape)
        even = ranks % 2 == 0
        lanes, values, ranks = lanes[even], values[even], ranks[even] // 2
    return lanes, values


def fold_teams(decoder: Decoder, op: Op, values: Value, teams: Array) -> Value:
    """For each lane, the total of its team."""
    leaders, folded = totals(decoder, op, values, teams)
    return folded[np.searchsorted(teams[leaders], teams)]

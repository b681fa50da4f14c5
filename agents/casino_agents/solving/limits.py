"""Which games can be solved, judged from their rules and a few random lines."""

from functools import lru_cache
from math import comb
from typing import NamedTuple

import numpy as np

from casino_agents.solving.lines import (
    Act,
    deals_from,
    options_after,
    play_lines,
    round_start,
)
from casino_env import CasinoError, Rules
from casino_env.lowlevel import deck_of

MAX_CARDS = 12
MAX_POSITIONS = 50_000_000

_SAMPLED_LINES = 4096


class Size(NamedTuple):
    """Estimates of how many positions a tree has."""

    merged: float
    """With the lines that meet between deals counted once. It may be three times too high."""
    unmerged: float


def why_unsolvable(rules: Rules, players: int) -> str | None:
    if players != 2:
        return f"only two players have an exact solution, and this game has {players}"
    if rules.draw:
        return "under draw the hands never run out together, so the round doesn't split into deals"
    small = "try --rules micro, tiny or mini"
    if (cards := deck_of(rules).bit_count()) > MAX_CARDS:
        return f"it is too large: its deck has {cards} cards, and the limit is {MAX_CARDS}; {small}"
    if (positions := size_of(rules).merged) > MAX_POSITIONS:
        return f"it is too large: it has {beyond_the_limit(positions)}; {small}"
    return None


def require_solvable(rules: Rules, players: int) -> None:
    if reason := why_unsolvable(rules, players):
        raise CasinoError(f"can't solve {rules}: {reason}")


def beyond_the_limit(positions: float) -> str:
    limit = MAX_POSITIONS // 10**6
    return f"about {positions / 1e6:,.0f} million positions, and the limit is {limit} million"


@lru_cache(maxsize=64)
def size_of(rules: Rules) -> Size:
    """Knuth's estimate: a random line stands for as many as the product of the choices on it."""
    start, generator = round_start(rules), np.random.default_rng(0)
    lines, weights = np.empty((_SAMPLED_LINES, 0), np.int64), np.ones(_SAMPLED_LINES)
    acts, merged, unmerged, shown = list[Act](), 0.0, 0.0, 0
    for deal in deals_from(start, lays_table=True):
        entrances, positions = weights.mean(), 0.0
        for act in deal:
            counts, steps = options_after(start, act, *play_lines(start, acts, lines))
            chosen = counts.cumsum() - 1 - generator.integers(counts)
            lines, weights = np.column_stack([lines, steps[chosen]]), weights * counts
            acts.append(act)
            positions += weights.mean()
        # In the trees that were counted, each card shown about doubles the positions between deals.
        layouts = comb(deck_of(rules).bit_count(), shown) * 2**shown
        merged += positions * min(1, layouts / entrances)
        unmerged += positions
        shown += sum(act.cards for act in deal)
    return Size(merged, unmerged)

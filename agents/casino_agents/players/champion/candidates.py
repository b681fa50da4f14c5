"""The champion's candidates, and what the network itself expects of each."""

import numpy as np

from casino_agents.players.champion.guide import Guide
from casino_agents.players.contracts import Moves
from casino_agents.players.search.playouts import games_in
from casino_env.lowlevel import (
    BIG_CASINO,
    NO_OPENING,
    SPADES,
    Array,
    Cards,
    States,
    announced_value,
    card_of,
    entry,
    kernel,
    kind_of,
    richest_table,
    tally,
)

_WIDTH = 5
_REACH = 3.0  # in errors of the network


class NetworkProposer:
    """The network's own move, and then the richest of each opening that could well be better."""

    reads_history = True

    def __init__(self, guide: Guide) -> None:
        self._guide = guide

    def __call__(self, known: States, pages: Array | None = None) -> Moves:
        predictor, calibration = self._guide.for_game(known)
        games, rows = games_in(known.copy(), pages), np.arange(len(known), dtype=np.int64)
        openings, logits, _ = predictor.policy(games, rows)
        gaps = (logits.max(axis=1, keepdims=True) - logits) * calibration.points_per_logit
        openings = np.where(gaps <= _REACH * calibration.error, openings, NO_OPENING)
        openings = np.take_along_axis(openings, np.argsort(gaps, kind="stable"), axis=1)
        candidates = Moves(*np.full((2, len(known), _WIDTH), NO_OPENING, np.int64))
        own = self._guide.agent.moves(games, rows, np.zeros_like(rows))
        candidates.openings[:, 0], candidates.tables[:, 0] = own
        _add_distinct(known, openings.astype(np.int64), *candidates)
        return candidates


def network_advantages(guide: Guide, candidates: Moves, known: States, pages: Array) -> Array:
    """In points, over each game's first candidate. NaN for a move that isn't the richest."""
    predictor, calibration = guide.for_game(known)
    policy = predictor.policy(games_in(known.copy(), pages), np.arange(len(known), dtype=np.int64))
    places = (candidates.openings[:, :, None] == policy.openings[:, None, :]).argmax(axis=2)
    logits = np.take_along_axis(policy.logits, places, axis=1).astype(np.float64)
    advantages: Array = (logits - logits[:, :1]) * calibration.points_per_logit
    advantages[candidates.tables != richest_tables(known, candidates.openings)] = np.nan
    return advantages


def richest_tables(known: States, openings: Array) -> Array:
    tables = np.zeros(openings.shape, np.int64)
    _richest_tables(known, np.ascontiguousarray(openings), tables)
    return tables


@entry
def _richest_tables(known: States, openings: Array, tables: Array) -> None:
    for game in range(len(known)):
        for place, opening in enumerate(openings[game]):
            if opening != NO_OPENING:
                tables[game, place] = richest_table(known[game], opening)


@entry
def _add_distinct(known: States, wanted: Array, openings: Array, tables: Array) -> None:
    """Fill up each row, which has its first move, with the richest moves of `wanted` openings."""
    for game in range(len(known)):
        for opening in wanted[game]:
            if opening != NO_OPENING:
                _add(opening, richest_table(known[game], opening), openings[game], tables[game])


@kernel
def _add(opening: int, table: Cards, openings: Array, tables: Array) -> None:
    likeness = _likeness(opening, table)
    for place, other in enumerate(openings):
        if other == NO_OPENING:
            openings[place], tables[place] = opening, table
            return
        if _likeness(other, tables[place]) == likeness:
            # Only rounding has put twins in order, so the lowest stands for them.
            openings[place] = min(other, opening) if place else other
            return


@kernel
def _likeness(opening: int, table: Cards) -> tuple[int, int, int, int, Cards]:
    """Equal for moves that differ only in suits that score nothing."""
    card = 1 << card_of(opening)
    scoring = card & (SPADES | BIG_CASINO)
    return kind_of(opening), announced_value(opening), tally(card), scoring, table

"""The search's own proposer: the moves that `heuristic` rates highest."""

import numpy as np

from casino_agents.players.contracts import Moves
from casino_agents.players.heuristic import merit_of, outlook_of
from casino_env.lowlevel import (
    MAX_LEGAL_ACTIONS,
    NO_OPENING,
    TOO_MANY,
    Array,
    States,
    entry,
    list_moves,
    list_openings,
    richest_table,
)

_WIDTH = 4


def shortlist(known: States, width: int = _WIDTH) -> Moves:
    """The best `width` whole moves. If there are over 64, only each opening's richest counts."""
    openings, tables = np.zeros((2, len(known), MAX_LEGAL_ACTIONS), np.int64)
    merits = np.full(openings.shape, -np.inf)
    _rate_moves(known, openings, tables, merits)
    openings[merits == -np.inf] = NO_OPENING
    best = np.arange(len(known))[:, None], np.argsort(-merits, kind="stable")[:, :width]
    return Moves(openings[best], tables[best])


@entry
def _rate_moves(known: States, openings: Array, tables: Array, merits: Array) -> None:
    for game in range(len(known)):
        state = known[game]
        found = list_moves(state, openings[game], tables[game])
        if found == TOO_MANY:
            found = list_openings(state, openings[game])
            for move in range(found):
                tables[game, move] = richest_table(state, openings[game, move])
        outlook = outlook_of(state)
        for move in range(found):
            merits[game, move] = merit_of(state, outlook, openings[game, move], tables[game, move])

"""The champion's candidates: the moves that the network likes best."""

import numpy as np

from casino_agents.networks.sampling import TIE
from casino_agents.players.champion.policy import PolicyOutput, policy_at
from casino_agents.players.contracts import Games, Moves
from casino_agents.players.pretrained import PretrainedAgent
from casino_env.lowlevel import NO_OPENING, TURN, Array, States, begin_turn, entry, richest_table

# However sure the network is: most of the search's gain is in moves that it all but rules out.
_WIDTH = 4


def propose(known: States) -> Moves:
    """The network's own move, picks and all, and then the richest of its next best openings."""
    rows = np.arange(len(known), dtype=np.int64)
    openings = _likeliest(policy_at(known, rows))
    tables, turns = np.zeros_like(openings), np.zeros(len(known), TURN)
    _prepare(known, openings, tables, turns)
    games = Games(known, np.empty(0), turns)
    openings[:, 0], tables[:, 0] = PretrainedAgent().moves(games, rows, np.zeros_like(rows))
    return Moves(openings, tables)


def _likeliest(policy: PolicyOutput) -> Array:
    """Openings that tie differ only in suits that don't matter, so the first stands for all."""
    logits, rows = policy.logits, np.arange(len(policy.logits))[:, np.newaxis]
    tied = np.isclose(logits[:, :, np.newaxis], logits[:, np.newaxis, :], rtol=0, atol=TIE)
    first_twin = tied.argmax(axis=2)
    openings = np.where(first_twin == np.arange(logits.shape[1]), policy.openings, NO_OPENING)
    order = np.argsort(-logits[rows, first_twin], kind="stable")[:, :_WIDTH]
    return openings[rows, order].astype(np.int64)


@entry
def _prepare(known: States, openings: Array, tables: Array, turns: Array) -> None:
    for game in range(len(known)):
        begin_turn(known[game], turns[game])
        for place, opening in enumerate(openings[game]):
            if opening != NO_OPENING:
                tables[game, place] = richest_table(known[game], opening)

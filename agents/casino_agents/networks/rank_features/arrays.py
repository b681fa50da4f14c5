"""The rank features of a batch of positions, as arrays."""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from casino_agents.networks.legal import LegalActions
from casino_agents.networks.rank_features.lookahead import LOOKAHEAD, SEQUEL, write_lookahead
from casino_agents.networks.rank_features.position import (
    RANK,
    STAKES,
    outlook_of,
    write_ranks,
    write_stakes,
)
from casino_env.lowlevel import (
    RANKS,
    TURN,
    Array,
    PackedViews,
    State,
    States,
    Turn,
    copy_records,
    entry,
    is_offered,
    kernel,
    offer_actions,
    read_observation,
    states_for_reading,
    unpack_view,
)

RANK_SIZE, STAKES_SIZE, SEQUEL_SIZE, LOOKAHEAD_SIZE = (
    record.itemsize // 4 for record in (RANK, STAKES, SEQUEL, LOOKAHEAD)
)

Numbers = TypeVar("Numbers")


class RankFeatures(NamedTuple, Generic[Numbers]):
    ranks: Numbers
    """[games, 13, RANK_SIZE]"""
    stakes: Numbers
    """[games, STAKES_SIZE]"""
    sequels: Numbers
    """[legal, 13, SEQUEL_SIZE]"""
    lookaheads: Numbers
    """[legal, LOOKAHEAD_SIZE]"""
    own_ranks: Numbers
    """[legal]: the rank of each action's hand card."""


def rank_features_of_views(views: PackedViews, legal: LegalActions) -> RankFeatures[Array]:
    features, room = _blank_features(legal), (copy_records(views.blank), np.empty(1, TURN))
    _write_from_views(views.rows, *room, np.empty(RANKS), (*features, legal.games, legal.ids))
    return features


def rank_features_of_observations(observations: Array, legal: LegalActions) -> RankFeatures[Array]:
    """The observations must have been checked."""
    features, room = _blank_features(legal), (states_for_reading(), np.empty(1, TURN))
    out = *features, legal.games, legal.ids
    _write_from_observations(observations, *room, np.empty(RANKS), out)
    return features


def _blank_features(legal: LegalActions) -> RankFeatures[Array]:
    games, actions = legal.game_count, len(legal.ids)
    return RankFeatures(
        np.zeros((games, RANKS, RANK_SIZE), np.float32),
        np.zeros((games, STAKES_SIZE), np.float32),
        np.zeros((actions, RANKS, SEQUEL_SIZE), np.float32),
        np.zeros((actions, LOOKAHEAD_SIZE), np.float32),
        np.zeros(actions, np.int64),
    )


@entry
def _write_from_views(views: Array, states: States, turns: Array, risks: Array, out: Any) -> None:
    row = 0
    for game in range(len(views)):
        unpack_view(views[game], states[0], turns[0])
        row = _write_game(states[0], turns[0], risks, out, game, row)


@entry
def _write_from_observations(
    observations: Array, states: States, turns: Array, risks: Array, out: Any
) -> None:
    row, games = 0, out[-2]
    for game in range(len(observations)):
        read_observation(observations[game], states[0], turns[0])
        if row < len(games) and games[row] == game:
            offer_actions(states[0], turns[0])
        row = _write_game(states[0], turns[0], risks, out, game, row)


@kernel
def _write_game(state: State, turn: Turn, risks: Array, out: Any, game: int, row: int) -> int:
    """Write the position, and its actions, which begin at `row`. Returns the next game's row."""
    all_ranks, stakes, sequels, lookaheads, own_ranks, games, ids = out
    outlook, ranks = outlook_of(state, risks), all_ranks[game].view(RANK)[:, 0]
    write_ranks(state, outlook, ranks)
    write_stakes(state, outlook, stakes[game].view(STAKES)[0])
    while row < len(games) and games[row] == game:
        if is_offered(turn, ids[row]):  # the rules can't be asked about any other
            own = sequels[row].view(SEQUEL)[:, 0], lookaheads[row].view(LOOKAHEAD)[0]
            own_ranks[row] = write_lookahead(state, turn, ids[row], outlook, ranks, *own)
        row += 1
    return row

"""The further features of the network `endgame`: exact values, once two players hide nothing.

In a last deal that leaves no card undealt, the other hand is all the unseen cards. So the mover can
solve the rest of the round from its own view. Anywhere else these features are zero, as they are on
a table so crowded that the solver gives up.

As in `features.py`, the mover sits in seat 0, an action stands for the richest move that is still
possible after it, and any change needs a new FEATURES_VERSION.
"""

from typing import Any, Generic, NamedTuple

import numpy as np

from casino_agents.networks.legal import LegalActions
from casino_agents.networks.rank_features import Numbers, record
from casino_agents.solving.endgame import (
    MARGINS,
    UNSOLVED,
    best_move,
    nothing_is_hidden,
    solver_memory,
)
from casino_env._jit import entry, kernel, scratch
from casino_env.arrays import AnyArray, ByteArray, Float32Array, IntArray, RecordArray
from casino_env.encoding.decoding import offer_actions, read_observation, states_for_reading
from casino_env.encoding.packed import VIEW, PackedViews, unpack_view
from casino_env.encoding.turn import TURN, Turn, richest_after
from casino_env.rules.actions import FIRST_PICK, MAX_LEGAL_ACTIONS
from casino_env.rules.cards import DECK_SIZE, count
from casino_env.rules.play import apply_move, banked_points
from casino_env.rules.state import State, States, copy_records, table_cards

_BUDGET = 20_000  # moves that the solver may list for each action
_MOST_TABLE_CARDS = 16
_CACHE_SIZE = 1 << 10
_SCALE = 4  # points
_MOST_REGRET = 2 * _SCALE
_VIEW_BYTES = VIEW.itemsize

SOLVED_POSITION = record("is_solved to_come")
"""`to_come` is what best play adds to the mover's lead in certain points."""
SOLVED_ACTION = record("is_worse regret")
"""`regret` is the points by which the action falls short of the best one, up to 8."""
SOLVED_POSITION_SIZE = SOLVED_POSITION.itemsize // 4
SOLVED_ACTION_SIZE = SOLVED_ACTION.itemsize // 4


class EndgameFeatures(NamedTuple, Generic[Numbers]):
    """The exact values of a batch of positions and their legal actions, as arrays or tensors."""

    positions: Numbers
    """[games, SOLVED_POSITION_SIZE]"""
    actions: Numbers
    """[legal, SOLVED_ACTION_SIZE]"""


def endgame_features_of_views(views: PackedViews, legal: LegalActions) -> EndgameFeatures[AnyArray]:
    """Compute the endgame features of the positions that packed views show."""
    features, work = _blank_features(legal)
    _write_from_views(views.rows, copy_records(views.blank), np.empty(1, TURN), work)
    return features


def endgame_features_of_observations(
    observations: Float32Array, legal: LegalActions
) -> EndgameFeatures[AnyArray]:
    """Compute the endgame features from observations, which must have been checked."""
    features, work = _blank_features(legal)
    _write_from_observations(observations, states_for_reading(), np.empty(1, TURN), work)
    return features


def _blank_features(legal: LegalActions) -> tuple[EndgameFeatures[AnyArray], tuple[Any, ...]]:
    """Return features of zeros, and all that `_write_game` needs beside a position."""
    features = EndgameFeatures(
        np.zeros((legal.game_count, SOLVED_POSITION_SIZE), np.float32),
        np.zeros((len(legal.ids), SOLVED_ACTION_SIZE), np.float32),
    )
    firsts = np.searchsorted(legal.games, np.arange(legal.game_count + 1))
    return features, (*features, firsts, legal.ids, MARGINS[0], *solver_memory(_CACHE_SIZE))


@entry
def _write_from_views(views: ByteArray, states: States, turns: RecordArray, work: Any) -> None:
    for game in range(len(views)):
        if views[game, :_VIEW_BYTES].view(VIEW)[0].dealt == DECK_SIZE:
            unpack_view(views[game], states[0], turns[0])
            if _is_solvable(states[0]):
                if turns[0].legal_count == 0:  # as when only the value is wanted
                    offer_actions(states[0], turns[0])
                _write_game(states[0], turns[0], work, game)


@entry
def _write_from_observations(
    observations: Float32Array, states: States, turns: RecordArray, work: Any
) -> None:
    for game in range(len(observations)):
        read_observation(observations[game], states[0], turns[0])
        if _is_solvable(states[0]):
            offer_actions(states[0], turns[0])
            _write_game(states[0], turns[0], work, game)


@kernel
def _is_solvable(state: State) -> bool:
    is_crowded = count(table_cards(state)) > _MOST_TABLE_CARDS
    has_a_move = state.hands[0] != 0 and not state.over
    return bool(state.players == 2 and has_a_move and not is_crowded and nothing_is_hidden(state))


@kernel
def _write_game(state: State, turn: Turn, work: Any, game: int) -> None:
    """Solve the position after each action of `turn`, and write the game's rows."""
    positions, actions, firsts, ids, payoffs, line, cache = work
    # With an empty cache, where the solver gives up doesn't depend on the rest of the batch.
    for index in range(len(cache)):
        cache[index].key = 0
    state.sweeps[0] = state.sweeps[1] = 0  # they change no choice, and an observation may claim any
    offered, margins = turn.legal[: turn.legal_count], scratch(MAX_LEGAL_ACTIONS)
    for place, action in enumerate(offered):
        line[0] = state
        opening = action if action < FIRST_PICK else turn.opening
        apply_move(line[0], opening, richest_after(state, turn, action))
        reply, _, value = best_move(line, payoffs, _BUDGET, cache, 1)
        if reply == UNSOLVED or abs(value) > len(payoffs):  # or someone is left with no legal move
            return
        margins[place] = -value
    if len(offered):
        best = _highest(margins[: len(offered)])
        position = positions[game].view(SOLVED_POSITION)[0]
        position.is_solved = 1
        position.to_come = (best - banked_points(state, 0) + banked_points(state, 1)) / _SCALE
        for row in range(firsts[game], firsts[game + 1]):
            features = actions[row].view(SOLVED_ACTION)[0]
            for place, action in enumerate(offered):
                if action == ids[row]:
                    features.is_worse = margins[place] < best
                    features.regret = min(best - margins[place], _MOST_REGRET) / _SCALE


@kernel
def _highest(numbers: IntArray) -> int:
    highest: int = numbers[0]
    for number in numbers:
        highest = max(highest, number)
    return highest

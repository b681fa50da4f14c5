"""The built-in features of positions and of their legal actions, from what the movers may see."""

from typing import Any, NamedTuple

import numpy as np

from casino_agents.networks.action_features import ACTION, ACTION_SIZE, write_action, write_risks
from casino_agents.networks.position_features import POSITION, POSITION_SIZE, write_position
from casino_env.lowlevel import (
    MAX_LEGAL_ACTIONS,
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
    read_mask,
    read_observation,
    states_for_reading,
    unpack_view,
)

FEATURES_VERSION = 1


class Features(NamedTuple):
    """A row for each game, and then a row for each of their legal actions, game by game."""

    positions: Array
    actions: Array
    games: Array
    """The game of each legal action."""
    ids: Array


def features_of_views(views: PackedViews) -> Features:
    features = _blank_features(len(views.rows), views.legal_count())
    room = copy_records(views.blank), np.empty(1, TURN), np.empty(RANKS)
    _write_from_views(views.rows, *room, tuple(features))
    return features


def features_of_observations(observations: Array, masks: Array) -> Features:
    """The same, for callers who have nothing else. The arrays must have been checked."""
    masked = np.empty(len(masks), TURN)
    features = _blank_features(len(masks), _read_masks(masks, masked))
    room = states_for_reading(), np.empty(1, TURN), np.empty(RANKS)
    _write_from_observations(observations, masked, *room, tuple(features))
    return features


def _blank_features(games: int, legal: int) -> Features:
    positions = np.zeros((games, POSITION_SIZE), np.float32)
    actions = np.zeros((legal, ACTION_SIZE), np.float32)
    return Features(positions, actions, np.zeros(legal, np.int64), np.zeros(legal, np.int64))


@entry
def _read_masks(masks: Array, turns: Array) -> int:
    legal = 0
    for game in range(len(masks)):
        turns[game].legal_count = read_mask(masks[game], turns[game].legal[:MAX_LEGAL_ACTIONS])
        legal += turns[game].legal_count
    return legal


@entry
def _write_from_views(views: Array, states: States, turns: Array, risks: Array, out: Any) -> None:
    state, turn, row = states[0], turns[0], 0
    for game in range(len(views)):
        unpack_view(views[game], state, turn)
        turn.legal_count = min(turn.legal_count, len(out[3]) - row)  # whatever a view claims
        _sort(turn.legal[: turn.legal_count])
        row = _write_game(state, turn, turn, risks, out, game, row)


@entry
def _write_from_observations(
    observations: Array, masked: Array, states: States, turns: Array, risks: Array, out: Any
) -> None:
    state, turn, row = states[0], turns[0], 0
    for game in range(len(observations)):
        read_observation(observations[game], state, turn)
        if masked[game].legal_count:
            offer_actions(state, turn)
        row = _write_game(state, turn, masked[game], risks, out, game, row)


@kernel
def _write_game(
    state: State, turn: Turn, allowed: Turn, risks: Array, out: Any, game: int, row: int
) -> int:
    """Write the position, and from `row` on the actions of `allowed`. Returns the next free row."""
    positions, actions, games, ids = out
    write_position(state, turn, positions[game].view(POSITION)[0])
    write_risks(state, risks)
    for action in allowed.legal[: allowed.legal_count]:
        games[row], ids[row] = game, action
        if is_offered(turn, action):  # the rules can't be asked about any other
            write_action(state, turn, action, risks, actions[row].view(ACTION)[0])
        row += 1
    return row


@kernel
def _sort(actions: Array) -> None:
    """Into the order of a mask. Numba's own sort allocates."""
    for end in range(1, len(actions)):
        action, place = actions[end], end
        while place and actions[place - 1] > action:
            actions[place] = actions[place - 1]
            place -= 1
        actions[place] = action

"""The scoring network's inputs, worked out from observations and masks alone."""

from typing import NamedTuple

import numpy as np

from casino_agents.networks.action_features import ACTION, ACTION_SIZE, write_action, write_risks
from casino_agents.networks.position_features import POSITION, POSITION_SIZE, write_position
from casino_env.encoding.decoding import read_observation
from casino_env.encoding.turn import NO_OPENING, TURN, Turn, read_mask
from casino_env.jit import entry, kernel
from casino_env.rules.actions import FIRST_PICK, MAX_LEGAL_ACTIONS
from casino_env.rules.cards import RANKS
from casino_env.rules.state import STATE, Array, State, States

FEATURES_VERSION = 1


class Features(NamedTuple):
    """A row for each game, and then a row for each of their legal actions, game by game."""

    positions: Array
    actions: Array
    games: Array
    """The game of each legal action."""
    ids: Array


def features_of(observations: Array, masks: Array) -> Features:
    games = len(masks)
    turns = np.empty(games, TURN)
    legal = _read_masks(masks, turns)
    features = Features(
        np.zeros((games, POSITION_SIZE), np.float32),
        np.zeros((legal, ACTION_SIZE), np.float32),
        np.empty(legal, np.int64),
        np.empty(legal, np.int64),
    )
    _write_features(observations, np.zeros(1, STATE), turns, np.empty(RANKS), *features)
    return features


@entry
def _read_masks(masks: Array, turns: Array) -> int:
    legal = 0
    for game in range(len(masks)):
        turns[game].legal_count = read_mask(masks[game], turns[game].legal[:MAX_LEGAL_ACTIONS])
        legal += turns[game].legal_count
    return legal


@entry
def _write_features(
    observations: Array,
    states: States,
    turns: Array,
    risks: Array,
    positions: Array,
    actions: Array,
    games: Array,
    ids: Array,
) -> None:
    state, row = states[0], 0
    for game in range(len(observations)):
        turn, legal = turns[game], turns[game].legal_count
        read_observation(observations[game], state, turn)
        write_position(state, turn, positions[game].view(POSITION)[0])
        write_risks(state, risks)
        for action in turn.legal[:legal]:
            games[row], ids[row] = game, action
            if _fits(state, turn, action):
                write_action(state, turn, action, risks, actions[row].view(ACTION)[0])
            row += 1


@kernel
def _fits(state: State, turn: Turn, action: int) -> bool:
    """False for a mask from another observation, which the rules can't be asked about."""
    if action >= FIRST_PICK:
        return bool(turn.opening != NO_OPENING)
    return bool(turn.opening == NO_OPENING and state.turn == 0)

"""The scoring network's inputs, worked out from observations and masks alone."""

from typing import NamedTuple

import numpy as np

from casino_agents.networks.action_features import ACTION, ACTION_SIZE, write_action, write_risks
from casino_agents.networks.position_features import POSITION, POSITION_SIZE, write_position
from casino_env.encoding.decoding import offer_actions, read_observation, states_for_reading
from casino_env.encoding.turn import TURN, is_offered, read_mask
from casino_env.jit import entry
from casino_env.rules.actions import MAX_LEGAL_ACTIONS
from casino_env.rules.cards import RANKS
from casino_env.rules.state import Array, States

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
    room = states_for_reading(), np.empty(1, TURN), np.empty(RANKS)
    _write_features(observations, turns, *room, *features)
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
    masked: Array,
    states: States,
    turns: Array,
    risks: Array,
    positions: Array,
    actions: Array,
    games: Array,
    ids: Array,
) -> None:
    state, turn, row = states[0], turns[0], 0
    for game in range(len(observations)):
        allowed = masked[game].legal_count
        read_observation(observations[game], state, turn)
        write_position(state, turn, positions[game].view(POSITION)[0])
        write_risks(state, risks)
        if allowed:
            offer_actions(state, turn)
        for action in masked[game].legal[:allowed]:
            games[row], ids[row] = game, action
            if is_offered(turn, action):  # the rules can't be asked about any other
                write_action(state, turn, action, risks, actions[row].view(ACTION)[0])
            row += 1

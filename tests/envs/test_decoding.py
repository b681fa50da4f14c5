"""An observation read back puts the same questions to the rules as the game that it came from."""

import numpy as np
import pytest

from casino_env import OBSERVATION, Game, Rules, env
from casino_env._jit import entry
from casino_env.encoding.decoding import read_observation
from casino_env.encoding.draft import Draft, begin, observe_seat
from casino_env.encoding.turn import TURN, offer_picks, read_mask
from casino_env.game.engine import Core
from casino_env.rules.actions import MAX_LEGAL_ACTIONS, NO_OPENING
from casino_env.rules.state import STATE
from tests.support.checks import FINISH
from tests.support.games import OTHER_DEALS, SMALL_PRESETS, TABLES, actions_of, offered

EVERYTHING = Rules(sweeps=True, partnerships=True, multi_face_capture=True, target=37, max_rounds=7)


@entry
def read(vector, states, turns):
    read_observation(vector, states[0], turns[0])
    if turns[0].opening != NO_OPENING:
        offer_picks(states[0], turns[0])


@entry
def list_mask(mask, actions):
    return read_mask(mask, actions)


def richest_moves(game, path):
    """The richest move after each action that may follow the actions `path`."""

    def after(*actions):
        draft, move = Draft(game), None
        for action in actions:
            move = draft.take(action)
        return draft, move

    return {a: after(*path, a)[1] or after(*path, a, FINISH)[1] for a in after(*path)[0].offered}


@pytest.mark.parametrize(("rules", "players"), [*TABLES, *OTHER_DEALS, (EVERYTHING, 4)], ids=str)
def test_the_round_trip_keeps_observation_actions_and_richest_moves(rules, players):
    table = env(rules, players)
    table.reset(seed=3)
    # One record for every read, as a policy would have it: nothing may linger from the last.
    states, turns = np.zeros(1, STATE), np.zeros(1, TURN)
    rebuilt, follow_ups = Game.from_core(table.game.rules, Core.without_history(states)), 0
    path = []
    for _, action in zip(range(150), actions_of(table), strict=False):
        vector, mask = table.last()[0].values()
        read(vector, states, turns)
        if turns["opening"] == NO_OPENING:
            begin(states, turns)
            path = []
        else:
            follow_ups += 1
        again = observe_seat(rebuilt.core, turns, 0)
        vector.view(OBSERVATION)["counterclockwise"] = 0
        assert np.array_equal(again["observation"], vector)
        assert np.array_equal(again["action_mask"], mask)
        found = {a: Draft(rebuilt, False, turns).take(a) for a in offered(mask)}
        assert found == richest_moves(table.game, path)
        path.append(action)
    assert follow_ups or rules in SMALL_PRESETS


@pytest.mark.parametrize("allowed", [[], [0], [7, 8, 567, 568, 573], range(520, 574), range(574)])
def test_a_mask_reads_back_as_far_as_it_fits(allowed):
    mask, actions = np.zeros(574, np.int8), np.zeros(MAX_LEGAL_ACTIONS, np.int64)
    mask[list(allowed)] = 1
    assert actions[: list_mask(mask, actions)].tolist() == offered(mask)[:MAX_LEGAL_ACTIONS]

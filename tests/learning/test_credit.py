"""Advantages, transitions and returns by seat, on a worked rollout and in real games."""

import numpy as np
import pytest

from casino_agents.learning import (
    EpisodeBuffer,
    Experience,
    TransitionBuffer,
    advantages_by_seat,
)
from tests.support.checks import refused
from tests.support.training import random_actions, tiny_trainer

GAMMA, LAMBDA = 0.9, 0.5
# seat, picking, value, what the step pays to seat 0 (seat 1 gets the opposite), ending
STEPS = [
    (0, False, 1.0, 0, ""),
    (0, True, 2.0, 1, ""),
    (1, False, -1.0, -2, ""),
    (0, False, 3.0, 0, ""),
    (1, False, 0.5, 4, "terminated"),  # leftovers for seat 0, off its turn
    (1, False, 1.0, -1, ""),
    (0, False, 2.0, 0, ""),
    (1, False, 4.0, 7, "truncated"),
    (0, False, 1.0, 3, ""),
    (1, False, 5.0, 0, ""),
    (0, False, 2.0, 9, ""),
]


# A step's number stands for its view and its action.
ROLLOUT = [
    Experience(
        *(np.array([one]) for one in (number, seat, picking, number)),
        np.array([[paid, -paid]], np.float32),
        np.array([ending == "terminated"]),
        np.array([ending == "truncated"]),
    )
    for number, (seat, picking, _, paid, ending) in enumerate(STEPS)
]


def test_a_worked_example_with_picks_a_restart_and_both_kinds_of_cut_off():
    values = [[value] for _, _, value, _, _ in STEPS]
    advantages, known = advantages_by_seat(ROLLOUT, values, GAMMA, LAMBDA)

    expected = {3: 4 - 3, 4: -4 - 0.5}
    expected[1] = (1 - 2) + GAMMA * 3 - 2 + GAMMA * LAMBDA * expected[3]
    expected[0] = 2 - 1 + expected[1]  # within a turn, gamma and lambda are 1
    expected[2] = 2 + GAMMA * 0.5 + 1 + GAMMA * LAMBDA * expected[4]
    expected[5] = 1 + GAMMA * 4 - 1  # the stopped match is not an ending: its value counts
    expected[8] = 3 + GAMMA * 2 - 1
    assert np.flatnonzero(known).tolist() == sorted(expected)
    assert dict(zip(sorted(expected), advantages[known], strict=True)) == pytest.approx(expected)


@pytest.mark.parametrize("steps_at_once", [1, 3, 11])
def test_transitions_come_once_each_however_the_steps_are_handed_in(steps_at_once):
    buffer, marks, parts = TransitionBuffer(), 10 * np.arange(len(STEPS))[:, None], []
    for first in range(0, len(ROLLOUT), steps_at_once):
        some = slice(first, first + steps_at_once)
        parts.append(buffer.add(ROLLOUT[some], GAMMA, mark=marks[some]))
    order = np.concatenate([part["views"] for part in parts]).argsort()
    found = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
    assert {name: column.tolist() for name, column in found.items()} == {
        "views": [0, 1, 2, 3, 4, 5, 8],
        "actions": [0, 1, 2, 3, 4, 5, 8],
        "mark": [0, 10, 20, 30, 40, 50, 80],
        "rewards": [0, -1, 2, 4, -4, 1, 3],
        "discounts": pytest.approx([1, GAMMA, GAMMA, 0, 0, GAMMA, GAMMA]),
        "next_views": [1, 3, 4, 3, 4, 7, 10],  # never another seat's
    }


@pytest.mark.parametrize("steps_at_once", [1, 3, 11])
def test_whole_returns_come_once_each_however_the_steps_are_handed_in(steps_at_once):
    episodes, returns = EpisodeBuffer(), []
    for first in range(0, len(ROLLOUT), steps_at_once):
        done = episodes.add(ROLLOUT[first : first + steps_at_once], GAMMA)
        returns += zip(done["views"].tolist(), done["returns"].tolist(), strict=True)
    first_two = -1 + GAMMA * 4
    expected = [first_two, first_two, 2 - GAMMA * 4, 4, -4, 1 - GAMMA * 7, 7, -7]
    assert returns == [(step, pytest.approx(value)) for step, value in enumerate(expected)]
    assert len(episodes.state_dict()["views"]) == 3


@pytest.mark.parametrize("episode", ["round", "match"])
def test_in_real_games_every_decision_gets_its_seats_final_margin(episode):
    env = tiny_trainer(episode=episode, target=8, reward="margin").env
    episodes, generator, rows = EpisodeBuffer(), np.random.default_rng(0), 0
    for _ in range(250):
        step, games = env.step(random_actions(env, generator)), np.arange(16)
        rounds = env.batch.core.states["rounds_played"]
        done = episodes.add([step], game=games[None], seat=step.seats[None], round=rounds[None])
        ended = env.batch.finished()
        leads = dict(zip(ended.games, ended.scores[:, 0] - ended.scores[:, 1], strict=True))
        for game in np.unique(done["game"]):
            first = np.flatnonzero(done["game"] == game)[0]
            assert done["returns"][first] == leads[game] * (1 - 2 * done["seat"][first])
        rows += len(done["returns"])
    assert rows + episodes.state_dict()["waiting"].sum() == 250 * 16
    assert rows > 125 * 16


def test_arrays_of_the_wrong_shape_never_reach_compiled_code():
    with refused("(11, 1), not (3, 1)"):
        advantages_by_seat(ROLLOUT, np.zeros((3, 1)), 1, 1)
    with refused("a rollout is a list"):
        TransitionBuffer().add(ROLLOUT[0], 1)
    with refused("'rewards' is taken"):
        TransitionBuffer().add(ROLLOUT, 1, rewards=np.zeros((11, 1)))

"""Whom the learner plays: fixed agents and its pool of snapshots, and in which seats."""

import numpy as np
import pytest

from casino_agents.players.seating import LEARNER
from casino_env import CasinoError
from tests.support.training import random_actions, tiny_trainer


@pytest.mark.parametrize("table", [{}, {"players": 3}, {"players": 4, "partnerships": True}])
def test_against_a_named_agent_the_learner_has_one_side_and_every_seat_in_turn(table):
    env, generator = tiny_trainer(opponent="greedy", **table).env, np.random.default_rng(0)
    seats, everywhere, total = [set() for _ in range(16)], set(), 0.0
    for _ in range(120):
        movers = env.seats
        assert np.array_equal(env.inputs().observations, env.batch.observe())
        outcome = env.step(random_actions(env, generator))
        total += outcome.rewards[np.arange(16), movers].sum()
        for row, own in enumerate(seats):
            own.add(int(movers[row]))
            assert own <= {0, 2} or own <= {1, 3} if "partnerships" in table else len(own) == 1
            everywhere |= own
            if outcome.terminated[row]:
                own.clear()
    assert everywhere == set(range(env.batch.settings.players))
    assert total < -100  # random play loses to greedy


def test_opponents_are_never_seated_in_the_middle_of_a_move():
    env = tiny_trainer(opponent="greedy", games=512).env
    assert not env.batch.action_mask()[:, -1].any()


def shares(opponents):
    """How often the learner plays itself, and then each opponent."""
    sampled = opponents.sample(np.random.default_rng(0), 40_000)
    return np.bincount(sampled - LEARNER, minlength=1 + len(opponents.agents)) / len(sampled)


def test_opponents_are_sampled_by_their_weights_and_the_pool_fills_up():
    mix = {"opponent": ["greedy", "self", "pool"], "opponent_weights": [1, 2, 1]}
    trainer = tiny_trainer(**mix, pool_size=2, pool_every=2)
    assert shares(trainer.opponents) == pytest.approx([0.5, 0.25, 0.25, 0], abs=0.01)
    for _ in range(2):
        trainer.run_update(0)
    assert shares(trainer.opponents) == pytest.approx([0.5, 0.25, 0.125, 0.125], abs=0.01)
    snapshot = trainer.opponents.pool[1].value.weight
    assert snapshot.equal(trainer.network.value.weight)
    trainer.run_update(0)
    assert not snapshot.equal(trainer.network.value.weight)


def test_a_hard_pool_favours_the_snapshot_that_wins():
    opponents = tiny_trainer(opponent="pool", pool_size=2, pool_weighting="hard").opponents
    opponents.snapshots = 2
    opponents.record_results(np.arange(1000) % 2, np.tile([3.0, -1.0], 500))
    assert shares(opponents)[2] > 0.9


class Faulty:
    def choose(self, view):
        raise RuntimeError("no idea")


def test_a_failing_opponent_is_named():
    with pytest.raises(CasinoError, match=r"Faulty' failed .*RuntimeError: no idea"):
        tiny_trainer(opponent=["greedy", f"{__file__}:Faulty"])

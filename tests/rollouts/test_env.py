import numpy as np
import pytest

from casino_agents import AgentPolicy, make_agent
from casino_agents.players.seating import LEARNER
from casino_env import CasinoError
from tests.support.training import random_actions, tiny_trainer


@pytest.mark.parametrize("episode", ["round", "match"])
@pytest.mark.parametrize("table", [{}, {"players": 3}, {"players": 4, "partnerships": True}])
def test_each_seat_is_credited_its_own_margin_whatever_the_shaping(table, episode):
    env = tiny_trainer(episode=episode, target=8, win_bonus=2, **table).env
    generator, checked = np.random.default_rng(0), 0
    sides = 3 if table.get("players") == 3 else 2
    credited = np.full((16, env.batch.settings.players), np.nan)  # until a first restart
    for _ in range(400):
        outcome = env.step(random_actions(env, generator))
        credited += outcome.rewards
        ended = env.batch.finished()
        assert np.array_equal(ended.games, np.flatnonzero(outcome.terminated))
        for game, scores, winners in zip(ended.games, ended.scores, ended.winners, strict=True):
            if not np.isnan(credited[game, 0]):
                earned = scores + 2 * winners
                margins = earned - (earned[:sides].sum() - earned) / (sides - 1)
                np.testing.assert_allclose(credited[game], margins, atol=1e-4)
                checked += 1
            credited[game] = 0
    assert checked > 16


def test_a_captured_card_is_paid_for_at_once():
    shaped, bare = tiny_trainer().env, tiny_trainer(card_bonus=0).env
    before = [shaped.batch.game(row).piles for row in range(16)]
    actions = AgentPolicy(make_agent("greedy", seed=0))(
        shaped.batch.observe(), shaped.batch.action_mask()
    )
    step, captures = shaped.step(actions), 0
    bonuses = step.rewards - bare.step(actions).rewards
    for row in np.flatnonzero(~step.terminated):
        piles, after = before[row], shaped.batch.game(row).piles
        cards = len(after[0]) - len(piles[0]) - len(after[1]) + len(piles[1])
        assert bonuses[row] == pytest.approx([0.18 * cards, -0.18 * cards], abs=1e-5)
        captures += cards != 0
    assert captures > 3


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
    drawn = opponents.sample(np.random.default_rng(0), 40_000)
    return np.bincount(drawn - LEARNER, minlength=1 + len(opponents.agents)) / len(drawn)


def test_opponents_are_drawn_by_their_weights_and_the_pool_fills_up():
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
    with pytest.raises(CasinoError, match="Faulty' failed to move: RuntimeError: no idea"):
        tiny_trainer(opponent=["greedy", f"{__file__}:Faulty"])

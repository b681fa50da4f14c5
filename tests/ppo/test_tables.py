import numpy as np
import pytest

from casino_agents import make_agent
from casino_agents.ppo.opponents import LEARNER
from casino_env import CasinoError
from tests.support.training import tiny_learner


def random_actions(tables, generator):
    return (tables.now.action_mask * generator.random(tables.now.action_mask.shape)).argmax(axis=1)


@pytest.mark.parametrize("episode", ["round", "match"])
@pytest.mark.parametrize("table", [{}, {"players": 3}, {"players": 4, "partnerships": True}])
def test_each_seat_is_credited_its_own_margin_whatever_the_shaping(table, episode):
    tables = tiny_learner(episode=episode, target=8, win_bonus=2, **table).tables
    generator, checked = np.random.default_rng(0), 0
    sides = 3 if table.get("players") == 3 else 2
    credited = np.full((16, tables.batch.settings.players), np.nan)  # until a first restart
    for _ in range(400):
        outcome = tables.step(random_actions(tables, generator))
        credited += outcome.rewards
        ended = tables.batch.finished()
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
    tables = tiny_learner().tables
    before = [tables.batch.game(row).piles for row in range(16)]
    policy_moves = [
        make_agent("greedy").choose(g.view(g.turn)) for g in map(tables.batch.game, range(16))
    ]
    outcome, captures = tables.step(policy_moves), 0
    for row, piles in enumerate(before):
        after = tables.batch.game(row).piles
        if not outcome.terminated[row]:
            cards = len(after[0]) - len(piles[0]) - len(after[1]) + len(piles[1])
            assert outcome.rewards[row, 0] == pytest.approx(
                tables.now.rewards[row, 0] + 0.18 * cards
            )
            captures += cards != 0
    assert captures > 4


@pytest.mark.parametrize("table", [{}, {"players": 3}, {"players": 4, "partnerships": True}])
def test_against_a_named_agent_the_learner_has_one_side_and_every_seat_in_turn(table):
    tables, generator = tiny_learner(opponent="greedy", **table).tables, np.random.default_rng(0)
    seats, everywhere, total = [set() for _ in range(16)], set(), 0.0
    for _ in range(120):
        movers = tables.now.seat.copy()
        assert np.array_equal(tables.now.observation, tables.batch.observe())
        outcome = tables.step(random_actions(tables, generator))
        total += outcome.rewards[np.arange(16), movers].sum()
        for row, own in enumerate(seats):
            own.add(int(movers[row]))
            assert own <= {0, 2} or own <= {1, 3} if "partnerships" in table else len(own) == 1
            everywhere |= own
            if outcome.terminated[row]:
                own.clear()
    assert everywhere == set(range(tables.batch.settings.players))
    assert total < -100  # random play loses to greedy


def test_opponents_are_never_seated_in_the_middle_of_a_move():
    tables = tiny_learner(opponent="greedy", games=512).tables
    assert not tables.now.action_mask[:, -1].any()


def shares(opponents):
    drawn = opponents.draw(np.random.default_rng(0), 40_000)
    return np.bincount(drawn - LEARNER, minlength=1 + len(opponents.agents)) / len(drawn)


def test_opponents_are_drawn_by_their_weights_and_the_pool_fills_up():
    mix = {"opponent": ["greedy", "self", "pool"], "opponent_weights": [1, 2, 1]}
    learner = tiny_learner(**mix, pool_size=2, pool_every=2)
    assert shares(learner.opponents) == pytest.approx([0.5, 0.25, 0.25, 0], abs=0.01)
    for _ in range(2):
        learner.update(0)
    assert shares(learner.opponents) == pytest.approx([0.5, 0.25, 0.125, 0.125], abs=0.01)
    snapshot = learner.opponents.pool[1].value.weight
    assert snapshot.equal(learner.network.value.weight)
    learner.update(0)
    assert not snapshot.equal(learner.network.value.weight)


def test_a_hard_pool_favours_the_snapshot_that_wins():
    opponents = tiny_learner(opponent="pool", pool_size=2, pool_weighting="hard").opponents
    opponents.snapshots = 2
    opponents.note_results(np.arange(1000) % 2, np.tile([3.0, -1.0], 500))
    assert shares(opponents)[2] > 0.9


class Faulty:
    def choose(self, view):
        raise RuntimeError("no idea")


def test_a_failing_opponent_is_named():
    with pytest.raises(CasinoError, match="Faulty' failed to move: RuntimeError: no idea"):
        tiny_learner(opponent=["greedy", f"{__file__}:Faulty"])

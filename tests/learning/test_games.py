"""The rewards of a run's games: margins, with the card bonus and the win bonus."""

import numpy as np
import pytest

from casino_agents import AgentPolicy, make_agent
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

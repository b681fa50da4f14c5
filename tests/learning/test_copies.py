"""Copies of a run's games and new games, for algorithms that plan or play whole episodes."""

import numpy as np
import pytest

from casino_agents.learning import (
    CentralisedCritic,
    EpisodeBuffer,
    LegalCategorical,
    TransitionBuffer,
    advantages_by_seat,
)
from casino_env import BatchEnv
from tests.support.checks import refused
from tests.support.training import random_actions, tiny_trainer


def positions(games):
    return [games.batch.game(row).position() for row in range(len(games))]


def test_a_copy_plays_on_as_the_game_would_and_leaves_it_alone():
    env, generator = tiny_trainer(win_bonus=1).env, np.random.default_rng(0)
    for _ in range(5):
        env.step(random_actions(env, generator))
    copies, before, steps = env.copy(), positions(env), env.counts.steps
    played = []
    while not copies.over.all():
        played.append((~copies.over, copies.step(random_actions(copies, generator))))
    assert (positions(env), env.counts.steps) == (before, steps)
    for going, copied in played:
        step = env.step(np.where(going, copied.actions, random_actions(env, generator)))
        for name in ("views", "seats", "picking", "rewards", "terminated"):
            assert np.array_equal(getattr(step, name)[going], getattr(copied, name)[going])
        assert not copied.rewards[~going].any()
        assert not copied.terminated[~going].any()


def test_a_copy_that_has_ended_gets_no_credit():
    trainer, generator = tiny_trainer(), np.random.default_rng(0)
    copies, rollout, decisions = trainer.env.copy(), [], 0
    while not copies.over.all():
        decisions += (~copies.over).sum()
        ended, inputs = copies.over, copies.inputs()
        rollout.append(copies.step(random_actions(copies, generator)))
        policy = LegalCategorical(trainer.network(inputs).logits, inputs)
        assert not policy.log_prob(rollout[-1].actions)[ended].any()
    assert decisions < 0.8 * 16 * len(rollout)
    assert advantages_by_seat(rollout, np.zeros((len(rollout), 16)), 1, 1)[1].sum() == decisions
    for buffer in (EpisodeBuffer(), TransitionBuffer()):
        assert len(buffer.add(rollout)["views"]) == decisions


def test_every_legal_action_can_be_tried_and_a_network_plays_every_seat_to_the_end():
    trainer = tiny_trainer(opponent="greedy")
    inputs = trainer.env.inputs()
    copies, seats = trainer.env.copy(inputs.games), set()
    assert np.array_equal(copies.views(), trainer.env.views()[inputs.games])
    copies.step(inputs.ids)
    while not copies.over.all():
        inputs = copies.inputs()
        actions, _ = LegalCategorical(trainer.network(inputs).logits, inputs).sample(copies)
        seats.add(int(copies.step(actions).seats[0]))
    assert seats - {-1} == {0, 1}
    assert len(copies.inputs().ids) == 0


@pytest.mark.parametrize("table", [{}, {"players": 3, "rules": "draw", "episode": "match"}])
def test_resampled_copies_look_the_same_to_the_mover_and_owe_nothing_to_the_hidden_cards(table):
    env, twin = tiny_trainer(**table).env, tiny_trainer(**table).env
    redealt = tiny_trainer(**table).env.copy(resample=True)
    assert positions(redealt) != positions(env)
    twin.batch.core.states[:] = redealt.batch.core.states
    copies, twins = (one.copy(np.arange(16).repeat(8), resample=True) for one in (env, twin))
    assert np.array_equal(copies.views(), env.views().repeat(8, axis=0))
    assert positions(copies) == positions(twins)
    assert len(set(positions(copies))) > 80
    assert positions(env.copy(np.arange(16).repeat(8), resample=True)) != positions(copies)


@pytest.mark.parametrize(
    "table",
    [
        {"opponent": "greedy", "win_bonus": 1},
        {"players": 3, "rules": "little", "episode": "match", "target": 5, "picks": False},
    ],
)
def test_new_games_begin_an_episode_of_the_runs_game_and_pay_its_rewards(table):
    env, generator = tiny_trainer(**table).env, np.random.default_rng(0)
    before, games, paid = positions(env), env.new_games(40), 0
    assert (len(games), len(env.new_games()), len(games.new_games())) == (40, 16, 40)
    assert games.batch.settings == env.batch.settings
    settings = env.settings
    fresh = BatchEnv(40, rules=settings.rules, players=settings.players, episode=settings.episode)
    fresh.reset(seeds=games.batch.seeds)
    assert positions(games) == [fresh.game(row).position() for row in range(40)]
    assert games.batch.seeds.min() >= 2**62  # which no evaluation uses
    while not games.over.all():
        paid += games.step(random_actions(games, generator)).rewards
    if settings.win_bonus:
        leads = -np.diff(games.batch.core.states["scores"][:, :2].astype(int))[:, 0]
        assert paid[:, 0] == pytest.approx(leads + np.sign(leads), abs=1e-4)
    assert positions(env) == before


def test_new_games_differ_from_call_to_call_and_repeat_under_a_seed():
    def shuffles(seed):
        env = tiny_trainer(seed=seed).env
        first = env.new_games()
        batches = first, env.new_games(), first.new_games(), env.copy().new_games()
        return [seed for games in batches for seed in games.batch.seeds.tolist()]

    assert shuffles(0) == shuffles(0)
    assert len({*shuffles(0), *shuffles(1)}) == 2 * 4 * 16


def test_decisions_on_copies_of_any_kind_are_copy_steps_until_their_games_end():
    trainer, generator, decisions = tiny_trainer(rules="tiny"), np.random.default_rng(0), 0
    env = trainer.env
    for games in (env.copy(), env.copy().copy([0, 0, 3]), env.new_games(5).copy(resample=True)):
        for _ in range(30):
            decisions += (~games.over).sum()
            games.step(random_actions(games, generator))
        assert games.over.all()
    with refused("game 0"):
        env.new_games().step([573] * 16)
    env.step(random_actions(env, generator))
    assert (trainer.steps, trainer.copy_steps) == (16, decisions)


def test_the_centralised_critic_reads_new_games_to_their_end():
    trainer, generator = tiny_trainer(rules="tiny"), np.random.default_rng(0)
    games, critic = trainer.env.new_games(), CentralisedCritic(trainer.network)
    while not games.over.all():
        games.step(random_actions(games, generator))
        assert critic(critic.full_state(games)).isfinite().all()


def test_what_is_no_game_or_no_view_is_refused():
    env = tiny_trainer().env
    with refused("games must be from 0 to 15, not 16"):
        env.copy([16])
    for count in (0, 2.5):
        with refused("the number of games must be"):
            env.new_games(count)
    with refused("row 0 is no packed view"):
        env.inputs(np.zeros_like(env.views()))
    with refused("row 0 is no packed view"):
        env.inputs(tiny_trainer(players=3).env.views())
    with refused("is no packed view of this game"):
        env.inputs(tiny_trainer(rules="royal").env.views())
    with refused("packed views are uint8"):
        env.inputs(env.views().astype(np.float32))

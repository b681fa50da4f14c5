"""A packed view holds the mover's observation and mask, and nothing else."""

import numpy as np
import pytest

from casino_agents.networks.features import features_of_observations, features_of_views
from casino_env import BatchEnv, Game, Rules
from casino_env.encoding.draft import begin
from casino_env.encoding.packed import pack_views
from casino_env.encoding.turn import TURN
from tests.support.games import OTHER_DEALS

TABLES = [
    ("classic", 2),
    ("little", 3),
    (Rules.preset("royal", sweeps=True, counterclockwise=True), 3),
    (Rules.preset("spade", partnerships=True, counterclockwise=True), 4),
    ("draw", 4),
    *OTHER_DEALS,
]


@pytest.mark.parametrize(("rules", "players"), TABLES, ids=str)
def test_it_gives_the_same_observation_mask_and_features(rules, players):
    batch, generator = BatchEnv(32, seed=0, rules=rules, players=players), np.random.default_rng(0)
    step, picks = batch.reset(), 0
    for _ in range(200):
        views = pack_views(batch.core.states, batch.core.turns, np.arange(32))
        for found, expected in zip(views.observed(), step[:2], strict=True):
            assert np.array_equal(found, expected)
        by_observation = features_of_observations(*step[:2])
        for found, expected in zip(features_of_views(views), by_observation, strict=True):
            assert np.array_equal(found, expected)
        picks += step.action_mask[:, -1].sum()
        step = batch.step((step.action_mask * generator.random((32, 574))).argmax(axis=1))
    assert picks or rules == "micro"


def packed(game):
    begin(game.core.states, turns := np.zeros(1, TURN))
    return pack_views(game.core.states, turns, np.arange(1))


@pytest.mark.parametrize(("rules", "players"), TABLES, ids=str)
def test_no_byte_depends_on_the_hidden_cards(rules, players):
    game, generator = Game(rules, players, seed=0, episode="round"), np.random.default_rng(0)
    while not game.over:
        other = game.view(game.turn).sample_game(1)
        assert packed(game).rows.tobytes() == packed(other).rows.tobytes()
        assert packed(game).blank.tobytes() == packed(other).blank.tobytes()
        moves = game.legal_moves()
        game.play(moves[generator.integers(len(moves))])

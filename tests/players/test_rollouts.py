"""Playing on with a network."""

import numpy as np
import pytest

from casino_agents import load_network, make_agent
from casino_agents.players.search.playouts import Predictor, games_in
from casino_agents.solving.endgame import exact_values
from casino_env import BatchEnv, Rules
from tests.support.agents import positions, true_games


@pytest.fixture(scope="module")
def network():
    return load_network("pretrained-v2")


def self_play(network, moves, rules="classic", players=2):
    """The states after so many moves, and each seat's margin when the rounds have ended."""
    batch = BatchEnv(
        64,
        seed=0,
        rules=rules,
        players=players,
        episode="round",
        reward="margin",
        picks=False,
        restart=False,
    )
    step = batch.reset()
    for number in range(48):
        if number == moves:
            states = batch.core.states.copy()
        step = batch.step(network.outputs(*step[:2])[0].round(3).argmax(axis=1))
    return states, step.rewards


@pytest.mark.parametrize(
    ("rules", "players"), [("classic", 2), ("draw", 3), (Rules(partnerships=True), 4)], ids=str
)
def test_without_a_value_in_points_it_plays_to_the_end_of_the_round(network, rules, players):
    states, margins = self_play(network, 28, rules, players)
    seats = np.arange(64) % players
    found = Predictor(network, None).roll_out(games_in(states), seats)
    assert np.isclose(found, margins[np.arange(64), seats]).mean() > 0.9  # ties may fall otherwise


@pytest.mark.parametrize("leaves", ["valued", "valued_at_own_turn"])
def test_it_foresees_the_margin_that_the_network_goes_on_to_make(network, leaves):
    states, margins = self_play(network, 35)
    seats = np.arange(64) % 2
    foreseen = Predictor(network, network.points, leaves).roll_out(games_in(states), seats)
    assert (states["dealt"] == 52).all()
    assert not states["over"].any()
    made = margins[np.arange(64), seats]
    assert np.abs(foreseen - made).mean() < 0.5 * np.abs(made).mean()


def test_the_last_deal_is_solved_if_that_is_asked_for(network):
    states, seats = np.tile(self_play(network, 40)[0], 2), np.arange(128) % 3 % 2
    found = Predictor(network, network.points, "solved").roll_out(games_in(states), seats)
    assert np.array_equal(found, exact_values(states, seats))


def test_a_position_is_put_to_the_network_once(network, monkeypatch):
    asked, predict = [], network.predict
    monkeypatch.setattr(
        network, "predict", lambda inputs: asked.append(len(inputs)) or predict(inputs)
    )
    games, predictor = true_games(*positions()), Predictor(network, network.points)
    first = predictor.best_moves(games, np.arange(20).repeat(3))
    second = predictor.best_moves(games, np.arange(48))
    assert asked == [20, 28]
    assert np.array_equal(first.openings[::3], second.openings[:20])
    own = make_agent("pretrained-v2").moves(games, np.arange(48), np.arange(48))
    assert np.array_equal(second.openings, own.openings)

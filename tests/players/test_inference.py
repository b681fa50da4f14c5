import numpy as np
import pytest

from casino_agents import make_agent
from casino_agents.players.search.playouts import known_games, sample_determinizations
from casino_env import Game
from casino_env.game.retrace import positions_of_round
from tests.support.agents import positions, true_games
from tests.support.training import SAMPLES


@pytest.mark.parametrize(("rules", "players"), [("classic", 2), ("little", 3), ("royal", 4)])
def test_a_round_is_retraced_position_for_position(rules, players):
    games = positions(rules, players)
    for moves in (0, 7, 24, 47):
        states, journals, *_ = true_games(games[moves])
        retraced, real = (
            positions_of_round(states, journals[:, 0].copy()),
            true_games(*games).states[:moves],
        )
        for field in ("turn", "hands", "loose", "built", "piles", "played", "dealt"):
            assert np.array_equal(retraced[field], real[field])


def belief_in_the_truth(weighting, opponent, deals=20):
    """Return the mean log ratio of the true hand's posterior probability to its prior."""
    own, gains = make_agent("greedy", seed=0), []
    for seed in range(deals):
        game = Game(seed=seed, episode="round")
        for number in range(38):
            if game.turn == 0 and number % 8 in (4, 5):
                truth = true_games(game)
                known, histories = known_games(truth, np.arange(1))
                states = sample_determinizations(known, histories, 64, np.array([seed]))
                states[0, 0] = truth.states[0]
                likelihoods = weighting(states, histories)[0]
                assert likelihoods.min() > 0
                gains.append(np.log(likelihoods[0] / likelihoods.mean()))
            game.play((opponent if game.turn else own).choose(game.view(game.turn)))
    return np.mean(gains)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_inference_reads_its_own_network_and_is_not_misled_by_a_random_player(version):
    weighting = make_agent(f"champion-{version}", seed=0).weighting
    assert belief_in_the_truth(weighting, make_agent(f"pretrained-{version}")) > 0.4
    assert belief_in_the_truth(weighting, make_agent("random", seed=0)) > -0.15


@pytest.mark.slow
@pytest.mark.parametrize(("version", "gain"), [("v1", 0.25), ("v2", 0.15)])
def test_inference_reads_another_good_player(version, gain):
    """Version 2 holds back captures that `heuristic` never would, and so has less to go on."""
    weighting = make_agent(f"champion-{version}", seed=0).weighting
    assert belief_in_the_truth(weighting, make_agent("heuristic"), deals=100) > gain


@pytest.mark.slow
def test_the_clone_reads_search_better_than_the_other_types_do():
    with_clone, without = (
        belief_in_the_truth(make_agent(name).weighting, make_agent("search", seed=0), deals=60)
        for name in ("champion-v3", "champion-v3:clone=false")
    )
    assert with_clone > without + 0.03


def test_only_the_shipped_networks_are_joined_by_the_clone():
    assert make_agent("champion").weighting._clone
    for name in "champion-v2", "champion:clone=false", f"champion:weights={SAMPLES / 'run-v1'}":
        assert make_agent(name).weighting._clone is None

"""`probabilities(view)` foretells `choose`."""

import pytest

from casino_agents import make_agent
from casino_env import Game, Move, TooManyMovesError
from tests.support.agents import after_trails, assert_foretold, positions


@pytest.mark.parametrize("name", ["random", "greedy", "pretrained:temperature=0.2"])
def test_stochastic_agents(name):
    games = positions("standard", seed=2)[::3] + positions("tiny")
    assert sum(assert_foretold(make_agent(name, seed=0), game) for game in games) > 1


@pytest.mark.parametrize("name", ["heuristic", "pretrained"])
def test_agents_that_do_not(name):
    agent = make_agent(name, seed=0)
    for view in (game.view(game.turn) for game in positions()):
        assert agent.probabilities(view) == {agent.choose(view): 1}


def test_nash_samples_as_it_says():
    agent = make_agent("nash", seed=0)
    games = (game for seed in range(500) for game in positions("tiny", seed=seed)[:3])
    mixed = next(game for game in games if len(agent.probabilities(game.view(game.turn))) > 1)
    assert assert_foretold(agent, mixed)


def test_random_shares_each_step_among_its_actions():
    """Two openings. After the capture's, the picks are 3C or 7C, or FINISH for all three cards."""
    view = Game.setup(["7H", "KS"], "3C 4D 7C").view(0)
    sixths = {"7H trails": 3, "7H takes 7C": 1, "7H takes 3C 4D": 1 / 3, "7H takes 3C 4D 7C": 5 / 3}
    expected = {Move.parse(move): share / 6 for move, share in sixths.items()}
    assert make_agent("random", seed=0).probabilities(view) == pytest.approx(expected)


def test_a_table_with_too_many_moves_is_refused():
    game = after_trails(40, seed=1)
    with pytest.raises(TooManyMovesError, match="choose still works"):
        make_agent("random").probabilities(game.view(game.turn))

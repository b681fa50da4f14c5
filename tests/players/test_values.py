"""`values` of the agents that search."""

import numpy as np
import pytest

from casino_agents import make_agent
from casino_agents.players.search import SearchAgent
from casino_env import CasinoError, Game, IllegalMoveError, Move
from tests.support.agents import after_trails, positions


@pytest.fixture(params=["search:worlds=16", "champion-v1:worlds=8", "champion-v2:worlds=8"])
def agent(request):
    return make_agent(request.param, seed=0)


def test_the_best_of_them_is_what_it_plays_next_and_asking_changes_nothing(agent):
    for game in positions()[::5]:
        view = game.view(game.turn)
        values = agent.values(view)
        assert agent.values(view) == values
        assert set(values) <= set(view.legal_moves())
        assert list(values.values()) == sorted(values.values(), reverse=True)
        assert values[agent.choose(view)] == pytest.approx(max(values.values()))


def test_any_legal_moves_are_valued_in_the_same_determinizations(agent):
    game = max(positions()[:32], key=lambda game: len(game.legal_moves()))
    view, moves = game.view(game.turn), game.legal_moves()
    values = agent.values(view, moves=moves)
    assert len(moves) > 8
    assert values.keys() == set(moves)
    assert agent.values(view, moves=[str(moves[-1])]) == pytest.approx(
        {moves[-1]: values[moves[-1]]}, abs=1e-4
    )
    assert agent.values(view, moves=[]) == {}


def test_they_are_in_points(agent):
    view = Game.setup(["TD 3C KH QS", "2C 4C 6D 6C"], "AS AH 8H JD", turn=0, episode="round").view(
        0
    )
    values = agent.values(view, moves=["TD takes AS AH 8H", "TD trails"])
    assert 3 < values[Move.parse("TD takes AS AH 8H")] - values[Move.parse("TD trails")] < 11


@pytest.mark.parametrize(("rules", "seed"), [("classic", 22), ("draw", 3)])
def test_the_move_that_empties_the_stock_is_valued_over_the_unseen_cards(rules, seed):
    game, heuristic = Game(rules, seed=seed), make_agent("heuristic")
    for _ in range(39):
        game.play(heuristic.choose(game.view(game.turn)))
    view, exact = game.view(game.turn), make_agent("search", seed=0)
    values = make_agent("champion:worlds=400,passes=1,inference=false", seed=0).values(view)
    move, margins = next(iter(values)), []
    for sampled in map(view.sample_game, range(200)):
        sampled.play(move)
        margins.append(-max(exact.values(sampled.view(sampled.turn)).values()))
    assert np.std(margins) > 0.5
    assert values[move] == pytest.approx(np.mean(margins), abs=0.3 * np.std(margins))


def test_the_value_of_a_rounds_last_move_is_its_outcome():
    game, heuristic = Game("draw", 3, seed=9, episode="round"), make_agent("heuristic")
    for _ in range(47):
        game.play(heuristic.choose(game.view(game.turn)))
    view = game.view(game.turn)
    values = make_agent("champion", seed=0).values(view, view.legal_moves())
    assert values[Move.parse("AD trails")] == pytest.approx(-5.5)


def test_a_crowded_last_deal_is_valued_by_sampling(agent):
    game = after_trails(40)
    values = agent.values(game.view(game.turn))
    assert values
    assert np.isfinite(list(values.values())).all()


def test_a_value_is_the_weighted_mean_of_the_evaluators():
    agent = SearchAgent(
        4,
        evaluator=lambda afterstates, seats: np.resize([8.0, 4.0], len(seats)),
        weighting=lambda states, histories: np.array([[3, 1, 0, 0]]),
    )
    assert set(agent.values((game := Game(seed=0)).view(game.turn)).values()) == {7.0}


def test_refuses_what_is_no_list_of_legal_moves():
    agent, view = (
        make_agent("search", seed=0),
        Game.setup(["5C", "3C"], "5H", turn=0, stock_size=0).view(0),
    )
    with pytest.raises(IllegalMoveError, match="3C"):
        agent.values(view, moves=["3C trails"])
    with pytest.raises(CasinoError, match="list of moves, not '5C trails'"):
        agent.values(view, moves="5C trails")

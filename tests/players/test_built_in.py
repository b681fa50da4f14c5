"""What every built-in agent must do."""

from functools import cache
from pkgutil import resolve_name

import numpy as np
import pytest

import casino_env
from casino_agents import make_agent
from casino_agents.players.base import StochasticPlayer
from casino_agents.players.spec import BUILT_IN
from casino_env import CasinoError, Game, Rules, TooManyMovesError
from tests.support.agents import (
    after_trails,
    assert_foretold,
    decoded,
    play_batch,
    positions,
    true_games,
)
from tests.support.games import OTHER_DEALS, TABLES, has_ended, round_length

EVERY_OPTION = {"sweeps": True, "multi_face_capture": True, "partnerships": True}
SOME_TABLES = [
    ("classic", 2),
    ("little", 3),
    ("draw", 2),
    (Rules.preset("royal", **EVERY_OPTION), 4),
]
MIXED_TABLES = [
    (Rules.preset("classic", royal=True, draw=True, **EVERY_OPTION), 4),
    (Rules.preset("little", royal=True, spade_scoring=True, sweeps=True), 2),
    (Rules.preset("classic", two_item_builds=True, extend_multiple=True, spades_points=0), 3),
]
TESTED_ELSEWHERE = ("ismcts", "nash")
SMALL_BUDGETS = {
    "search": "search:worlds=8",
    "champion-v1": "champion-v1:worlds=4",
    "champion-v2": "champion-v2:worlds=3,passes=2",
    "champion-v3": "champion-v3:worlds=3,passes=2",
}

cached_positions = cache(positions)


@pytest.fixture(params=[name for name in BUILT_IN if name not in TESTED_ELSEWHERE], scope="module")
def agent(request):
    return make_agent(SMALL_BUDGETS.get(request.param, request.param), seed=0)


@pytest.fixture(
    params=[
        name
        for name in BUILT_IN
        if name not in TESTED_ELSEWHERE
        and issubclass(resolve_name(BUILT_IN[name].reference), StochasticPlayer)
    ],
    scope="module",
)
def reporting_agent(request):
    return make_agent(SMALL_BUDGETS.get(request.param, request.param), seed=0)


def moves_in(agent, games, seeds):
    return decoded(agent.moves(true_games(*games), np.arange(len(games)), np.array(seeds)))


@pytest.mark.parametrize(("rules", "players"), TABLES + MIXED_TABLES + OTHER_DEALS, ids=str)
def test_plays_a_legal_round(agent, rules, players):
    (game,) = play_batch([agent] * players, [3], rules=rules, episode="round")
    assert len(game.history) == round_length(game)
    assert game.over


@pytest.mark.parametrize(("rules", "players"), SOME_TABLES, ids=str)
def test_hidden_cards_never_change_the_move(agent, rules, players):
    games = cached_positions(rules, players)
    twins = [game.view(game.turn).sample_game(seed=5) for game in games]
    assert sum(game.hands != twin.hands for game, twin in zip(games, twins, strict=True)) > 30
    assert moves_in(agent, games, range(48)) == moves_in(agent, twins, range(48))


@pytest.mark.parametrize(("rules", "players"), SOME_TABLES, ids=str)
def test_chooses_from_a_view_what_it_plays_in_a_batch(agent, rules, players):
    games, chosen = cached_positions(rules, players), []
    for seed, game in enumerate(games):
        agent.reset(seed)
        chosen.append(agent.choose(game.view(game.turn)))
    assert chosen == moves_in(agent, games, range(48))


def test_samples_by_the_probabilities_that_it_reports(reporting_agent):
    for game in cached_positions("classic", 2)[::4]:
        assert_foretold(reporting_agent, game)


def test_hidden_cards_never_change_the_probabilities(reporting_agent):
    games = cached_positions("classic", 2)
    twins = [game.view(game.turn).sample_game(seed=5) for game in games]
    found, for_twins = (
        reporting_agent.move_probabilities(true_games(*some), np.arange(48))
        for some in (games, twins)
    )
    np.testing.assert_equal(tuple(found), tuple(for_twins))


def test_needs_no_history_if_it_declares_observation_only(agent):
    games = cached_positions("classic", 2)
    without_history = [Game.from_position(game.position()) for game in games]
    plays_alike = moves_in(agent, games, range(48)) == moves_in(agent, without_history, range(48))
    assert plays_alike or not agent.observation_only


def test_leaves_the_games_as_they_were(agent):
    games = true_games(*cached_positions("classic", 2))
    before = [array.tobytes() for array in games[:3]]
    agent.moves(games, np.arange(48), np.arange(48))
    assert [array.tobytes() for array in games[:3]] == before


@pytest.mark.parametrize(("rules", "trails"), [("classic", 36), ("classic", 40), ("royal", 28)])
def test_plays_on_where_the_moves_are_too_many_to_list(agent, rules, trails):
    game = after_trails(trails, rules, seed=1)
    with pytest.raises(TooManyMovesError):
        game.legal_moves()
    while not game.over:
        game.play(agent.choose(game.view(game.turn)))
    assert len(game.history) == 48


def test_takes_a_pettingzoo_seat_in_one_line(agent):
    env = casino_env.env(episode="round")
    env.reset(seed=2)
    while not has_ended(env):
        env.step(agent.choose(env.view()))
    assert len(env.unwrapped.game.history) == 48


def test_says_why_it_has_no_move(agent):
    game = Game(seed=0, episode="round")
    with pytest.raises(CasinoError, match=f"turn of seat {game.turn}"):
        agent.choose(game.view(1 - game.turn))
    with pytest.raises(CasinoError, match=r"from a View.*not Game"):
        agent.choose(game)
    with pytest.raises(CasinoError, match="is over"):
        agent.choose(after_trails(48).view(0))

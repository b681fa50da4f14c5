import numpy as np
import pytest

from casino_agents import make_agent
from casino_agents.players.seating import seat as seat_agent
from casino_agents.solving.endgame import (
    MARGINS,
    UNSOLVED,
    exact_values,
    solve,
    solve_quickly,
)
from casino_env import BatchEnv, Game, Rules
from tests.support.agents import after_trails, decoded, positions
from tests.support.games import PRESETS


def value_of(game, move):
    """The mover's final margin after `move`, by plain minimax."""
    seat, later = game.turn, game.copy()
    later.play(move)
    if later.over:
        return later.scores[seat] - later.scores[1 - seat]
    return -max(value_of(later, reply) for reply in later.legal_moves())


def check_against_minimax(game):
    values = {move: value_of(game, move) for move in game.legal_moves()}
    moves = solve(game.core.states)
    margins = moves.values
    assert margins.item() == values[decoded(moves)[0]] == max(values.values())
    assert values[decoded(solve_quickly(game.core.states, MARGINS))[0]] == margins.item()
    assert make_agent("search:worlds=1", seed=0).values(game.view(game.turn)) == values
    assert (
        values[make_agent("search:worlds=1", seed=0).choose(game.view(game.turn))] == margins.item()
    )
    return len(set(values.values())) > 1


@pytest.mark.parametrize("rules", [*PRESETS, Rules(sweeps=True, multi_face_capture=True)], ids=str)
def test_agrees_with_plain_minimax(rules):
    games = [game for seed in range(3) for game in positions(rules, seed=seed)[-5:]]
    choice_mattered = [check_against_minimax(game) for game in games]
    assert any(choice_mattered)


def test_agrees_with_plain_minimax_over_a_whole_deal():
    game = Game.setup(
        ["AS 9C KD QH", "TD 8S KC JH"], "8D QS", episode="round", stock_size=0, last_capturer=0
    )
    assert check_against_minimax(game)


@pytest.mark.parametrize("rules", [*PRESETS, Rules(sweeps=True, spades_points=10)], ids=str)
def test_the_shortcuts_change_no_value(rules):
    batch = BatchEnv(60, seed=0, rules=rules, episode="round", restart=False)
    batch.reset()
    heuristic = seat_agent(make_agent("heuristic"), "heuristic", batch)
    for _ in range(40):
        openings, tables = heuristic.moves(np.arange(60))
        batch.step(openings, tables=tables)
    states = batch.core.states
    moves = solve(states)
    margins = moves.values
    solved, movers = moves.openings != UNSOLVED, states["turn"].copy()
    assert solved.sum() > 50
    assert np.array_equal(exact_values(states, movers)[solved], margins[solved])
    assert np.array_equal(exact_values(states, 1 - movers)[solved], -margins[solved])


def test_leaves_alone_a_game_with_hidden_cards():
    for game in (positions()[39], positions(players=3)[-2], positions("draw")[39]):
        assert solve(game.core.states).openings.item() == UNSOLVED


def test_gives_up_when_its_budget_or_its_room_runs_out():
    states = positions()[40].core.states
    assert solve(states).openings.item() != UNSOLVED
    assert solve(states, budget=10).openings.item() == UNSOLVED
    assert solve(after_trails(40).core.states).openings.item() == UNSOLVED

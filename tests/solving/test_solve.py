"""`casino solve`, and the agent that plays what it finds."""

import json
import random
from statistics import fmean, stdev

import numpy as np
import pytest

from casino_agents import AgentPolicy, evaluate, exploit, make_agent, solve
from casino_agents.cli import main
from casino_agents.players.base import Games, turns_of
from casino_agents.players.seating import seat as seat_agent
from casino_env import BatchEnv, Build, Game, Move, Rules
from tests.support.best_response import Public, last_deal_value, sets_of
from tests.support.checks import refused
from tests.support.games import building_move

TINY_VALUE = -1.694465  # tests/heavy/test_small_games.py has OpenSpiel confirm it
VARIANTS = [
    Rules.preset("micro", deck="AH AS 2H 2S 3H 3S TD", table_size=1, sweeps=True),
    Rules.preset("little", deck="AH AS 2H 2S 3H 3S 4H 4S", hand_size=2, table_size=0),
    Rules.preset("standard", deck="AH AS 2S 3H 4H 5S JH JS", hand_size=2, table_size=0),
]


def test_the_command_gives_the_first_movers_margin(capsys):
    assert main(["solve", "--rules", "tiny", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["value"] == pytest.approx(TINY_VALUE, abs=1e-6)
    assert (found["rules"], found["exploitability"]) == ("tiny", pytest.approx(0, abs=1e-9))
    assert found["mixed"] > 0
    assert main(["solve", "--rules", "micro"]) == 0
    assert "-1.444444" in capsys.readouterr().out


def test_a_game_of_one_deal_is_minimax():
    rules = Rules.preset("tiny", deck="AH AS 2H 2S 3H 3S 4S", table_size=3)
    values = [last_deal_value(Public(table), rules) for table in sets_of(rules.deck.split(), 3)]
    assert solve(rules).value == pytest.approx(fmean(values))


@pytest.mark.parametrize("rules", ["micro", "tiny", *VARIANTS], ids=str)
def test_no_best_response_gets_more_than_the_value_from_nash(rules):
    found, value = exploit("nash", rules=rules, method="exact"), solve(rules).value
    assert (found.moving_first, found.dealing) == pytest.approx((value, -value), abs=1e-7)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--rules classic", "too large: its deck has 52 cards, and the limit is 12"),
        ("--rules mini --deck AHAS2H2S3H3S4H4S5H5S6H6S --table-size 0", "million positions"),
        ("--rules duel --deck AC2H2S3C4C4D4H5S6D --hand-size 4", "the limit is 5 million"),
        ("--rules micro --players 3", "only two players"),
        ("--rules tiny --draw", "under draw"),
        ("--rules tiny --hand-size 3", "doesn't deal out evenly"),
    ],
)
def test_other_games_are_refused_with_the_reason(flags, reason, capsys):
    for command in ("solve", "exploit greedy --method exact"):
        assert main(f"{command} {flags}".split()) == 2
        assert reason in capsys.readouterr().err


def test_nash_gets_the_value_against_itself_in_whole_matches():
    batch, margins = BatchEnv(1024, seed=0, rules="tiny", reward="margin", restart=False), []
    batch.reset(seed=0)
    (seats := seat_agent(make_agent("nash", seed=0), "nash", batch)).streams[:] = np.arange(
        2048
    ).reshape(-1, 2)
    for _ in range(3):  # nobody can have won a match sooner
        first = batch.core.states["turn"].copy()
        for _ in range(8):
            openings, tables = seats.moves(np.arange(1024))
            step = batch.step(openings, tables=tables)
        margins += step.rewards[np.arange(1024), first].tolist()
    assert fmean(margins) == pytest.approx(TINY_VALUE, abs=3 * stdev(margins) / len(margins) ** 0.5)


def test_the_number_of_players_is_checked():
    with refused("players must be"):
        solve("micro", "2")


def test_nash_is_not_beaten_in_the_arena():
    results = evaluate("nash", "heuristic", rules="tiny", matches=2000)
    assert results.pairs[0].margin_ci.low > 0


def test_nash_ignores_the_hidden_cards():
    """In the arena it is handed the true states."""

    def probabilities(game):
        states, journal = game.core
        found = agent.move_probabilities(
            Games(states, journal[np.newaxis], turns_of(states)), np.arange(1)
        )
        return [column.tolist() for column in found]

    agent, rng = make_agent("nash", seed=0), random.Random(0)
    for seed in range(10):
        game = Game("tiny", seed=seed, episode="round")
        while not game.over:
            assert probabilities((view := game.view(game.turn)).sample_game(seed)) == probabilities(
                game
            )
            assert set(agent.probabilities(view)) <= set(game.legal_moves())
            game.play(building_move(game, rng))


def test_nash_plays_on_from_a_position():
    """With the stock gone, taking now wins every card, and trailing lets the other take last."""
    game = Game.setup(["3H", "2H"], "AH 2S", stock_size=0, rules="tiny", turn=0)
    assert make_agent("nash", seed=0).choose(game.view(0)) == Move.parse("3H takes AH 2S")


@pytest.mark.slow
def test_nash_plays_on_from_a_position_with_a_build_in_the_first_deal():
    game = Game.setup(["4H", "AS 2H"], "5H", [Build(4, "AH 3S", 0)], rules="mini", episode="round")
    while not game.over:
        game.play(make_agent("nash", seed=0).choose(game.view(game.turn)))
    assert len(game.history) == 7


def test_nash_says_where_it_cannot_play():
    with refused("can't solve classic: it is too large"):
        make_agent("nash", seed=0).choose((game := Game(seed=0)).view(game.turn))
    with refused("can't solve classic"):
        evaluate("nash", "greedy", on_error="forfeit")
    with refused("reads the history"):
        AgentPolicy(make_agent("nash", seed=0))

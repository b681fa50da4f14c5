"""The history: this round's moves and a seat's own draws."""

import re
from math import factorial
from runpy import run_path

import numpy as np
import pytest
from pettingzoo.test import api_test

from casino_env import HISTORY, BatchEnv, Game, Rules, encode, env
from tests.support.brute_force import DECK
from tests.support.checks import refused
from tests.support.games import OTHER_DEALS, env_at, random_actions, round_length, turns_of

TABLES = [("classic", 2), ("little", 3), ("draw", 2), ("draw", 4), *OTHER_DEALS]


def expected_history(game, seat, events):
    """The layout of docs/environment.md. An event is a mover, its move and the cards it gained."""
    rows, step = np.zeros(48, HISTORY), -1 if game.rules.counterclockwise else 1
    for row, (mover, move, gained) in zip(rows, events, strict=False):
        row["place"][(mover - seat) * step % game.players] = 1
        row["kind"][["trail", "capture", "build"].index(move.kind)] = 1
        row["card"][DECK.index(move.card)] = 1
        row["value"][move.value - 1] = move.kind == "build"
        row["table"][list(map(DECK.index, move.table))] = 1
        row["drawn"][list(map(DECK.index, gained))] = game.rules.draw and mover == seat
    return rows


@pytest.mark.parametrize(("rules", "players"), TABLES, ids=str)
def test_it_has_the_documented_layout_and_starts_anew_each_round(rules, players):
    game, events = Game(rules, players, seed=2), []
    table, length = env_at(game, history=True), round_length(game)
    for number, move in zip(range(length + 5), turns_of(game), strict=False):
        for seat, agent in enumerate(table.possible_agents):
            seen = table.observe(agent)
            expected = expected_history(game, seat, events[number - number % length :])
            assert np.array_equal(seen["history"].view(HISTORY)[:, 0], expected)
            assert np.array_equal(encode(game.view(seat), history=True)["history"], seen["history"])
            assert table.observation_space(agent).contains(seen)
        table.step(move)
        gained = set(table.game.hands[game.turn]) - set(game.hands[game.turn])
        is_last = number % length == length - 1
        events.append((game.turn, move, () if is_last else gained))


def test_the_manual_lists_every_field_where_it_starts(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "environment.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(\w+)` \| (\d+) to \d+ \|", page, re.MULTILINE)
    assert rows == [(name, str(start)) for name, (_, start) in HISTORY.fields.items()]


def test_it_is_there_only_when_asked_for():
    table = env()
    table.reset(seed=0)
    assert set(table.last()[0]) == set(encode(table.view())) == {"observation", "action_mask"}
    with refused("history must be true or false"):
        env(history="yes")


@pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")
def test_pettingzoo_accepts_it():
    api_test(env("tiny", history=True), num_cycles=60)


def test_a_game_from_a_position_has_the_moves_since():
    game = Game.setup(["7H 9C", "2D 5S"], "3C 4D")
    game.play("7H takes 3C 4D")
    rows = encode(game.view(1), history=True)["history"].view(HISTORY)[:, 0]
    assert np.array_equal(rows, expected_history(game, 1, [(*game.history[0], ())]))


def test_views_differ_when_only_the_order_of_the_seats_own_draws_does():
    def view_after(stock):
        game = Game.setup(["AC 2C 3C 4C", "AD 2D 3D 4D"], "KC KD KH QC", stock=stock, rules="draw")
        for card in ("AC", "AD", "2C", "2D"):
            game.play(f"{card} trails")
        return game.view(0)

    assert view_after("5C 6C 7C 8C") != view_after("7C 6C 5C 8C") == view_after("7C 8C 5C 6C")


@pytest.mark.parametrize("restart", [True, False])
@pytest.mark.parametrize("episode", ["round", "match"])
def test_a_batch_has_each_games_history_and_that_of_an_episode_just_ended(episode, restart):
    rules = Rules.preset("mini", draw=True, max_rounds=2)
    batch = BatchEnv(4, seed=0, rules=rules, episode=episode, restart=restart)
    step, generator = batch.reset(), np.random.default_rng(0)
    tables = [env_at(batch.game(row), history=True) for row in range(4)]
    while not (step.terminated | step.truncated).any():
        movers = [table.last()[0]["history"] for table in tables]
        assert np.array_equal(batch.history(), movers)
        expected = [tables[3].observe("player_1"), tables[0].observe("player_0")]
        found = batch.history([1, 0], games=[3, 0])
        assert np.array_equal(found, [seen["history"] for seen in expected])
        step = batch.step(actions := random_actions(step.action_mask, generator))
        for table, action in zip(tables, actions, strict=True):
            table.step(action)
    last = [tables[row].observe("player_1")["history"] for row in batch.finished().games]
    assert np.array_equal(batch.history(1, finished=True), last)
    assert last[0][7].any()


def test_only_an_ended_episode_has_a_last_history():
    (batch := BatchEnv(2, seed=0)).reset()
    assert batch.history(finished=True).shape == (0, 48, 177)
    with refused("no episode of game 1 ended in the last step"):
        batch.history(games=[1], finished=True)


def test_arrays_are_equal_exactly_where_the_mover_cannot_tell_positions_apart(pytestconfig, capsys):
    run_path(str(pytestconfig.rootpath / "benchmarks" / "recall.py"))["main"]("micro")
    deals, _, information_sets, arrays, observations = (
        int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", capsys.readouterr().out)
    )
    assert deals == 2 * factorial(6)
    assert information_sets == arrays > observations

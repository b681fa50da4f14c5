"""Action ids, follow-up picks, and illegal actions."""

import numpy as np
import pytest

from casino_env import Build, IllegalMoveError, Move, describe, env
from tests.support.checks import (
    FINISH,
    OPENINGS,
    PICK,
    STOP,
    brute_force_moves,
    expected_paths,
    plain,
    refused,
)
from tests.support.games import PRESETS, actions_of, arrange, env_at, on_offer

SEVEN = OPENINGS.index(("capture", "7H", 0))


def sevens(**settings):
    return env_at(arrange(["7H KC", "2S KS"], "3C 3D 4S 7C"), **settings)


def test_every_id_keeps_its_meaning():
    words = {"trail": "trail {}", "capture": "capture with {}", "build": "build {1} with {0}"}
    expected = [words[kind].format(card, value) for kind, card, value in OPENINGS]
    expected += [f"pick {card}" for card in PICK] + ["stop", "finish"]
    assert list(map(describe, range(env().action_space("player_0").n))) == expected


@pytest.mark.parametrize("preset", PRESETS)
def test_the_environment_follows_the_scheme(preset):
    table = env(preset, episode="round")
    table.reset(seed=2)
    game, path = table.game.copy(), ()
    for action in actions_of(table):
        if len(table.game.history) > len(game.history):
            _, move = table.game.history[-1]
            assert plain(move) == expected_paths(brute_force_moves(game), game.builds)[path]
            game, path = table.game.copy(), ()
        paths = expected_paths(brute_force_moves(game), game.builds)
        assert on_offer(table) == sorted({p[len(path)] for p in paths if p[: len(path)] == path})
        assert table.agent_selection == f"player_{game.turn}"
        assert not table.observe(f"player_{1 - game.turn}")["action_mask"].any()
        path += (action,)
    assert not any(table.observe(agent)["action_mask"].any() for agent in table.agents)


def test_a_capture_pick_by_pick():
    table = sevens()
    table.step(SEVEN)
    assert on_offer(table) == [PICK["3C"], PICK["3D"], PICK["7C"], FINISH]
    table.step(PICK["3C"])
    assert on_offer(table) == [PICK["7C"], STOP, FINISH]
    assert table.actions_for("7H takes 3C 4S") == [STOP]
    with refused("from the move under way", IllegalMoveError):
        table.actions_for("7H takes 3D 4S")
    table.step(STOP)
    assert table.game.history == ((0, Move.parse("7H takes 3C 4S")),)


def test_a_build_is_picked_at_its_lowest_card():
    table = env_at(arrange(["7H", "KS"], "3C 4S", [Build(7, "2D 5S", 1)]))
    table.step(SEVEN)
    assert on_offer(table) == [PICK["2D"], PICK["3C"], FINISH]


def test_without_picks_an_action_plays_its_richest_move():
    table = sevens(picks=False)
    with refused("with picks=False", IllegalMoveError):
        table.actions_for("7H takes 7C")
    assert table.actions_for("7H takes 3D 4S 7C") == [SEVEN]
    table.step(SEVEN)
    assert table.game.loose == ("3C",)


@pytest.mark.parametrize("picks", [True, False])
def test_a_whole_move_is_one_step(picks):
    table = sevens(picks=picks)
    table.step(Move.parse("7H takes 7C"))
    assert (table.game.loose, table.agent_selection) == (("3C", "3D", "4S"), "player_1")


def test_a_whole_move_replaces_the_one_under_way():
    table = sevens()
    table.step(SEVEN)
    table.step(Move.parse("KC trails"))
    assert table.game.hands[0] == ("7H",)


@pytest.mark.parametrize("kind", [np.int64, np.int32, np.uint8, np.array])
def test_an_action_may_be_any_kind_of_integer(kind):
    table = sevens(picks=False)
    table.step(kind(SEVEN))
    assert len(table.game.history) == 1


ILLEGAL = [
    (0, "holds 7H KC, and no AC"),
    (OPENINGS.index(("capture", "KC", 0)), "nothing on the table fits it"),
    (OPENINGS.index(("build", "7H", 10)), "needs a card of that value"),
    (STOP, "no capture or build is under way; choose from 26 (trail 7H), "),
    (Move.parse("7H takes 3C"), "3C makes 3, not 7"),
    (Move.parse("7H builds 3 on 3C"), "can't be split into groups of 3"),
    *(
        (action, "an action is a whole number from 0 to 573")
        for action in (-1, 574, 2**70, 26.0, float("nan"), None, True, "26", [26], np.array([26]))
    ),
]


@pytest.mark.parametrize(("action", "words"), ILLEGAL, ids=repr)
def test_an_illegal_action_says_why_and_changes_nothing(action, words):
    table = sevens()
    before = table.state()
    with refused(words, IllegalMoveError):
        table.step(action)
    assert np.array_equal(table.state(), before)
    assert (table.agent_selection, on_offer(table)) == ("player_0", on_offer(sevens()))
    assert issubclass(IllegalMoveError, ValueError)


@pytest.mark.parametrize("action", [PICK["4S"], STOP, SEVEN, Move.parse("7H takes 3C")], ids=str)
def test_an_illegal_action_leaves_a_move_under_way(action):
    table = sevens()
    table.step(SEVEN)
    with refused("is illegal", IllegalMoveError):
        table.step(action)
    table.step(FINISH)
    assert table.game.loose == ("3C",)


@pytest.mark.parametrize("action", [action for action, _ in ILLEGAL], ids=repr)
def test_an_illegal_action_can_forfeit(action):
    table = sevens(illegal="forfeit")
    table.step(action)
    assert table.rewards == {"player_0": -2, "player_1": 2}
    assert all(table.terminations.values())
    assert not any(table.truncations.values())
    assert on_offer(table) == []


def test_after_the_end_agents_leave_with_none():
    table = sevens(illegal="forfeit")
    table.step(0)
    with refused("the action must be None", IllegalMoveError):
        table.step(SEVEN)
    for _ in table.agent_iter():
        table.step(None)
    with refused("call reset()"):
        table.step(None)
    table.reset(seed=0)
    assert table.last()[1:4] == (0, False, False)

"""The rule options: every mix of them plays soundly, and wrong ones are refused."""

import dataclasses
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casino_env import Game, Rules
from tests.support.brute_force import DECK
from tests.support.checks import check_moves, refused
from tests.support.games import PRESETS, SMALL_PRESETS, building_move, deals, env_at
from tests.support.referee import referee_round

SWITCHES = [option.name for option in dataclasses.fields(Rules) if option.type is bool]


@st.composite
def tables(draw):
    """Any accepted rules, and a number of players that they allow."""
    options = {name: draw(st.booleans()) for name in SWITCHES}
    duties = ["resolve"] if options["staged_builds"] else ["keep", "none", "resolve"]
    players = 4 if options["partnerships"] else draw(st.integers(2, 4))
    rules = Rules(
        duty=draw(st.sampled_from(duties)),
        spades_points=draw(st.integers(0, 10)),
        target=draw(st.integers(1, 10_000)),
        max_rounds=draw(st.integers(1, 10_000)),
        **options | draw(deals(players, options["draw"])),
    )
    return rules, players


@settings(max_examples=70)
@given(tables(), st.integers(0, 2**63 - 1), st.sampled_from(["win", "margin", "dense"]))
def test_any_accepted_options_give_a_sound_round(table, seed, reward):
    rules, players = table
    game, rng = Game(rules, players, seed, "round"), random.Random(seed)
    env = env_at(game, reward=reward)

    def choose():
        check_moves(game)
        # Replaying a determinization's record shows that every hand allowed the moves made with it.
        sampled = game.view(game.turn).sample_game(seed)
        assert Game.from_record(sampled.record()).hands == sampled.hands
        move = building_move(game, rng)
        for action in env.actions_for(move):
            env.step(action)
            assert sum(env.rewards.values()) == pytest.approx(0)
        return move

    referee_round(game, choose)
    assert env.game.view(0) == game.view(0)
    assert env.state_space.contains(env.state())


@given(tables())
def test_rules_print_as_the_call_that_makes_them(table):
    rules, _ = table
    assert eval(repr(rules)) == rules


@given(tables())
def test_rules_are_spelt_by_the_preset_that_they_differ_least_from(table):
    rules, _ = table
    name, options = rules.as_preset()
    assert Rules.preset(name, **options) == rules
    for preset in map(Rules.preset, PRESETS + SMALL_PRESETS):
        assert len(vars(rules).items() - vars(preset).items()) >= len(options)


def test_partners_make_two_sides_and_other_players_one_each():
    assert [Rules().sides(players) for players in (2, 3, 4)] == [2, 3, 4]
    assert Rules(partnerships=True).sides(4) == 2


def test_the_presets():
    names = "duty staged_builds extend_multiple two_item_builds counterclockwise spades_points"
    rows = {
        "classic": (("resolve", True, False, False, False, 1), {}),
        "little": (("none", False, True, True, True, 3), {}),
        "standard": (("keep", False, True, False, False, 1), {}),
        "royal": (("keep", False, True, False, False, 1), {"royal": True}),
        "spade": (("keep", False, True, False, False, 1), {"spade_scoring": True, "target": 61}),
        "draw": (("keep", False, True, False, False, 1), {"draw": True}),
    }
    plain = dict.fromkeys(SWITCHES, False) | {"target": 21, "max_rounds": 100}
    plain |= {"deck": " ".join(DECK), "hand_size": 4, "table_size": 4, "deals": 0}
    for preset in PRESETS:
        row, further = rows[preset]
        expected = plain | dict(zip(names.split(), row, strict=True)) | further
        assert dataclasses.asdict(Rules.preset(preset)).items() >= expected.items()
    assert Rules() == Rules.preset("classic") == Game(seed=0).rules


def test_rules_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Rules.preset("classic").sweeps = True


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"duty": "keep"}, "staged_builds needs duty 'resolve'"),
        ({"duty": "none"}, "staged_builds needs duty 'resolve'"),
        ({"duty": "kept"}, "choose from resolve, keep, none"),
        ({"sweep": True}, "did you mean 'sweeps'?"),
        ({"sweeps": "no"}, "sweeps must be true or false"),
        ({"target": 0}, "from 1 to 10,000, not 0"),
        ({"target": 21.5}, "target must be a whole number"),
        ({"max_rounds": 10_001}, "from 1 to 10,000, not 10001"),
        ({"spades_points": True}, "from 0 to 10, not True"),
    ],
)
def test_wrong_options(options, words):
    with refused(words):
        Rules.preset("classic", **options)

"""What people type, and what they are told when it is wrong."""

import numpy as np
import pytest

from casino_env import Build, Game, IllegalMoveError, Move, Rules, legal_moves
from tests.support.checks import refused
from tests.support.games import PRESETS, arrange, played_out, turns_of

OWN_NINE, THEIR_NINE = Build(9, "2C 7H", 0), Build(9, "2C 7H", 1)
NINES = Build(9, "4H 5C 9D", 1)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_move_reads_back(preset):
    game = Game(preset, seed=0, episode="round")
    for _ in turns_of(game):
        for move in game.legal_moves():
            assert Move.parse(str(move)) == move == eval(repr(move))
        assert all(eval(repr(build)) == build for build in game.builds)


@pytest.mark.parametrize(
    "text", ["td takes 4c 6s", "10d TAKES 6S, 4C", " 10♦  takes\t4♣ 6♠\ufe0f\r\n", "TD takes 4C,6S"]
)
def test_moves_as_people_type_them(text):
    move = Move("capture", "TD", 0, frozenset({"4C", "6S"}))
    assert {Move.parse(text), move} == {move}
    assert str(move) == "TD takes 4C 6S"


def test_a_build_knows_whether_it_is_multiple():
    assert [build.multiple for build in (OWN_NINE, NINES, Build(14, "AC AD", 0))] == [0, 1, 1]


@pytest.mark.parametrize(
    ("rules", "hand", "loose", "builds", "move", "words"),
    [
        ("classic", "7H", "", [], "8H trails", "seat 0 holds 7H, and no 8H"),
        ("classic", "7H", "3C", [], "7H takes 3C 4D", "4D is not on the table"),
        ("classic", "7H", "3C 5D", [], "7H takes 3C 5D", "can't be split into groups of 7"),
        ("classic", "JH", "JC JD", [], "JH takes JC JD", "takes exactly one card"),
        ("classic", "JH", "5C 6D", [], "JH takes 5C 6D", "only loose cards of its own rank"),
        ("classic", "JH QH", "AC", [], "JH builds 12 on AC", "face cards take part in no build"),
        ("classic", "2H JH", "QD", [], "2H builds 14 on QD", "face cards take part in no build"),
        ("classic", "KH 5H", "3D", [], "KH builds 5 on 3D", "face cards take part in no build"),
        ("classic", "7H", "QD", [], "7H takes QD", "only by a card of its own rank"),
        ("royal", "AH", "2D", [], "AH takes 2D", "ace captures as 14, and 2D makes 2, not 14"),
        ("classic", "6H JH", "5C", [], "6H builds 11 on 5C", "value is at most 10"),
        ("classic", "7H KD", "2C", [], "7H builds 9 on 2C", "needs a card of that value"),
        ("classic", "7H 5D", "2C", [], "7H builds 5 on 2C", "7H alone is more than 5"),
        ("classic", "7S", "", [THEIR_NINE], "7S takes 7H", "can only be used whole"),
        ("classic", "TS", "AC", [THEIR_NINE], "TS takes AC 2C 7H", "only by a card of value 9"),
        ("classic", "9S KH", "", [OWN_NINE], "KH trails", "may not trail"),
        ("classic", "9S KH", "KC", [OWN_NINE], "KH takes KC", "must capture it or build on it"),
        ("standard", "9S KH", "9C", [OWN_NINE], "9S takes 9C", "must keep a card that takes it"),
        ("standard", "AH TC", "", [NINES], "AH builds 10 on 4H 5C 9D", "can never be raised"),
        ("classic", "9H 9S", "", [NINES], "9H builds 9 on 4H 5C 9D", "can only be captured"),
        ("standard", "2H TC", "", [THEIR_NINE], "2H builds 10 on 2C 7H", "2H alone must bring"),
        ("little", "AH 9S", "2D 6C", [], "AH builds 9 on 2D 6C", "exactly one loose card"),
        ("little", "3H 3S", "3C", [], "3H builds 3 on 3C", "must add up to 3"),
        ("royal", "AH AS", "AC", [], "AH builds 1 on AC", "a build's value is at least 2"),
    ],
)
def test_an_illegal_move_is_told_its_rule(rules, hand, loose, builds, move, words):
    game = arrange([hand, "KS"], loose, builds, rules=rules)
    before = game.view(0)
    with refused(words, IllegalMoveError):
        game.play(move)
    assert game.view(0) == before


def test_no_move_follows_the_end():
    with refused("the game is over", IllegalMoveError):
        played_out(Game(seed=0, episode="round")).play("AS trails")


WRONG_INPUT = {
    "(did you mean 'classic'?); choose from classic, little": lambda: Game("Clasic"),
    "unknown rules None": lambda: Game(None),
    "from 2 to 4, not 5": lambda: Game(players=5),
    "from 2 to 4, not '2'": lambda: Game(players="2"),
    "partnerships need 4 players, not 2": lambda: Game(Rules(partnerships=True)),
    "seed must be a whole number from 0": lambda: Game(seed=-1),
    f"not {2**63}": lambda: Game(seed=2**63),
    "choose from match, round": lambda: Game(episode="deal"),
    "from 0 to 1, not 2": lambda: Game().view(2),
    "expected a Move": lambda: Game().play(7),
    "expected a Move, or text": lambda: Game().play(np.zeros((9, 9))),
    "write it like '7H trails'": lambda: Move.parse("7H eats 7C"),
    "can't read the move ''": lambda: Move.parse(""),
    "unknown card '1H'; write a rank from A 2": lambda: Move.parse("1H trails"),
    "7C is given twice": lambda: Move.parse("7H takes 7C 7c"),
    "from 1 to 14, not 15": lambda: Move.parse("7H builds 15 on 8C"),
    "choose from trail, capture, build": lambda: Move("take", "7H", 0, ["7C"]),
    "only a build has a value": lambda: Move("capture", "7H", 7, ["7C"]),
    "a capture uses at least one table card": lambda: Move("capture", "7H"),
    "a trail uses no table card": lambda: Move("trail", "7H", 0, ["7C"]),
    "a hand has at most 4 cards": lambda: legal_moves("AC AD AH AS 2C", ""),
    "7H can't be in two places": lambda: legal_moves("7H", "", [OWN_NINE]),
    "expected cards such as": lambda: legal_moves("7H", None),
    "expected cards such as ['AS', '7H']": lambda: legal_moves(Game(), ""),
    "expected a Build": lambda: legal_moves("9S", "", [(9, "2C 7H", 0)]),
    "builds must be a list": lambda: legal_moves("9S", "", OWN_NINE),
    "don't fall into groups of 8": lambda: legal_moves("9S", "", [Build(8, "2C 7H", 0)]),
    "at least two cards": lambda: legal_moves("9S", "", [Build(9, "9C", 0)]),
    "value is from 1 to 10": lambda: legal_moves("9S", "", [Build(11, "9C 2C", 0)]),
    "from 2 to 14": lambda: legal_moves("9S", "", [Build(1, "AC AD", 0)], rules="royal"),
}


@pytest.mark.parametrize("words", WRONG_INPUT)
def test_wrong_input_gets_one_line(words):
    with refused(words):
        WRONG_INPUT[words]()

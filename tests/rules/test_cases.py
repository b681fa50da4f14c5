"""Worked positions, each with some moves that are legal for seat 0 and some that are not."""

import pytest

from casino_env import Build, IllegalMoveError, Move, legal_moves
from tests.support.checks import check_moves
from tests.support.games import arrange


def case(name, rules, hand, loose, *builds, yes=(), no=()):
    return pytest.param(rules, hand, loose, builds, yes, no, id=f"{rules}: {name}")


CASES = [
    case(
        "one jack at a time",
        "classic",
        "JH",
        "JC JD",
        yes=["JH takes JC", "JH takes JD"],
        no=["JH takes JC JD"],
    ),
    case("two nines at once", "classic", "9H", "9C 9D", yes=["9H takes 9C 9D"]),
    case("sum of three", "classic", "9H", "2C 3D 4S", yes=["9H takes 2C 3D 4S"]),
    case(
        "pair with a sum", "classic", "7H", "3C 4D 7S", yes=["7H takes 3C 4D", "7H takes 3C 4D 7S"]
    ),
    case(
        "sum goes to its total",
        "classic",
        "6H 7H",
        "AD 6C",
        yes=["7H takes AD 6C"],
        no=["6H takes AD 6C"],
    ),
    case("threes", "classic", "3H 3S", "3C", yes=["3H builds 3 on 3C"]),
    case("build on two loose cards", "classic", "AH 9S", "2D 6C", yes=["AH builds 9 on 2D 6C"]),
    case(
        "nines from a sum and a nine",
        "classic",
        "4H 9S JD",
        "AC 5C 9D",
        yes=["4H builds 9 on 5C 9D"],
    ),
    case(
        "single build made multiple",
        "classic",
        "4H 9S",
        "5C 9D",
        Build(9, "AC 8D", owner=0),
        yes=["4H builds 9 on AC 5C 8D 9D"],
    ),
    case("staged nine", "classic", "AS 7H TD", "2C", yes=["7H builds 9 on 2C"]),
    case(
        "staged nine finished",
        "classic",
        "AS TD",
        "",
        Build(9, "2C 7H", owner=0),
        yes=["AS builds 10 on 2C 7H"],
        no=["AS trails"],
    ),
    case("nothing to take the build", "classic", "7H KD", "2C", no=["7H builds 9 on 2C"]),
    case(
        "opponent's single build",
        "classic",
        "AH 9S TC",
        "",
        Build(9, "2C 7H", owner=1),
        yes=["9S takes 2C 7H", "AH builds 10 on 2C 7H"],
    ),
    case(
        "multiple build not raised",
        "classic",
        "AH TC",
        "",
        Build(9, "4H 5C 9D", owner=1),
        no=["AH builds 10 on 4H 5C 9D"],
    ),
    case(
        "build with a loose sum",
        "classic",
        "9S",
        "AC 8D",
        Build(9, "2C 7H", owner=0),
        yes=["9S takes AC 2C 7H 8D"],
    ),
    case(
        "duty to resolve",
        "classic",
        "3D 8S 9S KH",
        "5D KC",
        Build(9, "2C 7H", owner=0),
        yes=["9S takes 2C 7H"],
        no=["KH takes KC", "3D builds 8 on 5D", "KH trails"],
    ),
    case(
        "one queen at a time", "little", "QH", "QD QS", yes=["QH takes QS"], no=["QH takes QD QS"]
    ),
    case("pairs with a sum", "little", "6H", "2C 4S 6C 6D", yes=["6H takes 2C 4S 6C 6D"]),
    case("five held", "little", "2H 5S", "3C", yes=["2H builds 5 on 3C"]),
    case("five not held", "little", "2H 4D 9S", "3C", no=["2H builds 5 on 3C"]),
    case(
        "build taken whole",
        "little",
        "2D 3H 5S",
        "",
        Build(5, "2H 3C", owner=1),
        yes=["5S takes 2H 3C"],
        no=["3H takes 3C", "2D takes 2H"],
    ),
    case(
        "raised or matched",
        "little",
        "3H 5D 5S 8C",
        "",
        Build(5, "2H 3C", owner=1),
        yes=["3H builds 8 on 2H 3C", "5S builds 5 on 2H 3C"],
    ),
    case("capture declined", "little", "5S", "5C", yes=["5S trails"]),
    case(
        "groups are disjoint",
        "standard",
        "8S",
        "AC 2D 3H 5S 6C 8D",
        yes=["8S takes 2D 3H 5S 6C 8D", "8S takes AC 2D 5S 8D"],
        no=["8S takes AC 2D 3H 5S 6C 8D"],
    ),
    case(
        "three groups of seven",
        "standard",
        "2C 7D",
        "3D 4S 5H 7C",
        yes=["2C builds 7 on 3D 4S 5H 7C"],
    ),
    case(
        "build in no sum",
        "standard",
        "7S 9S",
        "2D",
        Build(7, "3S 4H", owner=1),
        yes=["7S takes 3S 4H"],
        no=["9S takes 2D 3S 4H"],
    ),
    case(
        "raise gets no help",
        "standard",
        "3H 8D TS",
        "2C",
        Build(5, "AS 4D", owner=1),
        yes=["3H builds 8 on AS 4D"],
        no=["3H builds 10 on AS 2C 4D"],
    ),
    case(
        "raise takes in a group",
        "standard",
        "2S 9C",
        "9D",
        Build(7, "3C 4H", owner=1),
        yes=["2S builds 9 on 3C 4H 9D"],
    ),
    case("fourteen", "royal", "AC", "AH KS", yes=["AC takes AH KS"]),
]


@pytest.mark.parametrize(("rules", "hand", "loose", "builds", "yes", "no"), CASES)
def test_case(rules, hand, loose, builds, yes, no):
    listed = legal_moves(hand, loose, builds, rules=rules)
    game = arrange([hand, ""], loose, builds, rules=rules)
    check_moves(game)
    for move in map(Move.parse, yes):
        assert move in listed
        game.copy().play(move)
    for move in map(Move.parse, no):
        assert move not in listed
        with pytest.raises(IllegalMoveError):
            game.play(move)

"""Whatever a person tries, the reason for its refusal is true by the brute-force rules."""

import re

import pytest

from casino_env import Build, Game, IllegalMoveError, Move, Rules
from casino_env.game.explain import legal_builds_on
from tests.support import brute_force as slow
from tests.support.checks import refused
from tests.support.games import arrange, turns_of

CARDS, BUILD = r"((?:[2-9ATJQK][CDHS] ?)+)", r"build (\d+)s? \[(.*?)\]"
NINE, NINES, FOUR = Build(9, "2C 7H", 1), Build(9, "4H 5C 9D", 1), Build(4, "AC 3D", 1)


@pytest.mark.parametrize(
    ("rules", "hand", "loose", "builds", "words"),
    [
        ("classic", "2H", "QD", [], "2H can't build on QD: face cards take part in no build"),
        ("classic", "6S", "9D", [], "they make 15, and a build's value is at most 10"),
        ("royal", "6S", "9D", [], "they make 15, and a build's value is at most 14"),
        ("classic", "6S", "2D 9D", [], "17, and a build's value is at most 10; nor do they split"),
        ("classic", "3S", "", [NINE], "3S would raise the build 9 [2C 7H] to 12"),
        ("classic", "3S TS", "3H", [FOUR], "only the hand card can raise the build 4 [AC 3D]"),
        ("standard", "AS TS", "", [NINES], "keeps its value, and AS makes 1, not 9"),
        ("classic", "AS TS", "", [NINES], "can only be captured"),
        ("standard", "AS TS", "", [NINE, FOUR], "only one of them can be raised"),
        ("little", "AS TS", "2D 9D", [], "exactly one loose card or one build"),
        ("little", "7S 7D", "7H", [], "equal cards are added up too, so they make 14"),
        ("classic", "6D 2D", "3D 9H", [], "a multiple build of 9 needs a card"),
        ("standard", "3S", "3C", [], "build of 3 needs a card of that value left in hand; and 3S"),
        ("classic", "4S", "3C", [], "or cards to raise it later"),
        ("classic", "3S AS 8S", "", [FOUR], "raising another's build to 7 needs a card"),
        ("classic", "4S AS 8S", "3C 7C", [], "a multiple build of 7 needs a card"),
    ],
)
def test_cards_that_make_no_build_are_told_why(rules, hand, loose, builds, words):
    table = " ".join([loose, *(card for build in builds for card in build.cards)])
    with refused(words, IllegalMoveError):
        legal_builds_on(arrange([hand, "KS"], loose, builds, rules=rules), hand[:2], table)


class Attempt:
    """A hand card and some table items, and what is true of them."""

    def __init__(self, game, card, loose, builds):
        self.rules, self.seat, self.card = game.rules, game.turn, card
        self.loose, self.builds = set(loose), builds
        self.table = self.loose.union(*(build.cards for build in builds))
        self.left = set(game.hands[game.turn]) - {card}
        self.neglected = [
            one for one in game.builds if one.owner == game.turn and one not in builds
        ]

    def sum(self, cards):
        return slow.total(cards.split() if isinstance(cards, str) else cards, self.rules)

    def holds(self, value):
        return int(value) in {slow.value_in_hand(card, self.rules) for card in self.left}

    def splits(self, cards, value):
        return slow.fall_into_groups(cards, int(value), self.rules)

    def claims(self):
        """For each reason that can be given, whether it holds."""
        rules, card, loose, builds = self.rules, self.card, self.loose, self.builds
        own, everything = slow.value_in_hand(card, rules), self.table | {card}
        highest = 14 if rules.royal else 10
        values = {build.value for build in builds}

        def owes(value, cards):
            return Build(int(value), cards, self.seat) in self.neglected

        def is_multiple(value, cards):
            return set(cards.split()) <= self.table and self.sum(cards) != int(value)

        def misses(cards, made, value):
            is_theirs = set(cards.split()) in (loose, loose | {card})
            return (
                is_theirs and self.sum(cards) == int(made) and not self.splits(cards.split(), value)
            )

        def fits_no_value():
            items = [(build.value, build.cards, build.owner) for build in builds]
            return not any(
                slow.cards_of(used, [*joined, *[raised] * bool(raised)]) == self.table
                for value in range(1, highest + 1)
                for used, joined, raised in slow.piles_to_build(card, value, loose, items, rules)
            )

        return {
            "face cards take part in no build": lambda: not all(map(self.sum, everything)),
            "a face card takes only loose cards of its own rank": lambda: (
                not own and {one[0] for one in self.table} != {card[0]}
            ),
            "a face card takes exactly one card": lambda: not own and not rules.multi_face_capture,
            "a face card is in no sum": lambda: own and not all(map(self.sum, loose)),
            "an ace captures as 14": lambda: own == 14,
            rf"{BUILD} can be taken only by a card of value": lambda value, _: int(value) != own,
            rf"{CARDS} makes (\d+), not (\d+)": misses,
            rf"{CARDS} make (\d+), and can't be split into groups of (\d+)": misses,
            r"they make (\d+), and a build's value is at most (\d+)": lambda made, most: (
                self.sum(everything) == int(made) > int(most) == highest
                and (rules.two_item_builds or fits_no_value())
            ),
            rf"would raise the {BUILD} to (\d+), and a build's value": lambda value, _, made: (
                int(value) + self.sum(card) == int(made) > highest and fits_no_value()
            ),
            "equal cards are added up too": lambda: rules.two_item_builds,
            "only the hand card can raise": lambda: loose and fits_no_value(),
            "only one of them can be raised": lambda: len(values) > 1 and fits_no_value(),
            "all the rest must be groups of one value": fits_no_value,
            rf"{BUILD} keeps its value": lambda *build: is_multiple(*build) and fits_no_value(),
            rf"{BUILD} can only be captured": lambda *build: (
                is_multiple(*build) and not rules.extend_multiple
            ),
            "exactly one loose card or one build": lambda: (
                rules.two_item_builds and len([*loose, *builds]) > 1
            ),
            r"(\d+) needs a card of that value left in hand": lambda value: not self.holds(value),
            r"(\d+) needs [^;]*, or cards to raise it": lambda value: (
                rules.staged_builds
                and self.sum(everything) == int(value)
                and not slow.may_stage(int(value), self.left, rules)
            ),
            r"a multiple build of (\d+)": lambda value: self.sum(everything) != int(value),
            "raising another's build": lambda: any(one.owner != self.seat for one in builds),
            rf"{BUILD} must capture it": lambda *build: owes(*build) and rules.duty == "resolve",
            rf"{BUILD} must keep a card": lambda value, cards: (
                owes(value, cards) and rules.duty == "keep" and not self.holds(value)
            ),
        }

    def check(self, error):
        claims = self.claims().items()
        found = [
            holds(*one.groups()) for words, holds in claims for one in re.finditer(words, error)
        ]
        assert found, error
        assert all(found), error


def attempts(game):
    items = [*game.loose, *game.builds][-5:]
    for card in game.hands[game.turn]:
        for some in filter(None, slow.subsets(items)):
            builds = [one for one in some if isinstance(one, Build)]
            yield Attempt(game, card, [one for one in some if one not in builds], builds)


@pytest.mark.parametrize(
    "rules",
    ["classic", "little", "standard", "royal", Rules(royal=True), Rules(multi_face_capture=True)],
    ids=str,
)
def test_every_refusal_names_a_true_cause(rules):
    game = Game(rules, players=3, seed=2, episode="round")
    for _ in turns_of(game):
        legal = game.legal_moves()
        for attempt in attempts(game):
            card, table = attempt.card, attempt.table
            builds = [one for one in legal if one.value and (one.card, one.table) == (card, table)]
            if builds:
                assert legal_builds_on(game, card, " ".join(table)) == builds
            else:
                with pytest.raises(IllegalMoveError) as caught:
                    legal_builds_on(game, card, " ".join(table))
                attempt.check(str(caught.value))
            if (capture := Move("capture", card, 0, table)) not in legal:
                with pytest.raises(IllegalMoveError) as caught:
                    game.play(capture)
                attempt.check(str(caught.value))

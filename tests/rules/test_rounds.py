"""Deals, turn order, scoring and the end of a match."""

import random
from collections import Counter

import pytest

from casino_env import Build, Game, Rules
from tests.support.games import (
    OTHER_DEALS,
    TABLES,
    arrange,
    building_move,
    played_out,
    round_length,
    stock_of,
    turns_of,
)
from tests.support.referee import referee_round

PARTNERS = Rules.preset("standard", partnerships=True, sweeps=True)


@pytest.mark.parametrize(("rules", "players"), [*TABLES, *OTHER_DEALS, (PARTNERS, 4)], ids=str)
def test_a_match_follows_the_rule_book(rules, players):
    game, rng = Game(rules, players, seed=players), random.Random(0)
    sides = 2 if game.rules.partnerships else players
    first_dealer, decided = game.dealer, False
    while not decided:
        assert game.dealer == (first_dealer + game.rounds_played) % players
        assert (game.over, game.winners) == (False, ())
        referee_round(game, lambda: building_move(game, rng))
        second, best = sorted(game.scores[:sides])[-2:]
        decided = second < best >= game.rules.target
    assert game.over
    assert game.winners == tuple(seat for seat in range(players) if game.scores[seat] == best)
    assert len(game.history) / round_length(game) == len(game.rounds) == game.rounds_played
    assert game.legal_moves() == []


@pytest.mark.parametrize(
    ("preset", "points"),
    [("classic", 11), ("little", 13), ("standard", 11), ("royal", 11), ("spade", 24), ("draw", 11)],
)
def test_points_in_a_round_without_ties(preset, points):
    totals = [sum(played_out(Game(preset, 2, seed, "round")).scores) for seed in range(6)]
    assert max(totals) == points
    assert set(totals) <= {points, points - 3}


def last_move(piles, rules="classic", **facts):
    """Seat 0 trails the round's last card."""
    hands = ["KC", *[""] * (len(piles) - 1)]
    game = arrange(hands, rules=rules, stock=[], piles=piles, **facts)
    game.play("KC trails")
    return game


@pytest.mark.parametrize(
    ("rules", "piles", "points"),
    [
        ("classic", ["AC AS 2S", "TD 3C"], [(3, 1, 0, 1, 2, 0), (0, 0, 2, 0, 0, 0)]),
        ("little", ["3S", "3C 4C"], [(0, 3, 0, 0, 0, 0), (3, 0, 0, 0, 0, 0)]),
        ("classic", ["3S 3C", "4S 4C", "5C"], [(0,) * 6] * 3),
        ("spade", ["2S JS 3S", "AS TD"], [(3, 4, 0, 1, 0, 0), (0, 1, 2, 0, 1, 0)]),
        (
            PARTNERS,
            ["3C AC", "4S 4C 4D", "5C 5D", ""],
            [(3, 0, 0, 0, 1, 0), (0, 1, 0, 0, 0, 0)] * 2,
        ),
    ],
)
def test_points_by_source(rules, piles, points):
    game = last_move(piles, rules)
    assert list(game.rounds[0].points) == points
    assert list(game.scores) == [sum(sources) for sources in points]


def test_the_last_capturer_gets_the_leftovers_builds_included_and_no_sweep():
    rules = Rules.preset("little", sweeps=True)
    game = last_move(["", "9C"], rules, loose="TD", builds=[Build(5, "2S 3C", 0)], last_capturer=1)
    assert game.piles == ((), ("2S", "3C", "9C", "TD", "KC"))
    assert (game.loose, game.builds, game.sweeps, game.scores) == ((), (), (0, 0), (0, 9))


def test_if_nobody_captured_nobody_gets_the_leftovers():
    game = last_move(["", ""], loose="TD")
    assert (game.loose, game.scores, game.winners) == (("TD", "KC"), (0, 0), ())


@pytest.mark.parametrize("counted", [False, True])
def test_a_sweep_must_leave_neither_card_nor_build(counted):
    rules = Rules.preset("standard", sweeps=counted)
    for move, swept in ("5H takes 5C", 0), ("5H takes 2D 3D", 0), ("5H takes 2D 3D 5C", counted):
        game = arrange(["5H KC", "5S KD"], "5C", [Build(5, "2D 3D", 1)], rules=rules)
        game.play(move)
        assert game.sweeps == (swept, 0)


@pytest.mark.parametrize(
    ("scores", "over", "winners"),
    [
        ((17, 0), False, ()),
        ((18, 0), True, (0,)),
        ((19, 22), False, ()),
        ((19, 23), True, (1,)),
        ((19, 22, 21), False, ()),
        ((20, 22, 22), True, (0,)),
    ],
)
def test_a_match_ends_with_one_leader_at_the_target(scores, over, winners):
    piles = ["3C", *[""] * (len(scores) - 1)]
    game = last_move(piles, episode="match", scores=scores)
    assert (game.scores[0], game.over, game.winners) == (scores[0] + 3, over, winners)


@pytest.mark.parametrize(("score", "winners"), [(17, ()), (18, (0,))])
def test_the_last_round_allowed_stops_the_match_unless_it_decides_it(score, winners):
    game = last_move(["3C", ""], episode="match", scores=(score, 0), rounds_played=99)
    assert (game.over, game.winners) == (True, winners)


def deals(seed, moves_seed):
    game, found = Game(seed=seed), []
    for number, _ in enumerate(turns_of(game, moves_seed)):
        if number % 48 == 0:
            found.append((game.dealer, game.hands, game.loose, stock_of(game)))
    return found


def test_deals_depend_on_the_seed_and_never_on_the_moves():
    first, second = deals(3, moves_seed=0)[:2]
    assert deals(3, moves_seed=1)[:2] == [first, second]
    assert first[1:] != second[1:]
    assert first not in deals(4, moves_seed=0)


def test_the_cut_and_the_shuffle_are_even():
    games = [Game(players=3, seed=seed) for seed in range(2600)]
    dealers = Counter(game.dealer for game in games)
    on_table = Counter(card for game in games for card in game.loose)
    # Chi-squared bounds that a fair deal passes 999 times in 1,000, for 2 and 51 degrees.
    for counts, cells, bound in (dealers, 3, 13.8), (on_table, 52, 88.0):
        mean = counts.total() / cells
        assert len(counts) == cells
        assert sum((count - mean) ** 2 / mean for count in counts.values()) < bound

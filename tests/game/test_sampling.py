"""`View.sample_game`, against the placements that enumeration finds."""

import pickle
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import combinations, islice, product

import numpy as np
import pytest
from scipy.stats import chisquare

from casino_env import Build, Game, Rules, encode, legal_moves
from casino_env.rules.options import as_rules
from tests.support.brute_force import may_stage, value_in_hand
from tests.support.checks import check_cards, refused
from tests.support.games import OTHER_DEALS, TABLES, played_out, stock_of, turns_of


def backs_builds(game, seat, hand):
    rules = game.rules
    held = {value_in_hand(card, rules) for card in hand}
    return rules.duty == "none" or all(
        build.value in held
        or (rules.staged_builds and not build.multiple and may_stage(build.value, set(hand), rules))
        for build in game.builds
        if build.owner == seat
    )


def possible_hands(game, seat, unseen):
    """The hands with which `seat` could have made its moves, all of them in one deal."""
    positions = list(game.replay())
    turns = [
        (earlier, move)
        for earlier, (by, move) in zip(positions, game.history, strict=False)
        if by == seat
    ]

    @cache
    def could_end_with(hand, made):
        if made == 0:
            return backs_builds(positions[0], seat, hand)
        earlier, move = turns[made - 1]
        drew = game.rules.draw and earlier.stock_size
        hands = [kept | {move.card} for kept in ([hand - {c} for c in hand] if drew else [hand])]
        return any(
            move in legal_moves(before, earlier.loose, earlier.builds, seat, game.rules)
            and could_end_with(before, made - 1)
            for before in hands
        )

    hands = map(frozenset, combinations(unseen, game.hand_sizes[seat]))
    return [hand for hand in hands if could_end_with(hand, len(turns))]


def placements(game, viewer):
    """Every possible tuple of the other hands."""
    others = [seat for seat in range(game.players) if seat != viewer]
    choices = [possible_hands(game, seat, game.view(viewer).unseen) for seat in others]
    return {hands for hands in product(*choices) if is_disjoint(hands)}


def is_disjoint(hands):
    return len(frozenset().union(*hands)) == sum(map(len, hands))


def assert_uniform(game, viewer, expected):
    view, seen = game.view(viewer), Counter()
    for seed in range(25 * len(expected)):
        hands = view.sample_game(seed).hands
        seen[tuple(map(frozenset, hands[:viewer] + hands[viewer + 1 :]))] += 1
    assert set(seen) == expected
    assert chisquare(list(seen.values())).pvalue > 0.001


def telling_positions(rules, players, skipped, moves):
    """Games taken up late in a round, in which the moves since rule out some placements."""
    for seed in range(200):
        game = Game(rules, players, seed, "round")
        list(islice(turns_of(game, seed), skipped + 1))
        game = Game.from_position(game.position())
        list(islice(turns_of(game, seed), moves + 1))
        viewer, unseen = game.turn, game.view(game.turn).unseen
        possible = placements(game, viewer)
        sizes = [size for seat, size in enumerate(game.hand_sizes) if seat != viewer]
        # Two builders bind each other, which is where a sampler is most easily biased.
        builders = {seat for seat, move in game.history if move.kind == "build"} - {viewer}
        everything = product(*(combinations(unseen, size) for size in sizes))
        suitable = len(builders) >= min(2, players - 1) and 4 <= len(possible) <= 120
        if suitable and len(possible) < sum(map(is_disjoint, everything)):
            yield game, viewer, possible


@pytest.mark.parametrize(
    ("rules", "players", "skipped", "moves"),
    [
        *((preset, 2, 32, 4) for preset in ("classic", "little", "standard", "royal")),
        *((preset, 3, 36, 5) for preset in ("classic", "standard")),
        *((preset, 4, 32, 8) for preset in ("classic", "little", "standard", "royal")),
        ("draw", 2, 30, 7),
        ("draw", 3, 32, 6),
        (Rules(draw=True), 2, 30, 7),
    ],
    ids=str,
)
def test_samples_are_uniform_over_the_possible_placements(rules, players, skipped, moves):
    cases = list(islice(telling_positions(rules, players, skipped, moves), 2))
    assert len(cases) == 2
    for case in cases:
        assert_uniform(*case)


def test_a_staged_build_shows_its_card_or_a_way_on():
    stock = "9C 9D AD TD KC KD 5C 4S"
    game = Game.setup(["7H AC TC", "QC QD QH"], "2C", stock=stock, stock_size=8)
    game.play("7H builds 9 on 2C")
    expected = placements(game, 1)
    hands = {" ".join(sorted(hand)) for (hand,) in expected}
    assert {"AC TC", "AD TD", "9C KD"} <= hands
    assert len(hands) == 17 + 4  # with a nine, or an ace and a ten
    assert_uniform(game, 1, expected)


def test_a_build_of_the_starting_position_still_tells_once_it_is_taken():
    build, stock = Build(9, "7H 2C", owner=1), "9S AD TD KC KD 5C 4S 3S"
    game = Game.setup(["9C QC", "9D QD"], "", [build], rules="standard", stock=stock, stock_size=8)
    game.play("9C takes 7H 2C")
    expected = placements(game, 0)
    assert len(expected) == 17
    assert_uniform(game, 0, expected)


def test_each_unseen_card_is_as_likely_at_each_depth_of_the_stock():
    view = Game.setup(["2C", "3C"], stock="4C 5C 6C 7C 8C 9C TC JC", stock_size=8).view(0)
    seen = Counter(
        place for seed in range(3000) for place in enumerate(stock_of(view.sample_game(seed)))
    )
    assert len(seen) == 8 * 9
    assert chisquare(list(seen.values())).pvalue > 0.001


@pytest.mark.parametrize(("rules", "players"), TABLES + OTHER_DEALS, ids=str)
def test_the_seat_cannot_tell_a_sample_from_the_real_game(rules, players):
    game = Game(replace(as_rules(rules), max_rounds=2), players, seed=players)
    for number, _ in enumerate(turns_of(game)):
        view = game.view(number % players)
        sample = view.sample_game(number)
        again = sample.view(view.seat)
        check_cards(sample)
        assert again.core.states.tobytes() == view.core.states.tobytes()
        assert np.array_equal(encode(again)["observation"], encode(view)["observation"])
        if number % 16 == 7:
            assert again == view
            assert again.sample_game(0).position() == view.sample_game(0).position()
            # Reading a record checks that each move was legal with the cards dealt.
            assert Game.from_record(sample.record()).history == game.history
    assert game.view(0).sample_game(0).winners == game.winners


def test_a_view_of_a_position_keeps_nothing_hidden():
    games = [
        Game.setup(
            ["7H 9C", "2D 5S"], "3C 4D", stock="AC AD AH AS KC KD KH KS", stock_size=8, seed=1
        ),
        Game.setup(
            ["7H 9C", "KS AC"], "3C 4D", stock="KH 2D AD AH AS KC KD 5S", stock_size=8, seed=2
        ),
    ]
    one, other = (game.view(0) for game in games)
    assert one == other
    assert pickle.dumps(one) == pickle.dumps(other)  # so nothing at all in them differs
    assert one.sample_game(3).record() == other.sample_game(3).record()
    assert pickle.loads(pickle.dumps(one)).sample_game(3).record() == one.sample_game(3).record()


def test_later_rounds_come_from_the_samples_seed():
    sample = played_out(Game(seed=1).view(0).sample_game(77))
    assert sample.rounds[1].table == played_out(Game(seed=77)).rounds[1].table


def test_a_bad_seed_is_refused():
    with refused("seed must be a whole number"):
        Game(seed=0).view(0).sample_game(-1)

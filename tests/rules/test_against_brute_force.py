"""The engine's moves and masks against the rules written out a second time."""

import random
from collections import Counter
from itertools import product

import pytest

from casino_env import Build, Game, IllegalMoveError, Move, Rules, legal_moves
from tests.support import brute_force
from tests.support.checks import (
    brute_force_moves,
    check_cards,
    check_moves,
    plain,
    plain_builds,
)
from tests.support.games import OTHER_DEALS, PRESETS, TABLES, arrange, turns_of

DUTIES = [("resolve", True), ("resolve", False), ("keep", False), ("none", False)]
SWITCHES = ("extend_multiple", "two_item_builds", "royal", "multi_face_capture")


@pytest.mark.parametrize(("preset", "players"), TABLES)
def test_seeded_games(preset, players):
    kinds = Counter()
    for seed in range(3):
        game = Game(preset, players, seed, "round")
        for move in turns_of(game, seed):
            check_moves(game)
            check_cards(game)
            assert game.view(game.turn).legal_moves() == game.legal_moves()
            kinds[move.kind] += 1
        check_cards(game)
    assert kinds["build"] >= 10


@pytest.mark.parametrize(("rules", "players"), OTHER_DEALS, ids=str)
def test_seeded_games_with_other_deals(rules, players):
    for seed in range(8):
        game = Game(rules, players, seed, "round")
        for _ in turns_of(game, seed):
            check_moves(game)
            check_cards(game)


def busy_position(rules, rng):
    """Low cards and several builds: what real play seldom reaches, and the rules most dispute."""
    cards = [
        card for number, card in enumerate(brute_force.DECK) if rng.random() < 1.3 - number / 45
    ]
    rng.shuffle(cards)
    hand, loose, builds = cards[:4], cards[4 : 4 + rng.randrange(6)], []
    spare = cards[4 + len(loose) :]
    held = [brute_force.value_in_hand(card, rules) for card in hand]
    values = [value for value in held if value] or [9]
    for _ in range(40):
        pile = rng.sample(spare, rng.choice([2, 2, 3]))
        value = max(rng.choice(values) - rng.choice([0, 0, *held]), 1 + rules.royal)
        # Under a duty the mover has one build at most here, and a card that takes it.
        free = rules.duty == "none" or (value in held and all(build.owner for build in builds))
        if len(builds) < 3 and brute_force.fall_into_groups(pile, value, rules):
            builds.append(Build(value, pile, rng.randrange(2) if free else 1))
            spare = [card for card in spare if card not in pile]
    return arrange([hand, spare[:4]], loose, builds, rules=rules)


@pytest.mark.parametrize(("duty", "staged"), DUTIES)
def test_every_mix_of_the_options_that_decide_moves(duty, staged):
    rng = random.Random(1)
    for switches in product([False, True], repeat=len(SWITCHES)):
        rules = Rules(duty=duty, staged_builds=staged, **dict(zip(SWITCHES, switches, strict=True)))
        for _ in range(6):
            check_moves(busy_position(rules, rng))


@pytest.mark.parametrize("preset", ["classic", "little", "standard", "royal"])
def test_play_refuses_every_other_move_and_names_a_rule(preset):
    rng = random.Random(2)
    for _ in range(25):
        game = busy_position(Rules.preset(preset), rng)
        legal, before = brute_force_moves(game), game.view(0)
        items = [{card} for card in game.loose] + [build.cards for build in game.builds]
        for _ in range(40 if items else 0):
            table = set().union(*rng.sample(items, rng.randint(1, min(3, len(items)))))
            card = rng.choice(before.hand)
            value = rng.choice([0, brute_force.value_in_hand(rng.choice(before.hand), game.rules)])
            move = Move("build" if value else "capture", card, value, table)
            if plain(move) in legal:
                game.copy().play(move)
                continue
            with pytest.raises(IllegalMoveError) as caught:
                game.play(move)
            assert "don't allow it here" not in str(caught.value), game
        assert game.view(0) == before


@pytest.mark.parametrize("preset", PRESETS)
def test_a_hand_and_a_table_give_the_moves_of_the_game_in_the_same_order(preset):
    game = Game(preset, 3, 5, "round")
    for _ in turns_of(game):
        hand, loose, builds = game.hands[game.turn][::-1], game.loose[::-1], game.builds[::-1]
        assert legal_moves(hand, loose, builds, game.turn, preset) == game.legal_moves()


def engine_tree(game, depth):
    if depth == 1:
        return len(game.legal_moves())
    total = 0
    for move in game.legal_moves():
        after = game.copy()
        after.play(move)
        total += engine_tree(after, depth - 1)
    return total


def brute_force_tree(hands, loose, builds, seat, rules, depth):
    moves = brute_force.legal_moves(hands[seat], loose, builds, seat, rules)
    if depth == 1:
        return len(moves)
    total = 0
    for move in moves:
        left = [set(hand) - {move[1]} for hand in hands]
        table = brute_force.table_after(move, loose, builds, seat)
        total += brute_force_tree(left, *table, 1 - seat, rules, depth - 1)
    return total


TREES = {
    "classic": [11, 99, 619, 3844],
    "little": [8, 63, 432, 2850],
    "standard": [10, 92, 646, 4294],
    "royal": [11, 153, 1017, 8824],
}


@pytest.mark.parametrize(("preset", "counts"), TREES.items())
def test_move_tree_counts(preset, counts):
    game = arrange(["AS 3H 7D 8C", "2S 4D 8H QC"], "AD 4C 5H QS", rules=preset)
    assert [engine_tree(game, depth) for depth in (1, 2, 3, 4)] == counts
    position = game.hands, game.loose, plain_builds(game.builds)
    assert brute_force_tree(*position, 0, game.rules, 3) == counts[2]

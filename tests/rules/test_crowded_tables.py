"""Tables that only absurd play reaches."""

import random

import pytest

from casino_env import Build, Game, Move, Rules, TooManyMovesError, legal_moves
from casino_env.encoding.draft import Draft
from tests.support import brute_force
from tests.support.brute_force import DECK, richness
from tests.support.checks import OPENINGS, check_cards, check_moves, refused
from tests.support.games import PRESETS, actions_of, arrange, env_at


def trailed_until(loose, preset, seed):
    game = Game(preset, seed=seed, episode="round")
    while len(game.loose) < loose:
        game.play(Move("trail", game.hands[game.turn][0]))
    return game


def has_group(cards, value, rules):
    sums = {0}
    for card in cards:
        sums |= {total + brute_force.pips(card, rules) for total in sums}
    return value in sums or (value == 14 and any(card[0] == "A" for card in cards))


@pytest.mark.parametrize(("preset", "tables"), [("classic", 4), ("royal", 1)])
def test_richest_is_exact_with_sixteen_loose_cards(preset, tables):
    rng = random.Random(0)
    for _ in range(tables):
        loose = rng.sample([card for card in DECK[:40] if card not in ("3H", "9S", "AH")], 16)
        game = arrange(["3H 9S AH", "KS"], loose, rules=preset)
        moves, rules = game.legal_moves(), game.rules
        for action in Draft(game).offered:
            fitting = [m for m in moves if (m.kind, m.card, m.value) == OPENINGS[action]]
            richest = max(fitting, key=lambda move: richness(move.table))
            assert Draft(game, picks=False).take(action) == richest
            if richest.kind == "capture":
                value = brute_force.value_in_hand(richest.card, rules)
                assert brute_force.fall_into_groups(richest.table, value, rules)


def test_a_long_list_of_moves_is_complete():
    game = arrange(["2S TS", "KS"], "AC AD 2C 3C 3D 4C 5C 6C 7C 8C TD", rules="standard")
    assert len(game.legal_moves()) > 256
    check_moves(game)


@pytest.mark.parametrize("preset", PRESETS)
def test_on_larger_tables_the_richest_move_leaves_no_group(preset):
    for seed in range(6):
        game = trailed_until(20 + 4 * seed, preset, seed)
        for action in Draft(game).offered:
            move = Draft(game, picks=False).take(action)
            game.copy().play(move)
            value = move.value or brute_force.value_in_hand(move.card, game.rules)
            single = brute_force.total(move.table | {move.card}, game.rules) == move.value
            one_group = single and (game.rules.two_item_builds or game.rules.staged_builds)
            if move.kind != "trail" and value and not one_group:
                assert not has_group(set(game.loose) - move.table, value, game.rules), move


@pytest.mark.parametrize("preset", PRESETS)
def test_any_picks_on_forty_loose_cards_end_in_a_legal_move(preset):
    longest = 0
    for seed in range(8):
        game = trailed_until(40 + seed, preset, seed)
        table = env_at(game)
        longest = max(longest, len(list(actions_of(table, seed))) - (12 - seed))
        for _, move in table.game.history[len(game.history) :]:
            assert env_at(game).actions_for(move)
            game.play(move)
        assert game.over
        check_cards(game)
    assert longest >= 3


def test_too_many_moves_are_refused_while_play_goes_on():
    game = arrange(["TS", "KS"], DECK[:39])
    for listing in game.legal_moves, game.view(0).legal_moves, lambda: legal_moves("TS", DECK[:39]):
        with refused("over 100,000 moves", TooManyMovesError):
            listing()
    game.play(Move("capture", "TS", 0, [card for card in DECK[:39] if card[0] != "5"]))
    assert game.loose == ("5C", "5D", "5H", "5S")


def test_a_table_of_nothing_but_builds():
    rules = Rules.preset("royal", duty="none")
    values = {card: brute_force.value_in_hand(card, rules) for card in DECK}
    paired = [card for card in DECK if card[0] != "7"]
    builds = [Build(values[paired[n]], paired[n : n + 2], n // 2 % 2) for n in range(0, 48, 2)]
    game = arrange(["7C 7D", "7H"], "7S", builds, rules=rules)
    check_moves(game)
    table = env_at(game)
    table.step(Move.parse("7C builds 7 on 7S"))
    assert len(table.game.builds) == 25
    assert table.state_space.contains(table.state())
    check_moves(table.game)
    for move in "7H takes 7C 7S", "7D trails":
        table.step(Move.parse(move))
    assert table.game.piles == ((), tuple(DECK))

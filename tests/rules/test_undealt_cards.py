"""The option `deals`, under which a round may end with cards that nobody has seen."""

from collections import Counter

import pytest
from scipy.stats import chisquare

from casino_env import FULL_STATE, BatchEnv, Game, Rules
from casino_env.rules.options import headline, player_counts
from tests.support.brute_force import DECK
from tests.support.checks import check_cards, refused
from tests.support.games import (
    ONE_DEAL,
    SHORT_ROUNDS,
    env_at,
    played_out,
    stock_of,
    turns_of,
    undealt_of,
)

SHORT = pytest.mark.parametrize(("rules", "players"), SHORT_ROUNDS, ids=str)
ONE_DEAL_RECORD = """casino-record 1
rules tiny deck=AC4D4H5S6D deals=1
episode round
round 1
dealer 1
hands {}
"""


def marked(plane):
    return {card for card, level in zip(DECK, plane, strict=True) if level}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"deals": -1}, "deals must be a whole number from 0 to 24"),
        ({"deals": 1, "draw": True}, "deals can't be used with draw"),
        ({"deals": 7}, "needs 60 cards, but the deck has 52; deals can be at most 6"),
        ({"deals": 13, "hand_size": 2, "table_size": 0}, "52 moves, but a round has at most 48"),
        ({"deals": 1, "deck": "AH AS"}, "needs 12 cards, but the deck has 2; use smaller sizes"),
        ({"deals": 4, "partnerships": True}, "for 4 players"),
    ],
)
def test_wrong_options(options, words):
    with refused(words):
        Rules(**options)


def test_the_deck_need_only_cover_the_deals_of_the_players_at_the_table():
    rules = Rules(deck=" ".join(DECK[:29]), deals=2)
    assert player_counts(rules) == [2, 3]
    with refused("deals 2 for 4 players with hand_size 4 and table_size 4 needs 36 cards"):
        Game(rules, 4)


@pytest.mark.parametrize("players", [2, 3, 4])
def test_a_seed_deals_the_same_cards_as_without_the_option(players):
    short, whole = Game(Rules(deals=2), players, seed=5), Game("classic", players, seed=5)
    assert (short.dealer, short.hands, short.loose) == (whole.dealer, whole.hands, whole.loose)
    assert short.stock_size == 4 * players
    assert stock_of(short) + undealt_of(short) == stock_of(whole)


def test_as_many_deals_as_the_deck_holds_make_the_usual_game():
    games = (played_out(Game(rules, seed=1)) for rules in (Rules(deals=6), Rules()))
    assert len({(game.history, game.scores, game.piles) for game in games}) == 1


@SHORT
def test_the_undealt_cards_are_unseen_to_the_end_and_never_shown(rules, players):
    game = Game(rules, players, seed=2, episode="round")
    undealt = set(undealt_of(game))
    for _ in turns_of(game):
        state = env_at(game).state().view(FULL_STATE)[0]
        assert marked(state["unseen"]) == set(game.view(game.turn).unseen)
        placed = marked(state["other_hands"].sum(axis=0) + state["stock_order"])
        assert marked(state["unseen"]) - placed == undealt
        assert round(state["stock_size"] * 52) == len(stock_of(game))
        shown = f"{game} {game.position()} {game.record()}".replace(str(rules), "")
        assert not undealt & set(shown.replace(";", " ").split())
    assert set(game.view(0).unseen) == undealt


@SHORT
def test_a_view_has_no_trace_of_which_cards_are_undealt(rules, players):
    game = Game(rules, players, seed=3, episode="round")
    for _ in turns_of(game):
        view = game.view(0)
        sample = view.sample_game(seed=1)
        check_cards(sample)
        assert sample.view(0).core.states.tobytes() == view.core.states.tobytes()


def test_any_unseen_card_is_as_likely_to_be_the_undealt_one():
    view = Game(ONE_DEAL, seed=0).view(0)
    counts = Counter(undealt_of(view.sample_game(seed))[0] for seed in range(600))
    assert set(counts) == set(view.unseen)
    assert chisquare(list(counts.values())).pvalue > 0.001


@SHORT
def test_records_and_positions_of_real_and_sampled_games_read_back(rules, players):
    game = Game(rules, players, seed=4)
    for _ in zip(range(30), turns_of(game), strict=False):
        for one in game, game.view(1).sample_game(seed=7), Game.from_position(game.position()):
            for again in Game.from_record(one.record()), Game.from_position(one.position()):
                check_cards(again)
                assert again.position() == one.position()


def test_a_record_may_deal_any_cards_whatever_its_seed_would():
    for hands, left_out in ("AC 4D / 4H 5S", "6D"), ("4D 6D / 4H 5S", "AC"):
        game = Game.from_record(ONE_DEAL_RECORD.format(hands))
        assert played_out(game).view(0).unseen == (left_out,)


def test_a_record_that_began_from_a_position_may_deal_any_unplaced_cards():
    start = "casino-position 1; rules micro deals=2; hands AH / AS; episode round"
    for hands in "2H / 2S", "3H / 3S":
        game = Game.from_record(f"casino-record 1\n{start}\nAH trails\nAS trails\nhands {hands}")
        check_cards(game)
        assert game.hands == tuple((card,) for card in hands.split(" / "))


def test_a_record_with_a_deal_too_many_is_refused():
    moves = "AC trails\n4H trails\n4D trails\n5S trails\nhands 6D / -"
    with refused("line 11: the game is over"):
        Game.from_record(ONE_DEAL_RECORD.format("AC 4D / 4H 5S") + moves)


def test_a_position_leaves_unplaced_cards_undealt_before_any_are_spare():
    game = Game.setup(["AC", "4D"], "4H 5S", rules=ONE_DEAL)
    assert (undealt_of(game), game.piles, game.stock_size) == (["6D"], ((), ()), 0)
    game = Game.setup(["7H 9C", "2D 5S"], "3C 4D", rules=Rules(deals=2), stock="KS")
    assert (stock_of(game)[0], game.stock_size, sum(map(len, game.piles))) == ("KS", 8, 6)
    check_cards(game)


def test_a_position_that_places_too_many_cards_is_refused():
    with refused("leaves 1 card undealt, but this position gives a place to all but 0"):
        Game.setup(["AC", "4D"], "4H 5S 6D", rules=ONE_DEAL)


def test_a_saved_batch_knows_its_deals():
    batch, twin = (BatchEnv(3, seed=seed, rules=Rules(deals=2)) for seed in (0, 1))
    batch.reset()
    twin.restore(batch.save())
    assert undealt_of(twin.game(2)) == undealt_of(batch.game(2))
    with refused("the saved batch has deals 2, but this one has 0"):
        BatchEnv(3, seed=0).restore(batch.save())


def test_words_and_pictures_say_that_cards_stay_undealt():
    game = Game(Rules(deals=2), seed=0)
    assert str(game.view(0)).startswith("classic deals=2, round 1, 8 in stock, 32 undealt\n")
    assert "stock 8 · undealt 32" in game._repr_svg_()
    assert headline(game.rules) == "Classic Casino with 2 deals a round"
    assert "A round has 2 deals" in game.rules.describe()
    assert "again" not in ONE_DEAL.describe()
    usual = Game(seed=0)
    assert "undealt" not in f"{usual} {usual._repr_svg_()} {usual.rules.describe()}"

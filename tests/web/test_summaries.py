"""What the pages and the terminal tell of a game's moves and scores."""

import pytest

from casino_agents.web.summaries import move_in_words, played_rounds, score_sheets
from casino_env import Build, Game, Move, Rules
from tests.support.games import played_out, turns_of

SWEEPS = Rules.preset("standard", deck="AH AS 2H 2S 3H 3S 4H 4S", table_size=0, sweeps=True)


@pytest.mark.parametrize("rules", ["classic", "little", SWEEPS], ids=str)
def test_the_cards_are_followed_as_the_engine_moved_them(rules):
    begun = Game(rules, seed=1)
    next(move for move in turns_of(begun) if begun.builds)
    game = played_out(Game.from_position(begun.position()))
    rounds = played_rounds(game.view(0))
    turns = [turn for played in rounds for turn in played.turns]
    assert [turn.builds for turn in turns] == [earlier.builds for earlier in game.replay()][:-1]
    sweeps = [sum(turn.is_sweep for turn in played.turns) for played in rounds]
    sweeps[0] += sum(begun.sweeps)
    assert sweeps == [sum(side.sweeps for side in one.points) for one in game.rounds]
    assert any(sweeps) == game.rules.sweeps


@pytest.mark.parametrize(
    ("move", "words"),
    [
        ("7H trails", "7H trails"),
        ("9S takes 2C 4D 5D 7C", "9S takes 9 [2C 7C] 4D 5D"),
        ("4H builds 9 on 2C 5D 7C", "4H builds 9 on 9 [2C 7C] 5D"),
        ("AH builds 10 on 2C 7C", "AH raises 9 [2C 7C] to 10"),
        ("AH builds 10 on 2C 7C TD", "AH raises 9 [2C 7C] to 10, with TD"),
    ],
)
def test_a_moves_words_tell_builds_from_loose_cards(move, words):
    assert move_in_words(Move.parse(move), [Build(9, "2C 7C", 1), Build(3, "AC 2D", 0)]) == words


def sheets_of(game, you=None):
    return score_sheets(game, played_rounds(game), you)


def last_sheet(hands, loose, moves, you=None, **facts):
    game = Game.setup(hands, loose, stock_size=0, **facts)
    for move in moves:
        game.play(move)
    return sheets_of(game, you)[-1]


def test_a_score_sheet_says_how_many_cards_stayed_undealt():
    short, whole = (played_out(Game(Rules(deals=deals), 2, 0, "round")) for deals in (2, 6))
    assert sheets_of(short)[0].notes[-1] == "32 cards stayed undealt, and scored for nobody."
    assert "undealt" not in str(sheets_of(whole))


def test_a_score_sheet_counts_on_from_a_positions_scores():
    sheet = last_sheet(
        ["2S", "3H", "4H", "TD"],
        "TC",
        ["2S trails", "3H trails", "4H trails", "TD takes TC"],
        you=1,
        rules=Rules(partnerships=True, sweeps=True),
        piles=["AC AD AH AS", "", "", ""],
        scores=[5, 3, 5, 3],
        rounds_played=2,
    )
    assert (sheet.number, sheet.sides) == (3, ["Seats 0 and 2", "You and partner"])
    assert list(map(tuple, sheet.rows)) == [
        ("Most cards", [3, 0], ["47 cards", "5 cards"]),
        ("Most spades", [1, 0], ["12 spades", "1 spade"]),
        ("Ten of diamonds", [0, 2], None),
        ("Two of spades", [0, 1], None),
        ("Aces", [4, 0], None),
        ("Sweeps", [0, 0], None),
        ("This round", [8, 3], None),
        ("Match", [13, 6], None),
    ]
    assert sheet.notes == ["Partner captured last, and so took the leftovers: 2S 3H 4H."]


def test_each_sheet_has_the_scores_as_they_stood():
    game = played_out(Game(players=3, seed=1))
    stood = [list(earlier.scores) for earlier in game.replay()][48::48]
    assert [sheet.rows[-1].points for sheet in sheets_of(game.view(1))] == stood


@pytest.mark.parametrize("rules", ["classic", "little", "draw", "tiny"])
@pytest.mark.parametrize("seed", range(3))
def test_the_counts_and_the_leftovers_are_those_of_the_engine(rules, seed):
    game = Game(rules, seed=seed, episode="round")
    for move in turns_of(game, seed):
        captured = {card for pile in game.piles for card in pile}
        captured |= {move.card, *move.table} if move.kind == "capture" else set()
    (sheet,) = sheets_of(game)
    cards, spades = ([int(one.split()[0]) for one in row.counts] for row in sheet.rows[:2])
    assert cards == list(map(len, game.piles))
    assert spades == [sum(card[1] == "S" for card in pile) for pile in game.piles]
    leftovers = sheet.notes[0].partition(": ")[2].rstrip(".").split()
    assert set(leftovers) == set(game.rules.deck.split()) - captured


@pytest.mark.parametrize(
    ("options", "piles", "ties"),
    [
        ({"spades_points": 0}, ["AH AS 2H 2S 3S 4S", ""], []),
        ({"spades_points": 0}, ["AH 2H AS 2S", "3S 4S"], ["cards"]),
        ({"spade_scoring": True}, ["AS 2S", "AH 2H 3S 4S"], []),
        ({}, ["AS 2S", "AH 2H 3S 4S"], ["spades"]),
        ({}, ["AH 2H AS 2S", "3S 4S"], ["cards", "spades"]),
    ],
)
def test_a_tie_is_told_only_if_there_is_one_that_costs_points(options, piles, ties):
    rules, last = Rules.preset("tiny", **options), int(bool(piles[1]))
    moves = ["3H trails", "4H trails"]
    sheet = last_sheet(["3H", "4H"], "", moves, rules=rules, piles=piles, last_capturer=last)
    assert sheet.notes[1:] == [f"A tie for the most {things} pays nobody." for things in ties]
    assert "Ten of diamonds" not in [row.label for row in sheet.rows]


def test_leftovers_that_nobody_takes_are_named_too():
    game = Game("micro", seed=0, episode="round")
    while not game.over:
        game.play(f"{game.hands[game.turn][0]} trails")
    (sheet,) = sheets_of(game)
    assert sheet.notes[0] == "Nobody captured, so nobody took the leftovers: AH AS 2H 2S 3H 3S."

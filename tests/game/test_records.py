"""Writing and reading game records."""

import random
import re
from dataclasses import fields
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casino_env import CasinoError, Game, IllegalMoveError, Rules
from tests.support.checks import check_cards, refused
from tests.support.games import building_move, deals, played_out, stock_of, turns_of

SAMPLES = Path(__file__).parents[1] / "samples"
LARGEST_RECORD = 16 << 20  # bytes, as the manual says
STORED = (SAMPLES / "record-v1.txt").read_text()
TYPED = """casino-record 1
rules standard

round 1
dealer 1
hands 4H 9C TD KS / 2D 5S 7C JH
table 5C 3D 4D TC
0: 4H builds 9 on 5C  # holding the nine
1: 7C takes 3D 4D
0: 9C takes 4H 5C
1: JH trails
0: TD takes TC
1: 2D trails
0: KS trails
1: 5S trails
hands AC AD AH AS / 2C 2H 2S 3C
0: AC trails
"""
SWITCHES = [one.name for one in fields(Rules) if one.type is bool and one.name != "staged_builds"]


@st.composite
def games(draw):
    duty = draw(st.sampled_from(["resolve", "keep", "none"]))
    switches = {switch: draw(st.booleans()) for switch in SWITCHES}
    players = 4 if switches["partnerships"] else draw(st.integers(2, 4))
    rules = Rules(
        duty=duty,
        staged_builds=duty == "resolve" and draw(st.booleans()),
        spades_points=draw(st.integers(0, 10)),
        target=draw(st.integers(1, 30)),
        max_rounds=draw(st.integers(1, 3)),
        **switches | draw(deals(players, switches["draw"])),
    )
    episode = draw(st.sampled_from(["match", "round"]))
    return Game(rules, players, draw(st.integers(0, 2**63 - 1)), episode)


def facts(game):
    return game.position(), game.history, game.rounds, game.winners


def play(game, moves, seed):
    """Make up to so many moves, and return the position before each and after the last."""
    rng, positions = random.Random(seed), [game.position()]
    while len(positions) <= moves and not game.over:
        game.play(building_move(game, rng))
        positions.append(game.position())
    return positions


def assert_replays(game):
    again = Game.from_record(record := game.record())
    assert facts(again) == facts(game)
    assert again.record() == record


@settings(max_examples=80)
@given(games(), st.integers(0, 100), st.integers(0, 99))
def test_a_record_replays_to_the_same_end(game, moves, seed):
    positions = play(game, moves, seed)
    assert_replays(game)
    assert [earlier.position() for earlier in game.replay()] == positions
    assert_replays(played_out(game, seed))


@settings(max_examples=50)
@given(games(), st.integers(0, 60), st.integers(0, 60), st.integers(0, 99))
def test_games_from_positions_and_samples_have_records(game, before, after, seed):
    play(game, before, seed)
    resumed = Game.from_position(game.position())
    play(resumed, seed % 5, seed)
    for branch in (game.view(0).sample_game(seed), resumed.view(1).sample_game(seed), resumed):
        positions = play(branch, after, seed)
        assert_replays(branch)
        assert [earlier.position() for earlier in branch.replay()][-len(positions) :] == positions


@pytest.mark.parametrize("preset", ["classic", "draw"])
def test_a_record_does_not_depend_on_its_seed(preset):
    game = played_out(Game(preset, 3, seed=5))
    record = game.record().replace("seed 5", "seed 6")
    again = Game.from_record(record)
    assert facts(again)[1:] == facts(game)[1:]
    assert again.copy().record() == record


def test_the_last_move_and_the_rounds_moves_follow_the_history():
    game = played_out(Game(Rules.preset("tiny", max_rounds=2), seed=0))
    positions = list(game.replay())
    assert [earlier.last_move for earlier in positions] == [None, *game.history]
    assert [earlier.moves_this_round for earlier in positions] == [*range(8), *range(9)]


def test_the_stored_samples():
    game = Game.load(SAMPLES / "record-v1.txt")
    # A later preset may be nearer to these rules, and so spell them differently.
    assert game.rules == Rules(sweeps=True, target=11, max_rounds=2)
    assert game.record() == re.sub("(?m)^rules .*", f"rules {game.rules}", STORED)
    assert (game.over, len(game.history), game.scores) == (True, 96, (17, 5))
    game = Game.load(SAMPLES / "record-v1-position.txt")
    assert game.record() == (SAMPLES / "record-v1-position.txt").read_text()
    assert (game.rules.draw, game.players, game.over, len(game.history)) == (True, 3, False, 6)
    game = Game.load(SAMPLES / "record-v1-small.txt")
    assert game.record() == (SAMPLES / "record-v1-small.txt").read_text()
    assert (game.rules.deck, game.scores) == ("AH AS 2H 2S 3H 3S 9D TD", (9, 0))


def test_a_typed_record_needs_no_stock_and_no_seats():
    game = Game.from_record(TYPED)
    assert game.hands == (("AD", "AH", "AS"), ("2C", "2H", "2S", "3C"))
    assert game.piles == (("4H", "5C", "9C", "TC", "TD"), ("3D", "4D", "7C"))
    assert facts(Game.from_record(re.sub(r"\d: ", "", TYPED))) == facts(game)
    check_cards(game)
    assert_replays(played_out(game))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").rstrip().encode(),
        lambda text: text.upper().encode(),
        lambda text: text.lower().encode(),
        lambda text: text.replace("TD", "10♦").replace("AS", "A♠\ufe0f").encode(),
        lambda text: text.replace("\n", " \n\n\t").replace(" ", " \u00a0").encode(),
        lambda text: ("# A title\n" + text.replace("\n", " # why?\n")).encode(),
        lambda text: text.replace("dealer", "Dealer:").replace("=", " = ").encode(),
    ],
)
def test_a_record_reads_the_same_however_it_was_saved(save, tmp_path):
    (tmp_path / "game.txt").write_bytes(save(STORED))
    assert Game.load(tmp_path / "game.txt").record() == STORED


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("casino-record 1", "hello", "line 1: a record begins with 'casino-record 1'"),
        ("casino-record 1", "casino-record 2", "line 1: this record has version 2; upgrade"),
        ("standard", "standart", "line 2: unknown rules 'standart' (did you mean 'standard'?)"),
        ("rules standard", "players 5\nseed 1", "line 2: players must be"),
        ("rules standard", "seed 1\nseed 1", "line 3: the record gives seed twice"),
        ("rules standard", "player 2", "line 2: unknown line 'player'"),
        ("standard", "standard partnerships=true", "line 2: partnerships need 4 players"),
        ("standard", "draw", "line 8: name the card drawn"),
        ("round 1", "round 2", "line 4: this is round 1"),
        ("dealer 1", "dealer 2", "line 5: the dealer must be"),
        ("dealer 1", "", "line 6: expected a 'dealer' line"),
        ("KS / ", "KS ", "line 6: expected 2 hands"),
        ("KS / ", "/ ", "line 6: the cards for seat 0 must number 4, not 3"),
        ("table 5C", "table KS", "line 7: KS has been dealt already"),
        ("1: 7C", "0: 7C", "line 9: it is the turn of seat 1, not 0"),
        ("takes 3D 4D", "takes 3D", "line 9: 7C takes 3D is illegal"),
        ("JH trails", "JH falls", "line 11: can't read the move"),
        ("JH trails", "JH trails; draws 8C", "line 11: no card is drawn"),
        ("1: 5S trails", "", "line 16: expected a move of seat 1, not a 'hands' line"),
        ("hands AC", "hands 9C", "line 16: 9C has been dealt already"),
        ("hands AC", "#", "line 17: expected a 'hands' line"),
        ("0: AC trails", "stock 8C", "line 17: the cards for the stock must number 32"),
        ("0: AC trails", "x" * 2001, "line 17 is over the limit of 2,000 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_a_fault_is_named_with_its_line(old, new, words):
    with refused(words):
        Game.from_record(TYPED.replace(old, new))


def test_the_first_of_two_faults_is_named():
    with refused("line 9: ", IllegalMoveError):
        Game.from_record(TYPED.replace("takes 3D 4D", "takes 3D").replace("hands AC", "hands 9C"))


def test_faults_at_the_end_of_a_round_or_a_record():
    lines = STORED.splitlines()
    scores = next(line for line in lines if line.startswith("scores"))
    with refused(f"line {lines.index(scores) + 1}: the moves make the {scores}"):
        Game.from_record(STORED.replace(scores, "scores 0 / 0"))
    with refused("the next dealer is seat"):
        Game.from_record(
            re.sub(r"(round 2\ndealer )(\d)", lambda m: m[1] + "10"[int(m[2])], STORED)
        )
    with refused(f"line {len(lines) + 1}: the game is over"):
        Game.from_record(STORED + "7H trails")
    with refused("nothing may follow the stock"):
        Game.from_record(Game(seed=0).record() + "7H trails")
    with refused("line 1: the record ends here, but a 'round' line must follow"):
        Game.from_record("casino-record 1")


def test_a_record_cannot_contradict_the_stock_of_its_position():
    position = "casino-position 1; hands 2C / 3C; loose 2D 2H 2S 3D 3H 3S 4C 4D 4H 4S; stock KS"
    start = f"casino-record 1\n{position}\n2C trails\n3C trails\n"
    assert Game.from_record(start + "hands KS AC AD AH / 5C 5D 5H 5S").hands[1][0] == "5C"
    with refused("line 5: by the position's stock, seat 0 gets KS"):
        Game.from_record(start + "hands AS AC AD AH / 5C 5D 5H 5S")
    game = Game.setup(["2C", "3C"])
    backwards = " ".join(reversed(stock_of(game)))
    with refused("line 3: the position gives the stock in another order"):
        Game.from_record(f"casino-record 1\n{game.position()}\nstock {backwards}")


def test_a_damaged_record_is_refused_or_gives_a_sound_game():
    game = Game("draw", 3, seed=0)
    list(islice(turns_of(game), 9))
    rng, refusals = random.Random(0), 0
    for text in (TYPED, game.record(), (SAMPLES / "record-v1-position.txt").read_text()) * 150:
        words = re.findall(r"\S+|\s", text)
        words[rng.randrange(len(words))] = rng.choice([*words, "", "-1", "9" * 30, "²", "/", ";"])
        try:
            damaged = Game.from_record("".join(words))
        except CasinoError:
            refusals += 1
        else:
            check_cards(damaged)
            assert_replays(damaged)
    assert 200 < refusals < 450


def test_saving_replaces_a_file_and_leaves_no_other(tmp_path):
    path = tmp_path / "spel ♠.txt"
    Game(seed=1).save(path)
    Game(seed=2).save(str(path))
    assert Game.load(path).seed == 2
    assert list(tmp_path.iterdir()) == [path]


def test_files_that_cannot_be_written(tmp_path):
    with refused("is not a plain file"):
        Game(seed=0).save(tmp_path)
    with refused("No such file or directory"):
        Game(seed=0).save(tmp_path / "missing" / "game.txt")
    with refused("expected the path of a record"):
        Game(seed=0).save(None)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "the record is empty"),
        (b"casino-record 1\n# caf\xe9", "line 2 of the record"),
        (b"PK\x03\x04\x00\x00", "is not a text file"),
        (b"casino-record 1\nrules chess", "game.txt': line 2: unknown rules"),
    ],
)
def test_files_that_are_no_records(data, words, tmp_path):
    (tmp_path / "game.txt").write_bytes(data)
    with refused(words):
        Game.load(tmp_path / "game.txt")


def test_missing_and_oversized_records(tmp_path):
    with refused("does not exist"):
        Game.load(tmp_path / "game.txt")
    with refused("is a folder"):
        Game.load(tmp_path)
    with (tmp_path / "game.txt").open("wb") as file:
        file.truncate(LARGEST_RECORD + 1)
    with refused("the limit is 16 MiB"):
        Game.load(tmp_path / "game.txt")
    with refused("the limit is 16 MiB"):
        Game.from_record(TYPED + " " * LARGEST_RECORD)

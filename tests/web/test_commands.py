"""`casino play --terminal`."""

import io
import re
from pathlib import Path

import pytest

from casino_agents import review
from casino_agents.cli import main
from casino_agents.web.series import Series
from casino_agents.web.terminal import play_in_terminal
from casino_env import Game, Move, Rules


@pytest.fixture
def play(monkeypatch):
    def play(typed, flags=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        return main(f"play greedy --coach greedy --terminal {flags}".split())

    return play


def test_a_match_is_played_by_numbers(play, capsys):
    assert play("1\n" * 99, "--rules little --players 3 --seat 2 --target 1 --seed 4") == 0
    game, printed = Game.load("runs/play-1.txt"), capsys.readouterr().out
    assert (game.rules, game.players, game.seed) == (Rules.preset("little", target=1), 3, 4)
    assert re.findall(r"seat (\d): (.*)\n", re.sub("last .*", "", printed)) == [
        (str(seat), str(move)) for seat, move in game.history
    ]
    assert re.findall(r"Match +(\d+) +(\d+) +(\d+)", printed) == [tuple(map(str, game.scores))]
    assert f"Seat {game.winners[0]} wins." in printed


def test_typed_moves_hints_and_mistakes(play, capsys):
    play("rules\nhint\n\n0\n7c takes 4c\nwhat\n k♦ TAKES kc\nquit\n", "--seed 0 --seat 1")
    printed, game = capsys.readouterr().out, Game.load("runs/play-1.txt")
    for words in "hint: KD takes KH", "from 1 to 6", "makes 4, not 7", "can't read the move 'what'":
        assert words in printed
    assert game.rules.describe() in printed
    assert (game.history[0], len(game.history)) == ((1, Move.parse("KD takes KC")), 2)
    assert not any(card in printed.replace(game.rules.describe(), "") for card in game.hands[0])


def test_bytes_that_are_no_text_cost_one_try(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"\xe9\nhelp\n1\n"), "utf-8"))
    game = Game(seed=0)
    play_in_terminal(Series(game, 1, "greedy", "greedy").match)
    printed = capsys.readouterr().out
    assert printed.count("can't read the move") == 1
    assert printed.count("hint or quit") == 2
    assert game.history[0] == (1, Move.parse("AH trails"))


@pytest.mark.parametrize("error", ["SystemExit", "ValueError"])
@pytest.mark.parametrize(
    ("method", "command"),
    [
        ("choose", "play --coach greedy --seed 0 --terminal"),
        ("choose", "replay game.txt --agent"),
        ("outputs", "replay game.txt --agent"),
    ],
)
def test_an_agents_failure_is_one_plain_line(capsys, error, method, command):
    Game(seed=0).save("game.txt")
    Path("bot.py").write_text(
        "class Bot:\n    def choose(self, view): return view.legal_moves()[0]\n"
        f"    def {method}(self, *_): raise {error}('\\x1b[2J')"
    )
    assert main([*command.split(), "bot.py:Bot"]) == 2
    assert capsys.readouterr().err.endswith(f"{error}: \\x1b[2J\n")


def test_a_crowded_table_takes_typed_moves(monkeypatch, capsys):
    game = Game("royal", seed=1)
    for _ in range(40):
        game.play(Move("trail", game.hands[game.turn][0]))
    monkeypatch.setattr("sys.stdin", io.StringIO("1\nAS takes AC\n"))
    play_in_terminal(Series(game, game.turn, "greedy", "greedy").match)
    assert "too many moves to list" in capsys.readouterr().out
    assert game.history[40][1] == Move.parse("AS takes AC")


def test_each_match_gets_new_cards_and_a_new_file(play):
    assert play("") == play("") == 0
    assert Game.load("runs/play-1.txt").seed != Game.load("runs/play-2.txt").seed


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--out mine.txt", "'mine.txt' exists already"),
        ("--out mine.txt/game.txt", "can't write the record"),
        ("--out games/", "needs a file's name, and 'games/' has none"),
        ("--seat 2", "seat must be a whole number from 0 to 1"),
        ("--seed -1", "seed must be a whole number"),
        ("--partnerships", "partnerships need 4 players"),
        ("--port 8000", "--terminal serves no page"),
        ("--judge greedy", "'greedy' can't judge"),
        ("--no-terminal --port 70000", "port must be a whole number"),
    ],
)
def test_bad_flags_cost_one_line_and_no_file(play, capsys, tmp_path, flags, cause):
    Path("mine.txt").write_text("mine")
    assert play("", flags) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_judge_reviews_the_match_in_the_terminal(play, capsys):
    assert play("1\n" * 99, "--rules tiny --target 1 --seed 3 --judge search:worlds=2") == 0
    printed, found = capsys.readouterr().out, review("runs/play-1.txt", judge="search:worlds=2")
    own = [one for one in found.moves if one.seat == 0]
    expected = [
        (str(one.number), str(one.best), f"{one.loss:.2f}")
        for one in own
        if one.loss >= 0.1 and one.loss_ci.low > 0
    ]
    assert expected
    assert re.findall(r"Move (\d+), .*: (.*) is better by (\S+)", printed) == expected
    assert re.search(rf"found {len(expected)} mistakes? in your {len(own)} moves", printed)


def test_a_match_that_is_left_is_said_not_to_be_reviewed(play, capsys):
    assert play("quit\n", "--judge search") == 0
    assert "has not ended, so it is not reviewed" in capsys.readouterr().out


def test_the_terminal_says_if_a_network_learned_another_game(play, capsys):
    play("", "--rules standard --coach pretrained")
    assert "The coach pretrained has a network that learned another game" in capsys.readouterr().out

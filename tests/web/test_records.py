"""The files that `casino play` writes, and what it says of them."""

import errno
import io
import shutil
from pathlib import Path

import pytest

from casino_agents.cli import main
from casino_env import Game, Rules
from tests.support.checks import refused
from tests.support.pages import Page, plain

SHORT = Rules.preset("tiny", target=1)


def recorded(out):
    page = Page(Game(SHORT, seed=3), seat=1)
    page.series.start_record(out)
    return page


def files():
    return {path.as_posix(): path.read_text() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def play_on_the_page(monkeypatch):
    """A function that runs the command, with `person(series)` in place of the page."""

    def play(person, out):
        from casino_agents.web import server

        def open_server(series, port, usual=server.open_server):
            listening, address = usual(series, port)
            listening.serve_forever = lambda: person(series)
            return listening, address

        monkeypatch.setattr(server, "open_server", open_server)
        flags = f"--coach greedy --rules tiny --target 1 --seed 3 --no-browser --out {out}"
        return main(["play", "greedy", *flags.split()])

    return play


def finish(match):
    while not match.view.over:
        match.advance() if match.agent_to_move else match.play(match.hint())


def test_the_page_says_that_saving_failed_until_it_works_again(capsys):
    page = recorded("gone/a.txt")
    page.send("advance")
    assert Game.load("gone/a.txt").history == page.game.history != ()
    shutil.rmtree("gone")
    page.match.play(page.match.hint())
    assert "Saving failed: can't write the record 'gone/a.txt'" in plain(page.load())
    page.play_to_the_end()
    shown = plain(page.send("advance")["position"])
    assert "Saving failed" in shown
    assert "The record is in" not in shown
    assert capsys.readouterr().err.count("warning: can't write the record") == 1
    Path("gone").mkdir()
    shown = plain(page.load())
    assert "Saving failed" not in shown
    assert f"The record is in {Path('gone/a.txt')}" in shown
    assert Game.load("gone/a.txt").over


def test_an_earlier_match_whose_record_is_lost_is_not_said_to_be_saved():
    page = recorded("gone/a.txt")
    page.play_to_the_end()
    page.send("again", opponent=0)
    assert f"The record is in {Path('gone/a.txt')}" in plain(page.load())
    shutil.rmtree("gone")
    shown = plain(page.load())
    assert "(not saved)" in shown
    assert "The record is in" not in shown


@pytest.mark.parametrize("kind", ["other text", "annotated", "link"])
def test_a_file_that_something_else_changed_is_never_replaced(kind, capsys):
    page = recorded("a.txt")
    mine = Path("a.txt").read_text() + "# my note\n" if kind == "annotated" else "mine"
    if kind == "link":
        Path("a.txt").unlink()
        Path("a.txt").symlink_to("notes.txt")
    Path("a.txt").write_text(mine)
    Path("a-2.txt").write_text("also mine")
    page.play_to_the_end()
    assert (files()["a.txt"], files()["a-2.txt"]) == (mine, "also mine")
    assert files()["a-3.txt"] == page.game.record()
    assert "The record goes on in a-3.txt" in plain(page.load())
    assert capsys.readouterr().err.count("something else changed 'a.txt'") == 1


def test_two_commands_that_come_to_share_a_name_keep_both_matches():
    first = recorded(None)
    Path("runs/play-1.txt").unlink()
    second = Page(Game(SHORT, seed=4))
    second.series.start_record(None)
    first.play_to_the_end()
    second.play_to_the_end()
    assert files() == {
        "runs/play-1.txt": second.game.record(),
        "runs/play-2.txt": first.game.record(),
    }


def test_a_record_that_fails_at_the_start_leaves_no_empty_file(monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "no space left")

    monkeypatch.setattr("os.fsync", full_disk)
    with refused("no space left"):
        recorded("a.txt")
    assert files() == {}


def test_comments_added_to_a_finished_record_outlast_the_command(play_on_the_page, capsys):
    def person(series):
        finish(series.match)
        Path("a.txt").write_text(Path("a.txt").read_text() + "# my note\n")

    assert play_on_the_page(person, "a.txt") == 0
    assert list(files()) == ["a.txt"]
    assert files()["a.txt"].endswith("# my note\n")
    assert "The match is saved. To watch it: casino replay a.txt" in capsys.readouterr().out


def test_the_command_ends_by_telling_the_truth_about_each_match(play_on_the_page, capsys):
    def person(series):
        finish(series.match)
        series.play_again(0)
        finish(series.match)
        Path("a.txt").unlink()
        Path("a.txt").mkdir()  # as good as a file of the user's, which must stay
        Path("a-2.txt").unlink()

    assert play_on_the_page(person, "a.txt") == 0
    printed = capsys.readouterr().out
    assert "Match 1 is saved. To watch it: casino replay a-3.txt" in printed
    assert "Match 2 is saved. To watch it: casino replay a-2.txt" in printed
    assert (Game.load("a-3.txt").seed, Game.load("a-2.txt").seed) == (3, 4)


def test_every_record_that_cannot_be_saved_is_printed(play_on_the_page, capsys):
    def person(series):
        finish(series.match)
        series.play_again(0)
        shutil.rmtree("gone")

    assert play_on_the_page(person, "gone/a.txt") == 2
    printed = capsys.readouterr()
    assert "is saved" not in printed.out
    assert "error: can't write the record" in printed.err
    parts = printed.out.split(" could not be saved. To keep it, copy this record to a file:")
    games = [Game.from_record(part.removesuffix("Match 2")) for part in parts[1:]]
    assert [(game.seed, game.over) for game in games] == [(3, True), (4, False)]


def test_the_terminal_game_does_not_claim_a_record_that_it_lost(monkeypatch, capsys):
    class Typing(io.StringIO):
        def readline(self):
            shutil.rmtree("gone", ignore_errors=True)
            return "1\n"

    monkeypatch.setattr("sys.stdin", Typing())
    flags = "--coach greedy --rules tiny --target 1 --seed 3 --terminal --out gone/a.txt"
    assert main(["play", "greedy", *flags.split()]) == 2
    printed = capsys.readouterr().out
    assert "is saved" not in printed
    assert Game.from_record(printed.partition("copy this record to a file:")[2]).over

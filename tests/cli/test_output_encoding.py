"""Commands print the same text whatever encoding their standard outputs were opened with."""

import io
import sys

import pytest

from casino_agents import evaluate
from casino_agents.cli import COMMANDS, main


def printed_by(words, encoding, monkeypatch):
    """Return the exit status, and the bytes of standard output and of standard error."""
    streams = [io.TextIOWrapper(io.BytesIO(), encoding, write_through=True) for _ in range(2)]
    monkeypatch.setattr(sys, "stdout", streams[0])
    monkeypatch.setattr(sys, "stderr", streams[1])
    return main(words), *(stream.buffer.getvalue() for stream in streams)


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_tables_and_names_are_printed_whole(encoding, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "将棋.py").write_text("from tests.support.arena_agents import Dice\n")
    words = ["eval", "将棋.py:Dice", "greedy", "--matches", "4", "--episode", "round"]
    status, out, _ = printed_by(words, encoding, monkeypatch)
    assert status == 0
    assert all(part in out.decode() for part in ("将棋.py:Dice", "┌", "±"))
    status, _, errors = printed_by(["eval", "囲碁", "greedy"], encoding, monkeypatch)
    assert status == 2
    assert "囲碁" in errors.decode()


def test_a_users_program_can_print_results_to_a_redirect_on_windows(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    print(evaluate("greedy", "random", matches=4, episode="round"))
    assert "±" in stream.buffer.getvalue().decode("cp1252")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_writes_as_it_would_to_utf_8(command, monkeypatch):
    words = [command, "--config", "設定.toml", "--♠"]
    found = printed_by(words, "ascii", monkeypatch)
    assert found == printed_by(words, "utf-8", monkeypatch)
    assert not found[2].isascii()

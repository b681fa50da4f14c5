"""Text files are read however an editor saved them, and other files are refused in one line."""

import pytest

from casino_env import Game
from tests.support.checks import refused

TEXT = "# Café ♠\ncasino-record 1\nrules tiny\nround 1\ndealer 0\nhands AH AS / 2H 2S\n"


@pytest.fixture
def load(tmp_path):
    def load(data):
        (tmp_path / "game.txt").write_bytes(data)
        return Game.load(tmp_path / "game.txt")

    return load


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_every_documented_encoding_and_line_end_is_read(load, mark, encoding, line_end):
    game = load((mark + TEXT.replace("\n", line_end)).encode(encoding))
    assert game.hands == (("AH", "AS"), ("2H", "2S"))


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("cp1252", "replace"),
        TEXT.encode("utf-16-le"),
        TEXT.encode("utf-16")[:-1],
        TEXT.encode("utf-32"),
        b"\x89PNG\r\n\x1a\n\0\0",
    ],
    ids=["cp1252", "utf-16 without a mark", "utf-16 cut short", "utf-32", "a picture"],
)
def test_other_bytes_are_refused_and_never_guessed_at(load, data):
    with refused("save it as UTF-8"):
        load(data)

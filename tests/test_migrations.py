"""What earlier releases stored means today what it meant then. tests/releases has whole folders."""

from pathlib import Path

import pytest

from casino_agents import Team, make_agent
from casino_agents.migrations import migrate_agent_name
from tests.support.training import SAMPLES

BOT = """
class Bot:
    def __init__(self, note=""):
        self.note = note

    def choose(self, view):
        return view.legal_moves()[0]
"""


@pytest.fixture(autouse=True)
def _among_files_with_special_characters(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("run", "greedy+random", "x+y", "run@96", "a:lr=0.1"):
        Path(folder).symlink_to(SAMPLES / "run-v1")
    Path("kept+1").symlink_to(SAMPLES / "run-v2-snapshots")
    for file in ("bot.py", "greedy+bot.py"):
        Path(file).write_text(BOT)


@pytest.mark.parametrize(
    ("stored", "today", "is_team"),
    [
        ("greedy", "greedy", False),
        ("run:temperature=1e+0", "run:temperature=1e+0", False),
        ("random+greedy", "random+greedy", True),
        ("search:worlds=8 + greedy", "search:worlds=8 + greedy", True),
        ("search:worlds=8+greedy", "search:worlds=8+greedy", True),
        ("greedy+random", "'greedy+random'", False),
        ("greedy+random:temperature=1", "'greedy+random':temperature=1", False),
        ("x+y+greedy", "'x+y' + greedy", True),
        ("run@96", "'run@96'", False),
        ("kept+1@96", "'kept+1'@96", False),
        ("a:lr=0.1", "'a:lr=0.1'", False),
        ("greedy+bot.py:Bot", "'greedy+bot.py:Bot'", False),
        ("bot.py:Bot:note=x+greedy", "bot.py:Bot:note='x+greedy'", False),
        ("bot.py:Bot:note=1 + 2", "bot.py:Bot:note='1 + 2'", False),
        ("champion:weights=greedy+random", "champion:weights='greedy+random'", False),
    ],
)
def test_a_stored_name_keeps_its_meaning(stored, today, is_team):
    assert migrate_agent_name(stored) == today
    assert isinstance(make_agent(today), Team) == is_team

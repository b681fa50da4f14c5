"""The benchmark's ladder is frozen: ratings hold only while its agents play these moves."""

import hashlib
import json
from pathlib import Path

import pytest

from casino_agents import make_agent
from casino_env import Rules
from tests.support.agents import play_batch

SAMPLE = Path(__file__).parents[1] / "samples" / "ladder.json"
LADDER = ("random", "greedy", "heuristic", "search")
TABLES = [
    ("classic", 2),
    ("little", 2),
    ("spade", 3),
    ("draw", 2),
    (Rules.preset("royal", partnerships=True, sweeps=True), 4),
]


def self_play(name):
    """One classic round in full, and a digest of many more rounds at each table."""
    agent, seeds, found = make_agent(name), range(2 if name == "search" else 50), {}
    for rules, players in TABLES:
        games = play_batch([agent] * players, seeds, rules=rules, episode="round")
        moves = [str(move) for game in games for _, move in game.history]
        found.setdefault("first round", moves[:48])
        digest = hashlib.sha256("\n".join(moves).encode()).hexdigest()[:16]
        found[f"{rules}, {players} players"] = digest
    return found


@pytest.mark.parametrize("name", LADDER)
def test_plays_the_stored_moves(name):
    assert self_play(name) == json.loads(SAMPLE.read_text())[name]

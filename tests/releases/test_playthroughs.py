"""An agent with a lasting name plays the moves that it played in every release."""

import json

import pytest

from casino_agents import make_agent
from casino_agents.common.names import NEWEST
from casino_env import Game
from tests.releases import RELEASES
from tests.releases.playthroughs import moves_from

PLAYTHROUGHS = [
    pytest.param(name, round_["start"], moves, id=f"{release.name}-{name}-{number}")
    for release in RELEASES
    for number, round_ in enumerate(json.loads((release / "playthroughs.json").read_text()))
    for name, moves in round_.items()
    if name != "start"
]


@pytest.mark.parametrize(("name", "start", "moves"), PLAYTHROUGHS)
def test_a_lasting_name_plays_the_moves_that_it_always_did(name, start, moves):
    assert moves_from(make_agent(name), start) == moves.split(", ")


@pytest.mark.parametrize(("name", "lasting"), NEWEST.items())
def test_a_name_that_moves_on_is_its_newest_version(name, lasting):
    start = Game(seed=0, episode="round").record()
    assert moves_from(make_agent(name), start) == moves_from(make_agent(lasting), start)

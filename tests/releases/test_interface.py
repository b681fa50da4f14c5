"""The first promise: a program written against a release keeps working."""

import json

import pytest

from casino_agents import make_agent
from casino_agents.common.versions import NEWEST
from casino_env import Game
from tests.releases import RELEASES, interface
from tests.releases.playthroughs import moves_from
from tests.releases.signatures import facts_of, lost

PLAYTHROUGHS = [
    pytest.param(name, round_["start"], moves, id=f"{release.name}-{name}-{number}")
    for release in RELEASES
    for number, round_ in enumerate(json.loads((release / "playthroughs.json").read_text()))
    for name, moves in round_.items()
    if name != "start"
]


def test_nothing_that_was_released_has_gone_or_changed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert interface.lost_since(RELEASES, extras=False) == []


@pytest.mark.parametrize(("name", "start", "moves"), PLAYTHROUGHS)
def test_a_lasting_name_plays_the_moves_that_it_always_did(name, start, moves):
    assert moves_from(make_agent(name), start) == moves.split(", ")


@pytest.mark.parametrize(("name", "lasting"), NEWEST.items())
def test_a_name_that_moves_on_is_its_newest_version(name, lasting):
    start = Game(episode="round").record()
    assert moves_from(make_agent(name), start) == moves_from(make_agent(lasting), start)


def released(a, b=1, *, c=2):
    pass


@pytest.mark.parametrize(
    ("later", "breaks"),
    [
        (lambda a, b=1, d=0, *, c=2, e=0: None, False),
        (lambda a=0, b=1, c=2: None, False),
        (lambda a, b=1: None, True),
        (lambda x, b=1, *, c=2: None, True),
        (lambda a, d=0, b=1, *, c=2: None, True),
        (lambda a, *, b=1, c=2: None, True),
        (lambda a, b=3, *, c=2: None, True),
        (lambda a, b=1, *, c=2, d: None, True),
    ],
)
def test_only_a_breaking_change_to_a_signature_counts(later, breaks):
    assert bool(lost(set(facts_of("f", released)), set(facts_of("f", later)))) == breaks

"""Rounds in which an agent has every seat. A name that is kept here plays so for good."""

import re

from casino_agents import make_agent
from casino_env import CasinoError, Game, Rules

_TABLES = [
    (Rules.preset("classic"), 2),
    (Rules.preset("classic"), 4),
    (Rules.preset("little"), 2),
    (Rules.preset("spade"), 3),
    (Rules.preset("draw"), 2),
    (Rules.preset("royal", partnerships=True, sweeps=True), 4),
]
# After so many trails. At 40 the last deal's solver must give up, and at 16 it must not.
_CROWDED = [("classic", 2, 16), ("classic", 2, 28), ("classic", 2, 40), ("royal", 3, 28)]


def lasting_names():
    try:
        make_agent("?")
    except CasinoError as error:
        versioned = re.findall(r"\w+-v\d+", str(error))
    return sorted({"search", "pretrained-v1", "champion-v1", *versioned})


def _agent(name):
    try:
        return make_agent(name)
    except CasinoError:  # the first release had no other name for its champion
        return make_agent(name.removesuffix("-v1"))


def _starts():
    for seed, (rules, players) in enumerate(_TABLES):
        yield Game(rules, players, seed, "round")
    for seed, (rules, players, trails) in enumerate(_CROWDED):
        game = Game(rules, players, seed, "round")
        for _ in range(trails):
            game.play(f"{game.hands[game.turn][0]} trails")
        yield game
    yield Game.setup(["7H 9C 2S AD", "2D 5S TD KC"], "3C 4D 5H KS", scores=[19, 17], seed=3)


def moves_from(agent, start):
    """To the end of the round that the record `start` stops in."""
    game, moves = Game.from_record(start), []
    agent.reset(7)
    while not game.rounds_played:
        moves.append(str(move := agent.choose(game.view(game.turn))))
        game.play(move)
    return moves


def play():
    agents = {name: _agent(name) for name in lasting_names()}
    return [
        {"start": start}
        | {name: ", ".join(moves_from(agent, start)) for name, agent in agents.items()}
        for start in (game.record() for game in _starts())
    ]

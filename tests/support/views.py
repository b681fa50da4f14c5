"""Views from many kinds of game, for the tests of prompts."""

from casino_agents import make_agent
from casino_env import Game, Rules

GAMES = [
    (Rules(), 2, "match"),
    (Rules.preset("royal", sweeps=True), 3, "round"),
    (Rules.preset("little"), 4, "match"),
    (Rules.preset("draw", partnerships=True), 4, "round"),
    (Rules.preset("mini"), 2, "round"),
]


def movers_views(rounds):
    """The view before each move of so many random rounds of each of `GAMES`."""
    agent = make_agent("random", seed=0)
    for rules, players, episode in GAMES:
        for seed in range(rounds):
            game = Game(rules, players, seed, episode)
            while not game.rounds_played:
                yield (view := game.view(game.turn))
                game.play(agent.choose(view))

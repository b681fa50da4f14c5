"""What each part of the champion's search adds: python benchmarks/champion.py

Most parts are worth less than the noise of a thousand matches, so this measures them move by move.
In rounds of `pretrained` against `search`, each variant is asked for its move wherever `pretrained`
has a turn. A far larger search with determinizations of its own then values the moves that
differ.
"""

import numpy as np
import tyro

from casino_agents import Agent, make_agent
from casino_agents.arena.statistics import student_quantile
from casino_agents.players.search import SearchAgent
from casino_env import Game, View

VARIANTS = {
    "32 determinizations": "champion:inference=false,shrinkage=false,passes=1",
    "and shrinkage": "champion:inference=false,passes=1",
    "and more passes for close decisions": "champion:inference=false",
    "and inference": "champion:clone=false",
    "and the clone of search": "champion",
}
JUDGE = "champion:worlds=1024,passes=1,shrinkage=false"


def gains_at(view: View, network: Agent, variants: list[Agent], judge: SearchAgent) -> list[float]:
    """Return the points by which each variant's move is better than the network's own."""
    own, moves = network.choose(view), [variant.choose(view) for variant in variants]
    if set(moves) == {own}:
        return [0] * len(moves)
    values = judge.values(view, [own, *moves])
    return [values[move] - values[own] for move in moves]


def main(rounds: int = 200, seed: int = 0) -> None:
    """Print what each variant adds to the one before it, with 95% intervals."""
    network, opponent, judge = (
        make_agent(name, seed=0) for name in ("pretrained", "search", JUDGE)
    )
    variants = [make_agent(name, seed=1) for name in VARIANTS.values()]
    gains = np.zeros((rounds, 2, len(variants)))  # before the last deal, and in it
    for number in range(rounds):
        game, seat = Game(seed=seed + number, episode="round"), number % 2
        while not game.over:
            view = game.view(game.turn)
            if game.turn == seat:
                judge.reset(1000 * (seed + number) + len(game.history) + 2)
                gains[number, int(not view.stock_size)] += gains_at(view, network, variants, judge)
            game.play((network if game.turn == seat else opponent).choose(view))
    steps = np.column_stack([gains[:, 1, 0], np.diff(gains[:, 0], prepend=0)])
    print("| part | adds, in points a round |\n|---|---|")
    for part, added in zip(["the exact last deal", *VARIANTS], steps.T, strict=True):
        half_width = student_quantile(rounds) * added.std(ddof=1) / rounds**0.5
        print(f"| {part} | {added.mean():+.2f} ±{half_width:.2f} |")


if __name__ == "__main__":
    tyro.cli(main)

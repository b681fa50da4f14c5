"""Print, as JSON, the seconds that the champion's search takes in each of its uses.

This runs as a script with the code of any release from 0.2 on, so it uses only public names.
"""

import json
import time

from casino_agents import exploit, make_agent, review
from casino_env import Game

_MATCHES, _ROUNDS = 3, 8


def champions_move(matches: int) -> float:
    """Return the mean over every position of some matches, which are the same in any release."""
    player, champion, views = make_agent("pretrained-v2"), make_agent("champion", seed=0), []
    for seed in range(matches):
        game = Game(seed=seed)
        while not game.over:
            views.append(game.view(game.turn))
            game.play(player.choose(views[-1]))
    start = time.perf_counter()
    for view in views:
        champion.choose(view)
    return (time.perf_counter() - start) / len(views)


def reviewed_round(rounds: int) -> float:
    start = time.perf_counter()
    review("pretrained-v2", rounds=rounds, progress=False)
    return (time.perf_counter() - start) / rounds


def exploited_round(rounds: int) -> float:
    start = time.perf_counter()
    exploit("pretrained-v2", method="search", matches=rounds, progress=False)
    return (time.perf_counter() - start) / rounds


if __name__ == "__main__":
    for warm_up, size in (champions_move, 1), (reviewed_round, 2), (exploited_round, 2):
        warm_up(size)
    seconds = {
        "a move of `champion`": champions_move(_MATCHES),
        "a round of `review`": reviewed_round(_ROUNDS),
        "a round of `exploit --method search`": exploited_round(2 * _ROUNDS),
    }
    print(json.dumps(seconds))

"""How far a round has got after some number of moves. That never depends on what they were."""

from typing import NamedTuple

from casino_env.rules.options import Rules
from casino_env.rules.state import HAND_SIZE, MOVES_PER_ROUND


class Stage(NamedTuple):
    moves: int
    dealer: int
    turn: int
    hand_sizes: tuple[int, ...]
    stock_size: int


def order_of_play(rules: Rules, players: int, dealer: int) -> list[int]:
    step = -1 if rules.counterclockwise else 1
    return [(dealer + 1 + step * place) % players for place in range(players)]


def stage_after(rules: Rules, players: int, dealer: int, moves: int) -> Stage:
    order, deal = order_of_play(rules, players, dealer), HAND_SIZE * players
    replaced = min(moves if rules.draw else moves - moves % deal, MOVES_PER_ROUND - deal)
    laps, ahead = divmod(moves - replaced, players)
    sizes = tuple(HAND_SIZE - laps - (order.index(seat) < ahead) for seat in range(players))
    return Stage(moves, dealer, order[moves % players], sizes, MOVES_PER_ROUND - deal - replaced)

"""How far a round has got after some number of moves. That never depends on what they were."""

from typing import NamedTuple

from casino_env.rules.options import Rules, moves_per_round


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
    order, deal = order_of_play(rules, players, dealer), rules.hand_size * players
    first_stock = moves_per_round(rules) - deal
    replaced = min(moves if rules.draw else moves - moves % deal, first_stock)
    laps, ahead = divmod(moves - replaced, players)
    sizes = tuple(rules.hand_size - laps - (order.index(seat) < ahead) for seat in range(players))
    return Stage(moves, dealer, order[moves % players], sizes, first_stock - replaced)

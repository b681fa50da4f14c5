"""Writing a game as a record: every card that was dealt, and every move."""

from collections.abc import Iterator

from casino_env.game.fields import write_cards, write_parts
from casino_env.game.position import write_position
from casino_env.game.retrace import retrace
from casino_env.game.situation import Situation
from casino_env.rules.notation import spell

RECORD_VERSION = 1


def write_record(game: Situation) -> str:
    return "\n".join([f"casino-record {RECORD_VERSION}", *_lines(game), ""])


def _lines(game: Situation) -> Iterator[str]:
    rounds_played = stock_size = None
    for now, move in retrace(game):
        state = now.core.states[0]
        if rounds_played is None and game.origin.start is not None:
            yield write_position(now)
        elif rounds_played is None:
            yield from _settings(now)
            yield from _opening(now)
        elif now.rounds_played != rounds_played:
            yield f"scores {write_parts(now.scores)}"
            yield from () if now.over else _opening(now)
        elif now.stock_size != stock_size and not game.rules.draw:
            yield _hands(now)
        rounds_played, stock_size = now.rounds_played, now.stock_size
        stock = state["deck"][state["dealt"] :]
        if move:
            draws = f"; draws {write_cards(stock[:1])}" if game.rules.draw and stock_size else ""
            yield f"{now.turn}: {move}{draws}"
        elif stock_size:
            yield f"stock {write_cards(stock)}"


def _settings(game: Situation) -> Iterator[str]:
    yield f"rules {game.rules}"
    yield f"players {game.players}"
    yield f"episode {game.episode}"
    yield f"seed {game.core.states['seed'].item()}"


def _opening(game: Situation) -> Iterator[str]:
    yield f"\nround {game.rounds_played + 1}"
    yield f"dealer {game.dealer}"
    yield _hands(game)
    yield from [f"table {spell(game.loose)}"] * bool(game.loose)


def _hands(game: Situation) -> str:
    return f"hands {write_parts(map(spell, game.core.states['hands'][0, : game.players]))}"

"""Drawing a game as text, SVG or pixels."""

from casino_env.game.situation import Situation
from casino_env.render.drawing import draw_table
from casino_env.render.scene import to_svg


def svg_of(game: Situation) -> str:
    """A `Game` or a `View`, as Jupyter shows it."""
    return to_svg(draw_table(game))


# A game drawn as plain text.


def draw_text(game: Situation) -> str:
    """The table and every seat. Hands that it doesn't know show face down."""
    hands = game._open_hands()
    number = game.rounds_played + (not game.over)
    lines = [
        f"{game.rules}, round {number}, {game.stock_size} in stock",
        f"table   {' '.join(game.loose) or '-'}",
        *(f"build   {build} of seat {build.owner}" for build in game.builds),
    ]
    for seat in range(game.players):
        hand = " ".join(hands.get(seat, ["??"] * game.hand_sizes[seat])) or "-"
        notes = [f"score {game.scores[seat]}", f"pile {len(game.piles[seat])}"]
        notes += [f"sweeps {game.sweeps[seat]}"] * game.rules.sweeps
        notes += ["dealer"] * (seat == game.dealer)
        notes += ["captured last"] * (seat == game.last_capturer)
        lines.append(f"seat {seat}  {hand:<11}  {', '.join(notes)}")
    lines += [f"last    seat {seat}: {move}" for seat, move in game.history[-1:]]
    return "\n".join([*lines, _status(game)])


def _status(game: Situation) -> str:
    if not game.over:
        return f"seat {game.turn} to move"
    if not game.winners:
        return "game over: no winner"
    return f"game over: won by {' and '.join(f'seat {seat}' for seat in game.winners)}"

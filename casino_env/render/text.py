"""A game as plain text, and the words that text and pictures use for its seats."""

from typing import NamedTuple

from casino_env.render import GameLike
from casino_env.rules.options import undealt_per_round


def render_text(game: GameLike) -> str:
    """Return the table, a line for each seat, and the last move. A hidden card shows as `??`."""
    heading = f"{game.rules}, round {round_number(game)}, {game.stock_size} in stock"
    undealt = undealt_per_round(game.rules, game.players)
    lines = [
        f"{heading}, {undealt} undealt" if undealt else heading,
        f"table   {' '.join(game.loose) or '-'}",
        *(f"build   {build} of seat {build.owner}" for build in game.builds),
    ]
    hands = game.visible_hands
    for seat in range(game.players):
        hand = " ".join(hands.get(seat, ["??"] * game.hand_sizes[seat])) or "-"
        notes = [f"score {game.scores[seat]}", f"pile {len(game.piles[seat])}"]
        if game.rules.sweeps:
            notes.append(f"sweeps {game.sweeps[seat]}")
        lines.append(f"seat {seat}  {hand:<11}  {', '.join(notes + roles_of(game, seat))}")
    if game.last_move:
        seat, move = game.last_move
        lines.append(f"last    seat {seat}: {move}")
    if not game.over:
        lines.append(f"seat {game.turn} to move")
    elif game.winners:
        lines.append(f"game over: won by {' and '.join(f'seat {seat}' for seat in game.winners)}")
    else:
        lines.append("game over: no winner")
    return "\n".join(lines)


def round_number(game: GameLike) -> int:
    """Return the number, from 1, of the round in play, or of the last one if the game is over."""
    return game.rounds_played if game.over else game.rounds_played + 1


def roles_of(game: GameLike, seat: int) -> list[str]:
    """Return a seat's labels, among "dealer" and "captured last"."""
    roles = {"dealer": game.dealer, "captured last": game.last_capturer}
    return [role for role, holder in roles.items() if holder == seat]


class SeatNames(NamedTuple):
    """What a game's seats are called: by number, or "You" and "Partner" for a person at `you`."""

    game: GameLike
    you: int | None = None

    def of(self, *seats: int) -> str:
        """Return the name of one seat, or of two partners together."""
        if len(seats) > 1:
            return "You and partner" if self.you in seats else f"Seats {seats[0]} and {seats[1]}"
        (seat,) = seats
        if seat == self.you:
            return "You"
        is_partner = self.game.rules.partnerships and self.you == seat ^ 2
        return "Partner" if is_partner else f"Seat {seat}"

    def status(self) -> str:
        """Return a few words that say who is to move, or who has won."""
        turn, winners = self.game.turn, self.game.winners
        if not self.game.over:
            return "Your turn" if turn == self.you else f"{self.of(turn)} to move"
        if not winners:
            return "No winner"
        verb = "win" if len(winners) > 1 or self.you in winners else "wins"
        return f"{self.of(*winners)} {verb}"

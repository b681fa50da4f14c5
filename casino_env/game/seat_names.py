"""What people call the seats."""

from typing import NamedTuple

from casino_env.game.situation import Situation


class SeatNames(NamedTuple):
    """Seats go by number, apart from that of the person `you`, if any, and their partner's."""

    game: Situation
    you: int | None = None

    def of(self, *seats: int) -> str:
        """Of one seat, or of two partners."""
        if self.you in seats:
            return "You and partner" if len(seats) > 1 else "You"
        if self.game.rules.partnerships and self.you == seats[0] ^ 2:
            return "Partner"
        return f"Seat{'s' * (len(seats) > 1)} {' and '.join(map(str, seats))}"

    def status(self) -> str:
        """Who is to move, or has won."""
        if not self.game.over:
            turn = self.game.turn
            return "Your turn" if turn == self.you else f"{self.of(turn)} to move"
        if not (winners := self.game.winners):
            return "No winner"
        return f"{self.of(*winners)} win{'s' * (len(winners) == 1 and self.you not in winners)}"

"""Which of a review's moves are shown as mistakes, on a page or in the terminal."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from casino_env.lowlevel import counted

if TYPE_CHECKING:
    from casino_agents.reviews.moves import ReviewedMove

_LEAST_LOSS = 0.1  # points


def is_mistake(mark: "ReviewedMove") -> bool:
    """Return whether the move lost a tenth of a point or more, beyond the judge's noise."""
    return mark.loss_ci.low > 0 and mark.loss >= _LEAST_LOSS


def mistakes_found(marks: Iterable["ReviewedMove"], you: int | None) -> str:
    """Return a sentence that counts the mistakes of the seat `you`, or with None of all seats."""
    own = [mark for mark in marks if you in (None, mark.seat)]
    mistakes, moves = sum(map(is_mistake, own)), counted(len(own), "move")
    found = counted(mistakes, "mistake") if mistakes else "no mistakes"
    return f"The judge found {found} in {moves if you is None else f'your {moves}'}."

"""The three parts of a search that can be replaced, for instance by a network.

Each works on arrays of `STATE` records from several games at once, and none is ever given the true
hidden cards. A part must leave `known`, `worlds` and `pages` unchanged. If what it says of a game
doesn't depend on the other games or on earlier calls, neither does the agent's move.

A proposer or an evaluator whose attribute `reads_history` is True gets one more argument: the
round's page of the journal for each of its states.
"""

from typing import Protocol

from casino_agents.players.contracts import Moves
from casino_env.lowlevel import Array, States

__all__ = ["Evaluator", "Proposer", "Weighting"]


class Proposer(Protocol):
    def __call__(self, known: States, /) -> Moves:
        """The legal moves worth searching, as arrays of [games, any width].

        `known` has each game as its mover knows it, with the unseen cards laid out in card order.
        A row starts with at least one move, and is filled up with NO_OPENING. Of moves that turn
        out equally good, the first is played.
        """


class Weighting(Protocol):
    def __call__(self, worlds: States, pages: Array, /) -> Array:
        """How likely the others' moves so far are in each of `worlds`, [games, draws].

        The searching seat is the one to move, and `pages` has each game's journal page for this
        round. Only the ratios within a game matter. If it has no likely world, all count the same.
        """


class Evaluator(Protocol):
    def __call__(self, afterstates: States, seats: Array, /) -> Array:
        """What each of `afterstates` is worth to its seat in `seats`. It may play on in them.

        An afterstate is a world in which `apply_move` has made a candidate move. So the next deal
        may have been dealt already, and a round that is over has not been closed. Its `seed`
        is a random number of its world's, for any chance that the candidates should share.
        """

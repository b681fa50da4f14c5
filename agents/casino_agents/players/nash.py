"""The agent that plays an equilibrium of a small game."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from casino_agents.networks.legal import sample
from casino_agents.players.base import Games, MoveProbabilities, Moves, StochasticPlayer, games_of
from casino_agents.players.search.parts import checked_moves
from casino_agents.players.search.playouts import known_games, sample_determinizations
from casino_agents.solving.equilibrium import Equilibrium, equilibrium_of, solve_tree
from casino_agents.solving.tree import Tree, lines_of, move_steps, require_solvable, split_steps
from casino_env import CasinoError, Move, Rules, View
from casino_env._jit import entry
from casino_env.arrays import Array
from casino_env.errors import require_flag
from casino_env.rules.cards import DECK_SIZE
from casino_env.rules.state import STATE, States, copy_records, moves_made, pick_records, rules_of

_ROUNDING = 1e-6  # of the linear programs, in points


class _Place(NamedTuple):
    """Where some games stand in a solved tree."""

    equilibrium: Equilibrium
    depth: int
    rows: Array
    infosets: Array
    lacks_history: bool = False
    """The values depend on unknown earlier moves, so the tree takes all legal hands as alike."""


class NashAgent(StochasticPlayer):
    """Plays each round for the margin, by the equilibrium that `casino solve` finds.

    What the other player holds is read from the moves of this deal, which a game that began from
    a position may lack. It plays the same equilibrium there if every way to reach the position
    gives the same values. Otherwise it solves the rest, and takes all legal hands as alike.
    """

    reads_history = True
    reads_earlier_deals = False

    def check_game(self, rules: Rules, players: int) -> None:
        require_solvable(rules, players)

    def moves(self, games: Games, rows: Array, streams: Array) -> Moves:
        odds = self.move_probabilities(games, rows)
        chosen, _ = sample(np.log(odds.probabilities), odds.rows, 1, streams)
        return Moves(odds.openings[chosen], odds.tables[chosen])

    def move_probabilities(self, games: Games, rows: Array) -> MoveProbabilities:
        if not len(rows):
            return MoveProbabilities.certain(Moves.blank(0))
        parts = []
        for equilibrium, depth, own, infosets, _ in self._look_up(games, rows):
            level = equilibrium.tree.levels[depth]
            places, choices = level.choices_in(infosets)
            played = (chances := equilibrium.profile[depth][choices]) > 0
            moves = split_steps(level.steps[choices[played]])
            parts.append(MoveProbabilities(own[places[played]], *moves, chances[played]))
        odds = MoveProbabilities(*map(np.concatenate, zip(*parts, strict=True)))
        return MoveProbabilities(*(column[np.argsort(odds.rows, kind="stable")] for column in odds))

    def values(
        self, view: View, moves: Iterable[Move | str] | None = None, *, guess: bool = False
    ) -> dict[Move, float]:
        """The round's expected margin after each move, the best first, against the equilibrium.

        Args:
            view: That of the seat to move.
            moves: The moves to value, by default all the legal ones.
            guess: A position whose values depend on moves that its history lacks is refused. True
                values it all the same, as if every legal hand of the other player were as likely.
        """
        require_flag("guess", guess)
        (place,) = self._look_up(games_of(view), np.zeros(1, np.int64))
        if place.lacks_history and not guess:
            raise CasinoError(
                "this game began from a position, which doesn't determine these values: they "
                "depend on the earlier moves of this deal. Load the game's record, or pass "
                "guess=True to take all legal hands as equally likely"
            )
        level = place.equilibrium.tree.levels[place.depth]
        _, choices = level.choices_in(place.infosets)
        if moves is not None:
            steps = move_steps(*checked_moves(view, moves))
            choices = level.find(place.infosets.repeat(len(steps)), steps)
        margins = place.equilibrium.worths[place.depth].margins[choices]
        return Moves(*split_steps(level.steps[choices])).ranked_by(margins)

    def is_off_path(self, view: View) -> bool:
        """Whether `values` takes all legal hands as alike, for want of any better belief."""
        (place,) = self._look_up(games_of(view), np.zeros(1, np.int64))
        is_guess = place.equilibrium.worths[place.depth].is_guess[place.infosets[0]]
        return place.lacks_history or bool(is_guess)

    def _look_up(self, games: Games, rows: Array) -> Iterator[_Place]:
        known, pages = known_games(games, rows)
        self.check_game(rules := rules_of(known[:1]), known["players"].item(0))
        # Any hand that the other may hold leads to the mover's information set.
        worlds = sample_determinizations(known, pages, 1, np.zeros_like(rows)).ravel()
        is_whole, moves = np.empty(len(rows), np.bool_), pages["move_count"]
        _find_whole_rounds(worlds, pages, is_whole)
        for count in np.unique(moves[is_whole]):
            own = np.flatnonzero(is_whole & (moves == count))
            yield _place_in(equilibrium_of(rules), worlds, pages, own)
        for row in np.flatnonzero(~is_whole).tolist():
            yield _place_of_position(rules, known, worlds, pages, row)


def _place_of_position(
    rules: Rules, known: States, worlds: States, pages: Array, row: int
) -> _Place:
    """Where the game at `row` stands, whose round began from a position."""
    state, rows = known[row], np.array([row])
    held = state["hands"].item(state["turn"]).bit_count()
    # Nothing is left to infer if the other has no cards, or has all those that are unseen.
    is_plain = not state["hands"][1 - state["turn"]] or state["dealt"] == DECK_SIZE
    if not is_plain:
        equilibrium, moves = equilibrium_of(rules), pages["moves"][row, : pages["move_count"][row]]
        depth, infosets = equilibrium.tree.infosets_showing(known[row : row + 1], moves)
        if (infoset := _standing_for_all(equilibrium, depth, infosets)) is not None:
            return _Place(equilibrium, depth, rows, np.array([infoset]))
        # As a deal begins, all hands are as likely, even in a position that no play leads to.
        is_plain = held == state["hands"].item(1 - state["turn"]).bit_count() == rules.hand_size
    pages["move_count"][row] = 0
    place = _place_in(_equilibrium_from(state.tobytes()), worlds, pages, rows)
    return place._replace(lacks_history=not is_plain)


def _standing_for_all(equilibrium: Equilibrium, depth: int, infosets: Array) -> int | None:
    """One of some information sets of one position, or None unless they value each move alike."""
    if not len(infosets):
        return None
    level = equilibrium.tree.levels[depth]
    steps = level.steps[level.choices_in(infosets[:1])[1]]
    choices = level.find(infosets.repeat(len(steps)), np.tile(steps, len(infosets)))
    choices = choices.reshape(len(infosets), len(steps))
    margins = equilibrium.worths[depth].margins[choices]
    if np.ptp(margins, axis=0).max() > _ROUNDING:
        return None
    # Where the mover's own strategy never leads, its choice need not be the best.
    return int(infosets[(equilibrium.profile[depth][choices] * margins).sum(axis=1).argmax()])


def _place_in(equilibrium: Equilibrium, worlds: States, pages: Array, rows: Array) -> _Place:
    """For the games at `rows`, whose pages have equally many moves since the tree's start."""
    tree, moves = equilibrium.tree, pages["move_count"][rows[0]]
    depth = tree.move_depths[moves]
    level, acts = tree.levels[depth], [level.act for level in tree.levels[:depth]]
    first_seats = worlds["turn"][rows] ^ level.act.place
    lines = lines_of(pick_records(worlds, rows), pick_records(pages, rows), acts, first_seats)
    return _Place(equilibrium, depth, rows, level.infosets[tree.nodes_at(lines)])


@lru_cache(maxsize=32)
def _equilibrium_from(state: bytes) -> Equilibrium:
    start = copy_records(np.frombuffer(state, STATE))
    start["single_round"], start["page"], start["scores"] = True, 0, 0
    return solve_tree(Tree(start, lays_table=False))


@entry
def _find_whole_rounds(states: States, pages: Array, is_whole: Array) -> None:
    for row in range(len(states)):
        is_whole[row] = pages[row].move_count == moves_made(states[row])

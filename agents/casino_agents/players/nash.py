"""The agent that plays an equilibrium of a small game."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from casino_agents.networks.sampling import sample
from casino_agents.players.contracts import Games, Moves, Odds, Transparent, games_of
from casino_agents.players.search.checks import checked_moves
from casino_agents.players.search.worlds import draw_worlds, known_games
from casino_agents.solving.equilibrium import Equilibrium, equilibrium_of, solve_tree
from casino_agents.solving.limits import require_solvable
from casino_agents.solving.lines import lines_of, move_steps, split_steps
from casino_agents.solving.tree import Tree
from casino_env import Move, Rules, View
from casino_env.lowlevel import (
    STATE,
    Array,
    States,
    copy_records,
    entry,
    moves_made,
    pick_records,
    rules_of,
)


class _Place(NamedTuple):
    """Where some games stand in a solved tree."""

    equilibrium: Equilibrium
    depth: int
    rows: Array
    infosets: Array
    is_whole: bool
    """The tree is that of the whole round, and doesn't begin where the games stand."""


class NashAgent(Transparent):
    """Plays each round for the margin, by the equilibrium that `casino solve` finds.

    In a round that began from a position, it solves the rest from wherever it stands, and takes
    all legal hands as alike.
    """

    reads_history = True
    reads_earlier_deals = False

    def check_game(self, rules: Rules, players: int) -> None:
        require_solvable(rules, players)

    def moves(self, games: Games, rows: Array, streams: Array) -> Moves:
        odds = self.odds(games, rows)
        chosen, _ = sample(np.log(odds.chances), odds.rows, 1, streams)
        return Moves(odds.openings[chosen], odds.tables[chosen])

    def odds(self, games: Games, rows: Array) -> Odds:
        if not len(rows):
            return Odds.certain(Moves.blank(0))
        parts = []
        for equilibrium, depth, own, infosets, _ in self._look_up(games, rows):
            level = equilibrium.tree.levels[depth]
            places, choices = level.choices_in(infosets)
            played = (chances := equilibrium.profile[depth][choices]) > 0
            moves = split_steps(level.steps[choices[played]])
            parts.append(Odds(own[places[played]], *moves, chances[played]))
        odds = Odds(*map(np.concatenate, zip(*parts, strict=True)))
        return Odds(*(column[np.argsort(odds.rows, kind="stable")] for column in odds))

    def values(self, view: View, moves: Iterable[Move | str] | None = None) -> dict[Move, float]:
        """The round's expected margin after each move, the best first, against the equilibrium."""
        (place,) = self._look_up(games_of(view), np.zeros(1, np.int64))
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
        if place.is_whole:
            return bool(place.equilibrium.worths[place.depth].is_guess[place.infosets[0]])
        tree = place.equilibrium.tree
        return place.depth in tree.hidden_part(tree.deals[0])

    def _look_up(self, games: Games, rows: Array) -> Iterator[_Place]:
        known, pages = known_games(games, rows)
        self.check_game(rules := rules_of(known[:1]), known["players"].item(0))
        # Any hand that the other may hold leads to the mover's information set.
        worlds = draw_worlds(known, pages, 1, np.zeros_like(rows)).ravel()
        is_whole, moves = np.empty(len(rows), np.bool_), pages["move_count"]
        _find_whole_rounds(worlds, pages, is_whole)
        for count in np.unique(moves[is_whole]):
            own = np.flatnonzero(is_whole & (moves == count))
            yield _place_in(equilibrium_of(rules), worlds, pages, own, is_whole=True)
        pages["move_count"] = 0
        for row in np.flatnonzero(~is_whole):
            equilibrium = _equilibrium_from(known[row].tobytes())
            yield _place_in(equilibrium, worlds, pages, np.array([row]), is_whole=False)


def _place_in(
    equilibrium: Equilibrium, worlds: States, pages: Array, rows: Array, is_whole: bool
) -> _Place:
    """For the games at `rows`, whose pages have equally many moves since the tree's start."""
    tree, moves = equilibrium.tree, pages["move_count"][rows[0]]
    depth = tree.move_depths[moves]
    level, acts = tree.levels[depth], [level.act for level in tree.levels[:depth]]
    first_seats = worlds["turn"][rows] ^ level.act.place
    lines = lines_of(pick_records(worlds, rows), pick_records(pages, rows), acts, first_seats)
    return _Place(equilibrium, depth, rows, level.infosets[tree.nodes_at(lines)], is_whole)


@lru_cache(maxsize=32)
def _equilibrium_from(state: bytes) -> Equilibrium:
    start = copy_records(np.frombuffer(state, STATE))
    start["single_round"], start["page"], start["scores"] = True, 0, 0
    return solve_tree(Tree(start, lays_table=False))


@entry
def _find_whole_rounds(states: States, pages: Array, is_whole: Array) -> None:
    for row in range(len(states)):
        is_whole[row] = pages[row].move_count == moves_made(states[row])

"""The agent that plays an equilibrium of a small game."""

from functools import lru_cache

import numpy as np

from casino_agents.networks.sampling import sample
from casino_agents.players.contracts import Games, Moves, Odds, Transparent
from casino_agents.players.search.worlds import draw_worlds, known_games
from casino_agents.solving.equilibrium import Equilibrium, equilibrium_of, solve_tree
from casino_agents.solving.limits import require_solvable
from casino_agents.solving.lines import lines_of, split_steps
from casino_agents.solving.tree import Tree
from casino_env import Rules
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
        known, pages = known_games(games, rows)
        self.check_game(rules := rules_of(known[:1]), known["players"].item(0))
        # Any hand that the other may hold leads to the mover's information set.
        worlds = draw_worlds(known, pages, 1, np.zeros_like(rows)).ravel()
        is_whole, moves = np.empty(len(rows), np.bool_), pages["move_count"]
        _find_whole_rounds(worlds, pages, is_whole)
        parts = [
            _look_up(equilibrium_of(rules), worlds, pages, np.flatnonzero(is_whole & (moves == n)))
            for n in np.unique(moves[is_whole])
        ]
        pages["move_count"] = 0
        parts += [
            _look_up(_equilibrium_from(known[row].tobytes()), worlds, pages, np.array([row]))
            for row in np.flatnonzero(~is_whole)
        ]
        odds = Odds(*map(np.concatenate, zip(*parts, strict=True)))
        return Odds(*(column[np.argsort(odds.rows, kind="stable")] for column in odds))


def _look_up(equilibrium: Equilibrium, worlds: States, pages: Array, rows: Array) -> Odds:
    """For the games at `rows`, whose pages have equally many moves since the tree's start."""
    tree, moves = equilibrium.tree, pages["move_count"][rows[0]]
    depth = tree.move_depths[moves]
    level, acts = tree.levels[depth], [level.act for level in tree.levels[:depth]]
    first_seats = worlds["turn"][rows] ^ level.act.place
    lines = lines_of(pick_records(worlds, rows), pick_records(pages, rows), acts, first_seats)
    places, choices = level.choices_in(level.infosets[tree.nodes_at(lines)])
    chances = equilibrium.profile[depth][choices]
    played = chances > 0
    return Odds(rows[places[played]], *split_steps(level.steps[choices[played]]), chances[played])


@lru_cache(maxsize=32)
def _equilibrium_from(state: bytes) -> Equilibrium:
    start = copy_records(np.frombuffer(state, STATE))
    start["single_round"], start["page"], start["scores"] = True, 0, 0
    return solve_tree(Tree(start, lays_table=False))


@entry
def _find_whole_rounds(states: States, pages: Array, is_whole: Array) -> None:
    for row in range(len(states)):
        is_whole[row] = pages[row].move_count == moves_made(states[row])

"""The agent that plays a Nash equilibrium of a small game."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from casino_agents.networks.legal import sample
from casino_agents.players.base import Games, MoveProbabilities, Moves, StochasticPlayer, games_of
from casino_agents.players.search.parts import checked_moves
from casino_agents.players.search.playouts import known_games, sample_determinizations
from casino_agents.solving.endgame import hides_nothing
from casino_agents.solving.equilibrium import Equilibrium, equilibrium_of, solve_tree
from casino_agents.solving.tree import (
    Indices,
    Tree,
    lines_of,
    move_steps,
    require_solvable,
    split_steps,
)
from casino_env import CasinoError, Move, Rules, View
from casino_env._jit import entry
from casino_env.arrays import BoolArray, IntArray, RecordArray
from casino_env.errors import require_flag
from casino_env.rules.state import STATE, States, copy_records, moves_made, pick_records, rules_of

_ROUNDING = 1e-6  # of the linear programs, in points


class _Location(NamedTuple):
    """Where some games stand in a solved tree: the information set of each of `rows`."""

    equilibrium: Equilibrium
    depth: int
    rows: IntArray
    information_sets: Indices
    lacks_history: bool = False
    """The values depend on unknown earlier moves, so all legal hands count as equally likely."""


class NashAgent(StochasticPlayer):
    """An agent that plays each round for the margin, by the equilibrium that `solve` finds.

    Its belief about the other hand follows from the moves of this deal, which a game that began
    from a position may lack. It plays the same equilibrium there if every history of the position
    gives the same values. Otherwise it solves the rest of the round, with all legal hands equally
    likely.
    """

    reads_history = True
    reads_earlier_deals = False

    def check_game(self, rules: Rules, players: int) -> None:
        require_solvable(rules, players)

    def moves(self, games: Games, rows: IntArray, streams: IntArray) -> Moves:
        policy = self.move_probabilities(games, rows)
        chosen, _ = sample(np.log(policy.probabilities), policy.rows, 1, streams)
        return Moves(policy.openings[chosen], policy.tables[chosen])

    def move_probabilities(self, games: Games, rows: IntArray) -> MoveProbabilities:
        if not len(rows):
            return MoveProbabilities.certain(Moves.blank(0))
        parts = []
        for location in self._locate(games, rows):
            level = location.equilibrium.tree.levels[location.depth]
            indices, choices = level.choices_in(location.information_sets)
            probabilities = location.equilibrium.profile[location.depth][choices]
            played = probabilities > 0
            moves = split_steps(level.steps[choices[played]])
            parts.append(
                MoveProbabilities(location.rows[indices[played]], *moves, probabilities[played])
            )
        found = MoveProbabilities(*map(np.concatenate, zip(*parts, strict=True)))
        return found.at(np.argsort(found.rows, kind="stable"))

    def values(
        self, view: View, moves: Iterable[Move | str] | None = None, *, guess: bool = False
    ) -> dict[Move, float]:
        """Compute what each move is worth against the equilibrium.

        Args:
            view: The view of the seat to move.
            moves: The moves to value, by default all the legal ones.
            guess: Value even a position whose values depend on moves that its history lacks, as
                if every legal hand of the other player were equally likely.

        Returns:
            The round's expected margin after each move, the best move first.

        Raises:
            CasinoError: The values depend on moves that the history lacks, and `guess` is False.
        """
        require_flag("guess", guess)
        (location,) = self._locate(games_of(view), np.zeros(1, np.int64))
        if location.lacks_history and not guess:
            raise CasinoError(
                "this game began from a position, which doesn't determine these values: they "
                "depend on the earlier moves of this deal. Load the game's record, or pass "
                "guess=True to take all legal hands as equally likely"
            )
        level = location.equilibrium.tree.levels[location.depth]
        _, choices = level.choices_in(location.information_sets)
        if moves is not None:
            steps = move_steps(*checked_moves(view, moves))
            choices = level.find(location.information_sets.repeat(len(steps)), steps)
        margins = location.equilibrium.move_values[location.depth].margins[choices]
        return Moves(*split_steps(level.steps[choices])).ranked_by(margins)

    def is_off_path(self, view: View) -> bool:
        """Tell whether the equilibrium gives no belief about the other player's hand.

        Args:
            view: The view of the seat to move.

        Returns:
            True if `values` takes all legal hands as equally likely, for want of a belief.
        """
        (location,) = self._locate(games_of(view), np.zeros(1, np.int64))
        values = location.equilibrium.move_values[location.depth]
        return location.lacks_history or bool(values.is_off_path[location.information_sets[0]])

    def _locate(self, games: Games, rows: IntArray) -> Iterator[_Location]:
        """Find each game's information set, in groups of games that share a tree and a depth."""
        known, histories = known_games(games, rows)
        rules = rules_of(known[:1])
        self.check_game(rules, known["players"].item(0))
        # Any hand that the other may hold leads to the mover's information set.
        states = sample_determinizations(known, histories, 1, np.zeros_like(rows)).ravel()
        is_whole = np.empty(len(rows), np.bool_)
        _find_whole_histories(states, histories, is_whole)
        move_counts = histories["move_count"]
        for count in np.unique(move_counts[is_whole]):
            group = np.flatnonzero(is_whole & (move_counts == count))
            yield _locate_by_history(equilibrium_of(rules), states, histories, group)
        for row in np.flatnonzero(~is_whole).tolist():
            yield _locate_position(rules, known, states, histories, row)


def _locate_by_history(
    equilibrium: Equilibrium, states: States, histories: RecordArray, rows: IntArray
) -> _Location:
    """Locate the games at `rows`, whose histories are equally long and begin at the tree's root."""
    tree = equilibrium.tree
    depth = tree.move_depths[histories["move_count"][rows[0]]]
    level = tree.levels[depth]
    acts = [above.act for above in tree.levels[:depth]]
    first_seats = states["turn"][rows] ^ level.act.player
    lines = lines_of(pick_records(states, rows), pick_records(histories, rows), acts, first_seats)
    return _Location(equilibrium, depth, rows, level.information_sets[tree.nodes_at(lines)])


def _locate_position(
    rules: Rules, known: States, states: States, histories: RecordArray, row: int
) -> _Location:
    """Locate the game at `row`, whose round began from a position, and so lacks some history."""
    state, rows = known[row], np.array([row])
    own_hand, other_hand = (state["hands"].item(state["turn"] ^ player) for player in (0, 1))
    # Nothing is left to infer if the other has no cards, or has all those that are unseen.
    needs_history = bool(other_hand and not hides_nothing(known[row : row + 1]).item())
    if needs_history:
        equilibrium = equilibrium_of(rules)
        moves = histories["moves"][row, : histories["move_count"][row]]
        depth, candidates = equilibrium.tree.locate(known[row : row + 1], moves)
        representative = _representative(equilibrium, depth, candidates)
        if representative is not None:
            return _Location(equilibrium, depth, rows, np.array([representative]))
        # As a deal begins, all hands are equally likely, even in a position that no play leads to.
        needs_history = not own_hand.bit_count() == other_hand.bit_count() == rules.hand_size
    histories["move_count"][row] = 0
    location = _locate_by_history(_equilibrium_from(state.tobytes()), states, histories, rows)
    return location._replace(lacks_history=needs_history)


def _representative(equilibrium: Equilibrium, depth: int, information_sets: Indices) -> int | None:
    """Pick one of a position's information sets, or None unless they agree on each move's value."""
    if not len(information_sets):
        return None
    level = equilibrium.tree.levels[depth]
    steps = level.steps[level.choices_in(information_sets[:1])[1]]
    choices = level.find(information_sets.repeat(len(steps)), np.tile(steps, len(information_sets)))
    choices = choices.reshape(len(information_sets), len(steps))
    margins = equilibrium.move_values[depth].margins[choices]
    if np.ptp(margins, axis=0).max() > _ROUNDING:
        return None
    # Where the mover's own strategy never leads, its choice need not be the best.
    expected_margins = (equilibrium.profile[depth][choices] * margins).sum(axis=1)
    return int(information_sets[expected_margins.argmax()])


@lru_cache(maxsize=32)
def _equilibrium_from(state: bytes) -> Equilibrium:
    """Solve the rest of a round from one state, which comes as bytes so that it can be a key."""
    start = copy_records(np.frombuffer(state, STATE))
    start["single_round"] = True
    start["page"] = start["scores"] = 0
    return solve_tree(Tree(start, lays_table=False))


@entry
def _find_whole_histories(states: States, histories: RecordArray, is_whole: BoolArray) -> None:
    for row in range(len(states)):
        is_whole[row] = histories[row].move_count == moves_made(states[row])

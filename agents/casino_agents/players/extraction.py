"""Policy extraction: asking an agent for its move probabilities throughout a small game.

`extract_policy` walks the game's tree, and asks only about the information sets that the agent can
reach and in which its move can matter. A best response to the answers gives exact exploitability.
That figure is the agent's own only if it answers as it plays, so the answers are checked too.
"""

import math
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import count
from statistics import fmean
from typing import NamedTuple

import numpy as np

from casino_agents.common.process import torch_threads
from casino_agents.common.tables import printable
from casino_agents.players.base import (
    TOLERANCE,
    Agent,
    Games,
    MoveDistribution,
    Player,
    StochasticPlayer,
    delegates,
    require_legal,
    turns_of,
)
from casino_agents.players.mixture import Mixture
from casino_agents.players.seating import UserPlayer, as_player
from casino_agents.solving.tree import (
    MAX_POSITIONS,
    MOVE,
    Tree,
    batches,
    beyond_the_limit,
    move_steps,
    size_of,
    split_steps,
    tree_of,
    view_digests,
    why_unsolvable,
)
from casino_agents.solving.values import (
    Profile,
    best_response_margin,
    information_sets_that_matter,
    mixed_profile,
)
from casino_env import CasinoError, Game, Move, Rules, View
from casino_env.arrays import Float64Array, IntArray
from casino_env.game.engine import Core
from casino_env.game.game import game_from_state
from casino_env.game.move import decode_move
from casino_env.rules.rng import derived_seed
from casino_env.rules.state import swap_seats

_ADVICE = ". An agent that reads nothing but its observation can declare observation_only = True"
_ESTIMATE_STRIDE = 97  # a prime, so that the deals of an estimate don't fall into a pattern
_SETS_ASKED_TWICE = 64  # on each level, of a player that reports its probabilities
_CHECK_ROUNDS = 200  # in which a user's agent must play as it answers
_FALSE_ALARM = 1e-9  # the probability that this check refuses an honest agent
_REPEATS = 20  # of one question, to tell sampling from a false declaration


class UnmeasurableError(CasinoError):
    """The game or the agent allows no exact exploitability, although a search can bound it."""


class ExtractedPolicy(NamedTuple):
    """An agent's whole policy in a two-player round."""

    tree: Tree
    profiles: list[Profile]
    """One profile, or one for each dealer if the agent's play may depend on its seat number."""
    questions: int
    """How many positions the agent was asked about."""

    def best_response_margins(self) -> tuple[float, float]:
        """Return a best response's expected margin when it moves first, and when it deals."""
        moving_first, dealing = (
            fmean(best_response_margin(self.tree, profile, player) for profile in self.profiles)
            for player in (0, 1)
        )
        return moving_first, dealing


def extract_policy(
    agent: Agent, name: str, rules: Rules, players: int = 2, seed: int = 0, progress: bool = False
) -> ExtractedPolicy:
    """Return an agent's move probabilities in every information set of a small game.

    Args:
        agent: Any agent. Each member of a mixture is asked by itself.
        name: What errors call it.
        rules: The rules of the game.
        players: Must be 2.
        seed: Gives the seeds with which a user's agent is reset. It changes no result.
        progress: Say on standard error how long a slow extraction will take.

    Raises:
        UnmeasurableError: If the game is too large, or the agent's answers can't be trusted.
    """
    _require_measurable(name, rules, players, merges=True)
    # One thread is the quickest for batches of this size, and rounds the same in every run.
    with torch_threads(1):
        weights, sources = [], []
        for weight, label, member in _members(agent, name):
            weights.append(weight)
            sources.append(_source_for(member, label, rules, seed))
        # What a mixture did in one deal tells which member it is in the next.
        is_single = len(sources) == 1
        merges = is_single and sources[0].merges
        _require_measurable(name, rules, players, merges, _ADVICE if is_single else "")
        tree = tree_of(rules, merges)
        other_dealers = [False, True] if any(one.knows_its_seat for one in sources) else [False]
        for source in sources:
            if progress and not source.merges:
                _print_estimate(source, tree, len(other_dealers))
        walks, profiles = [_TreeWalk(source, tree) for source in sources], []
        for other_dealer in other_dealers:
            own = (walk.profile(other_dealer) for walk in walks)
            mixed = next(own) if is_single else mixed_profile(tree, zip(weights, own, strict=True))
            profiles.append(mixed)
        for source in sources:
            source.check_unchanged()
    return ExtractedPolicy(tree, profiles, sum(walk.questions for walk in walks))


def why_unmeasurable(rules: Rules, players: int, merges: bool) -> str | None:
    """Return why no policy can be extracted in this game, or None if one can.

    `merges` says that the agent plays alike after all the histories that lead to one position
    between deals, so that the tree may merge those.
    """
    if reason := why_unsolvable(rules, players):
        return reason
    if not merges and (positions := size_of(rules).unmerged) > MAX_POSITIONS:
        return f"history by history it has {beyond_the_limit(positions)}"
    return None


class _PolicySource(ABC):
    """One agent, as it is asked about the information sets of a tree."""

    name: str
    observation_only: bool
    """Whether one answer serves for all the information sets that have the same observation."""
    merges: bool
    """Whether it plays alike after all the histories that lead to one position between deals."""
    knows_its_seat = False
    """Whether its play may depend on its seat number, so that both dealers must be tried."""

    @abstractmethod
    def ask(
        self,
        tree: Tree,
        depth: int,
        information_sets: IntArray,
        other_dealer: bool,
        out: Float64Array,
    ) -> None:
        """Add the agent's probabilities in these information sets to `out`, by choice."""

    def check_unchanged(self) -> None:  # noqa: B027 (a built-in agent has no state to change)
        """After the last question, refuse an agent that the questions have changed."""


class _BatchedSource(_PolicySource):
    """A built-in agent, a network or a policy, which needs no reset and treats seats alike."""

    def __init__(self, player: Player, name: str) -> None:
        self.name, self._player = name, player
        self.observation_only = player.observation_only
        self.merges = player.observation_only or not player.reads_earlier_deals

    def ask(
        self,
        tree: Tree,
        depth: int,
        information_sets: IntArray,
        other_dealer: bool,
        out: Float64Array,
    ) -> None:
        self._ask_once(tree, depth, information_sets, out)
        reports = isinstance(self._player, StochasticPlayer)
        # Some sets are asked about again, in reverse order. That puts them in other rows of the
        # batch, which exposes even a policy that seeds its sampling alike in every call.
        stride = 1 + len(information_sets) // _SETS_ASKED_TWICE
        subset = information_sets[::-stride].copy()
        for repeated in [subset] if reports else [subset, information_sets]:
            again = np.zeros_like(out)
            self._ask_once(tree, depth, repeated, again)
            _, choices = tree.levels[depth].choices_in(repeated)
            if not np.allclose(again[choices], out[choices], rtol=0, atol=TOLERANCE):
                raise _changed_answer_error(self.name) if reports else _sampling_error(self.name)

    def _ask_once(
        self, tree: Tree, depth: int, information_sets: IntArray, out: Float64Array
    ) -> None:
        level = tree.levels[depth]
        asked = tree.games_at(depth, level.examples[information_sets])
        for part, (states, journals) in zip(batches(len(information_sets)), asked, strict=True):
            rows, streams = np.arange(len(states), dtype=np.int64), np.zeros(len(states), np.int64)
            found = self._player.query(Games(states, journals, turns_of(states)), rows, streams)
            if streams.any():
                raise _sampling_error(self.name)
            steps = move_steps(found.openings, found.tables)
            np.add.at(
                out, level.find(information_sets[part][found.rows], steps), found.probabilities
            )


class _Decision(NamedTuple):
    """One move that a user's agent made in a real round."""

    views: tuple[View, ...]
    """The agent's views of the round so far. It moved in the last."""
    distribution: MoveDistribution
    move: Move


class _UserSource(_PolicySource):
    """A user's agent, which may have a memory, and whose answers are checked against its play.

    It first plays some rounds against random moves. It must then give the same answers about those
    positions, both before and after the extraction. Each reset has a new seed, so an agent that
    samples without reporting its probabilities gives itself away.
    """

    def __init__(self, player: UserPlayer, rules: Rules, seed: int) -> None:
        self.name, self._player, self._rules = player.name, player, rules
        self.merges = self.observation_only = player.observation_only
        self.knows_its_seat = not player.observation_only
        self._seeds = (derived_seed(seed, number) % 2**32 for number in count())
        generator = np.random.default_rng(next(self._seeds))
        self._decisions = [
            decision
            for number in range(_CHECK_ROUNDS)
            for decision in self._play_round(number % 2, generator)
        ]
        if _strays_from_its_probabilities(self._decisions):
            raise UnmeasurableError(
                f"{self.name!r} doesn't choose with the probabilities that it states, so their "
                "exploitability would not be its own"
            )
        self.check_unchanged()

    def ask(
        self,
        tree: Tree,
        depth: int,
        information_sets: IntArray,
        other_dealer: bool,
        out: Float64Array,
    ) -> None:
        level = tree.levels[depth]
        for part in batches(len(information_sets)):
            nodes = level.examples[information_sets[part]]
            view_lists = self._views_leading_to(tree, depth, nodes, other_dealer)
            for information_set, views in zip(
                information_sets[part].tolist(), view_lists, strict=True
            ):
                choices = slice(*level.bounds[information_set : information_set + 2])
                openings, tables = split_steps(level.steps[choices])
                legal = list(map(decode_move, openings.tolist(), tables.tolist()))
                distribution = self._answer(views)
                require_legal(distribution, legal, self.name, views[-1])
                out[choices] += [distribution.get(move, 0.0) for move in legal]

    def check_unchanged(self) -> None:
        """Ask again about the positions of the real rounds, and refuse any other answer."""
        for views, distribution, _ in reversed(self._decisions):
            self._player.reset(next(self._seeds))
            if _differ(self._answer(views), distribution):
                raise self._why_it_differs(views)
            if self.observation_only:
                mirrored = self._answer([_same_observation(views[-1])])
                if _differ(mirrored, distribution):
                    raise _false_declaration_error(self.name)

    def _answer(self, views: Sequence[View]) -> MoveDistribution:
        """Return the agent's policy at the last of its views along one history."""
        view = views[-1]
        if self._player.reports_probabilities:
            return self._player.distribution(view)
        if self.observation_only:
            move = self._move_after([view])
            if self._move_after([_same_observation(view)]) != move:
                raise self._why_the_views_differ(view)
            return {move: 1.0}
        move = self._move_after(views)
        # Most agents answer the same without the earlier views, which is quicker to check.
        if self._move_after([view]) != move and self._move_after(views) != move:
            raise _sampling_error(self.name)
        return {move: 1.0}

    def _move_after(self, views: Sequence[View]) -> Move:
        """Reset the agent, show it these views in order, and return its last move."""
        self._player.reset(next(self._seeds))
        return [self._player.choose(view) for view in views][-1]

    def _why_it_differs(self, views: Sequence[View]) -> CasinoError:
        """Return the error for an agent that has given two answers to one question."""
        if self._player.reports_probabilities:
            return _changed_answer_error(self.name)
        if not self.observation_only:
            return _sampling_error(self.name)
        is_steady = len(self._moves_seen_at(views[-1])) == 1
        return _false_declaration_error(self.name) if is_steady else _sampling_error(self.name)

    def _why_the_views_differ(self, view: View) -> CasinoError:
        """Return the error for an agent that has answered two views of one observation unalike."""
        here, there = self._moves_seen_at(view), self._moves_seen_at(_same_observation(view))
        is_steady = len(here) == len(there) == 1 and here != there
        return _false_declaration_error(self.name) if is_steady else _sampling_error(self.name)

    def _moves_seen_at(self, view: View) -> set[Move]:
        return {self._move_after([view]) for _ in range(_REPEATS)}

    def _play_round(self, seat: int, generator: np.random.Generator) -> Iterator[_Decision]:
        """Let the agent play one round in `seat` against random moves, and yield its decisions."""
        game = Game(self._rules, seed=next(self._seeds), episode="round")
        player, views = self._player, list[View]()
        # A new copy shows what a reset fails to clear. It might repeat the last copy's samples,
        # though, which would fail the test of an agent's reported probabilities.
        if not player.reports_probabilities:
            player = UserPlayer(player.agent, self.name)
        player.reset(next(self._seeds))
        while not game.over:
            legal = game.legal_moves()
            if game.turn != seat:
                game.play(legal[generator.integers(len(legal))])
                continue
            view = game.view(seat)
            views.append(view)
            reported = player.distribution(view) if player.reports_probabilities else {}
            require_legal(reported, legal, self.name, view)
            move = player.choose(view)
            require_legal({move: 1.0}, legal, self.name, view)
            if reported and not reported.get(move):
                raise CasinoError(f"{self.name!r} chose {move}, to which it gives probability 0")
            yield _Decision(tuple(views), reported or {move: 1.0}, move)
            game.play(move)

    def _views_leading_to(
        self, tree: Tree, depth: int, nodes: IntArray, other_dealer: bool
    ) -> Iterator[tuple[View, ...]]:
        """Return, for each node, the views that the agent must see. The last is the question."""
        columns = [self._views_at(tree, depth, nodes, other_dealer)]
        if not (self.observation_only or self._player.reports_probabilities):
            mover = tree.levels[depth].act.player
            for above in reversed(range(depth)):
                level = tree.levels[above]
                nodes = level.parents[nodes]
                if level.act.kind == MOVE and level.act.player == mover:
                    columns.insert(0, self._views_at(tree, above, nodes, other_dealer))
        return zip(*columns, strict=True)

    def _views_at(self, tree: Tree, depth: int, nodes: IntArray, other_dealer: bool) -> list[View]:
        distinct, places = np.unique(nodes, return_inverse=True)
        games = (
            Game.from_core(self._rules, Core(states[row : row + 1], journals[row]))
            for states, journals in tree.games_at(depth, distinct, other_dealer)
            for row in range(len(states))
        )
        views = [game.view(game.turn) for game in games]
        return [views[place] for place in places.tolist()]


class _TreeWalk:
    """Walks a tree with one agent as both players, and counts the questions and their time."""

    def __init__(self, source: _PolicySource, tree: Tree) -> None:
        self._source, self._tree = source, tree
        self._matters = information_sets_that_matter(tree)
        self.questions, self.seconds = 0, 0.0

    def profile(self, other_dealer: bool = False, stride: int = 1) -> Profile:
        """Return the agent's probabilities for both players, uniform where it was not asked.

        With a `stride`, only one in so many of the first deals is followed.
        """
        profile: list[Float64Array] = []
        reached = np.ones((2, 1), np.bool_)  # [player, node], if the agent is that player
        for depth, level in enumerate(self._tree.levels):
            if depth == self._tree.move_depths[0]:
                reached &= np.arange(len(level.information_sets)) % stride == 0
            if level.act.kind == MOVE:
                information_sets = level.information_sets[reached[level.act.player]]
                profile.append(self._probabilities(depth, information_sets, other_dealer))
            else:
                profile.append(level.uniform())
            if depth + 1 < len(self._tree.levels):
                reached = reached[:, level.parents]
                reached[level.act.player] &= profile[depth][level.choices] > 0
            if level.targets is not None:
                reached = np.stack([np.bincount(level.targets, one) > 0 for one in reached])
        return profile

    def _probabilities(
        self, depth: int, information_sets: IntArray, other_dealer: bool
    ) -> Float64Array:
        """Return a level's probabilities, [choices]. Ask only about the given sets that matter."""
        level = self._tree.levels[depth]
        probabilities = level.uniform()
        is_reached = np.zeros_like(self._matters[depth])
        is_reached[information_sets] = True
        wanted = np.flatnonzero(is_reached & self._matters[depth])
        if not len(wanted):
            return probabilities
        asked, answered_by = wanted, wanted
        if self._source.observation_only:
            digests = self._tree.map_states(view_digests, depth, level.examples[wanted])
            _, firsts, alike = np.unique(digests, return_index=True, return_inverse=True)
            asked, answered_by = wanted[np.sort(firsts)], wanted[firsts][alike]
        probabilities[level.choices_in(asked)[1]] = 0
        started = time.perf_counter()
        self._source.ask(self._tree, depth, asked, other_dealer, probabilities)
        self.seconds += time.perf_counter() - started
        self.questions += len(asked)
        # Equal observations have the same moves, in the same order.
        probabilities[level.choices_in(wanted)[1]] = probabilities[level.choices_in(answered_by)[1]]
        return probabilities


def _members(agent: Agent, name: str, weight: float = 1.0) -> Iterator[tuple[float, str, Agent]]:
    """Yield the weight, the label and the agent of each member of a mixture, or the one agent."""
    if not (delegates(agent) and isinstance(agent, Mixture)):
        yield weight, name, agent
        return
    for member, label, share in zip(agent.members, agent.labels, agent.weights, strict=True):
        yield from _members(member, label, weight * share)


def _source_for(agent: Agent, name: str, rules: Rules, seed: int) -> _PolicySource:
    player = as_player(agent, name)
    if isinstance(player, UserPlayer):
        return _UserSource(player, rules, seed)
    return _BatchedSource(player, name)


def _require_measurable(
    name: str, rules: Rules, players: int, merges: bool, advice: str = ""
) -> None:
    if reason := why_unmeasurable(rules, players, merges):
        raise UnmeasurableError(f"can't measure {name!r} exactly on {rules}: {reason}{advice}")


def _print_estimate(source: _PolicySource, tree: Tree, walks: int) -> None:
    """Say how much work lies ahead, as estimated from a few of the first deals."""
    deals = len(tree.levels[tree.move_depths[0]].information_sets)
    trial = _TreeWalk(source, tree)
    trial.profile(stride=_ESTIMATE_STRIDE)
    scale = walks * deals / len(range(0, deals, _ESTIMATE_STRIDE))
    plan = (
        f"casino: asking {source.name!r} history by history: about "
        f"{trial.questions * scale:,.0f} questions, in about {max(1, trial.seconds * scale):,.0f} s"
    )
    print(printable(plan), file=sys.stderr)


def _same_observation(view: View) -> View:
    """Return another view with the same observation: from the other seat, and with no history."""
    return game_from_state(swap_seats(view.core.states)).view(1 - view.seat)


def _differ(one: MoveDistribution, other: MoveDistribution) -> bool:
    return any(abs(one.get(move, 0) - other.get(move, 0)) > TOLERANCE for move in one | other)


def _strays_from_its_probabilities(decisions: list[_Decision]) -> bool:
    """Return whether the chosen moves were too likely or unlikely, by Hoeffding's inequality."""
    excess = squared_ranges = 0.0
    for _, distribution, move in decisions:
        possible = [probability for probability in distribution.values() if probability]
        excess += distribution[move] - sum(probability**2 for probability in possible)
        squared_ranges += (max(possible) - min(possible)) ** 2
    rounding = 1e-6
    return abs(excess) > math.sqrt(squared_ranges / 2 * math.log(2 / _FALSE_ALARM)) + rounding


def _sampling_error(name: str) -> CasinoError:
    return UnmeasurableError(
        f"{name!r} samples its moves, or remembers something that reset(seed) doesn't clear. To be "
        "measured exactly, an agent that samples must have probabilities(view), and one that "
        "remembers must forget in reset(seed)"
    )


def _changed_answer_error(name: str) -> CasinoError:
    return UnmeasurableError(
        f"{name!r} gave different probabilities for one view; they must follow from the view "
        "alone, which has the history"
    )


def _false_declaration_error(name: str) -> CasinoError:
    return CasinoError(
        f"{name!r} declares observation_only, but plays otherwise without its memory, without the "
        "history or from the other seat"
    )

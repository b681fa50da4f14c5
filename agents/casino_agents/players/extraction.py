"""Policy extraction: asking an agent for its move probabilities throughout a small game."""

import copy
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from casino_agents.common.user_code import users_code
from casino_agents.players.base import (
    TOLERANCE,
    Agent,
    Games,
    MoveDistribution,
    MoveProbabilities,
    Player,
    StochasticPlayer,
    declares,
    differ,
    is_observation_only,
    require_legal,
    reset_agent,
    stated_probabilities,
    turns_of,
)
from casino_agents.solving.tree import MOVE, Tree, batches, move_steps, split_steps
from casino_agents.solving.values import Profile, open_infosets
from casino_env import CasinoError, Game, Move, Rules, View
from casino_env.arrays import Array
from casino_env.encoding.packed import pack_views
from casino_env.game.engine import Core
from casino_env.game.game import game_from_state
from casino_env.game.move import as_move, decode_move
from casino_env.rules.rng import derived_seed
from casino_env.rules.state import swap_seats

# What it takes to learn an agent's strategy: asking it about information sets of a tree.


class UnmeasurableError(CasinoError):
    """The game or the agent allows no exact exploitability, although a search can bound it."""


class Interview(ABC):
    """The way to ask one agent. Errors call it by `name`."""

    observation_only = False
    """One answer serves for all the information sets that have the same observation."""
    merges = False
    """It plays alike after all the lines that meet between deals."""
    knows_its_seat = False
    """It may play otherwise when the other seat deals."""

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def ask(self, tree: Tree, depth: int, infosets: Array, other_dealer: bool, out: Array) -> None:
        """Add the agent's chances in these information sets to `out`, which is by choice."""

    def conclude(self) -> None:  # noqa: B027 (most have nothing to check)
        """After the last question: refuse an agent that the questions have changed."""


def caught_drawing(name: str) -> CasinoError:
    return UnmeasurableError(
        f"{name!r} draws its moves, or remembers something that reset(seed) doesn't clear. To be "
        "measured exactly, an agent that draws must have probabilities(view), and one that "
        "remembers must forget in reset(seed)"
    )


def caught_changing(name: str) -> CasinoError:
    return UnmeasurableError(
        f"{name!r} gave different probabilities for one view; they must follow from the view "
        "alone, which has the history"
    )


# A user's agent, as it is asked about one view at a time.


class Respondent:
    """Asks a copy of `agent`. Each reset has a new seed, so one that draws gives itself away."""

    def __init__(self, name: str, agent: Agent, seed: int) -> None:
        self.name, self._untouched, self._agent = name, agent, copy.deepcopy(agent)
        self.seeds = (derived_seed(seed, number) % 2**32 for number in count())
        self.states_chances = declares(agent, "probabilities")
        self.observation_only = is_observation_only(agent)

    def fresh(self) -> "Respondent":
        """Another copy, which has been asked nothing."""
        return Respondent(self.name, self._untouched, next(self.seeds))

    def reset(self) -> None:
        with users_code(f"reset(seed) of {self.name!r} failed"):
            reset_agent(self._agent, next(self.seeds))

    def choose(self, view: View) -> Move:
        with users_code(f"{self.name!r} failed to choose"):
            return as_move(self._agent.choose(view))

    def answer(self, views: Sequence[View]) -> MoveDistribution:
        """For the last of its views along a line of play."""
        if self.states_chances:
            return stated_probabilities(self._agent, self.name, views[-1])
        if self.observation_only:
            move = self._replay(views[-1:])
            if self._replay([same_observation(views[-1])]) != move:
                raise self._caught_reading_more(views[-1])
            return {move: 1.0}
        move = self._replay(views)
        # Most agents answer the same without the line's earlier views, which is quicker to check.
        if self._replay(views[-1:]) != move and self._replay(views) != move:
            raise caught_drawing(self.name)
        return {move: 1.0}

    def false_declaration(self) -> CasinoError:
        return CasinoError(
            f"{self.name!r} declares observation_only, but plays otherwise without its memory, "
            "without the history or from the other seat"
        )

    def _replay(self, views: Sequence[View]) -> Move:
        self.reset()
        return [self.choose(view) for view in views][-1]

    def _caught_reading_more(self, view: View) -> CasinoError:
        """A declared agent gave two answers: either it draws, or the declaration is false."""
        views = [view, same_observation(view)]
        answers = [{self._replay([one]) for _ in range(20)} for one in views]
        is_steady = all(len(moves) == 1 for moves in answers) and answers[0] != answers[1]
        return self.false_declaration() if is_steady else caught_drawing(self.name)


def same_observation(view: View) -> View:
    """The same position, from the other seat and with no history."""
    return game_from_state(swap_seats(view.core.states)).view(1 - view.seat)


# Checking that a user's agent answers questions as it plays whole rounds.


_ROUNDS = 200
_FALSE_ALARM = 1e-9


class _Decision(NamedTuple):
    views: tuple[View, ...]
    """The agent's views of this round so far. It moved in the last."""
    chances: MoveDistribution
    move: Move


class Audit:
    """The agent's decisions in some rounds against random moves."""

    def __init__(self, respondent: Respondent, rules: Rules) -> None:
        self._respondent, self._rules = respondent, rules
        self._generator = np.random.default_rng(next(respondent.seeds))
        self._decisions = [one for number in range(_ROUNDS) for one in self._play(number % 2)]
        if _strays(self._decisions):
            raise UnmeasurableError(
                f"{respondent.name!r} doesn't choose with the chances that it states, so their "
                "exploitability would not be its own"
            )

    def check(self) -> None:
        """Refuse an agent that now answers otherwise than it played."""
        agent = self._respondent
        for views, chances, _ in reversed(self._decisions):
            agent.reset()
            if differ(agent.answer(views), chances):
                raise self._cause(views)
            if agent.observation_only and differ(
                agent.answer([same_observation(views[-1])]), chances
            ):
                raise agent.false_declaration()

    def _cause(self, views: tuple[View, ...]) -> CasinoError:
        agent = self._respondent
        if agent.states_chances:
            return caught_changing(agent.name)
        if not agent.observation_only:
            return caught_drawing(agent.name)
        is_steady = len({move for _ in range(20) for move in agent.answer(views)}) == 1
        return agent.false_declaration() if is_steady else caught_drawing(agent.name)

    def _play(self, seat: int) -> Iterator[_Decision]:
        agent = self._respondent
        game, views = Game(self._rules, seed=next(agent.seeds), episode="round"), list[View]()
        # A new copy shows what a reset fails to clear, but might repeat the last one's draws.
        agent = agent if agent.states_chances else agent.fresh()
        agent.reset()
        while not game.over:
            legal = game.legal_moves()
            if game.turn != seat:
                game.play(legal[self._generator.integers(len(legal))])
                continue
            views.append(view := game.view(seat))
            stated = agent.answer(views) if agent.states_chances else {}
            require_legal(stated, legal, agent.name, view)
            require_legal(chosen := {(move := agent.choose(view)): 1.0}, legal, agent.name, view)
            if not (chances := stated or chosen).get(move):
                raise CasinoError(
                    f"{agent.name!r} chose {move}, to which its probabilities give no chance"
                )
            yield _Decision(tuple(views), chances, move)
            game.play(move)


def _strays(decisions: list[_Decision]) -> bool:
    """Whether the chosen moves were too likely or too unlikely, by Hoeffding's inequality."""
    excess = squared_ranges = 0.0
    for _, chances, move in decisions:
        possible = [chance for chance in chances.values() if chance]
        excess += chances[move] - sum(chance**2 for chance in possible)
        squared_ranges += (max(possible) - min(possible)) ** 2
    rounding = 1e-6
    return abs(excess) > math.sqrt(squared_ranges / 2 * math.log(2 / _FALSE_ALARM)) + rounding


# Asking a built-in agent, a network or a policy, about many games at once.


_SAMPLE = 64  # information sets of each level


class BatchedInterview(Interview):
    """By its contract, a `Player` remembers nothing and treats all seats alike."""

    def __init__(self, name: str, agent: Player) -> None:
        super().__init__(name)
        self._agent, self.observation_only = agent, agent.observation_only
        self.merges = agent.observation_only or not agent.reads_earlier_deals

    def ask(self, tree: Tree, depth: int, infosets: Array, other_dealer: bool, out: Array) -> None:
        self._ask_once(tree, depth, infosets, out)
        states_chances = isinstance(self._agent, StochasticPlayer)
        # In other rows of a batch, a policy that draws the same numbers in every call shows too.
        sample = infosets[:: -1 - len(infosets) // _SAMPLE].copy()
        for some in [sample] if states_chances else [sample, infosets]:
            self._ask_once(tree, depth, some, again := np.zeros_like(out))
            _, choices = tree.levels[depth].choices_in(some)
            if not np.allclose(again[choices], out[choices], rtol=0, atol=TOLERANCE):
                raise (caught_changing if states_chances else caught_drawing)(self.name)

    def _ask_once(self, tree: Tree, depth: int, infosets: Array, out: Array) -> None:
        level = tree.levels[depth]
        asked = tree.games_at(depth, level.examples[infosets])
        for part, (states, journals) in zip(batches(len(infosets)), asked, strict=True):
            rows, openings, tables, chances = self._odds(Games(states, journals, turns_of(states)))
            np.add.at(out, level.find(infosets[part][rows], move_steps(openings, tables)), chances)

    def _odds(self, games: Games) -> MoveProbabilities:
        rows = np.arange(len(games.states), dtype=np.int64)
        if isinstance(self._agent, StochasticPlayer):
            return self._agent.move_probabilities(games, rows)
        moves = self._agent.moves(games, rows, streams := np.zeros_like(rows))
        if streams.any():
            raise caught_drawing(self.name)
        return MoveProbabilities.certain(moves)


# Asking a user's agent about a tree, one view at a time.


class OneByOneInterview(Interview):
    def __init__(self, name: str, agent: Agent, rules: Rules, seed: int) -> None:
        super().__init__(name)
        self._respondent, self._rules = Respondent(name, agent, seed), rules
        self.merges = self.observation_only = self._respondent.observation_only
        self.knows_its_seat = not self.observation_only
        self._audit = Audit(self._respondent, rules)
        self._audit.check()

    def ask(self, tree: Tree, depth: int, infosets: Array, other_dealer: bool, out: Array) -> None:
        level = tree.levels[depth]
        for part in batches(len(infosets)):
            lines = self._lines(tree, depth, level.examples[infosets[part]], other_dealer)
            for infoset, views in zip(infosets[part].tolist(), lines, strict=True):
                own = slice(*level.bounds[infoset : infoset + 2])
                openings, tables = split_steps(level.steps[own])
                legal = list(map(decode_move, openings.tolist(), tables.tolist()))
                chances = self._respondent.answer(views)
                require_legal(chances, legal, self.name, views[-1])
                out[own] += [chances.get(move, 0.0) for move in legal]

    def conclude(self) -> None:
        self._audit.check()

    def _lines(
        self, tree: Tree, depth: int, nodes: Array, other_dealer: bool
    ) -> Iterator[tuple[View, ...]]:
        """For each node, the views that the agent must see: the last one is the question."""
        columns = [self._views(tree, depth, nodes, other_dealer)]
        if not (self.observation_only or self._respondent.states_chances):
            for above in reversed(range(depth)):
                level = tree.levels[above]
                nodes = level.parents[nodes]
                if level.act.kind == MOVE and level.act.place == tree.levels[depth].act.place:
                    columns.insert(0, self._views(tree, above, nodes, other_dealer))
        return zip(*columns, strict=True)

    def _views(self, tree: Tree, depth: int, nodes: Array, other_dealer: bool) -> list[View]:
        distinct, places = np.unique(nodes, return_inverse=True)
        games = (
            Game.from_core(self._rules, Core(states[row : row + 1], journals[row]))
            for states, journals in tree.games_at(depth, distinct, other_dealer)
            for row in range(len(states))
        )
        views = [game.view(game.turn) for game in games]
        return [views[place] for place in places.tolist()]


# An agent's whole strategy, learned by asking only where it may come and its move may matter.


class Survey:
    """Walks a tree with the agent in each place, and counts the questions and their time."""

    def __init__(self, interview: Interview, tree: Tree) -> None:
        self._interview, self._tree = interview, tree
        self._open = open_infosets(tree)
        self.questions, self.seconds = 0, 0.0

    def profile(self, other_dealer: bool = False, stride: int = 1) -> Profile:
        """The agent's chances for both places. Where it is not asked, they are uniform.

        With a `stride`, only one in so many of the first deals is followed.
        """
        profile = list[Array]()
        reached = np.ones((2, 1), np.bool_)  # by place and node, if the agent plays that place
        for depth, level in enumerate(self._tree.levels):
            if depth == self._tree.move_depths[0]:
                reached &= np.arange(len(level.infosets)) % stride == 0
            if level.act.kind == MOVE:
                infosets = level.infosets[reached[level.act.place]]
                profile.append(self._chances(depth, infosets, other_dealer))
            else:
                profile.append(level.uniform())
            if depth + 1 < len(self._tree.levels):
                reached = reached[:, level.parents]
                reached[level.act.place] &= profile[depth][level.choices] > 0
            if level.targets is not None:
                reached = np.stack([np.bincount(level.targets, one) > 0 for one in reached])
        return profile

    def _chances(self, depth: int, infosets: Array, other_dealer: bool) -> Array:
        level = self._tree.levels[depth]
        chances, is_reached = level.uniform(), np.zeros_like(self._open[depth])
        is_reached[infosets] = True
        if not len(wanted := np.flatnonzero(is_reached & self._open[depth])):
            return chances
        asked, answered_by = wanted, wanted
        if self._interview.observation_only:
            digests = self._observation_digests(depth, wanted)
            _, firsts, alike = np.unique(digests, return_index=True, return_inverse=True)
            asked, answered_by = wanted[np.sort(firsts)], wanted[firsts][alike]
        chances[level.choices_in(asked)[1]] = 0
        started = time.perf_counter()
        self._interview.ask(self._tree, depth, asked, other_dealer, chances)
        self.seconds += time.perf_counter() - started
        self.questions += len(asked)
        # Equal observations have the same moves, in the same order.
        chances[level.choices_in(wanted)[1]] = chances[level.choices_in(answered_by)[1]]
        return chances

    def _observation_digests(self, depth: int, infosets: Array) -> Array:
        games = self._tree.games_at(depth, self._tree.levels[depth].examples[infosets])
        return np.concatenate(
            [
                pack_views(
                    states, turns_of(states), np.arange(len(states), dtype=np.int64)
                ).digests()
                for states, _ in games
            ]
        )

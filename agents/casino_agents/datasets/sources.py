"""Where a data set's games come from: agents that play rounds for it, or records.

Either way the games come in units, which can be sent to a worker. A unit's games depend on nothing
but the unit, so the number of workers changes no result.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from casino_agents.arena.entrants import Entrant, PackedEntrant, agents_of, enter, enter_one
from casino_agents.parallel.local import Executor
from casino_agents.players.base import is_quick, require_can_play
from casino_agents.players.learned import GivenRules, game_for
from casino_agents.players.seating import OpponentEnv
from casino_agents.players.spec import Entry
from casino_agents.reviews.judging import Judge
from casino_agents.reviews.subjects import NamedGame, are_records, flattened, recorded_games
from casino_env import BatchEnv, CasinoError, Rules
from casino_env.errors import int_if_whole, require_integer
from casino_env.game.game import check_seed
from casino_env.rules.rng import derived_seed

Result = TypeVar("Result")

DEFAULT_ROUNDS = 1000
MAX_ROUNDS = 10**9

# A unit of quick agents fills a batch, and one of slow agents or records is soon done.
_ROUNDS_OF_QUICK_UNIT, _ROUNDS_OF_SLOW_UNIT, _RECORDS_OF_UNIT = 128, 8, 8
# No run or environment derives its shuffles from this branch of a seed, and tournaments have small
# seeds. So no agent is measured on the cards of its data.
_SHUFFLES = -(1 << 40)


class PlayedUnit(NamedTuple):
    """Some single rounds, for agents to play."""

    entrants: Sequence[Entrant | PackedEntrant]
    rules: Rules
    players: int
    seed: int
    first_round: int
    rounds: int

    def games(self) -> list[NamedGame]:
        """Play the rounds. In each, the sides go to agents that are sampled without replacement."""
        generator = np.random.default_rng([self.seed, self.first_round])
        batch = BatchEnv(
            self.rounds, rules=self.rules, players=self.players, episode="round", restart=False
        )
        numbers = range(self.first_round, self.first_round + self.rounds)
        shuffles = derived_seed(self.seed, _SHUFFLES)
        seeds = [derived_seed(shuffles, number) for number in numbers]
        batch.reset(seeds=seeds, observe=False)

        labels = [entrant.label for entrant in self.entrants]
        sides = self.rules.sides(self.players)
        shuffled = generator.random((self.rounds, len(labels))).argsort(axis=1)
        by_side = shuffled[:, np.arange(sides) % len(labels)]
        env = OpponentEnv(batch, [entrant.agent for entrant in self.entrants], labels)
        by_seat = by_side[:, np.arange(self.players) % sides]
        env.start_episodes(np.arange(self.rounds), by_seat, generator)
        for _ in env.replies():
            pass
        return [
            NamedGame("", batch.game(row), [labels[agent] for agent in agents])
            for row, agents in enumerate(by_side.tolist())
        ]

    def with_entrants(self, entrants: Sequence[PackedEntrant]) -> "PlayedUnit":
        """Return the unit with its entrants as another process must get them."""
        return self._replace(entrants=entrants)


class RecordedUnit(NamedTuple):
    """Some games that have been read from records. It has the methods of `PlayedUnit`."""

    recorded: list[NamedGame]

    def games(self) -> list[NamedGame]:
        """Return the games, which may be matches, and may be unfinished."""
        return self.recorded

    def with_entrants(self, entrants: Sequence[PackedEntrant]) -> "RecordedUnit":
        """Return the unit as it is, since records have no entrants."""
        return self


Unit = PlayedUnit | RecordedUnit


class Source(NamedTuple):
    """All the games of one data set."""

    rules: Rules
    players: int
    seed: int
    units: Iterator[Unit]
    """They are made as they are asked for, so that memory doesn't grow with their number."""
    rounds: int | None
    """How many rounds agents will play, or None for records."""
    entrants: Sequence[Entrant]
    judge: Entrant | None

    def stream(
        self, executor: Executor, work: Callable[..., Result], judge: Judge | None
    ) -> Iterator[Result]:
        """Call `work(unit, judge=judge)` for each unit on an executor, and yield the results."""
        if executor.is_here:
            return executor.stream(partial(work, judge=judge), self.units)
        if judge and isinstance(judge.entrant, Entrant):
            judge = replace(judge, entrant=judge.entrant.packed())
        packed = [entrant.packed() for entrant in self.entrants]
        units = (unit.with_entrants(packed) for unit in self.units)
        return executor.stream(partial(work, judge=judge), units)


def open_source(
    subjects: Iterable[Any],
    *,
    rounds: int | None,
    rules: GivenRules,
    players: int | None,
    seed: int,
    judge: Entry | None,
) -> Source:
    """Check a user's arguments, which `write_dataset` describes, and return their games."""
    given, seed = flattened(subjects), check_seed(int_if_whole(seed))
    judge_entrant = None if judge is None else enter_one(judge)
    if are_records(given):
        unused = {"rounds": rounds, "rules": rules, "players": players}
        if names := [name for name, value in unused.items() if value is not None]:
            raise CasinoError(f"records have their own games, so leave out {' and '.join(names)}")
        games = recorded_games(given)
        first = next(games)
        units = _recorded_units(chain([first], games))
        return Source(first.game.rules, first.game.players, seed, units, None, (), judge_entrant)

    rounds = DEFAULT_ROUNDS if rounds is None else int_if_whole(rounds)
    rounds = require_integer("rounds", rounds, 1, MAX_ROUNDS)
    entrants = enter(given)
    # A run that is named as the judge also has a say in the default game.
    named = [*entrants, judge_entrant] if judge_entrant else entrants
    game = game_for(agents_of(named), rules, players)
    for entrant in entrants:
        require_can_play(entrant.agent, *game)
    are_quick = all(is_quick(entrant.agent) for entrant in entrants)
    size = _ROUNDS_OF_QUICK_UNIT if are_quick else _ROUNDS_OF_SLOW_UNIT
    played = (
        PlayedUnit(entrants, *game, seed, first, min(size, rounds - first))
        for first in range(0, rounds, size)
    )
    return Source(*game, seed, played, rounds, entrants, judge_entrant)


def _recorded_units(games: Iterator[NamedGame]) -> Iterator[Unit]:
    while some := list(islice(games, _RECORDS_OF_UNIT)):
        yield RecordedUnit(some)

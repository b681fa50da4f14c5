"""The arena's unit of work: one pairing plays some deals, each from every side."""

import time
import traceback
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from casino_agents.arena.conditions import Conditions
from casino_agents.arena.entrants import Entrant
from casino_agents.arena.faults import AgentError, Fault
from casino_agents.arena.tally import ByDeal, Tally, count_by_agent, count_by_deal, digest_by_deal
from casino_agents.common.plugins import one_line
from casino_agents.players.contracts import Moves
from casino_agents.rollouts.batched_agent import BatchedAgent
from casino_env import BatchEnv, IllegalMoveError
from casino_env.lowlevel import NOBODY, Array, decode_move, refusal

_A, _B = range(2)


class Unit(NamedTuple):
    conditions: Conditions
    a: Entrant
    b: Entrant
    deals: range
    keep_records: bool = False


class UnitResult(NamedTuple):
    by_deal: ByDeal
    tallies: tuple[Tally, Tally]
    faults: list[Fault]
    """The first of each agent."""
    records: list[str]
    """If asked for: by deal, and then by the side of `a`."""
    digests: Sequence[int] = ()
    """Of each deal's moves. A log of version 1 has none."""


def play_unit(unit: Unit) -> UnitResult:
    """The outcome depends on the unit alone, apart from the times in its tallies."""
    matches = _Matches(unit)
    matches.play()
    return matches.outcome()


class _Matches:
    """A batch in which row r is a match with `a` on side r % sides, and `b` on all the others."""

    def __init__(self, unit: Unit) -> None:
        self.unit, conditions = unit, unit.conditions
        self.sides = conditions.sides
        seeds = conditions.deal_seeds(unit.deals).repeat(self.sides)
        self.batch = BatchEnv(
            len(seeds),
            rules=conditions.rules,
            players=conditions.players,
            episode=conditions.episode,
            illegal="forfeit",
            restart=False,
        )
        self.step = self.batch.reset(seeds=seeds, observe=False)
        self.a_sides = np.arange(len(seeds)) % self.sides
        self.agent_seeds = conditions.agent_seeds(unit.deals)
        self.agents = [BatchedAgent(entrant.agent, self.batch) for entrant in (unit.a, unit.b)]
        self.moves = Moves.blank(len(seeds))
        self.playing = np.ones(len(seeds), np.bool_)
        self.winners = np.full(len(seeds), NOBODY)
        self.forfeited = np.zeros(len(seeds), np.bool_)
        self.faults: dict[int, Fault] = {}
        self.timings: list[list[tuple[int, float]]] = [[], []]

    def play(self) -> None:
        self._sit_down()
        side_of = np.arange(self.unit.conditions.players) % self.sides
        while self.playing.any():
            a_to_move = side_of[self.step.seat] == self.a_sides
            for who, to_move in ((_A, a_to_move), (_B, ~a_to_move)):
                if len(rows := np.flatnonzero(self.playing & to_move)):
                    start = time.perf_counter()
                    self._choose(self.agents[who], rows)
                    self.timings[who].append((len(rows), time.perf_counter() - start))
            openings, tables = self.moves
            self.batch.step(
                openings, tables=tables, active=self.playing, out=self.step, observe=False
            )
            if len(ended := np.flatnonzero(self.step.terminated | self.step.truncated)):
                self._settle(ended)

    def _sit_down(self) -> None:
        rows, seats = np.indices(self.agent_seeds.shape).reshape(2, -1)
        is_a = seats % self.sides == self.a_sides[rows]
        for agent, own in zip(self.agents, (is_a, ~is_a), strict=True):
            places = np.flatnonzero(own)
            for part in places[:, np.newaxis] if agent.batch_player is None else [places]:
                try:
                    agent.sit(rows[part], seats[part], self.agent_seeds.flat[part])
                except (Exception, SystemExit) as error:
                    self._blame(rows[part].item(0), seats[part].item(0), error)

    def _choose(self, agent: BatchedAgent, rows: Array) -> None:
        if agent.batch_player is None:
            self._choose_singly(agent, rows)
        elif error := self._try(agent, rows):
            # A batch player has no memory, so asking again shows which positions it fails in.
            self._choose_singly(agent, rows)
            if self.playing[rows].all():
                self._blame(rows.item(0), self.step.seat.item(rows[0]), error)

    def _choose_singly(self, agent: BatchedAgent, rows: Array) -> None:
        for row in rows[:, np.newaxis]:
            if error := self._try(agent, row):
                self._blame(row.item(), self.step.seat[row].item(), error)

    def _try(self, agent: BatchedAgent, rows: Array) -> BaseException | None:
        try:
            self.moves.openings[rows], self.moves.tables[rows] = agent.moves(rows)
        except (Exception, SystemExit) as error:
            return error
        return None

    def _settle(self, ended: Array) -> None:
        self.playing[ended] = False
        scores = self.batch.core.states["scores"][ended, : self.sides]
        level = (scores == scores.max(axis=1, keepdims=True)).sum(axis=1) > 1
        self.winners[ended] = np.where(level | self.step.truncated[ended], NOBODY, scores.argmax(1))
        for row in ended[self.batch.core.ledgers["forfeiter"][ended] != NOBODY].tolist():
            move = decode_move(self.moves.openings.item(row), self.moves.tables.item(row))
            self._blame(row, self.step.seat.item(row), refusal(self.batch.game(row), move))

    def _blame(self, row: int, seat: int, error: BaseException) -> None:
        """Stop the tournament, or end this match as a loss for the agent in `seat`."""
        a_side = self.a_sides[row]
        who = _A if seat % self.sides == a_side else _B
        if who not in self.faults:
            game = self.batch.game(row)
            self.faults[who] = Fault(
                agent=(self.unit.a, self.unit.b)[who].label,
                cause=str(error) if isinstance(error, IllegalMoveError) else one_line(error),
                deal_seed=game.seed,
                seat=seat,
                agent_seed=self.agent_seeds.item(row, seat),
                record=game.record(),
                traceback="".join(traceback.format_exception(error)) if error.__traceback__ else "",
            )
        if self.unit.conditions.on_error == "stop":
            raise AgentError(self.faults[who]) from error
        self.playing[row], self.forfeited[row] = False, True
        self.winners[row] = a_side if who == _B else (a_side + 1) % self.sides

    def outcome(self) -> UnitResult:
        core = self.batch.core
        tallies = count_by_agent(core, self.sides, self.a_sides)
        for tally, timings in zip(tallies, self.timings, strict=True):
            # An agent's first call may load or compile code.
            tally["timed_moves"] = sum(moves for moves, _ in timings[1:])
            tally["seconds"] = sum(seconds for _, seconds in timings[1:])
        rows = range(len(self.batch) if self.unit.keep_records else 0)
        return UnitResult(
            count_by_deal(core, self.sides, self.a_sides, self.winners, self.forfeited),
            tallies,
            list(self.faults.values()),
            [self.batch.game(row).record() for row in rows],
            digest_by_deal(core, self.sides),
        )

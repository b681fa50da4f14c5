"""The arena's unit of work: one pairing plays some shuffles, each from every side."""

import traceback
from collections import deque
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from casino_agents.arena.asking import Asker, Call, MoveTimeoutError, open_asker
from casino_agents.arena.conditions import Conditions
from casino_agents.arena.entrants import Entrant
from casino_agents.arena.faults import AgentError, Fault
from casino_agents.arena.tally import (
    ByShuffle,
    Tally,
    count_by_agent,
    count_by_shuffle,
    digest_by_shuffle,
)
from casino_agents.common.plugins import one_line
from casino_agents.players.composite import leaves_of
from casino_agents.players.contracts import Moves, moves_in_batches
from casino_agents.players.text.agent import replies_of
from casino_agents.rollouts.batched_agent import AllAtOnce, BatchedAgent, seated
from casino_env import BatchEnv, IllegalMoveError
from casino_env.lowlevel import NOBODY, Array, decode_move, refusal

_A, _B = range(2)


class Unit(NamedTuple):
    conditions: Conditions
    a: Entrant
    b: Entrant
    shuffles: range
    keep_records: bool = False


class UnitResult(NamedTuple):
    by_shuffle: ByShuffle
    tallies: tuple[Tally, Tally]
    faults: list[Fault]
    """The first of each agent."""
    records: list[str]
    """If asked for: by shuffle, and then by the side of `a`."""
    digests: Sequence[int] = ()
    """Of each shuffle's moves. A log of version 1 has none."""
    exceeded: float | None = None
    """The time limit, if a move took longer."""


def play_unit(unit: Unit) -> UnitResult:
    """The outcome depends on the unit alone, apart from the times in its tallies."""
    (outcome,) = play_units([unit])
    return outcome


def play_units(units: Sequence[Unit]) -> Generator[UnitResult]:
    """In order. They share their conditions, and one begins while others wait for slow agents."""
    if not units:
        return
    waiting, begun, conditions = deque(units), deque[_Matches](), units[0].conditions
    with open_asker(conditions.concurrency, conditions.move_timeout) as asker:
        while waiting or begun:
            for matches in begun:
                matches.advance()
            if begun and not begun[0].playing.any():
                yield begun.popleft().outcome()
            elif waiting and asker.has_room:
                begun.append(_Matches(waiting.popleft(), asker))
            else:
                asker.wait()


class _Matches:
    """A batch in which row r is a match with `a` on side r % sides, and `b` on all the others."""

    def __init__(self, unit: Unit, asker: Asker) -> None:
        self.unit, self.asker, conditions = unit, asker, unit.conditions
        self.sides = conditions.sides
        seeds = conditions.shuffle_seeds(unit.shuffles).repeat(self.sides)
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
        self.agent_seeds = conditions.agent_seeds(unit.shuffles)
        self.agents = [seated(entrant.agent, self.batch) for entrant in (unit.a, unit.b)]
        self.moves = Moves.blank(len(seeds))
        self.playing = np.ones(len(seeds), np.bool_)
        self.asked, self.answered = np.zeros((2, len(seeds)), np.bool_)
        self.calls: list[tuple[int, Array, Call]] = []
        self.moves_made = np.zeros(len(seeds), np.int64)
        self.winners = np.full(len(seeds), NOBODY)
        self.forfeited = np.zeros(len(seeds), np.bool_)
        self.faults: dict[int, tuple[tuple[int, int], Fault]] = {}
        self.exceeded: float | None = None
        self.timings: list[list[tuple[int, float]]] = [[], []]
        self._sit_down()

    def advance(self) -> None:
        """Play on, until every match has ended or waits for a call or for room to make one."""
        side_of = np.arange(self.unit.conditions.players) % self.sides
        while self.playing.any():
            a_to_move = side_of[self.step.seat] == self.a_sides
            for who, to_move in ((_A, a_to_move), (_B, ~a_to_move)):
                if len(rows := np.flatnonzero(self.playing & to_move & ~self.asked)):
                    for agent, own in self.agents[who].deciders(rows):
                        self._ask(who, agent, own)
            self.calls = [waiting for waiting in self.calls if not self._take(*waiting)]
            if not self.answered.any():
                return
            openings, tables = self.moves
            self.batch.step(
                openings, tables=tables, active=self.answered, out=self.step, observe=False
            )
            self.moves_made += self.answered
            self.asked &= ~self.answered
            self.answered[:] = False
            if len(ended := np.flatnonzero(self.step.terminated | self.step.truncated)):
                self._settle(ended)

    def _sit_down(self) -> None:
        rows, seats = np.indices(self.agent_seeds.shape).reshape(2, -1)
        is_a = seats % self.sides == self.a_sides[rows]
        seeds, side_seeds = (
            self.agent_seeds[rows, seats],
            self.agent_seeds[rows, seats % self.sides],
        )
        entrants = self.unit.a, self.unit.b
        for entrant, agent, own in zip(entrants, self.agents, (is_a, ~is_a), strict=True):
            places, at_once = np.flatnonzero(own), map(moves_in_batches, leaves_of(entrant.agent))
            for part in [places] if all(at_once) else places[:, np.newaxis]:
                try:
                    agent.sit(rows[part], seats[part], seeds[part], side_seeds[part])
                except (Exception, SystemExit) as error:
                    self._blame(rows[part].item(0), seats[part].item(0), error)

    def _ask(self, who: int, agent: BatchedAgent, rows: Array) -> None:
        if isinstance(agent, AllAtOnce):
            self._ask_at_once(who, agent, rows)
            return
        for row in rows[:, np.newaxis]:
            if self.asker.has_room:
                self.asked[row] = True
                if not self._take(who, row, call := self.asker.start(agent.question(row))):
                    self.calls.append((who, row, call))

    def _ask_at_once(self, who: int, agent: AllAtOnce, rows: Array) -> None:
        call = self.asker.ask(agent.question(rows), len(rows))
        if call.error and not isinstance(call.error, MoveTimeoutError):
            # It has no memory, so asking again shows which positions it fails in.
            for row in rows[:, np.newaxis]:
                self._take(who, row, self.asker.ask(agent.question(row), 1))
            if self.playing[rows].all():
                self._blame(rows.item(0), self.step.seat.item(rows[0]), call.error)
        else:
            self._take(who, rows, call)

    def _take(self, who: int, rows: Array, call: Call) -> bool:
        """Book what came of the call, and return True, if it has ended."""
        if not self.asker.collect(call):
            return False
        if isinstance(call.error, MoveTimeoutError):
            self.exceeded = self.unit.conditions.move_timeout
        if call.error:
            for row in rows.tolist():
                self._blame(row, self.step.seat.item(row), call.error)
        else:
            self.moves.openings[rows], self.moves.tables[rows] = call.moves
            self.answered[rows] = True
        self.timings[who].append((len(rows), call.seconds))
        return True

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
        order = self.moves_made.item(row), row  # of play, and not of the answers' arrival
        if who not in self.faults or order < self.faults[who][0]:
            self.faults[who] = order, self._fault(who, row, seat, error)
        if self.unit.conditions.on_error == "stop":
            raise AgentError(self.faults[who][1]) from error
        self.playing[row], self.answered[row], self.forfeited[row] = False, False, True
        self.winners[row] = a_side if who == _B else (a_side + 1) % self.sides

    def _fault(self, who: int, row: int, seat: int, error: BaseException) -> Fault:
        game = self.batch.game(row)
        return Fault(
            agent=(self.unit.a, self.unit.b)[who].label,
            cause=str(error) if isinstance(error, IllegalMoveError) else one_line(error),
            deal_seed=game.seed,
            seat=seat,
            agent_seed=self.agent_seeds.item(row, seat),
            record=game.record(),
            traceback="".join(traceback.format_exception(error)) if error.__traceback__ else "",
        )

    def outcome(self) -> UnitResult:
        core = self.batch.core
        tallies = count_by_agent(core, self.sides, self.a_sides)
        for tally, agent, timings in zip(tallies, self.agents, self.timings, strict=True):
            tally.update(replies_of(agent.copies()))
            # An agent's first call may load or compile code.
            tally["timed_moves"] = sum(moves for moves, _ in timings[1:])
            tally["seconds"] = sum(seconds for _, seconds in timings[1:])
        rows = range(len(self.batch) if self.unit.keep_records else 0)
        return UnitResult(
            count_by_shuffle(core, self.sides, self.a_sides, self.winners, self.forfeited),
            tallies,
            [fault for _, fault in sorted(self.faults.values())],
            [self.batch.game(row).record() for row in rows],
            digest_by_shuffle(core, self.sides),
            self.exceeded,
        )

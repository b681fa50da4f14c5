"""The arena's unit of work: one pairing plays some shuffles, each from every side.

`play_unit` seats the two agents in one `BatchEnv`, asks them for moves until every match has ended,
and counts the results from the games' journals. An agent's error is kept as a `Fault`.
"""

import hashlib
import traceback
import zlib
from collections import deque
from collections.abc import Callable, Generator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from casino_agents.arena.calls import Asker, Call, MoveTimeoutError, open_asker
from casino_agents.arena.entrants import Conditions, Entrant, PackedEntrant
from casino_agents.common.tables import printable
from casino_agents.common.user_code import one_line
from casino_agents.players.base import Moves
from casino_agents.players.seating import PlayerSeats, UserPlayer, seat
from casino_agents.players.text import replies_of
from casino_env import BatchEnv, CasinoError, IllegalMoveError
from casino_env.arrays import BoolArray, IntArray
from casino_env.envs.batch_core import BatchCore
from casino_env.files import write_atomically
from casino_env.game.explain import refusal
from casino_env.game.move import decode_move
from casino_env.rules.actions import ACTION_COUNT, FIRST_BUILD, FIRST_CAPTURE
from casino_env.rules.play import SOURCES, winning_sides
from casino_env.rules.state import NOBODY, pick_records

ByShuffle = dict[str, list[int]]
"""For each of `SHUFFLE_COUNTS`, its sum over the matches of each shuffle."""
Tally = dict[str, float]
"""One agent's totals by name, such as its captures, builds and points of each kind."""
SHUFFLE_COUNTS = ("wins", "losses", "forfeits", "rounds", "lead", "dealer_lead")
"""What is counted for each shuffle, as agent `a` sees it. A lead is summed over the other sides,
to keep it a whole number."""
_SEATS_OF_EVEN_SIDE = 0b0101  # a bit for each of the partners in seats 0 and 2
_A, _B = range(2)


class Fault(NamedTuple):
    """An agent's error or illegal move, with all that it takes to repeat it."""

    agent: str
    cause: str
    deal_seed: int
    """The `Game` seed of its shuffle."""
    seat: int
    agent_seed: int
    """What the agent's `reset` was given for this match."""
    record: str
    """The match up to the position in which the agent failed."""
    traceback: str
    """Python's traceback, which is empty for an illegal move."""

    def __str__(self) -> str:
        return printable(
            f"agent {self.agent!r} failed in seat {self.seat} of the shuffle with seed "
            f"{self.deal_seed}, after reset({self.agent_seed}): {self.cause}"
        )

    def save(self, folder: Path) -> str:
        """Write the record in `folder`, with the traceback in comments, and say where it is."""
        notes = [str(self), *self.traceback.splitlines()]
        content = self.record + "".join(f"# {printable(line)}\n" for line in notes)
        path = folder / f"casino-fault-{hashlib.sha256(content.encode()).hexdigest()[:8]}.txt"
        try:
            if not path.exists():  # one of this name has the same match, and perhaps notes
                write_atomically(path, content)
        except (CasinoError, OSError) as error:  # the fault itself must still be told
            return str(error)
        return f"the match so far is in {str(path)!r}"


class AgentError(CasinoError):
    """An agent's fault stopped a tournament. The attribute `fault` has the details."""

    def __init__(self, fault: Fault, advice: str = "") -> None:
        super().__init__(fault, advice)
        self.fault, self._advice = fault, advice

    def __str__(self) -> str:
        return f"{self.fault}; {self._advice}" if self._advice else str(self.fault)


class Unit(NamedTuple):
    """Some shuffles for one pairing, which one process plays and a folder stores together."""

    conditions: Conditions
    a: Entrant | PackedEntrant
    b: Entrant | PackedEntrant
    shuffles: range
    keep_records: bool = False
    measure: "Measure | None" = None


Measure = Callable[[Unit, BatchCore], list[list[float]]]
"""Gives some more figures for each shuffle of a unit, from its finished matches. It runs in the
process that played them, and a folder stores the figures with the unit."""


class UnitResult(NamedTuple):
    """What came of a unit's matches."""

    by_shuffle: ByShuffle
    tallies: tuple[Tally, Tally]
    faults: list[Fault]
    """The first fault of each agent."""
    records: list[str]
    """The record of each match if they were asked for, by shuffle and then by the side of `a`."""
    digests: Sequence[int] = ()
    """A digest of the moves of each shuffle. A log of version 1 has none."""
    exceeded: float | None = None
    """The time limit, if a move took longer."""
    measured: Sequence[Sequence[float]] = ()
    """What the unit's `measure` gave for each shuffle, if it had one."""


def play_unit(unit: Unit) -> UnitResult:
    """Play a unit. The result depends on the unit alone, apart from the times in its tallies."""
    (outcome,) = play_units([unit])
    return outcome


def play_units(units: Sequence[Unit]) -> Generator[UnitResult]:
    """Play units that share their conditions, and yield their results in order.

    A unit begins while earlier ones wait for slow agents, if the concurrency leaves room.
    """
    if not units:
        return
    waiting, begun = deque(units), deque[_Matches]()
    conditions = units[0].conditions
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
    """The matches of one unit, in a batch. In row r, agent `a` has side r % sides.

    Agent `b` has all the other sides.
    """

    def __init__(self, unit: Unit, asker: Asker) -> None:
        self.unit, self.asker = unit, asker
        conditions = unit.conditions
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
        self.agents = [
            seat(entrant.agent, entrant.label, self.batch) for entrant in (unit.a, unit.b)
        ]
        self.moves = Moves.blank(len(seeds))
        self.playing = np.ones(len(seeds), np.bool_)
        self.asked = np.zeros(len(seeds), np.bool_)  # a call for its next move is under way
        self.answered = np.zeros(len(seeds), np.bool_)  # its next move is in `moves`
        self.calls: list[tuple[int, IntArray, Call]] = []  # under way: (_A or _B, rows, call)
        self.moves_made = np.zeros(len(seeds), np.int64)
        self.winners = np.full(len(seeds), NOBODY)
        self.forfeited = np.zeros(len(seeds), np.bool_)
        # For `_A` and `_B`, its earliest fault, after the (moves made, row) that ranks it.
        self.faults: dict[int, tuple[tuple[int, int], Fault]] = {}
        self.exceeded: float | None = None
        self.timings: list[list[tuple[int, float]]] = [[], []]  # each call's (moves, seconds)
        self._seat_agents()

    def advance(self) -> None:
        """Play on, until every match has ended or waits for a call or for room to make one."""
        side_of = np.arange(self.unit.conditions.players) % self.sides
        while self.playing.any():
            a_to_move = side_of[self.step.seat] == self.a_sides
            for who, to_move in ((_A, a_to_move), (_B, ~a_to_move)):
                if len(rows := np.flatnonzero(self.playing & to_move & ~self.asked)):
                    for agent, own in self.agents[who].by_player(rows):
                        self._ask(who, agent, own)
            self.calls = [waiting for waiting in self.calls if not self._collect(*waiting)]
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

    def _seat_agents(self) -> None:
        """Seat and seed both agents. An error there counts against that agent's match."""
        rows, seats = np.indices(self.agent_seeds.shape).reshape(2, -1)
        is_a = seats % self.sides == self.a_sides[rows]
        seeds = self.agent_seeds[rows, seats]
        side_seeds = self.agent_seeds[rows, seats % self.sides]
        for agent, own in zip(self.agents, (is_a, ~is_a), strict=True):
            places = np.flatnonzero(own)
            # A user's agent starts one seat at a time, so that an error names the right match.
            is_batched = all(player.is_batched for player in agent.players())
            for part in [places] if is_batched else places[:, np.newaxis]:
                try:
                    agent.start_episodes(rows[part], seats[part], seeds[part], side_seeds[part])
                except (Exception, SystemExit) as error:
                    self._blame(rows[part].item(0), seats[part].item(0), error)

    def _ask(self, who: int, agent: PlayerSeats, rows: IntArray) -> None:
        """Ask one player for its moves: in one call if it is batched, or else a call a game."""
        if agent.player.is_batched:
            self._ask_batched(who, agent, rows)
            return
        for row in rows[:, np.newaxis]:
            if self.asker.has_room:
                self.asked[row] = True
                call = self.asker.start(partial(agent.moves, row))
                if not self._collect(who, row, call):
                    self.calls.append((who, row, call))

    def _ask_batched(self, who: int, agent: PlayerSeats, rows: IntArray) -> None:
        call = self.asker.ask(partial(agent.moves, rows), len(rows))
        if call.error and not isinstance(call.error, MoveTimeoutError):
            # A batched player has no memory, so asking again shows which positions it fails in.
            for row in rows[:, np.newaxis]:
                self._collect(who, row, self.asker.ask(partial(agent.moves, row), 1))
            if self.playing[rows].all():
                self._blame(rows.item(0), self.step.seat.item(rows[0]), call.error)
        else:
            self._collect(who, rows, call)

    def _collect(self, who: int, rows: IntArray, call: Call) -> bool:
        """If the call has ended, record its moves or its error, and return True."""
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

    def _settle(self, ended: IntArray) -> None:
        """Record who won the matches that have just ended, and blame any illegal move."""
        self.playing[ended] = False
        self.winners[ended] = winning_sides(pick_records(self.batch.core.states, ended))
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
        """Return the unit's result, once no match is being played."""
        core = self.batch.core
        tallies = _count_by_agent(core, self.sides, self.a_sides)
        for tally, agent, timings in zip(tallies, self.agents, self.timings, strict=True):
            wrapped = [one for one in agent.players() if isinstance(one, UserPlayer)]
            tally.update(replies_of([copy for one in wrapped for copy in one.copies.values()]))
            # An agent's first call may load or compile code.
            tally["timed_moves"] = sum(moves for moves, _ in timings[1:])
            tally["seconds"] = sum(seconds for _, seconds in timings[1:])
        rows = range(len(self.batch) if self.unit.keep_records else 0)
        return UnitResult(
            _count_by_shuffle(core, self.sides, self.a_sides, self.winners, self.forfeited),
            tallies,
            [fault for _, fault in sorted(self.faults.values())],
            [self.batch.game(row).record() for row in rows],
            _digest_by_shuffle(core, self.sides),
            self.exceeded,
            self.unit.measure(self.unit, core) if self.unit.measure else (),
        )


def _count_by_shuffle(
    core: BatchCore, sides: int, a_sides: IntArray, winners: IntArray, forfeited: BoolArray
) -> ByShuffle:
    """Return the counts of `SHUFFLE_COUNTS` for finished matches.

    Args:
        core: The games, in which the matches of one shuffle lie next to each other.
        sides: How many sides play.
        a_sides: [matches], the side of agent `a`.
        winners: [matches], the winning side, or `NOBODY`.
        forfeited: [matches], whether a fault ended the match.
    """
    matches = np.arange(len(a_sides))
    points = core.journals["points"][:, :, :sides].sum(axis=3)
    leads = points * sides - points.sum(axis=2, keepdims=True)
    dealers = core.journals["dealer"][:, :, np.newaxis] % sides
    counts = (
        winners == a_sides,
        (winners != a_sides) & (winners >= 0),
        forfeited,
        core.states["rounds_played"],
        leads[matches, :, a_sides].sum(axis=1),
        np.take_along_axis(leads, dealers, axis=2).sum(axis=(1, 2)),
    )
    return {
        name: count.reshape(-1, sides).sum(axis=1).tolist()
        for name, count in zip(SHUFFLE_COUNTS, counts, strict=True)
    }


def _digest_by_shuffle(core: BatchCore, sides: int) -> list[int]:
    """Return a number for each shuffle, which any other move in its matches would change."""
    entries = core.journals["moves"]
    rounds = core.states["page"].reshape(-1, sides).max(axis=1) + 1
    moves = (entries["table"] * ACTION_COUNT + entries["opening"]).astype("<i8")
    by_shuffle = moves.reshape(len(rounds), sides, *moves.shape[1:])
    return [
        zlib.crc32(own[:, :used].tobytes()) for own, used in zip(by_shuffle, rounds, strict=True)
    ]


def _count_by_agent(core: BatchCore, sides: int, a_sides: IntArray) -> tuple[Tally, Tally]:
    """Return the totals of `a` and of `b`. A round counts once for each side that an agent has."""
    entries = core.journals["moves"]
    # A round that a forfeit cut short is not counted, and so neither are its moves.
    finished = (np.arange(entries.shape[1]) < core.states["rounds_played"][:, None])[..., None]
    openings, robbed = entries["opening"] * finished, entries["robbed"] * finished
    movers = entries["seat"] % sides
    partnerships = core.states["players"][0] > sides
    points = core.journals["points"].sum(axis=1)
    habits = {
        "captures": (openings >= FIRST_CAPTURE) & (openings < FIRST_BUILD),
        "builds": openings >= FIRST_BUILD,
    }
    counts = []
    for side in range(sides):
        seats = (_SEATS_OF_EVEN_SIDE if partnerships else 1) << side
        own = movers == side
        moves = {name: habit & own for name, habit in habits.items()}
        moves["steals"] = own & (robbed & ~seats != 0)
        moves["robbed"] = ~own & (robbed & seats != 0)
        counts.append(
            {name: np.count_nonzero(found, axis=(1, 2)) for name, found in moves.items()}
            | dict(zip(SOURCES, points[:, side].T, strict=True))
            | {"rounds": core.states["rounds_played"]}
        )
    is_a = np.arange(sides)[:, np.newaxis] == a_sides
    a: Tally = {}
    b: Tally = {}
    for name in counts[0]:
        by_side = np.array([count[name] for count in counts])
        a[name], b[name] = int(by_side[is_a].sum()), int(by_side[~is_a].sum())
    return a, b

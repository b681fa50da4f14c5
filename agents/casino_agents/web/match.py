"""A match between a person and agents, and the file that keeps its record.

`Match` owns the `Game`, and until it ends gives out only the person's `View`. The record is saved
after every move, and never in place of a file that something else has written.
"""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from casino_agents.common.process import print_warning
from casino_agents.common.tables import printable
from casino_agents.common.user_code import one_line
from casino_agents.players.base import Agent, require_can_play, share_member_with_partner
from casino_agents.players.learned import other_games_learned
from casino_agents.players.spec import AgentSpec, Entry, require_partnerships
from casino_agents.reviews.report import Review
from casino_agents.training.run import RUNS
from casino_env import CasinoError, Game, IllegalMoveError, Move, View
from casino_env.errors import require_integer
from casino_env.files import FilePath, as_path, write_text
from casino_env.game.move import as_move
from casino_env.game.situation import Situation
from casino_env.rules.options import headline


class AgentFailedError(CasinoError):
    """An agent raised an error or chose an illegal move.

    The message may name the agent's cards, so it is not for the browser.
    """


class Match:
    """A person's match. Until it ends, all that a page shows of it comes from the person's `view`.

    Args:
        game: The game, which the match takes over and plays.
        seat: The person's seat.
        opponent: The agent for every other seat.
        coach: The agent that gives hints.
        partner: Under partnerships, an agent for the seat opposite, in place of `opponent`.

    Attributes:
        warnings: Sentences that say if an agent's network learned another game.
        hints_played: The numbers, from 1, of the moves on which the person followed a hint.
        record: The file that the match is saved in, after `start_record`.
    """

    def __init__(
        self,
        game: Game,
        seat: int,
        opponent: AgentSpec,
        coach: AgentSpec,
        partner: AgentSpec | None = None,
    ) -> None:
        self._game = game
        self.seat = require_integer("seat", seat, 0, game.players - 1)
        self.partner_seat = (self.seat + 2) % game.players
        self.opponent = opponent
        self.coach = coach
        self.partner = (partner or opponent) if game.rules.partnerships else None
        self.hints_played: set[int] = set()
        self.record: RecordFile | None = None
        self._hint: Move | None = None

        self._agents = agents_for(opponent, game, game.players, game.seed)
        if partner is not None:
            require_partnerships(game.rules)
        if self.partner and self.partner != opponent:
            partners = agents_for(self.partner, game, game.players, game.seed)
            self._agents[self.partner_seat] = partners[self.partner_seat]
        (self._coach,) = agents_for(coach, game, 1, game.seed)

        rival = self._agents[(self.seat + 1) % game.players]
        self.warnings = other_game_warnings(rival, f"Your opponent {opponent.label}", game)
        if self.partner:
            ally = self._agents[self.partner_seat]
            self.warnings += other_game_warnings(ally, f"Your partner {self.partner.label}", game)
        self.warnings += other_game_warnings(self._coach, f"The coach {coach.label}", game)

    @property
    def view(self) -> View:
        """The game as the person sees it now."""
        return self._game.view(self.seat)

    @property
    def agent_to_move(self) -> bool:
        """Whether the game waits for an agent, and not for the person."""
        return not self._game.over and self._game.turn != self.seat

    def ended_game(self) -> Game:
        """Return a copy of the game with all its cards, or refuse while they are a secret."""
        if not self._game.over:
            raise CasinoError("the match is still in play")
        return self._game.copy()

    def require_turn(self) -> None:
        """Refuse unless it is the person's turn. The engine's refusal would show another hand."""
        if self._game.over:
            raise IllegalMoveError("the game is over")
        if self.agent_to_move:
            raise IllegalMoveError("it is not your turn")

    def play(self, move: Move) -> None:
        """Make the person's move, or raise an `IllegalMoveError` that says why not."""
        self.require_turn()
        self._make(move)

    def advance(self) -> None:
        """Let an agent make one move, if it is an agent's turn."""
        if self.agent_to_move:
            seat = self._game.turn
            spec = self.partner if self.partner and seat == self.partner_seat else self.opponent
            self._make(checked_choice(self._agents[seat], spec.label, self._game))

    def hint(self) -> Move:
        """Return the coach's move, which stays the same until a move is made."""
        self.require_turn()
        self._hint = self._hint or checked_choice(self._coach, self.coach.label, self._game)
        return self._hint

    def start_record(self, names: "RecordNames") -> None:
        """Keep the record in a new file from now on."""
        self.record = RecordFile(self._game, names)

    def _make(self, move: Move) -> None:
        """Make any seat's move, note whether it followed a hint, and save the record."""
        self._game.play(move)
        if move == self._hint:
            self.hints_played.add(len(self._game.history))
        self._hint = None
        if self.record:
            self.record.save()


# The agents at the table


def agents_for(entry: Entry, game: Game, count: int, seed: int) -> list[Agent]:
    """Build an agent for each of the first `count` seats, and check that they can play the game.

    Their seeds are hashed from `seed`, since the deck's own would tell them the cards.
    """
    seeds = np.random.SeedSequence(seed).generate_state(count).tolist()
    agents = list(map(AgentSpec.parse(entry).build, seeds))
    if game.rules.partnerships:
        for agent, partners_seed in zip(agents[2:], seeds, strict=False):
            share_member_with_partner(agent, partners_seed)
    require_can_play(agents[0], game.rules, game.players)
    return agents


def checked_choice(agent: Agent, label: str, game: Game) -> Move:
    """Return an agent's legal move for the seat to move, or raise an `AgentFailedError`."""
    try:
        move = as_move(agent.choose(game.view(game.turn)))
        game.copy().play(move)
    except (Exception, SystemExit) as error:
        cause = f"the agent {label!r} failed in seat {game.turn}: {one_line(error)}"
        raise AgentFailedError(printable(cause)) from error
    return move


def other_game_warnings(agent: Agent, called: str, game: Situation) -> list[str]:
    """Return a sentence for each game that the agent's networks learned in place of this one.

    Args:
        agent: Any agent. One without a network gets no warning.
        called: The subject of the sentences, such as "The coach runs/a".
        game: Only its rules and its number of players matter.
    """
    # An agent picks its network by the mover's view, and `game` may be over or another's view.
    opening = Game(game.rules, game.players, seed=0)
    return [
        f"{printable(called)} has a network that learned another game: "
        f"{headline(rules)}, for {players} players. It may be weaker here."
        for rules, players in other_games_learned(agent, opening.view(opening.turn))
    ]


def judges_warnings(review: Review) -> list[str]:
    """Return a sentence if the network of a review's judge learned another game."""
    judge = review.settings["judge"]
    learned = review.other_games.get(judge)
    return [printable(f"The judge {judge} learned another game: {learned}.")] if learned else []


# The record's file


class RecordFile:
    """A new file that keeps the record of one game, as the game goes on.

    Attributes:
        path: The file that the record is saved in.
        failure: Why the last save failed, or None if it succeeded.
        moved_from: The file that the record was in until something else changed that file.
    """

    def __init__(self, game: Game, names: "RecordNames") -> None:
        self._game = game
        self._names = names
        self.failure: str | None = None
        self.moved_from: Path | None = None
        self.path = names.new_file()
        self._written = ""
        try:
            self._write()
        except CasinoError:
            self.path.unlink(missing_ok=True)
            raise

    @property
    def text(self) -> str:
        """The record as it should be in the file. It names the hidden cards."""
        return self._game.record()

    def save(self) -> None:
        """Bring the file up to date. A failure is noted and printed once, so that play goes on."""
        try:
            self._write()
        except CasinoError as error:
            if str(error) != self.failure:
                print_warning(str(error))
            self.failure = str(error)
        else:
            self.failure = None

    def _write(self) -> None:
        """Write the record, under a new name if something else has changed its file."""
        record = self.text
        if not self._file_is_unchanged():
            if self._file_reads_as(record):  # as when the user has only added comments
                return
            if os.path.lexists(self.path):
                self.moved_from, self.path = self.path, self._names.new_file()
                self._written = ""
                print_warning(
                    f"something else changed {str(self.moved_from)!r}, so it is left as it is, "
                    f"and the record goes on in {str(self.path)!r}"
                )
        elif record == self._written:
            return
        write_text(self.path, record, "record")
        self._written = record

    def _file_is_unchanged(self) -> bool:
        with suppress(OSError):
            return self.path.is_file() and self.path.read_bytes() == self._written.encode()
        return False

    def _file_reads_as(self, record: str) -> bool:
        """Return whether the file reads as this record, however it is spelled."""
        with suppress(OSError, CasinoError):
            return self.path.is_file() and Game.load(self.path).record() == record
        return False


class RecordNames:
    """The file names for one command's records, each of which is handed out once.

    Args:
        out: The first name, such as `a.txt`, which `a-2.txt` and so on follow. With None, the
            names are `runs/play-1.txt` and so on.
    """

    def __init__(self, out: FilePath | None) -> None:
        if out is not None and os.path.basename(out) in ("", "."):  # noqa: PTH119 (Path drops "/")
            raise CasinoError(f"the record needs a file's name, and {str(out)!r} has none")
        self._out = None if out is None else as_path(out, "record")
        self._number = 1

    def new_file(self) -> Path:
        """Create an empty file under the next name that is free, and return its path."""
        while not _create(path := self._next_name()):
            if path == self._out:
                raise CasinoError(f"{str(path)!r} exists already; name a new file for the record")
            self._number += 1
        self._number += 1
        return path

    def _next_name(self) -> Path:
        if self._out is None:
            return RUNS / f"play-{self._number}.txt"
        if self._number == 1:
            return self._out
        return self._out.with_stem(f"{self._out.stem}-{self._number}")


def _create(path: Path) -> bool:
    """Create an empty file, or return False if the name is taken."""
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        path.touch(exist_ok=False)
    except OSError as error:
        if isinstance(error, FileExistsError) and path.parent.is_dir():
            return False
        raise CasinoError(f"can't write the record {str(path)!r}: {error.strerror}") from None
    return True

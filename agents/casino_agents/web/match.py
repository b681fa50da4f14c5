"""A match between a person and agents, which keeps its record up to date."""

import os
import sys
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import numpy as np

from casino_agents.common.plugins import one_line
from casino_agents.common.table import printable
from casino_agents.players.contracts import Agent, require_can_play
from casino_agents.players.registry import make_agent
from casino_agents.players.team import require_partnerships
from casino_agents.training.run import RUNS
from casino_env import CasinoError, Game, IllegalMoveError, Move, View
from casino_env.lowlevel import FilePath, as_move, as_path, require_integer


class AgentFailedError(CasinoError):
    """The message may name the agent's cards, so it is not for the browser."""


def agents_for(name: str, game: Game, count: int, seed: int) -> list[Agent]:
    """Their seeds are hashed, since the deck's would tell them the cards."""
    seeds = np.random.SeedSequence(seed).generate_state(count).tolist()
    agents = [make_agent(name, own_seed) for own_seed in seeds]
    require_can_play(agents[0], game.rules, game.players)
    return agents


def checked_choice(agent: Agent, name: str, game: Game) -> Move:
    """The legal move that `agent` chooses for the seat to move."""
    try:
        move = as_move(agent.choose(game.view(game.turn)))
        game.copy().play(move)
    except (Exception, SystemExit) as error:
        cause = f"the agent {name!r} failed in seat {game.turn}: {one_line(error)}"
        raise AgentFailedError(printable(cause)) from error
    return move


class Match:
    """Until it ends, all that it hands out comes from the person's `view`."""

    def __init__(
        self, game: Game, seat: int, opponent: str, coach: str, partner: str | None = None
    ) -> None:
        self.seat = require_integer("seat", seat, 0, game.players - 1)
        self.opponent, self._coach_name, self._game = opponent, coach, game
        self._agents = agents_for(opponent, game, game.players, game.seed)
        self._names = [opponent] * game.players
        if partner is not None:
            require_partnerships(game.rules)
        self.partner = (partner or opponent) if game.rules.partnerships else None
        self.partner_seat = (self.seat + 2) % game.players
        if self.partner and self.partner != opponent:
            own = agents_for(self.partner, game, game.players, game.seed)[self.partner_seat]
            self._agents[self.partner_seat], self._names[self.partner_seat] = own, self.partner
        self._coach = agents_for(coach, game, 1, game.seed)[0]
        self._hint: Move | None = None
        self.record: Path | None = None
        self._warned = False

    @property
    def view(self) -> View:
        return self._game.view(self.seat)

    @property
    def agent_to_move(self) -> bool:
        return not self._game.over and self._game.turn != self.seat

    def ended_game(self) -> Game:
        """With all its cards, which are a secret until then."""
        if not self._game.over:
            raise CasinoError("the match is still in play")
        return self._game.copy()

    def require_turn(self) -> None:
        """Out of turn, the engine's reasons would tell of another seat's hand."""
        if self._game.over or self.agent_to_move:
            raise IllegalMoveError("the game is over" if self._game.over else "it is not your turn")

    def play(self, move: Move) -> None:
        self.require_turn()
        self._make(move)

    def advance(self) -> None:
        """Let an agent make one move, if it is an agent's turn."""
        if self.agent_to_move:
            seat = self._game.turn
            self._make(checked_choice(self._agents[seat], self._names[seat], self._game))

    def hint(self) -> Move:
        self.require_turn()
        self._hint = self._hint or checked_choice(self._coach, self._coach_name, self._game)
        return self._hint

    def _make(self, move: Move) -> None:
        self._game.play(move)
        self._hint = None
        if self.record is None:
            return
        try:
            self._game.save(self.record)
        except CasinoError as error:  # play goes on, and every move tries again
            if not self._warned:
                print(f"casino: warning: {error}", file=sys.stderr)
            self._warned = True

    def start_record(self, out: FilePath | None, number: int = 1) -> Path:
        """Keep the record in a new file. `number` counts the matches that were given this `out`."""
        for path in _record_names(out, number):
            try:
                if not path.parent.exists():
                    path.parent.mkdir(parents=True)
                path.touch(exist_ok=False)
            except OSError as error:
                if isinstance(error, FileExistsError) and path.parent.is_dir():
                    continue
                cause = f"can't write the record {str(path)!r}: {error.strerror}"
                raise CasinoError(cause) from None
            self.record = path
            self._game.save(path)
            return path
        raise CasinoError(f"{str(out)!r} exists already; name a new file for the record")

    def close(self) -> None:
        """Save once more. A record that can't be saved is printed, so that it isn't lost."""
        try:
            if self.record is not None:
                self._game.save(self.record)
        except CasinoError:
            print(self._game.record())
            raise


def _record_names(out: FilePath | None, number: int) -> Iterable[Path]:
    """The first that is free is used."""
    if out is None:
        return (RUNS / f"play-{later}.txt" for later in count(1))
    if os.path.basename(out) in ("", "."):  # noqa: PTH119 (Path drops a "/")
        raise CasinoError(f"the record needs a file's name, and {str(out)!r} has none")
    path = as_path(out, "record")
    numbered = (path.with_stem(f"{path.stem}-{later}") for later in count(number))
    return [path] if number == 1 else numbered

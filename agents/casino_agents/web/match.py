"""A match between a person and agents, which keeps its record up to date."""

import numpy as np

from casino_agents.common.plugins import one_line
from casino_agents.common.table import printable
from casino_agents.players.composite import draw_with_partner
from casino_agents.players.contracts import Agent, require_can_play
from casino_agents.players.registry import make_agent
from casino_agents.players.team import require_partnerships
from casino_agents.web.other_games import other_game_warnings
from casino_agents.web.record_file import RecordFile, RecordNames
from casino_env import CasinoError, Game, IllegalMoveError, Move, View
from casino_env.lowlevel import as_move, require_integer


class AgentFailedError(CasinoError):
    """The message may name the agent's cards, so it is not for the browser."""


def agents_for(name: str, game: Game, count: int, seed: int) -> list[Agent]:
    """Their seeds are hashed, since the deck's would tell them the cards."""
    seeds = np.random.SeedSequence(seed).generate_state(count).tolist()
    agents = [make_agent(name, own_seed) for own_seed in seeds]
    if game.rules.partnerships:
        for agent, partners_seed in zip(agents[2:], seeds, strict=False):
            draw_with_partner(agent, partners_seed)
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
    """A person's match. Until it ends, all that a page shows of it comes from the person's `view`.

    Attributes:
        warnings: Sentences that say if an agent's network learned another game.
        hints_played: The numbers, from 1, of the moves on which the person followed a hint.
        record: The file that the match is saved in, after `start_record`.
    """

    def __init__(
        self, game: Game, seat: int, opponent: str, coach: str, partner: str | None = None
    ) -> None:
        self.seat = require_integer("seat", seat, 0, game.players - 1)
        self.opponent, self.coach, self._game = opponent, coach, game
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
        self.hints_played: set[int] = set()
        self.record: RecordFile | None = None
        cast = {f"Your opponent {opponent}": self._agents[(self.seat + 1) % game.players]}
        if self.partner:
            cast[f"Your partner {self.partner}"] = self._agents[self.partner_seat]
        cast[f"The coach {coach}"] = self._coach
        self.warnings = [
            warning
            for called, agent in cast.items()
            for warning in other_game_warnings(agent, called, game)
        ]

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
        self._hint = self._hint or checked_choice(self._coach, self.coach, self._game)
        return self._hint

    def _make(self, move: Move) -> None:
        self._game.play(move)
        if move == self._hint:
            self.hints_played.add(len(self._game.history))
        self._hint = None
        if self.record:
            self.record.save()

    def start_record(self, names: RecordNames) -> None:
        """Keep the record in a new file from now on."""
        self.record = RecordFile(self._game, names)

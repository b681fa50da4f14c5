"""An agent that fills seats of a `BatchEnv`, for the arena and for training against it."""

import copy

import numpy as np

from casino_agents.players.contracts import Agent, Games, Moves, moves_in_batches, reset_agent
from casino_env import BatchEnv
from casino_env.lowlevel import Array, as_move, encode_move


class BatchedAgent:
    """One agent's seats in the games of a batch, each with randomness of its own.

    A built-in agent moves in all of them at once. Any other is copied for each seat of each game,
    so that a copy sees only one match from one seat at a time.
    """

    def __init__(self, agent: Agent, batch: BatchEnv) -> None:
        self.agent, self._batch = agent, batch
        self.batch_player = agent if moves_in_batches(agent) else None
        self.streams = np.zeros((len(batch), batch.settings.players), np.int64)
        self._copies: dict[tuple[int, int], Agent] = {}

    def sit(self, rows: Array, seats: Array, seeds: Array) -> None:
        """Take `seats[i]` for the episode that begins in game `rows[i]`, seeded by `seeds[i]`."""
        self.streams[rows, seats] = seeds
        if self.batch_player is None:
            for row, seat, seed in zip(rows.tolist(), seats.tolist(), seeds.tolist(), strict=True):
                reset_agent(self._copy_at(row, seat), seed)

    def moves(self, rows: Array) -> Moves:
        """The agent's moves in the games at `rows`, in all of which one of its seats is to move."""
        core = self._batch.core
        seats = core.states["turn"][rows]
        if self.batch_player is not None:
            streams = self.streams[rows, seats]
            games = Games(core.states, core.journals, core.turns)
            moves = self.batch_player.moves(games, rows, streams)
            self.streams[rows, seats] = streams
            return moves
        moves = Moves.blank(len(rows))
        for index, (row, seat) in enumerate(zip(rows.tolist(), seats.tolist(), strict=True)):
            move = self._copy_at(row, seat).choose(self._batch.game(row).view(seat))
            moves.openings[index], moves.tables[index] = encode_move(as_move(move))
        return moves

    def _copy_at(self, row: int, seat: int) -> Agent:
        if (row, seat) not in self._copies:
            self._copies[row, seat] = copy.deepcopy(self.agent)
        return self._copies[row, seat]

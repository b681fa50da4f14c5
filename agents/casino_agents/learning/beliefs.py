"""The examples that a belief network learns from: an agent's games, with the hands that it hid."""

from typing import NamedTuple

import numpy as np

from casino_agents.learning.algorithm import Trainer
from casino_agents.players.base import Agent, Games, require_can_play
from casino_agents.players.learned_belief import require_inference
from casino_agents.players.seating import OpponentEnv
from casino_agents.players.spec import AgentSpec
from casino_env import BatchEnv
from casino_env.arrays import BoolArray, ByteArray
from casino_env.rules.cards import DECK_SIZE
from casino_env.rules.options import undealt_per_round


class HiddenHands(NamedTuple):
    """Decisions in an agent's games, each with the hand that its mover could not see."""

    views: ByteArray
    """[rows, bytes], with the history."""
    held: BoolArray
    """[rows, 52]"""
    moves: int
    """How many moves were played to get them."""


class AgentGames:
    """The run's game, played in both seats by a fixed agent, as examples for a belief network.

    It keeps nothing from one call to the next, so list it among the algorithm's `transient`.

    Args:
        trainer: The run's trainer.
        agent: The agent's name.

    Raises:
        CasinoError: If the agent can't play the run's game, or no move there can reveal anything.
    """

    def __init__(self, trainer: Trainer, agent: str) -> None:
        game = trainer.env.settings
        require_inference(game.rules, game.players)
        spec = AgentSpec.parse(agent, trainer.settings.pins)
        self._trainer, self._agent, self._name = trainer, spec.build(seed=0), spec.label
        require_can_play(self._agent, game.rules, game.players)

    def play(self) -> tuple[ByteArray, BoolArray]:
        """Play an episode in each of the run's `games`, and count the moves as the run's steps.

        Returns:
            The movers' views [rows, bytes], for `GameBatch.inputs`, and whether the other seat held
            each card, [rows, 52]. Decisions at which counting is all that can be done are left out.
        """
        trainer = self._trainer
        batch = trainer.env.new_games().batch
        found = hidden_hands(self._agent, self._name, batch, trainer.rng, telling_only=True)
        trainer.add_steps(found.moves)
        return found.views, found.held


def hidden_hands(
    agent: Agent, name: str, batch: BatchEnv, generator: np.random.Generator, telling_only: bool
) -> HiddenHands:
    """Let an agent play both seats of new games that don't restart, and record its decisions.

    Only those count at which the other seat has cards, and they are not all the unseen ones.

    Args:
        agent: Who plays.
        name: What errors call it.
        batch: The games.
        generator: Gives the agent's seeds.
        telling_only: Keep only the decisions at which the other seat has moved in this deal.
    """
    env, everywhere = OpponentEnv(batch, [agent], [name]), np.arange(len(batch))
    env.start_episodes(everywhere, np.zeros_like(env.seat_owners), generator)
    steps, views, hands, moves = env.replies(), [], [], 0
    has_undealt = undealt_per_round(batch.settings.rules, players=2) > 0
    while not batch.over.all():
        games = Games(*batch.core[:3])
        states, other = games.states, (everywhere, 1 - games.states["turn"])
        hidden = (states["dealt"] < DECK_SIZE) | has_undealt
        if batch.settings.episode == "round" and not hidden.any():
            break
        kept = hidden & ~batch.over & (states["hands"][other] != 0)
        if telling_only:
            kept &= states["played"][other] != 0
        views.append(games.views(np.flatnonzero(kept), history=True).rows)
        hands.append(states["hands"][other][kept])
        moves += int(np.count_nonzero(~batch.over))
        next(steps)
    bytes_of_hands = np.concatenate(hands).astype("<i8")[:, np.newaxis].view(np.uint8)
    held = np.unpackbits(bytes_of_hands, axis=1, count=DECK_SIZE, bitorder="little")
    return HiddenHands(np.concatenate(views), held.astype(np.bool_), moves)

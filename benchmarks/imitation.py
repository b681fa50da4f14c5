"""The algorithm that made the champion's clone of `search`, by behaviour cloning.

casino train --config agents/casino_agents/players/weights/v3/search-clone.toml
"""

import numpy as np

from casino_agents import make_agent
from casino_agents.learning import (
    Algorithm,
    Count,
    LegalCategorical,
    Muon,
    NonNegative,
    Positive,
    ReplayBuffer,
    Trainer,
)
from casino_agents.players.base import Games, Player
from casino_agents.solving.endgame import is_solvable


class Imitation(Algorithm):
    """Lets a built-in agent make the learner's moves, and learns to predict their openings.

    Args:
        settings: The values of `Imitation.Settings`.
        trainer: The run that the algorithm is part of. It must have `picks` off.
    """

    class Settings:
        """The settings of Imitation, each of which is a flag."""

        teacher: str = "search"
        """The built-in agent to imitate."""
        learning_rate: Positive = 0.01
        """Muon's step size at the start. It falls in a straight line to zero."""
        weight_decay: NonNegative = 0.03
        """Each step shrinks the matrices by this times the step size."""
        batch_size: Count = 1024
        """Decisions in a minibatch."""
        replay_size: Count = 1_000_000
        """The latest decisions, which minibatches are sampled from."""
        replays: Positive = 8.0
        """How often a decision is learned from, on average."""

    settings: Settings
    policy = "draw"
    transient = ("teacher",)

    def __init__(self, settings: Settings, trainer: Trainer) -> None:
        super().__init__(settings, trainer)
        teacher = make_agent(settings.teacher, seed=0)
        assert isinstance(teacher, Player), "a built-in agent moves in many games at once"
        self.teacher = teacher
        self.optimizer = Muon(self.network.parameters(), weight_decay=settings.weight_decay)
        self.replay = ReplayBuffer(trainer, settings.replay_size)

    def update(self) -> None:
        """Store a rollout of the teacher's moves, and learn from the replay."""
        settings, trainer, env = self.settings, self.trainer, self.trainer.env
        rows = np.arange(len(env), dtype=np.int64)
        for _ in range(trainer.settings.rollout):
            games = Games(*env.batch.core[:3])
            openings, _ = self.teacher.moves(games, rows, env.streams)
            # A search never asks about a forced move, or about a deal that it can solve.
            kept = (games.turns["legal_count"] > 1) & ~is_solvable(games.states)
            self.replay.add(views=env.views()[kept], openings=openings[kept])
            env.step(openings)
        learning_rate = settings.learning_rate * (1 - trainer.progress)
        decisions = trainer.settings.rollout * len(env)
        for _ in range(max(1, round(settings.replays * decisions / settings.batch_size))):
            batch = self.replay.sample(settings.batch_size)
            inputs = env.inputs(batch["views"])
            policy = LegalCategorical(self.network(inputs).logits, inputs)
            loss = -policy.log_prob(batch["openings"]).mean()
            trainer.gradient_step(self.optimizer, loss, learning_rate=learning_rate)
            trainer.record(loss=loss)

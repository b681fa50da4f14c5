"""Deep counterfactual regret minimisation (Brown et al., 2019, arXiv 1811.00164).

Each update is an iteration of Monte Carlo CFR. It traverses new games by regret matching on an
advantage network, and adds the sampled regrets and strategies to two reservoirs. The advantage
network is fitted to the first, and the average strategy to the second, with iteration t weighted
by t. The average is what approaches an equilibrium, so it is the run's network.

It departs from the paper for speed. All seats share the networks, and are updated together. The
networks are trained by Muon, and go on from their last weights unless `reinitialize` is set. Where
a round is too long to try all the traverser's actions, it samples outcomes, with a learned value as
the baseline. Those samples are not divided by the traverser's probability of reaching them, which
varies by many orders of magnitude in a long round. So an iteration counts for more in the positions
that it visits more, and CFR's guarantee needs external sampling, and two players.
"""

import copy
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from casino_agents.learning import (
    Algorithm,
    Count,
    GameBatch,
    Inputs,
    LegalCategorical,
    Muon,
    Positive,
    ReservoirBuffer,
    Share,
    Trainer,
    to_cpu,
)
from casino_env import CasinoError

MOST_EXTERNAL_MOVES = 4
"""External sampling tries all of a seat's lines, so it is for rounds with few moves for each."""


@dataclass
class Layer:
    """The positions at one depth of all the traversals, and the actions that were followed.

    Its tensors are on the CPU, wherever the networks are.
    """

    inputs: Inputs
    views: NDArray[np.uint8]
    traversing: Tensor
    """[positions]: whether the mover is the traverser."""
    baselines: Tensor
    """[positions]: the mover's expected return, as the advantage network estimates it. External
    sampling has no need of it, and leaves it untrained."""
    strategy: Tensor
    """[legal]: the probability of each action in this iteration."""
    followed: Tensor
    """[followed]: the indices of those actions among the legal ones."""
    probabilities: Tensor
    """[followed]: how likely each was to be followed."""
    rewards: Tensor
    """[followed]: what each paid the traverser."""


class DeepCFR(Algorithm):
    """Deep CFR: counterfactual regret minimisation, with networks in place of its tables.

    Args:
        settings: The values of `DeepCFR.Settings`.
        trainer: The run that the algorithm is part of.
    """

    class Settings:
        """The settings of Deep CFR, each of which is a flag."""

        sampling: Literal["auto", "external", "outcome"] = "auto"
        """Follow all the traverser's actions (external) or one (outcome). auto follows all where
        a seat has at most four moves in an episode."""
        traversals: Count | None = None
        """New games in each iteration: by default a sixteenth of the run's games for external
        sampling, and a quarter for outcome sampling."""
        epsilon: Share = 0.3
        """In outcome sampling, the probability that the traverser explores uniformly."""
        learning_rate: Positive = 0.03
        """Muon's step size for both networks at the start. It falls in a straight line to zero."""
        advantage_steps: Count = 4
        """Gradient steps of the advantage network in each iteration."""
        strategy_steps: Count = 2
        """Gradient steps of the average strategy in each iteration."""
        batch_size: Count = 512
        """Positions in a minibatch."""
        reservoir_size: Count = 400_000
        """The capacity of each of the two reservoirs."""
        reinitialize: bool = False
        """Fit the advantage network from its first weights in each iteration, as the paper does.
        That needs hundreds of advantage steps."""

    settings: Settings
    policy = "draw"  # it is evaluated as it samples, and not by its likeliest action
    self_play_only = True

    def __init__(self, settings: Settings, trainer: Trainer) -> None:
        super().__init__(settings, trainer)
        self.advantage_network = trainer.new_network()
        self.untrained = copy.deepcopy(self.advantage_network)
        self.strategy_optimizer = Muon(self.network.parameters())
        self.advantage_optimizer = Muon(self.advantage_network.parameters())
        self.advantage_memory = ReservoirBuffer(trainer, settings.reservoir_size)
        self.strategy_memory = ReservoirBuffer(trainer, settings.reservoir_size)
        run = trainer.settings
        own_moves = run.game_rules().moves_per_round(run.players) // run.players
        is_small = run.episode == "round" and own_moves <= MOST_EXTERNAL_MOVES
        if settings.sampling == "external" and not is_small:
            raise CasinoError(
                f"external sampling needs single rounds of at most {MOST_EXTERNAL_MOVES} moves "
                "for each seat, since each move multiplies its cost; give sampling outcome"
            )
        self.external = is_small and settings.sampling != "outcome"
        self.traversals = settings.traversals or max(1, run.games // (16 if self.external else 4))

    def update(self) -> None:
        """Traverse new games, and then train both networks."""
        settings, trainer = self.settings, self.trainer
        self.remember(self.traverse(trainer.env.new_games(self.traversals)))
        if settings.reinitialize:
            self.advantage_network.load_state_dict(self.untrained.state_dict())
            self.advantage_optimizer.state.clear()
        rate = settings.learning_rate * (1 - trainer.progress)
        for _ in range(settings.advantage_steps if len(self.advantage_memory) else 0):
            trainer.gradient_step(
                self.advantage_optimizer, self.advantage_loss(), learning_rate=rate
            )
        for _ in range(settings.strategy_steps if len(self.strategy_memory) else 0):
            trainer.gradient_step(self.strategy_optimizer, self.strategy_loss(), learning_rate=rate)
        trainer.record(learning_rate=rate)

    @torch.no_grad()
    def traverse(self, games: GameBatch) -> list[Layer]:
        """Play games to their ends, all at once, and branch where the traverser tries each action.

        Args:
            games: Games at their start. The seats take turns at being a game's traverser.

        Returns:
            A layer for each depth.
        """
        trainer, epsilon = self.trainer, self.settings.epsilon
        traversers = (np.arange(len(games)) + trainer.updates) % trainer.settings.players
        layers = []
        network = self.advantage_network.frozen_copy()
        while not games.over.all():
            inputs = games.inputs()
            inputs, output = to_cpu(inputs, network(inputs))
            strategy = regret_matching(output.logits, inputs)
            traversing = torch.as_tensor(games.seats == traversers)
            is_own = traversing[inputs.games]
            uniform = normalised(torch.ones_like(strategy), inputs)
            probabilities = torch.where(is_own, strategy.lerp(uniform, epsilon), strategy)
            actions, _ = LegalCategorical(probabilities.log(), inputs).sample(games)
            is_followed = inputs.ids == torch.as_tensor(actions)[inputs.games]
            if self.external:
                is_followed |= is_own
                probabilities[is_own] = 1
            followed = is_followed.nonzero().flatten()

            parents = inputs.games[followed].numpy()
            children, traversers = games.copy(parents), traversers[parents]
            rewards = children.step(inputs.ids[followed]).rewards[range(len(parents)), traversers]
            trainer.add_steps(len(children))
            layers.append(
                Layer(
                    inputs,
                    games.views(),
                    traversing,
                    output.values,
                    strategy,
                    followed,
                    probabilities[followed],
                    torch.as_tensor(rewards),
                )
            )
            games = children
        return layers

    def remember(self, layers: list[Layer]) -> None:
        """Pass the traverser's values up the layers, and add to the two memories on the way.

        Args:
            layers: What `traverse` returned.
        """
        values = torch.zeros_like(layers[-1].rewards)
        for layer in reversed(layers):
            inputs = layer.inputs
            returns = layer.rewards + values
            # Each estimate is unbiased whatever the baseline, which cancels where nothing is
            # sampled, and where the action is sampled from the strategy itself.
            action_values = layer.baselines[inputs.games]
            surprises = returns - action_values[layer.followed]
            action_values[layer.followed] += surprises / layer.probabilities
            values = inputs.sum_by_game(layer.strategy * action_values)
            regrets = action_values - values[inputs.games]

            has_choice = inputs.sum_by_game(torch.ones_like(regrets)) > 1
            own, others = layer.traversing & has_choice, ~layer.traversing & has_choice
            self.add(
                self.advantage_memory, layer, own, regrets=inputs.padded(regrets), values=values
            )
            self.add(self.strategy_memory, layer, others, strategies=inputs.padded(layer.strategy))

    def add(self, memory: ReservoirBuffer, layer: Layer, wanted: Tensor, **targets: Tensor) -> None:
        """Add some positions of a layer to a memory, with the number of this iteration.

        Args:
            memory: One of the two reservoirs.
            layer: The positions.
            wanted: [positions], true for those to add.
            **targets: What to keep of them, each [positions, ...].
        """
        rows = wanted.numpy()
        memory.add(
            views=layer.views[rows],
            iterations=np.full(rows.sum(), self.trainer.updates + 1, np.float32),
            **{name: target.numpy()[rows] for name, target in targets.items()},
        )

    def minibatch(self, memory: ReservoirBuffer) -> tuple[Inputs, Tensor, dict[str, Tensor]]:
        """Sample positions from a memory.

        Args:
            memory: One of the two reservoirs.

        Returns:
            Their inputs; their weights [positions], which are in proportion to their iterations
            and add up to one; and the targets by name, each [positions, ...].
        """
        batch = memory.sample(self.settings.batch_size)
        inputs, iterations = self.trainer.env.inputs(batch.pop("views")), batch.pop("iterations")
        targets = {name: self.trainer.tensor(column) for name, column in batch.items()}
        return inputs, self.trainer.tensor(iterations / iterations.sum()), targets

    def advantage_loss(self) -> Tensor:
        """Compute the advantage network's loss on a minibatch of its memory.

        Returns:
            A scalar: the squared errors of the regrets and of the value, weighted by iteration.
        """
        inputs, weights, batch = self.minibatch(self.advantage_memory)
        output = self.advantage_network(inputs)
        errors = inputs.sum_by_game((output.logits - inputs.unpadded(batch["regrets"])).square())
        if not self.external:
            errors = errors + (output.values - batch["values"]).square()
        loss = weights @ errors
        self.trainer.record(advantage_loss=loss)
        return loss

    def strategy_loss(self) -> Tensor:
        """Compute the average strategy's loss on a minibatch of its memory.

        Returns:
            A scalar: the cross-entropy from the past strategies, weighted by iteration.
        """
        inputs, weights, batch = self.minibatch(self.strategy_memory)
        policy = LegalCategorical(self.network(inputs).logits, inputs)
        errors = -inputs.sum_by_game(inputs.unpadded(batch["strategies"]) * policy.log_probs)
        loss = weights @ errors
        self.trainer.record(policy_loss=loss)
        return loss


def regret_matching(advantages: Tensor, inputs: Inputs) -> Tensor:
    """Play in proportion to the positive advantages, or the best action if there is none.

    Args:
        advantages: [legal].
        inputs: The positions.

    Returns:
        The probability of each action, [legal].
    """
    best = inputs.max_by_game(advantages)[inputs.games]
    return normalised(torch.where(best > 0, advantages.relu(), advantages == best), inputs)


def normalised(weights: Tensor, inputs: Inputs) -> Tensor:
    """Scale a weight for each legal action, [legal], so that each game's add up to one."""
    return weights / inputs.sum_by_game(weights)[inputs.games]

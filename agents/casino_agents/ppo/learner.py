"""PPO from top to bottom: play a rollout, estimate advantages, and improve the network."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from casino_agents.networks.base import Blueprint, Inputs, Network
from casino_agents.networks.sampling import sample
from casino_agents.networks.trial import try_out
from casino_agents.networks.weights import build_network, copy_weights, seeded
from casino_agents.players import pretrained
from casino_agents.ppo.advantages import Trajectory, estimate_advantages
from casino_agents.ppo.critic import InsightfulCritic, insights_of
from casino_agents.ppo.hardware import usable_device, uses_bfloat16
from casino_agents.ppo.loss import Targets, Terms, ppo_terms, value_loss
from casino_agents.ppo.opponents import Opponents
from casino_agents.ppo.settings import TrainSettings
from casino_agents.ppo.tables import Tables
from casino_agents.versions import lasting_name
from casino_env.envs.batch_kernels import derive_seeds
from casino_env.errors import CasinoError
from casino_env.files import as_path
from casino_env.rules.actions import FINISH
from casino_env.rules.rng import derived_seed
from casino_env.rules.state import Array

# Branches of the run's seed. Update u draws from branch u.
_WEIGHTS, _CRITIC, _DEALS, _ACTIONS = range(-4, 0)


class Decisions(NamedTuple):
    """One step of every game, which is also one minibatch."""

    inputs: Inputs
    insights: Tensor | None
    chosen: Array
    log_probs: Array


class Learner:
    """One network plays every seat that no opponent has."""

    def __init__(self, settings: TrainSettings, network: Network) -> None:
        self.settings, self.updates = settings, 0
        self.device, self.bfloat16 = usable_device(settings.device), uses_bfloat16(settings)
        self.network = network.to(self.device)
        self.average = copy.deepcopy(self.network) if settings.averaging else self.network
        self.trained = nn.ModuleDict({"network": self.network})
        if settings.critic_sees_hands:
            with seeded(self._seed(_CRITIC)):
                critic = InsightfulCritic(settings.width, settings.depth)
            self.trained["critic"] = critic.to(self.device)
        self._parameters = list(self.trained.parameters())
        self.optimizer = torch.optim.Adam(self._parameters, eps=1e-5, fused=True)
        self.opponents = Opponents(settings, self.network)
        self.tables = Tables(settings, self.opponents, self._seed(_DEALS))
        self.streams = np.empty(settings.games, np.int64)
        derive_seeds(self._seed(_ACTIONS), self.streams)
        # A faulty network fails here, and the features compile before the run's clock starts.
        try_out(self.network, self.tables.now.observation, self.tables.now.action_mask)

    @property
    def steps(self) -> int:
        return self.updates * self.settings.rollout * self.settings.games

    def _seed(self, branch: int) -> int:
        return derived_seed(self.settings.seed, branch)

    def update(self, progress: float) -> dict[str, float]:
        """One iteration, `progress` of the way through the run. Returns its metrics."""
        settings = self.settings
        learning_rate = settings.learning_rate * (1 - progress)
        entropy_weight = settings.entropy + progress * (settings.final_entropy - settings.entropy)
        self.optimizer.param_groups[0]["lr"] = learning_rate
        # Drawing from the update's number leaves no generator for a checkpoint to save.
        generator = self.tables.generator = np.random.default_rng(self._seed(self.updates))
        with seeded(self._seed(self.updates), self.device):
            rollout, trajectory = self._play()
            advantages, known = estimate_advantages(trajectory, settings.gamma, settings.gae_lambda)
            returns = trajectory.values + advantages
            targets = self._targets(rollout, advantages, returns, known)
            self.trained.train()
            terms = [
                self._improve(rollout[step], targets[step], entropy_weight)
                for _ in range(settings.epochs)
                for step in generator.permutation(settings.rollout)
            ]
        means = torch.stack(terms).mean(dim=0)
        if not means.isfinite().all():
            raise CasinoError(f"training diverged at step {self.steps:,}; lower the learning rate")
        self._finish_update()
        return dict(zip(Terms._fields, means.tolist(), strict=True)) | {
            "explained_variance": float(
                1 - advantages[known].var() / (returns[known].var() + 1e-8)
            ),
            "learning_rate": learning_rate,
        }

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    @torch.no_grad()
    def _play(self) -> tuple[list[Decisions], Trajectory]:
        self.trained.eval()
        rollout, events = [], []
        for _ in range(self.settings.rollout):
            now = self.tables.now
            features = self.network.features(now.observation, now.action_mask)
            inputs, insights = self.network.inputs(features), None
            with self._autocast():
                logits, values = self.network(inputs)
                if self.settings.critic_sees_hands:
                    insights = self._tensor(insights_of(self.tables.batch, now.observation))
                    values = self.trained["critic"](insights)
            chosen, log_probs = sample(_array(logits), features.games, 1, self.streams)
            rollout.append(Decisions(inputs, insights, chosen, log_probs))
            before = now.seat.copy(), now.action_mask[:, FINISH] != 0, _array(values)
            events.append((*before, *self.tables.step(features.ids[chosen])))
        return rollout, Trajectory(*map(np.stack, zip(*events, strict=True)))

    def _targets(
        self, rollout: list[Decisions], advantages: Array, returns: Array, known: Array
    ) -> list[Targets]:
        normalised = (advantages - advantages[known].mean()) / (advantages[known].std() + 1e-8)
        # The last steps have few known outcomes, and must not be scaled up to make up for that.
        weights = (known / known.sum(axis=1).mean()).astype(np.float32)
        return [
            Targets(*map(self._tensor, (decisions.chosen, decisions.log_probs, *rows)))
            for decisions, *rows in zip(rollout, normalised, returns, weights, strict=True)
        ]

    def _improve(self, decisions: Decisions, targets: Targets, entropy_weight: float) -> Tensor:
        settings = self.settings
        with self._autocast():
            logits, values = self.network(decisions.inputs)
            informed = (
                self.trained["critic"](decisions.insights) if settings.critic_sees_hands else None
            )
        terms = ppo_terms(logits, values, decisions.inputs.games, targets, settings.clip)
        value_losses = terms.value_loss + (0 if informed is None else value_loss(informed, targets))
        loss = (
            terms.policy_loss
            + settings.value_weight * value_losses
            - entropy_weight * terms.entropy
        )
        self.optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(self._parameters, settings.max_grad_norm)
        self.optimizer.step()
        return torch.stack(terms).detach()

    @torch.no_grad()
    def _finish_update(self) -> None:
        self.updates += 1
        self.opponents.after_update(self.network, self.updates)
        if self.average is not self.network:
            # Early on the average keeps less, so that the untrained weights soon fade from it.
            kept = min(self.settings.averaging, self.updates / (self.updates + 9))
            current = self.network.state_dict()
            for name, averaged in self.average.state_dict().items():
                blends = averaged.is_floating_point()
                averaged.copy_(current[name].lerp(averaged, kept) if blends else current[name])

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)


def _array(tensor: Tensor) -> Array:
    return tensor.float().cpu().numpy()


def first_network(settings: TrainSettings, load: bool = True) -> Network:
    """The network as a run begins: new, or with the weights of `start_from` if `load`."""
    shape = settings.width, settings.depth, settings.scorer_width, settings.scorer_depth
    blueprint = Blueprint(settings.network, *shape, settings.picks, settings.episode == "match")
    network = build_network(blueprint, derived_seed(settings.seed, _WEIGHTS))
    if settings.start_from is None or not load:
        return network
    if lasting_name(settings.start_from, settings.pinned_agents) == pretrained.NAME:
        copy_weights(pretrained.nearest_file(settings.game_rules(), settings.players), network)
    else:
        copy_weights(as_path(settings.start_from, "run or weights file"), network)
    return network

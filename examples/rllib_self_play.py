"""RLlib: PPO in self-play, with remote workers. Needs `pip install '.[rllib]'`."""

import argparse
import os
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

# Ray reads these on import. They keep it on loopback, with its usage statistics off.
os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("RAY_USAGE_STATS_REPORT_URL", "")

import network
import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv
from ray.tune.registry import register_env

import casino_env
from casino_agents import PolicyAgent, evaluate

BATCH = 2400


class Masked(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.actor, self.critic = network.actor(), network.critic()

    def _forward(self, batch, **kwargs):
        seen = batch[Columns.OBS]
        logits = self.actor(seen["observation"])
        logits = logits.masked_fill(seen["action_mask"] == 0, network.FORBIDDEN)
        return {Columns.ACTION_DIST_INPUTS: logits}

    def compute_values(self, batch, embeddings=None):
        return self.critic(batch[Columns.OBS]["observation"]).squeeze(-1)


class Casino(PettingZooEnv):
    """RLlib's seeds overlap between workers, and with those of the evaluation."""

    def __init__(self, config):
        super().__init__(casino_env.env(episode="round", reward="dense", picks=False))
        self.offset = 2**62 + 2**32 * config.worker_index

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=None if seed is None else self.offset + seed, options=options)


def train(steps, seed, workers):
    register_env("casino", Casino)
    algorithm = (
        PPOConfig()
        .environment("casino", disable_env_checking=True)  # the check ignores the mask
        .env_runners(num_env_runners=workers, num_envs_per_env_runner=25, sample_timeout_s=None)
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .rl_module(rl_module_spec=RLModuleSpec(Masked))
        .training(
            train_batch_size_per_learner=BATCH,
            minibatch_size=240,
            num_epochs=2,
            lr=1e-3,
            gamma=1,
            lambda_=0.8,
            entropy_coeff=0.02,
            vf_clip_param=100,
            use_kl_loss=False,
        )
        .debugging(seed=seed)
        .build_algo()
    )
    for _ in range(0, steps, BATCH):
        algorithm.train()
    actor = algorithm.get_module("shared").actor
    algorithm.stop()
    return network.most_likely(actor)


@contextmanager
def local_ray(cpus):
    with TemporaryDirectory() as home, patch.dict(os.environ, HOME=home, USERPROFILE=home):
        # Without this file in its home folder, Ray asks three clouds' metadata addresses.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        with ray.init("local", num_cpus=cpus, include_dashboard=False):
            yield


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=24_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    flags = parser.parse_args()
    with local_ray(flags.workers + 1):
        agent = PolicyAgent(train(flags.steps, flags.seed, flags.workers), picks=False)
    print(evaluate({"RLlib": agent}, "greedy", "random", one_against_rest=True))

"""Stable-Baselines3: MaskablePPO against greedy. Needs `pip install '.[sb3]'`."""

import argparse

import torch
from network import FEATURES, WIDTH, ActionHead, ByRank
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from casino_agents import PolicyAgent, evaluate
from casino_agents.integrations.sb3 import CasinoVecEnv

LEARNING_RATE = 2e-3


class Extractor(ByRank, BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, FEATURES)


class Policy(MaskableActorCriticPolicy):
    def _build(self, lr_schedule):
        super()._build(lr_schedule)
        self.action_net = ActionHead()
        self.optimizer = torch.optim.Adam(self.parameters(), lr_schedule(1), eps=1e-5)


def new_model(seed, opponent="greedy", learning_rate=lambda left: LEARNING_RATE * max(left, 0)):
    # In sb3-contrib 2.6, rounding over 574 actions can fail torch's check of the probabilities.
    torch.distributions.Distribution.set_default_validate_args(False)
    env = CasinoVecEnv(256, opponent=opponent, episode="round", reward="dense", picks=False)
    return MaskablePPO(
        Policy,
        env,
        learning_rate=learning_rate,
        n_steps=24,
        batch_size=512,
        n_epochs=1,
        gamma=1,
        gae_lambda=0.8,
        ent_coef=0.02,
        vf_coef=0.1,
        policy_kwargs={
            "features_extractor_class": Extractor,
            "net_arch": [WIDTH, WIDTH],
            "activation_fn": torch.nn.ReLU,
        },
        seed=seed,
        device="cpu",
    )


def as_agent(model):
    def policy(observations, masks):
        return model.predict(observations, action_masks=masks, deterministic=True)[0]

    return PolicyAgent(policy, picks=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500_000)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    agent = as_agent(new_model(flags.seed).learn(flags.steps))
    print(evaluate({"MaskablePPO": agent}, "greedy", "random", one_against_rest=True))

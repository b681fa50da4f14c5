"""TorchRL: PPO against greedy. Needs `pip install '.[torchrl]'`."""

import argparse

import gymnasium
import network
import torch
from tensordict.nn import TensorDictModule, TensorDictSequential
from torchrl.collectors import Collector
from torchrl.envs import GymWrapper
from torchrl.modules import MaskedCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from casino_agents import PolicyAgent, evaluate

GAMES, STEPS_A_ROUND, MINIBATCH = 256, 24, 512


def make_env(seed):
    # TorchRL learns the shapes of the infos by taking random actions, which ignore the mask.
    settings = {"episode": "round", "reward": "dense", "picks": False, "illegal": "forfeit"}
    games = gymnasium.make_vec(
        "casino_agents:Casino-v0",
        GAMES,
        opponent="greedy",
        autoreset_mode=gymnasium.vector.AutoresetMode.SAME_STEP,  # TorchRL refuses the default
        **settings,
    )
    env = GymWrapper(games, categorical_action_encoding=True)
    env.set_seed(seed)
    return env


def train(steps, seed):
    torch.manual_seed(seed)
    logits = network.actor()
    actor = ProbabilisticActor(
        TensorDictSequential(
            TensorDictModule(logits, ["observation"], ["logits"]),
            TensorDictModule(torch.Tensor.bool, ["action_mask"], ["mask"]),
        ),
        in_keys=["logits", "mask"],
        distribution_class=MaskedCategorical,
        distribution_kwargs={"neg_inf": network.FORBIDDEN},
        return_log_prob=True,
    )
    critic = ValueOperator(network.critic())
    advantages = GAE(gamma=1, lmbda=0.8, value_network=critic, average_gae=True)
    loss = ClipPPOLoss(actor, critic, entropy_coeff=0.02)
    optimizer = torch.optim.Adam(loss.parameters(), 1e-3)

    size = GAMES * STEPS_A_ROUND
    total = -(-steps // size) * size
    collector = Collector(
        make_env(seed),
        actor,
        frames_per_batch=size,
        total_frames=total,
        auto_register_policy_transforms=False,
    )
    for batch in collector:
        with torch.no_grad():
            batch = advantages(batch).exclude("next", "logits").reshape(-1)
        for rows in torch.randperm(size).split(MINIBATCH):
            terms = loss(batch[rows])
            optimizer.zero_grad()
            (terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]).backward()
            optimizer.step()
    return network.most_likely(logits)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=250_000)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    agent = PolicyAgent(train(flags.steps, flags.seed), picks=False)
    print(evaluate({"TorchRL": agent}, "greedy", "random", one_against_rest=True))

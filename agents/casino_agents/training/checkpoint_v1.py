"""Reading a checkpoint of version 1, which only PPO wrote."""

from collections.abc import Mapping
from typing import Any

import torch

from casino_agents.training.trainer import LocalTrainer
from casino_env.lowlevel import Array


def load_version_1(
    trainer: LocalTrainer, arrays: Mapping[str, Array], facts: Mapping[str, Any]
) -> None:
    def under(prefix: str) -> dict[str, Array]:
        return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}

    def tensors(prefix: str) -> dict[str, torch.Tensor]:
        return {key: torch.tensor(array) for key, array in under(prefix).items()}

    def numbered(prefix: str) -> range:
        return range(len({key.partition(".")[0] for key in under(prefix)}))

    ppo: Any = trainer.algorithm
    modules = {"trained.network": ppo.network, "trained.critic": ppo.critic}
    for name, module in (modules | {"average": trainer.average}).items():
        if module is not None:
            module.load_state_dict(tensors(f"modules/{name}."))
    optimizer = ppo.optimizer.state_dict()
    for index in optimizer["param_groups"][0]["params"]:
        if moments := tensors(f"adam.{index}/"):
            optimizer["state"][index] = moments
    ppo.optimizer.load_state_dict(optimizer)
    env = {
        "batch": under("tables/batch."),
        "steps": facts["updates"] * facts["settings"]["rollout"] * facts["settings"]["games"],
        "streams": arrays["streams"],
        "returns": arrays["tables/returns"],
        "seat_owners": arrays["tables/sitters"],
        "opponents_streams": [arrays[f"tables/streams.{n}"] for n in numbered("tables/streams.")],
    }
    opponents = {
        "pool": [tensors(f"modules/pool.{place}.") for place in numbered("modules/pool.")],
        "strengths": arrays["strengths"],
        "snapshots": facts["snapshots"],
    }
    trainer.env.load_state_dict(env)
    trainer.opponents.load_state_dict(opponents)
    trainer.updates = facts["updates"]

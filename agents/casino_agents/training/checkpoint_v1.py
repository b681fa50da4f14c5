"""Reading a checkpoint of version 1, which only PPO wrote."""

from collections.abc import Mapping
from typing import Any

import torch

from casino_agents.training.state import Contents
from casino_env.lowlevel import Array


def state_of_version_1(
    arrays: Mapping[str, Array], facts: Mapping[str, Any], live: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """What the present version would have saved. `live` has the attributes of a fresh PPO."""

    def under(prefix: str) -> dict[str, Array]:
        return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}

    def tensors(prefix: str) -> dict[str, torch.Tensor]:
        return {key: torch.tensor(array) for key, array in under(prefix).items()}

    def module(name: str) -> Contents | None:
        return Contents(weights) if (weights := tensors(f"modules/{name}.")) else None

    def numbered(prefix: str) -> range:
        return range(len({key.partition(".")[0] for key in under(prefix)}))

    optimizer = live["optimizer"].state_dict()
    for index in optimizer["param_groups"][0]["params"]:
        if moments := tensors(f"adam.{index}/"):
            optimizer["state"][index] = moments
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
    return {
        "trainer": {
            "updates": facts["updates"],
            "env": Contents(env),
            "opponents": Contents(opponents),
            "average": module("average"),
        },
        "self": {
            "network": module("trained.network"),
            "critic": module("trained.critic"),
            "optimizer": Contents(optimizer),
        },
    }

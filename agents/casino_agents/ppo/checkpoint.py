"""All that a run needs to go on as if it had never stopped, in one file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from casino_agents.networks.tensor_files import TensorFormat
from casino_agents.networks.weights import (
    INPUT_VERSIONS,
    arrays_of,
    check_input_versions,
    load_arrays,
)
from casino_agents.ppo.learner import Learner
from casino_agents.ppo.run import require_same_run
from casino_env.errors import CasinoError
from casino_env.rules.state import Array

CHECKPOINT = TensorFormat("casino-checkpoint", 1)


@dataclass
class History:
    """What the run has been through, apart from learning."""

    seconds: float = 0.0
    curve: list[dict[str, Any]] = field(default_factory=list)
    evaluations: int = 0


def _modules(learner: Learner) -> nn.Module:
    modules = nn.ModuleDict({"trained": learner.trained})
    modules["pool"] = nn.ModuleList(learner.opponents.pool)
    if learner.average is not learner.network:
        modules["average"] = learner.average
    return modules


def _under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def _from_under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    parts = ((*name.partition("/"), array) for name, array in arrays.items())
    return {name: array for head, _, name, array in parts if head == prefix}


def save_checkpoint(path: Path, learner: Learner, history: History) -> None:
    arrays = {"streams": learner.streams, "strengths": learner.opponents.strengths}
    arrays |= _under("modules", arrays_of(_modules(learner)))
    arrays |= _under("tables", learner.tables.save())
    for index, moments in learner.optimizer.state_dict()["state"].items():
        arrays |= _under(f"adam.{index}", {key: on.cpu().numpy() for key, on in moments.items()})
    facts = {
        "settings": asdict(learner.settings),
        "updates": learner.updates,
        "snapshots": learner.opponents.snapshots,
        "history": asdict(history),
    }
    CHECKPOINT.save(path, arrays, facts | INPUT_VERSIONS)


def load_checkpoint(path: Path, learner: Learner) -> History:
    arrays, facts = CHECKPOINT.load(path)
    check_input_versions(path, facts)
    require_same_run(facts["settings"], learner.settings, f"the checkpoint {str(path)!r}")
    load_arrays(_modules(learner), _from_under("modules", arrays), path)
    optimizer = learner.optimizer.state_dict()
    for index in optimizer["param_groups"][0]["params"]:
        if moments := _from_under(f"adam.{index}", arrays):
            optimizer["state"][index] = {key: torch.tensor(saved) for key, saved in moments.items()}
    learner.optimizer.load_state_dict(optimizer)
    try:
        learner.tables.restore(_from_under("tables", arrays))
    except CasinoError as error:
        raise CasinoError(f"in {str(path)!r}: {error}") from None
    learner.streams[:], learner.opponents.strengths[:] = arrays["streams"], arrays["strengths"]
    learner.updates, learner.opponents.snapshots = facts["updates"], facts["snapshots"]
    return History(**facts["history"])

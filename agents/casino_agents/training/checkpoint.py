"""All that a run needs to go on as if it had never stopped, in one file."""

import inspect
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

from casino_agents.common.plugins import one_line
from casino_agents.common.settings import Layer
from casino_agents.networks.tensor_files import TensorFormat
from casino_agents.networks.weights import INPUT_VERSIONS, check_input_versions
from casino_agents.training.checkpoint_v1 import state_of_version_1
from casino_agents.training.settings import values_of
from casino_agents.training.state import Packer, restored, unpacked
from casino_agents.training.stored_settings import require_same_run, stored_settings
from casino_agents.training.trainer import LocalTrainer
from casino_env import CasinoError

CHECKPOINT = TensorFormat("casino-checkpoint", 2)

_OF_THE_TRAINER = ("updates", "networks_made", "env", "opponents", "average")


@dataclass
class History:
    """What the run has been through, apart from learning."""

    seconds: float = 0.0
    curve: list[dict[str, Any]] = field(default_factory=list)
    evaluations: int = 0


class Checkpoints:
    """Saves and loads a trainer with its algorithm. It must be made before the first update."""

    def __init__(self, trainer: LocalTrainer) -> None:
        self._trainer = trainer
        self._made_at_the_start = self._pack()[1].filled_in_place

    def check(self) -> None:
        """Raise if `save` would, so that the fault shows before much time is spent."""
        self._checked_pack()

    def save(self, path: Path, history: History) -> None:
        outline, packer = self._checked_pack()
        settings = values_of(self._trainer.settings)
        facts = {"settings": settings, "history": asdict(history), "state": outline}
        CHECKPOINT.save(path, packer.arrays, facts | INPUT_VERSIONS)

    def load(self, path: Path) -> History:
        trainer, name = self._trainer, f"the checkpoint {str(path)!r}"
        arrays, facts = CHECKPOINT.load(path)
        check_input_versions(path, facts)
        require_same_run(stored_settings(Layer(facts["settings"], name)), trainer.settings, name)
        if "state" in facts:
            state = {
                label: {key: unpacked(one, arrays, trainer.device) for key, one in part.items()}
                for label, part in facts["state"].items()
            }
        else:
            state = state_of_version_1(arrays, facts, self._state()["self"])
        try:
            for owner, label in ((trainer, "trainer"), (trainer.algorithm, "self")):
                for key, saved in state[label].items():
                    live = vars(owner).get(key)
                    vars(owner)[key] = restored(live, saved, f"{label}.{key}")
        except (RuntimeError, ValueError) as error:
            cause = error if isinstance(error, CasinoError) else one_line(error)
            raise CasinoError(f"{name} doesn't fit this run: {cause}") from None
        return History(**facts["history"])

    def _state(self) -> dict[str, dict[str, Any]]:
        trainer, algorithm = self._trainer, self._trainer.algorithm
        given = (trainer, trainer.env, trainer.settings, algorithm.settings)
        return {
            "trainer": {key: getattr(trainer, key) for key in _OF_THE_TRAINER},
            "self": {
                key: value
                for key, value in vars(algorithm).items()
                if not (_is_constant(value) or any(value is one for one in given))
            },
        }

    def _pack(self) -> tuple[Any, Packer]:
        packer = Packer(self._trainer.device)
        outline = {
            label: {key: packer.outline(value, f"{label}.{key}") for key, value in part.items()}
            for label, part in self._state().items()
        }
        return outline, packer

    def _checked_pack(self) -> tuple[Any, Packer]:
        outline, packer = self._pack()
        if late := packer.filled_in_place - self._made_at_the_start:
            raise CasinoError(
                f"a resumed run would have no {min(late)} to fill, since __init__ doesn't make it; "
                "make it there, or keep only a copy of its state_dict()"
            )
        return outline, packer


def _is_constant(value: object) -> bool:
    """`__init__` sets such an attribute again."""
    kinds = (type, torch.device, torch.dtype, partial, Path)
    return inspect.isroutine(value) or isinstance(value, kinds)

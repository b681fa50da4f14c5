"""All that a run needs to go on as if it had never stopped, in one file."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from casino_agents.common.plugins import one_line
from casino_agents.common.settings import Layer
from casino_agents.networks.inputs import as_array
from casino_agents.networks.tensor_files import TensorFormat
from casino_agents.networks.weights import INPUT_VERSIONS, check_input_versions
from casino_agents.training.checkpoint_v1 import load_version_1
from casino_agents.training.settings import values_of
from casino_agents.training.state import Originals, Packer, Unpacker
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
        self._owners = {"trainer": trainer, "self": trainer.algorithm}
        self._originals: Originals | None = None
        self._originals = self._pack(self._owners)[1].seen

    def check(self) -> None:
        """Raise if `save` would, so that the fault shows before more time is spent."""
        self._pack(["self"])

    def save(self, path: Path, history: History) -> None:
        outline, packer = self._pack(self._owners)
        settings = values_of(self._trainer.settings)
        facts = {"settings": settings, "history": asdict(history), "state": outline}
        arrays = {name: as_array(array) for name, array in packer.arrays.items()}
        CHECKPOINT.save(path, arrays, facts | INPUT_VERSIONS)

    def load(self, path: Path) -> History:
        trainer, name = self._trainer, f"the checkpoint {str(path)!r}"
        arrays, facts = CHECKPOINT.load(path)
        check_input_versions(path, facts)
        require_same_run(stored_settings(Layer(facts["settings"], name)), trainer.settings, name)
        try:
            if "state" not in facts:
                load_version_1(trainer, arrays, facts)
            unpacker = Unpacker(arrays, self._originals or {}, trainer.network)
            for label, key, outline in facts.get("state", ()):
                vars(self._owners[label])[key] = unpacker.value(outline)
        except (RuntimeError, ValueError) as error:
            cause = error if isinstance(error, CasinoError) else one_line(error)
            raise CasinoError(f"{name} doesn't fit this run: {cause}") from None
        return History(**facts["history"])

    def _pack(self, labels: Iterable[str]) -> tuple[list[Any], Packer]:
        trainer = self._trainer
        given = [trainer, trainer.settings, trainer.algorithm, trainer.algorithm.settings]
        packer = Packer(trainer.device, self._originals, given)
        attributes = {
            "trainer": {key: getattr(trainer, key) for key in _OF_THE_TRAINER},
            "self": vars(trainer.algorithm),
        }
        outline = [
            (label, key, packer.outline(value, f"{label}.{key}"))
            for label in labels
            for key, value in attributes[label].items()
        ]
        return outline, packer

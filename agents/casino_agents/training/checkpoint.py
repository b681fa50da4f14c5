"""All that a run needs to go on as if it had never stopped, in one file.

The file is the first worker's state. That of each other worker is attached to it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from casino_agents.common.settings import Layer
from casino_agents.networks.tensor_files import Attachments, TensorFormat
from casino_agents.networks.transfers import as_array
from casino_agents.networks.weights import INPUT_VERSIONS, check_input_versions
from casino_agents.parallel.base import cause_of
from casino_agents.training.checkpoint_v1 import load_version_1
from casino_agents.training.orders import Order, give_order
from casino_agents.training.settings import values_of
from casino_agents.training.state import Originals, Packer, Unpacker
from casino_agents.training.stored_settings import require_same_run, stored_settings
from casino_agents.training.trainer import LocalTrainer
from casino_env import CasinoError
from casino_env.lowlevel import Array

CHECKPOINT = TensorFormat("casino-checkpoint", 3)
"""Version 2 differs only in naming no dict's kind, so its dicts come back as plain ones."""

_OF_THE_TRAINER = ("updates", "networks_made", "env", "opponents", "average")
_SAVING, _LOADING = "the saving of a checkpoint", "the loading of a checkpoint"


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
        """The first worker's call. The others' parts pass through it one at a time."""
        give_order(group := self._trainer.group, Order.SAVE)
        sizes = group.share(_SAVING)[1:]
        parts = (group.carry(_SAVING, worker, 0) for worker in range(1, group.workers))
        arrays, outline = self._contents()
        settings = values_of(self._trainer.settings)
        facts = {"settings": settings, "history": asdict(history), "state": outline}
        CHECKPOINT.save(path, arrays, facts | INPUT_VERSIONS, Attachments(sizes, parts))

    def send_part(self) -> None:
        """What each other worker does meanwhile."""
        with (group := self._trainer.group).excused():
            arrays, outline = self._contents()
            part = CHECKPOINT.encode(arrays, {"state": outline})
        group.share(_SAVING, len(part))
        for worker in range(1, group.workers):
            group.carry(_SAVING, worker, 0, part)

    def load(self, path: Path) -> History:
        """The first worker's call, which hands the others their parts."""
        trainer, name = self._trainer, f"the checkpoint {str(path)!r}"
        with (group := trainer.group).excused():
            arrays, facts = CHECKPOINT.load(path)
            check_input_versions(path, facts)
            # Only settings from before version 4 leave anything out, and those mean it as then.
            saved = stored_settings(Layer(facts["settings"], name, version=3))
            require_same_run(saved, trainer.settings, name)
            give_order(group, Order.LOAD)
            for worker in range(1, group.workers):
                group.carry(_LOADING, 0, worker, CHECKPOINT.attachment(path, worker - 1))
            self._restore(arrays, facts, name)
        return History(**facts["history"])

    def receive_part(self) -> None:
        """What each other worker does meanwhile."""
        group, name = self._trainer.group, "its part of the checkpoint"
        part = b"".join(group.carry(_LOADING, 0, worker) for worker in range(1, group.workers))
        with group.excused():
            self._restore(*CHECKPOINT.decode(part, name), name)

    def _contents(self) -> tuple[dict[str, Array], list[Any]]:
        outline, packer = self._pack(self._owners)
        return {name: as_array(array) for name, array in packer.arrays.items()}, outline

    def _restore(self, arrays: Mapping[str, Array], facts: Mapping[str, Any], name: str) -> None:
        trainer = self._trainer
        try:
            if "state" not in facts:
                load_version_1(trainer, arrays, facts)
            unpacker = Unpacker(arrays, self._originals or {}, trainer.network)
            for label, key, outline in facts.get("state", ()):
                vars(self._owners[label])[key] = unpacker.value(outline)
        except (RuntimeError, ValueError) as error:
            raise CasinoError(f"{name} doesn't fit this run: {cause_of(error)}") from None
        trainer.take_stock(_LOADING)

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

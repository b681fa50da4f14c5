"""Making a batch's input arrays on several threads, in memory that a GPU copies from by itself."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from casino_agents.common.threads import even_slices, start
from casino_agents.networks.legal import LegalActions
from casino_env.arrays import AnyArray
from casino_env.encoding.packed import PackedViews

ArrayMaker = Callable[[PackedViews], dict[str, AnyArray]]
"""Gives the input arrays of some views by name, among them `games` and `ids`."""

# Arrays whose names end so have a row for each legal action, and all others have one for each game.
_BY_ACTION = ("games", "ids", "actions", "replies", "lookaheads", "card_ranks")


class Staging:
    """The input arrays of a batch, which threads begin to fill at once, each for some of the views.

    Args:
        views: The batch.
        make: Computes the arrays of a slice of the views. Several threads call it at once.
        slices: How many slices the views are cut into.
        device: Where the tensors are to go.
    """

    def __init__(
        self, views: PackedViews, make: ArrayMaker, slices: int, device: torch.device
    ) -> None:
        self._make, self._device, self._game_count = make, device, len(views.rows)
        self._tensors, legal_count = {}, views.legal_count()
        for name, empty in make(views._replace(rows=views.rows[:0])).items():
            rows = legal_count if name.endswith(_BY_ACTION) else self._game_count
            shape = rows, *empty.shape[1:]
            self._tensors[name] = host_tensor(shape, torch.from_numpy(empty).dtype, device)
        self._arrays = {name: tensor.numpy() for name, tensor in self._tensors.items()}
        self._jobs, first_action = [], 0
        for games in even_slices(self._game_count, slices):
            own = views._replace(rows=views.rows[games])
            actions = slice(first_action, first_action + own.legal_count())
            self._jobs.append(start(self._fill, own, games, actions))
            first_action = actions.stop

    def _fill(self, views: PackedViews, games: slice, actions: slice) -> None:
        for name, array in self._make(views).items():
            rows = actions if name.endswith(_BY_ACTION) else games
            self._arrays[name][rows] = array + games.start if name == "games" else array

    def finish(self) -> tuple[dict[str, Tensor], LegalActions]:
        """Wait for the threads, and return the tensors on the device and the legal actions."""
        for job in self._jobs:
            job.result()
        # The list is a copy, so that it doesn't keep pinned memory, which is scarce, from reuse.
        games, ids = self._arrays["games"].copy(), self._arrays["ids"].copy()
        tensors = {name: send(tensor, self._device) for name, tensor in self._tensors.items()}
        return tensors, LegalActions(games, ids, self._game_count)


def host_tensor(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return an unfilled tensor on the CPU, which `send` can copy to `device`."""
    # A copy to CUDA from ordinary memory waits. One from pinned memory is only queued, and torch
    # doesn't reuse that memory until it is done.
    return torch.empty(shape, dtype=dtype, pin_memory=device.type == "cuda")


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a `host_tensor` to its device. It must not be changed afterwards."""
    return tensor.to(device, non_blocking=device.type == "cuda")

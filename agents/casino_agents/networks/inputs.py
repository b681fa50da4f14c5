"""What a network may read of a batch of positions, as tensors on the network's device.

The games are in NumPy. `Inputs` computes each array only when a network first reads it.
For a GPU, threads make those that the network `reads` ahead of that, in `ViewInputs.staged`.
`upload` carries numbers to the device, and `download` and `as_array` carry them back.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import pad

from casino_agents.common.threads import cached_property, even_slices, sharing_threads
from casino_agents.networks.endgame_features import (
    EndgameFeatures,
    endgame_features_of_observations,
    endgame_features_of_views,
)
from casino_agents.networks.features import (
    MATCH_SIZE,
    Features,
    features_of_observations,
    features_of_views,
)
from casino_agents.networks.legal import LegalActions, checked_batch, checked_histories
from casino_agents.networks.rank_features import (
    RankFeatures,
    rank_features_of_observations,
    rank_features_of_views,
)
from casino_agents.networks.staging import Staging, host_tensor, send
from casino_env import OBSERVATION, CasinoError
from casino_env.arrays import AnyArray, BoolArray, Float32Array, IntArray, MaskArray
from casino_env.encoding.decoding import require_readable
from casino_env.encoding.packed import PackedViews
from casino_env.rules.actions import MAX_LEGAL_ACTIONS

INPUT_NAMES = ("observations", "masks", "history", "positions", "actions", "games", "ids")
"""The properties of `Inputs` that a user's network may name in its `reads`."""
COUNTING_INPUTS = ("history", "positions", "actions")
"""Those that count the cards, and so are not there when the piles lie face down."""

_CPU = torch.device("cpu")

# oneDNN builds and keeps a bfloat16 kernel for each shape, so the shapes must be few.
_PAD_ROWS_TO = 256

# The properties that are several tensors each.
_GROUPS: dict[str, Any] = {"rank_features": RankFeatures, "endgame_features": EndgameFeatures}
_STAGED = ("observations", "masks", "positions", "actions", *_GROUPS)
# A thread holds the GIL for a while in each slice, which must be short beside the slice's features.
_LEAST_SLICE, _LEAST_SLICE_OF_RANKS = 256, 64
# Below this, starting the network's operations twice is likely to cost more than the overlap saves.
_LEAST_HALVED = 8192


class Inputs(ABC):
    """A batch of positions as their movers see them, each tensor computed when it is first read.

    Get one from `GameBatch.inputs` or `Network.inputs`. In the shapes, `legal` is the number of
    legal actions in the whole batch, which are listed game by game and by action id.

    Args:
        game_count: The number of positions, which is also `len(inputs)`.
        sees_score: Whether the match score is shown. If not, every position is a single round.
        face_down: Whether the piles lie face down. If so, there are no features and no history.
        device: The device for the tensors.
    """

    _observed: tuple[Float32Array, MaskArray]
    """The observations, with the match score, and the masks. A subclass provides them."""

    run_recurrent: Callable[[Any, "Inputs"], Any] | None = None
    """Set by a `Memory`: it runs a recurrent network on these inputs, with its own states."""

    def __init__(
        self, game_count: int, sees_score: bool, face_down: bool, device: torch.device
    ) -> None:
        self._game_count = game_count
        self._sees_score = sees_score
        self._face_down = face_down
        self._device = device
        self._legal_of_features: LegalActions | None = None

    def __len__(self) -> int:
        return self._game_count

    @cached_property
    def observations(self) -> Tensor:
        """The environment's observations, as float [games, 790]."""
        return self._tensor(self._shown_observations())

    @cached_property
    def masks(self) -> Tensor:
        """The environment's action masks, as bool [games, 574]."""
        _, masks = self._observed
        return self._tensor(masks != 0)

    @cached_property
    def picking(self) -> Tensor:
        """Whether each decision is a pick, which goes on with a move, as bool [games]."""
        return self._tensor(self._picking())

    @property
    def history(self) -> Tensor:
        """The round's moves so far, as float [games, 48, 177].

        The tensor is too large to keep, so each reading computes it anew.
        """
        if (histories := self._histories()) is None:
            raise CasinoError(
                "these inputs have no history. A network gets it if it asks for it, and then "
                "needs it beside any observations and masks that you give it"
            )
        return self._tensor(histories).float()

    @cached_property
    def positions(self) -> Tensor:
        """The built-in features of each position, as float [games, POSITION_SIZE]."""
        return self._tensor(self._features.positions)

    @cached_property
    def actions(self) -> Tensor:
        """The built-in features of each legal action, as float [legal, ACTION_SIZE]."""
        return self._tensor(self._features.actions)

    @cached_property
    def games(self) -> Tensor:
        """The game that each legal action belongs to, as int [legal]."""
        return self._tensor(self.legal.games)

    @cached_property
    def ids(self) -> Tensor:
        """The action id of each legal action, as int [legal]."""
        return self._tensor(self.legal.ids)

    @cached_property
    def legal(self) -> LegalActions:
        """The list of legal actions, with `games` and `ids` as NumPy arrays."""
        # Computing the features lists the legal actions too, which saves making the masks.
        return self._legal_of_features or LegalActions.of_masks(self._observed[1])

    @cached_property
    def rank_features(self) -> RankFeatures[Tensor]:
        """The further features that the network `ranks` reads."""
        self._features  # noqa: B018 (it checks the arrays, and lists the legal actions)
        return RankFeatures(*map(self._tensor, self._compute_rank_features()))

    @cached_property
    def endgame_features(self) -> EndgameFeatures[Tensor]:
        """The exact values that the network `endgame` reads."""
        self._features  # noqa: B018 (it checks the arrays, and lists the legal actions)
        return EndgameFeatures(*map(self._tensor, self._compute_endgame_features()))

    def sum_by_game(self, numbers: Tensor) -> Tensor:
        """Add up a number for each legal action over the actions of each game.

        Args:
            numbers: [legal].

        Returns:
            The sums, [games]. Index them with `games` to get one for each legal action again.
        """
        numbers = one_per_action(numbers, self)
        return numbers.new_zeros(len(self)).index_add_(0, self.games, numbers)

    def max_by_game(self, numbers: Tensor) -> Tensor:
        """Find the highest of a number for each legal action, among the actions of each game.

        Args:
            numbers: [legal].

        Returns:
            The maxima, [games]. A game that has ended gets 0.
        """
        numbers = one_per_action(numbers, self)
        zeros = numbers.new_zeros(len(self))
        return zeros.scatter_reduce(0, self.games, numbers, "amax", include_self=False)

    def padded(self, numbers: Tensor) -> Tensor:
        """Lay a number for each legal action out in a row for each game, as a buffer needs it.

        Args:
            numbers: [legal].

        Returns:
            [games, 64]. Each row has its game's numbers by action id, and then zeros.
        """
        numbers = one_per_action(numbers, self)
        rows = numbers.new_zeros(len(self), MAX_LEGAL_ACTIONS)
        return rows.index_put((self.games, self._places), numbers)

    def unpadded(self, rows: Tensor) -> Tensor:
        """Undo `padded`, for rows that were made for these same positions.

        Args:
            rows: [games, 64].

        Returns:
            A number for each legal action, [legal].
        """
        shape = (len(self), MAX_LEGAL_ACTIONS)
        if not isinstance(rows, Tensor) or rows.shape != shape:
            raise CasinoError(
                f"expected a tensor of shape {shape}, as padded gives for these inputs"
            )
        return rows[self.games, self._places]

    @cached_property
    def _places(self) -> Tensor:
        """Each legal action's place among those of its game, as int [legal]."""
        games = self.legal.games
        return self._tensor(np.arange(len(games)) - np.searchsorted(games, games))

    def cpu(self) -> Self:
        """Give the same positions with their tensors on the CPU, without waiting for a GPU.

        Returns:
            These very inputs if they are on the CPU, and otherwise new ones.
        """
        if self._device.type == "cpu":
            return self
        moved = copy.copy(self)
        moved._device, moved.run_recurrent = torch.device("cpu"), None
        for name, value in vars(self).items():
            if isinstance(value[0] if isinstance(value, tuple) else value, Tensor):
                del vars(moved)[name]
        return moved

    def in_bfloat16(self) -> tuple[Tensor, Tensor]:
        """Give `positions` and `actions` in bfloat16, in shapes that a CPU multiplies quickly.

        Returns:
            The positions' features, and the actions' features followed by some rows of zeros.
        """
        # Whoever has read the float32 features may have changed them in place.
        if "positions" in vars(self) or "actions" in vars(self):
            return _to_bfloat16(self.positions, self.actions)
        return self._bfloat16_features

    @cached_property
    def _bfloat16_features(self) -> tuple[Tensor, Tensor]:
        """The features in bfloat16 alone. Keeping the float32 ones too would triple the memory."""
        features = self._new_features()
        return _to_bfloat16(self._tensor(features.positions), self._tensor(features.actions))

    @cached_property
    def _features(self) -> Features:
        return self._new_features()

    def _shown_observations(self) -> Float32Array:
        """Return the observations as the network may see them."""
        observations, _ = self._observed
        if not self._sees_score:
            observations = observations.copy()
            seen = observations.view(OBSERVATION)
            seen["scores"] = seen["rounds_played"] = 0
            seen["single_round"] = 1
        return observations

    def _new_features(self) -> Features:
        """Compute the features as the network may see them, and keep their list of actions."""
        if self._face_down:
            raise CasinoError("these inputs are face down, and the built-in features count cards")
        features = self._compute_features()
        if not self._sees_score:
            features.positions[:, -MATCH_SIZE:] = 0
        self._legal_of_features = LegalActions(features.games, features.ids, len(self))
        return features

    def _tensor(self, array: AnyArray) -> Tensor:
        return upload(array, self._device)

    @abstractmethod
    def _compute_features(self) -> Features:
        """Compute the built-in features, with the match score."""

    @abstractmethod
    def _compute_rank_features(self) -> RankFeatures[AnyArray]:
        """Compute the further features that the network `ranks` reads."""

    @abstractmethod
    def _compute_endgame_features(self) -> EndgameFeatures[AnyArray]:
        """Compute the exact values that the network `endgame` reads."""

    @abstractmethod
    def _picking(self) -> BoolArray:
        """Return whether each mover is in the middle of a move."""

    @abstractmethod
    def _histories(self) -> AnyArray | None:
        """Return the histories, [games, 48, 177], or None if these inputs have none."""


class ViewInputs(Inputs):
    """Inputs from the packed views of games, which training and the arena use."""

    def __init__(self, views: PackedViews, sees_score: bool, device: torch.device) -> None:
        super().__init__(len(views.rows), sees_score, views.face_down, device)
        self._views = views

    def of_rows(self, rows: IntArray | slice) -> "ViewInputs":
        """Return the inputs of some of the positions."""
        views = self._views._replace(rows=self._views.rows[rows])
        return ViewInputs(views, self._sees_score, self._device)

    def stage(self, reads: Collection[str]) -> None:
        """Have threads make the inputs of these names, if work is shared and they are for a GPU."""
        self._adopt(self._start_staging(self._to_stage(reads)))

    def staged(self, reads: Collection[str]) -> Iterator["ViewInputs"]:
        """Do as `stage` does, and yield these inputs, or for a large batch each half of them.

        The threads make the second half while the caller and the GPU work on the first.
        """
        names = self._to_stage(reads)
        # Whoever has read one of the tensors may have changed it in place.
        if not names or len(self) < _LEAST_HALVED or vars(self).keys() & reads:
            self.stage(names)
            yield self
            return
        first, second = halves = [self.of_rows(rows) for rows in even_slices(len(self), 2)]
        stagings = [half._start_staging(names) for half in halves]
        for half, staging in zip(halves, stagings, strict=True):
            half._adopt(staging)
            yield half
        games = np.concatenate([first.legal.games, second.legal.games + len(first)])
        ids = np.concatenate([first.legal.ids, second.legal.ids])
        joined = {name: _joined(getattr(first, name), getattr(second, name)) for name in names}
        self._keep(joined | {"legal": LegalActions(games, ids, len(self))})

    def _to_stage(self, reads: Collection[str]) -> list[str]:
        """Return those of the names that threads can make, and that have not been read yet."""
        if self._device.type == "cpu" or not sharing_threads():
            return []
        return [name for name in _STAGED if name in reads and name not in vars(self)]

    def _start_staging(self, names: Collection[str]) -> Staging | None:
        """Set threads to work on these inputs, unless one alone would be as quick."""
        least = _LEAST_SLICE_OF_RANKS if "rank_features" in names else _LEAST_SLICE
        slices = min(sharing_threads(), len(self) // least)
        if not names or slices < 2:
            return None
        return Staging(self._views, partial(self._arrays_of, names), slices, self._device)

    def _arrays_of(self, names: Collection[str], views: PackedViews) -> dict[str, AnyArray]:
        """Compute the inputs of these names for some of the views, and list their legal actions."""
        part, arrays = ViewInputs(views, self._sees_score, self._device), dict[str, AnyArray]()
        for name in ("positions", "actions"):
            if name in names:
                arrays[name] = getattr(part._features, name)
        for name in _GROUPS:
            if name in names:
                group = getattr(part, f"_compute_{name}")()._asdict()
                arrays |= {f"{name}.{field}": array for field, array in group.items()}
        if "observations" in names:
            arrays["observations"] = part._shown_observations()
        if "masks" in names:
            arrays["masks"] = part._observed[1] != 0
        return arrays | {"games": part.legal.games, "ids": part.legal.ids}

    def _adopt(self, staging: Staging | None) -> None:
        """Take what the threads have made as the values of the properties."""
        if staging is None:
            return
        tensors, legal = staging.finish()
        others: dict[str, object] = {"legal": legal}
        for name, group in _GROUPS.items():
            keys = [f"{name}.{field}" for field in group._fields]
            if keys[0] in tensors:
                others[name] = group._make(map(tensors.pop, keys))
        self._keep(tensors | others)

    def _keep(self, properties: Mapping[str, object]) -> None:
        """Give these cached properties their values, unless they have been read already."""
        for name, value in properties.items():
            vars(self).setdefault(name, value)

    @cached_property
    def _observed(self) -> tuple[Float32Array, MaskArray]:  # type: ignore[override]
        return self._views.observed()

    def _compute_features(self) -> Features:
        return features_of_views(self._views)

    def _compute_rank_features(self) -> RankFeatures[AnyArray]:
        return rank_features_of_views(self._views, self.legal)

    def _compute_endgame_features(self) -> EndgameFeatures[AnyArray]:
        return endgame_features_of_views(self._views, self.legal)

    def _picking(self) -> BoolArray:
        return self._views.picking()

    def _histories(self) -> AnyArray | None:
        return self._views.histories()


class ObservationInputs(Inputs):
    """Inputs from a user's arrays, which are checked for a `purpose`: VALUING or CHOOSING."""

    def __init__(
        self,
        observations: ArrayLike,
        masks: ArrayLike,
        histories: ArrayLike | None,
        purpose: int,
        sees_score: bool,
        face_down: bool,
        device: torch.device,
    ) -> None:
        self._observed = checked_batch(as_array(observations), as_array(masks))
        super().__init__(len(self._observed[0]), sees_score, face_down, device)
        if face_down and self._observed[0].view(OBSERVATION)["unseen"].any():
            raise CasinoError(
                "this network learned with the piles face down, and these observations show more; "
                "make the environment with face_down=True"
            )
        self._purpose = purpose
        self._given_histories = (
            None if histories is None else checked_histories(as_array(histories), len(self))
        )

    def _compute_features(self) -> Features:
        require_readable(*self._observed, self._purpose)
        return features_of_observations(*self._observed)

    def _compute_rank_features(self) -> RankFeatures[AnyArray]:
        return rank_features_of_observations(self._observed[0], self.legal)

    def _compute_endgame_features(self) -> EndgameFeatures[AnyArray]:
        return endgame_features_of_observations(self._observed[0], self.legal)

    def _picking(self) -> BoolArray:
        return np.array(self._observed[0].view(OBSERVATION)["move_cards"][:, 0].any(axis=1))

    def _histories(self) -> AnyArray | None:
        return self._given_histories


def _joined(first: Any, second: Any) -> Any:
    """Join the tensors, or the named tuples of tensors, of two batches."""
    if isinstance(first, Tensor):
        return torch.cat([first, second])
    return first._make(map(_joined, first, second))


def _to_bfloat16(positions: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
    padding = -len(actions) % _PAD_ROWS_TO
    return positions.bfloat16(), pad(actions.bfloat16(), (0, 0, 0, padding))


def one_per_action(numbers: Tensor, inputs: Inputs) -> Tensor:
    """Return `numbers` as float32, refusing anything but a tensor of shape [legal]."""
    if not isinstance(numbers, Tensor) or numbers.shape != inputs.games.shape:
        found = tuple(numbers.shape) if isinstance(numbers, Tensor) else type(numbers).__name__
        raise CasinoError(
            f"expected a tensor of shape ({len(inputs.games)},), a number for each legal action "
            f"of these inputs, not {found}"
        )
    return numbers.float()


def upload(values: Any, device: torch.device) -> Tensor:
    """Return an array or a tensor as a tensor on `device`, without waiting for a GPU's work."""
    if device == _CPU and isinstance(values, np.ndarray):
        return torch.from_numpy(values)  # a search makes so many that the shorter way counts
    tensor = torch.as_tensor(values)
    if device.type == "cuda" and tensor.is_cpu:
        return send(host_tensor(tensor.shape, tensor.dtype, device).copy_(tensor), device)
    return tensor.to(device)


def download(*tensors: Tensor) -> list[Tensor]:
    """Return tensors on the CPU and detached. Those of one device and type share one wait."""
    found = [tensor.detach() for tensor in tensors]
    groups: dict[object, list[int]] = {}
    for place, tensor in enumerate(found):
        if not tensor.is_cpu:
            groups.setdefault((tensor.device, tensor.dtype), []).append(place)
    for places in groups.values():
        flat = torch.cat([found[place].flatten() for place in places]).cpu()
        parts = torch.split(flat, [found[place].numel() for place in places])
        for place, part in zip(places, parts, strict=True):
            found[place] = part.view(found[place].shape)
    return found


def as_array(values: Any) -> Any:
    """Return a tensor as a NumPy array, after waiting for its device, and all else as it is."""
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values

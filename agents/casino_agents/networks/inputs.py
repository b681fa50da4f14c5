"""What a network may read of a batch of positions."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from casino_agents.networks.features import (
    MATCH_SIZE,
    Features,
    features_of_observations,
    features_of_views,
)
from casino_agents.networks.legal import LegalActions, checked_histories, observed_batch
from casino_agents.networks.rank_features import (
    RankFeatures,
    rank_features_of_observations,
    rank_features_of_views,
)
from casino_env import OBSERVATION, CasinoError
from casino_env.arrays import Array
from casino_env.encoding.decoding import require_readable
from casino_env.encoding.packed import PackedViews

# Moving numbers between NumPy, where the games are, and the device of a network.


def upload(values: Any, device: torch.device) -> Tensor:
    """An array or a tensor, as a tensor on `device`. It doesn't wait for a GPU's earlier work."""
    tensor = torch.as_tensor(values)
    if device.type == "cuda" and tensor.is_cpu:
        # A copy from ordinary memory waits. One from pinned memory is only queued.
        pinned = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor)
        return pinned.to(device, non_blocking=True)
    return tensor.to(device)


def as_array(values: Any) -> Any:
    """A tensor as an array, which waits for its device. Anything else stays as it is."""
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values


# What a network may read of a batch of positions.


INPUT_NAMES = ("observations", "masks", "history", "positions", "actions", "games", "ids")
_ROWS_STEP = 256


class Inputs(ABC):
    """Positions as their movers see them, as tensors. Each is worked out when it is first read."""

    def __init__(self, game_count: int, sees_score: bool, device: torch.device) -> None:
        self._game_count, self._sees_score, self._device = game_count, sees_score, device
        self._legal_of_features: LegalActions | None = None

    def __len__(self) -> int:
        return self._game_count

    @cached_property
    def observations(self) -> Tensor:
        """float [games, 790]."""
        observations, _ = self._observed
        if not self._sees_score:
            observations = observations.copy()
            seen = observations.view(OBSERVATION)
            seen["scores"], seen["rounds_played"], seen["single_round"] = 0, 0, 1
        return self._tensor(observations)

    @cached_property
    def masks(self) -> Tensor:
        """bool [games, 574]."""
        return self._tensor(self._observed[1] != 0)

    @property
    def history(self) -> Tensor:
        """float [games, 48, 177]. It is too large to keep, so each reading works it out anew."""
        if (histories := self._histories()) is None:
            raise CasinoError(
                "these inputs have no history. A network gets it if it asks for it, and then "
                "needs it beside any observations and masks that you give it"
            )
        return self._tensor(histories).float()

    @cached_property
    def positions(self) -> Tensor:
        """float [games, POSITION_SIZE]: the built-in features of each position."""
        return self._tensor(self._features.positions)

    @cached_property
    def actions(self) -> Tensor:
        """float [legal, ACTION_SIZE]: those of each legal action, game by game and by id."""
        return self._tensor(self._features.actions)

    @cached_property
    def games(self) -> Tensor:
        """int [legal]: the game of each legal action."""
        return self._tensor(self.legal.games)

    @cached_property
    def ids(self) -> Tensor:
        """int [legal]: its action id."""
        return self._tensor(self.legal.ids)

    @cached_property
    def legal(self) -> LegalActions:
        """`games` and `ids` as arrays."""
        return self._legal_of_features or LegalActions.of_masks(self._observed[1])

    @cached_property
    def rank_features(self) -> RankFeatures[Tensor]:
        """What the network `ranks` reads besides."""
        self._features  # noqa: B018 (it checks the arrays, and lists the legal actions)
        return RankFeatures(*map(self._tensor, self._rank_features()))

    def in_bfloat16(self) -> tuple[Tensor, Tensor]:
        """`positions`, and `actions` with rows of zeros added, for a CPU to multiply."""
        if "positions" in vars(self) or "actions" in vars(self):  # the reader may change them
            return _rounded(self.positions, self.actions)
        return self._kept_in_bfloat16

    @cached_property
    def _kept_in_bfloat16(self) -> tuple[Tensor, Tensor]:
        """In place of the float32 ones, which would fill three times the memory with them."""
        features = self._new_features()
        return _rounded(self._tensor(features.positions), self._tensor(features.actions))

    @cached_property
    def _features(self) -> Features:
        return self._new_features()

    def _new_features(self) -> Features:
        features = self._features_with_score()
        if not self._sees_score:
            features.positions[:, -MATCH_SIZE:] = 0
        self._legal_of_features = LegalActions(features.games, features.ids, len(self))
        return features

    @cached_property
    @abstractmethod
    def _observed(self) -> tuple[Array, Array]: ...

    @abstractmethod
    def _features_with_score(self) -> Features: ...

    @abstractmethod
    def _rank_features(self) -> RankFeatures[Array]: ...

    @abstractmethod
    def _histories(self) -> Array | None: ...

    def _tensor(self, array: Array) -> Tensor:
        return upload(array, self._device)


class ViewInputs(Inputs):
    """From the games themselves, which is the quick way."""

    def __init__(self, views: PackedViews, sees_score: bool, device: torch.device) -> None:
        super().__init__(len(views.rows), sees_score, device)
        self._views = views

    @cached_property
    def _observed(self) -> tuple[Array, Array]:
        return self._views.observed()

    def _features_with_score(self) -> Features:
        return features_of_views(self._views)

    def _rank_features(self) -> RankFeatures[Array]:
        return rank_features_of_views(self._views, self.legal)

    def _histories(self) -> Array | None:
        return self._views.histories()


class ObservationInputs(Inputs):
    """From a user's observations, masks and histories or None. `purpose` is VALUING or CHOOSING."""

    def __init__(
        self, arrays: Iterable[Any], purpose: int, sees_score: bool, device: torch.device
    ) -> None:
        observations, masks, histories = map(as_array, arrays)
        self._arrays, self._purpose = observed_batch(observations, masks), purpose
        super().__init__(len(self._arrays[1]), sees_score, device)
        self._given = None if histories is None else checked_histories(histories, len(self))

    @cached_property
    def _observed(self) -> tuple[Array, Array]:
        return self._arrays

    def _histories(self) -> Array | None:
        return self._given

    def _features_with_score(self) -> Features:
        require_readable(*self._arrays, self._purpose)
        return features_of_observations(*self._arrays)

    def _rank_features(self) -> RankFeatures[Array]:
        return rank_features_of_observations(self._arrays[0], self.legal)


def _rounded(positions: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
    # oneDNN builds and keeps a kernel for each shape, so the shapes must be few.
    filler = -len(actions) % _ROWS_STEP
    return positions.bfloat16(), pad(actions.bfloat16(), (0, 0, 0, filler))

"""Credit assignment along each seat's own decisions: advantages, V-trace, transitions and returns.

In self-play the next step of a game is usually another seat's. So a seat is credited with all that
it is paid until its own next decision, whoever moves meanwhile. Between the picks of one move
nothing is discounted. A rollout is a list of consecutive steps, as `GameBatch.step` returns them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields, replace
from numbers import Real
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from casino_agents.learning.games import Experience
from casino_agents.networks.inputs import as_array, upload
from casino_env import CasinoError
from casino_env._jit import entry
from casino_env.arrays import AnyArray, BoolArray, Float32Array, IntArray
from casino_env.errors import shown
from casino_env.rules.state import NOBODY

Columns = dict[str, AnyArray]
"""Arrays by name, with a row for each decision."""

# These stand for the step of a seat's next decision if that is yet to come, or will never come.
_UNKNOWN, _ENDED = -1, -2
_CREDIT_FIELDS = ("seats", "picking", "rewards", "terminated", "truncated")
_ALL_FIELDS = tuple(field.name for field in fields(Experience))


def advantages_by_seat(
    rollout: Sequence[Experience],
    values: ArrayLike | Sequence[Any],
    gamma: float,
    gae_lambda: float,
) -> tuple[Float32Array, BoolArray]:
    """Compute generalised advantage estimates (GAE) along each seat's own decisions.

    If the rollout ends or the match is stopped before a seat decides again, the outcome of its last
    decision is unknown. That decision only lends its value to those before it.

    Args:
        rollout: Consecutive steps of the games.
        values: [steps, games], the value of each decision's position to its mover. An array, a
            tensor, or a list with one of those for each step.
        gamma: The discount from one of a seat's turns to its next.
        gae_lambda: The lambda of GAE from one of a seat's turns to its next.

    Returns:
        The advantages, and whether each is known, both [steps, games]. An unknown one is 0.

    Example:
        >>> import numpy as np
        >>> from casino_agents.learning import Experience, advantages_by_seat
        >>> def step(seat, rewards, ends=False):  # of one game, with nothing for a view
        ...     fields = 0, seat, False, 0, np.float32(rewards), ends, False
        ...     return Experience(*(np.array([field]) for field in fields))
        >>> rollout = [step(0, [1, -1]), step(1, [-3, 3]), step(0, [0, 0])]
        >>> advantages, known = advantages_by_seat(rollout, np.zeros((3, 1)), 1.0, 1.0)
        >>> advantages[:, 0].tolist(), known[:, 0].tolist()
        ([-2.0, 0.0, 0.0], [True, False, False])
    """
    steps = _stacked(rollout, _CREDIT_FIELDS)
    return _advantages(steps, _one_per_decision("values", values, steps), gamma, gae_lambda)


def vtrace_by_seat(
    rollout: Sequence[Experience],
    values: ArrayLike | Sequence[Any],
    ratios: ArrayLike | Sequence[Any],
    gamma: float = 1.0,
    trace_lambda: float = 1.0,
    max_rho: float = 1.0,
    max_c: float = 1.0,
) -> tuple[Float32Array, Float32Array, BoolArray]:
    """Compute V-trace (Espeholt et al., 2018) along each seat's own decisions.

    It estimates the values of a policy π from games that another policy μ played. As in R-NaD
    (Perolat et al., 2022), a decision's importance weight is the product of the ratios from that
    decision up to its seat's next one, the other seats' included. With ratios of 1, the advantages
    are those of `advantages_by_seat`, and the targets are those plus the values.

    Args:
        rollout: Consecutive steps of the games. For other rewards than the run's, give
            `dataclasses.replace(step, rewards=...)` for each step, with [games, players].
        values: [steps, games], the value of each decision's position to its mover. An array, a
            tensor, or a list with one of those for each step.
        ratios: [steps, games], likewise: π(a|s) / μ(a|s) of the action that each mover took.
        gamma: The discount from one of a seat's turns to its next.
        trace_lambda: The decay of the trace from one of a seat's turns to its next.
        max_rho: The limit on the importance weight of a decision's own temporal difference.
        max_c: The limit on the importance weight of the trace that follows a decision.

    Returns:
        The value targets, the advantages of the actions taken, and whether each is known, all
        [steps, games]. An advantage is r + gamma * v - V(s), where v is the seat's next target,
        mixed with its next value by `trace_lambda`. In it, r and v are weighted by the ratios of
        the other seats' steps up to them, unclipped, and not by the decision's own ratio. Where the
        outcome is unknown, the target is the value and the advantage is 0.

    Raises:
        CasinoError: If the ratio of a decision is negative or not finite.

    Example:
        >>> import numpy as np
        >>> from casino_agents.learning import Experience, vtrace_by_seat
        >>> def step(seat, rewards, ends=False):  # of one game, with nothing for a view
        ...     fields = 0, seat, False, 0, np.float32(rewards), ends, False
        ...     return Experience(*(np.array([field]) for field in fields))
        >>> rollout = [step(0, [0, 0]), step(1, [4, -4], ends=True)]
        >>> targets, advantages, known = vtrace_by_seat(rollout, [[0], [0]], [[0.5], [0.5]])
        >>> targets[:, 0].tolist(), advantages[:, 0].tolist()
        ([1.0, -2.0], [2.0, -4.0])
    """
    steps = _stacked(rollout, _CREDIT_FIELDS)
    own_values = _one_per_decision("values", values, steps)
    own_ratios = _one_per_decision("ratios", ratios, steps)
    of_decisions = own_ratios[steps["seats"] != NOBODY]
    if not (np.isfinite(of_decisions) & (of_decisions >= 0)).all():
        raise CasinoError("ratios must be finite and at least 0; of log-ratios, give the exp")
    targets, advantages = own_values.copy(), np.zeros_like(own_values)
    known = np.zeros(own_values.shape, np.bool_)
    options = _vtrace_options(gamma, trace_lambda, max_rho, max_c)
    _write_vtrace(
        *_credit_columns(steps), own_values, own_ratios, *options, targets, advantages, known
    )
    return targets, advantages, known


def vtrace_on_device(
    rollout: Sequence[Experience],
    rewards: Tensor,
    values: Tensor,
    ratios: Tensor,
    gamma: float = 1.0,
    trace_lambda: float = 1.0,
    max_rho: float = 1.0,
    max_c: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Compute what `vtrace_by_seat` does from tensors and as tensors, without waiting for a GPU.

    No gradient flows through it. On a GPU the ratios are not checked, since that would wait.

    Args:
        rollout: Consecutive steps of the games.
        rewards: [steps, games, players], which count in place of the rollout's own.
        values: [steps, games], the value of each decision's position to its mover.
        ratios: [steps, games], π(a|s) / μ(a|s) of the action that each mover took.
        gamma: The discount from one of a seat's turns to its next.
        trace_lambda: The decay of the trace from one of a seat's turns to its next.
        max_rho: The limit on the importance weight of a decision's own temporal difference.
        max_c: The limit on the importance weight of the trace that follows a decision.

    Returns:
        The value targets, the advantages, and whether each is known, all [steps, games].
    """
    steps = _stacked(rollout, _CREDIT_FIELDS)
    shapes = [steps["rewards"].shape, steps["seats"].shape, steps["seats"].shape]
    given = rewards, values, ratios
    if [one.shape for one in given if isinstance(one, Tensor)] != shapes:
        raise CasinoError(f"rewards, values and ratios must be tensors of the shapes {shapes}")
    rewards, values, ratios = (one.detach().float() for one in given)
    options = _vtrace_options(gamma, trace_lambda, max_rho, max_c)
    if not values.is_cpu:
        return _vtrace_in_torch(steps, rewards, values, ratios, *options)
    paid = [replace(step, rewards=own) for step, own in zip(rollout, rewards.numpy(), strict=True)]
    targets, advantages, known = vtrace_by_seat(paid, values.numpy(), ratios.numpy(), *options)
    return torch.from_numpy(targets), torch.from_numpy(advantages), torch.from_numpy(known)


def _vtrace_options(
    gamma: float, trace_lambda: float, max_rho: float, max_c: float
) -> tuple[float, float, float, float]:
    return (
        _up_to(1, "gamma", gamma),
        _up_to(1, "trace_lambda", trace_lambda),
        _up_to(math.inf, "max_rho", max_rho),
        _up_to(math.inf, "max_c", max_c),
    )


def _vtrace_in_torch(
    steps: Columns,
    rewards: Tensor,
    values: Tensor,
    ratios: Tensor,
    gamma: float,
    trace_lambda: float,
    max_rho: float,
    max_c: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Do as `_write_vtrace` does, for all decisions at once. The CPU says how they are linked."""
    length, games = shape = steps["seats"].shape
    unused, discounts = np.zeros((2, *shape), np.float32)
    following = np.full(shape, _UNKNOWN, np.int64)
    _write_transitions(*_credit_columns(steps), gamma, unused, discounts, following)
    now, game = np.indices(shape)
    is_known, goes_on = following != _UNKNOWN, following > now
    following = np.where(goes_on, following, now)
    decays = discounts * np.where(steps["picking"][following, game], 1, trace_lambda)
    # A decision's span is the steps from it up to its seat's next one, or to the episode's end.
    endings = np.where(steps["terminated"] | steps["truncated"], now, length)
    ends = np.where(goes_on, following, np.minimum.accumulate(endings[::-1])[::-1] + 1)
    lengths = np.where(is_known, ends - now, 1)
    offsets = np.arange(lengths.max())[:, None, None]
    in_span = offsets < lengths
    spans = np.where(in_span, now + offsets, now) * games + game

    def on_device(array: AnyArray) -> Tensor:
        return upload(array.astype(np.float32) if array.dtype.kind == "f" else array, values.device)

    def at(numbers: Tensor, places: Tensor) -> Tensor:
        return numbers.flatten()[places]

    known, later, decay = map(on_device, (is_known, following * games + game, decays))
    own_rewards = spans * rewards.shape[2] + steps["seats"].clip(0)
    paid = at(rewards, on_device(own_rewards)).where(on_device(in_span), 0)
    others = at(ratios, on_device(spans)).where(on_device(in_span & (offsets > 0)), 1).cumprod(0)
    weights, next_values = ratios * others[-1], on_device(discounts) * at(values, later)
    errors = paid.sum(0) + next_values - values
    # Each correction is its own term plus a factor times the next one. Each pass doubles how many
    # terms have been added up.
    corrections = (weights.clamp(max=max_rho) * errors).where(known, 0)
    factors, further = (weights.clamp(max=max_c) * decay).where(known, 0), later
    for _ in range((length - 1).bit_length()):
        corrections = corrections.addcmul(factors, at(corrections, further))
        factors, further = factors * at(factors, further), at(further, further)
    ahead = others[-1] * (next_values + decay * at(corrections, later))
    advantages = ((paid * others).sum(0) + ahead - values).where(known, 0)
    return values + corrections, advantages, known


class _WaitingDecisions(ABC):
    """A buffer that holds back each decision of consecutive rollouts until its outcome is known."""

    def __init__(self) -> None:
        self._held: Columns = {}

    def add(self, rollout: Sequence[Experience], gamma: float = 1.0, **extras: Any) -> Columns:
        """Take the games' next steps, and return the decisions whose outcomes are now known.

        Args:
            rollout: The steps that follow those of the last call. Give every step, in order.
            gamma: The discount from one of a seat's turns to its next.
            **extras: Further columns to carry along, each [steps, games, ...] or a list by step.

        Returns:
            The columns that the buffer's class names, and the extras, each [decisions, ...]. There
            may be no decisions at all.
        """
        steps = _stacked(rollout, _ALL_FIELDS)
        if taken := extras.keys() & {*steps, "discounts", "next_views", "returns", "waiting"}:
            raise CasinoError(f"the name {min(taken)!r} is taken; call that column something else")
        steps |= {name: _by_step(name, given, steps) for name, given in extras.items()}
        steps["waiting"] = steps["seats"] != NOBODY
        if self._held:
            if _row_shapes(self._held) != _row_shapes(steps):
                raise CasinoError("every call of add must give the same games and the same extras")
            steps = {name: np.concatenate([self._held[name], steps[name]]) for name in steps}
        ended = steps["terminated"] | steps["truncated"]
        has_ended = np.logical_or.accumulate(ended[::-1])[::-1]  # at this step or a later one
        ready, outcomes = self._known_outcomes(steps, has_ended, float(gamma))
        steps["waiting"] = steps["waiting"] & ~ready & ~has_ended
        still_waiting = np.flatnonzero(steps["waiting"].any(axis=1))
        first_needed = still_waiting[0] if len(still_waiting) else len(ended)
        self._held = {name: column[first_needed:] for name, column in steps.items()}
        return {name: steps[name][ready] for name in ("views", "actions", *extras)} | outcomes

    @abstractmethod
    def _known_outcomes(
        self, steps: Columns, has_ended: BoolArray, gamma: float
    ) -> tuple[BoolArray, Columns]:
        """Return which waiting decisions have outcomes now, [steps, games], and those outcomes."""

    def state_dict(self) -> Columns:
        """Give the steps that are held back, for a checkpoint.

        Returns:
            Columns by name, each [steps, games, ...].
        """
        return self._held

    def load_state_dict(self, state: Columns) -> None:
        """Restore the steps that were held back.

        Args:
            state: What `state_dict` returned.
        """
        self._held = state


class TransitionBuffer(_WaitingDecisions):
    """A buffer that pairs each decision with its seat's next one, for targets that bootstrap.

    `add` returns the columns `views`, `actions`, `rewards`, `discounts` and `next_views`, so a
    target is `rewards + discounts * V(next_views)`. The discount is 0 where the episode ended. A
    seat's last decision before `max_rounds` stops a match is dropped.

    Example:
        >>> import numpy as np
        >>> from casino_agents.learning import Experience, TransitionBuffer
        >>> def step(seat, rewards, ends=False):  # of one game, with nothing for a view
        ...     fields = 0, seat, False, 0, np.float32(rewards), ends, False
        ...     return Experience(*(np.array([field]) for field in fields))
        >>> transitions = TransitionBuffer()
        >>> len(transitions.add([step(0, [1, -1]), step(1, [-3, 3])], gamma=0.5)["rewards"])
        0
        >>> done = transitions.add([step(0, [0, 0])], gamma=0.5)  # seat 0 decides again
        >>> done["rewards"].tolist(), done["discounts"].tolist()
        ([-2.0], [0.5])
    """

    def _known_outcomes(
        self, steps: Columns, has_ended: BoolArray, gamma: float
    ) -> tuple[BoolArray, Columns]:
        rewards, discounts = np.zeros((2, *has_ended.shape), np.float32)
        following = np.full(has_ended.shape, _UNKNOWN, np.int64)
        _write_transitions(*_credit_columns(steps), gamma, rewards, discounts, following)
        ready = steps["waiting"] & (following != _UNKNOWN)
        next_views = steps["views"][following[ready], np.nonzero(ready)[1]]
        outcomes = {"rewards": rewards[ready], "discounts": discounts[ready]}
        return ready, outcomes | {"next_views": next_views}


class EpisodeBuffer(_WaitingDecisions):
    """A buffer that keeps each seat's decisions until its episode ends, for Monte Carlo targets.

    `add` returns the columns `views`, `actions` and `returns`. A match that `max_rounds` stops
    counts as ended.

    Example:
        >>> import numpy as np
        >>> from casino_agents.learning import Experience, EpisodeBuffer
        >>> def step(seat, rewards, ends=False):  # of one game, with nothing for a view
        ...     fields = 0, seat, False, 0, np.float32(rewards), ends, False
        ...     return Experience(*(np.array([field]) for field in fields))
        >>> episodes = EpisodeBuffer()
        >>> episodes.add([step(0, [1, -1])])["returns"].tolist()
        []
        >>> episodes.add([step(1, [-3, 3], ends=True)])["returns"].tolist()
        [-2.0, 3.0]
    """

    def _known_outcomes(
        self, steps: Columns, has_ended: BoolArray, gamma: float
    ) -> tuple[BoolArray, Columns]:
        ended = steps["terminated"] | steps["truncated"]
        # With values of zero and a lambda of 1, the advantages are the Monte Carlo returns.
        endings = {"terminated": ended, "truncated": np.zeros_like(ended)}
        returns, _ = _advantages(steps | endings, np.zeros(ended.shape, np.float32), gamma, 1.0)
        ready = steps["waiting"] & has_ended
        return ready, {"returns": returns[ready]}


def _up_to(most: float, name: str, number: Any) -> float:
    """Return a number as a float, or refuse it unless it is from 0 to `most`."""
    if not (isinstance(number, Real) and 0 <= float(number) <= most):
        raise CasinoError(f"{name} must be a number from 0 to {most}, not {shown(number)}")
    return float(number)


def _row_shapes(steps: Columns) -> dict[str, tuple[int, ...]]:
    return {name: column.shape[1:] for name, column in steps.items()}


def _stacked(rollout: Sequence[Experience], names: Sequence[str]) -> Columns:
    """Stack the named fields of a rollout as [steps, games, ...], and check their shapes."""
    is_list = isinstance(rollout, Sequence) and all(isinstance(one, Experience) for one in rollout)
    if not is_list or not rollout:
        raise CasinoError("a rollout is a list of what env.step returned, with one step or more")
    steps = {name: np.stack([as_array(getattr(one, name)) for one in rollout]) for name in names}
    shape = steps["seats"].shape
    if len(shape) != 2 or any(column.shape[:2] != shape for column in steps.values()):
        raise CasinoError("every array of a rollout's steps must have a row for each game")
    rewards = steps["rewards"]  # which the user may have replaced
    if rewards.ndim != 3 or rewards.shape[2] <= steps["seats"].max(initial=1):
        raise CasinoError(f"a step's rewards must be [games, players], not {rewards.shape[1:]}")
    return steps | {"rewards": rewards.astype(np.float32, copy=False)}


def _by_step(name: str, given: Any, steps: Columns) -> AnyArray:
    """Return an array, a tensor, or a list of those by step, as [steps, games, ...]."""
    if isinstance(given, list):
        given = [as_array(step) for step in given]
    array = np.array(as_array(given))
    if array.shape[:2] != steps["seats"].shape:
        raise CasinoError(
            f"{name} must begin with the shape (steps, games), {steps['seats'].shape}, "
            f"not {array.shape}"
        )
    return array


def _one_per_decision(name: str, given: Any, steps: Columns) -> Float32Array:
    """Return an array, a tensor, or a list of those by step, as float32 [steps, games]."""
    array = _by_step(name, given, steps)
    if array.ndim != 2:
        raise CasinoError(f"{name} must have one number for each decision, not {array.shape[2:]}")
    return np.ascontiguousarray(array, np.float32)


def _credit_columns(
    steps: Columns,
) -> tuple[IntArray, BoolArray, Float32Array, BoolArray, BoolArray]:
    seats, picking, rewards, terminated, truncated = (steps[name] for name in _CREDIT_FIELDS)
    return seats, picking, rewards, terminated, truncated


def _advantages(
    steps: Columns, values: Float32Array, gamma: float, gae_lambda: float
) -> tuple[Float32Array, BoolArray]:
    advantages, known = np.zeros_like(values), np.zeros(values.shape, np.bool_)
    _write_advantages(
        *_credit_columns(steps), values, float(gamma), float(gae_lambda), advantages, known
    )
    return advantages, known


@entry
def _write_advantages(
    seats: IntArray,
    picking: BoolArray,
    rewards: Float32Array,
    terminated: BoolArray,
    truncated: BoolArray,
    values: Float32Array,
    gamma: float,
    gae_lambda: float,
    advantages: Float32Array,
    known: BoolArray,
) -> None:
    """Run GAE backwards through each seat's decisions, into `advantages` and `known`."""
    steps, games, players = rewards.shape
    for game in range(games):
        for seat in range(players):
            # `ahead` is the lambda-return from the seat's next decision, as seen from before it.
            reward, ahead, cut_off = 0.0, 0.0, True
            for step in range(steps - 1, -1, -1):
                if terminated[step, game] or truncated[step, game]:
                    reward, ahead, cut_off = 0.0, 0.0, truncated[step, game]
                reward += rewards[step, game, seat]
                if seats[step, game] != seat:
                    continue
                value = values[step, game]
                advantage = 0.0 if cut_off else reward + ahead - value
                advantages[step, game], known[step, game] = advantage, not cut_off
                if picking[step, game]:
                    ahead = value + advantage  # within one turn nothing is discounted
                else:
                    ahead = gamma * (value + gae_lambda * advantage)
                reward, cut_off = 0.0, False


@entry
def _write_vtrace(
    seats: IntArray,
    picking: BoolArray,
    rewards: Float32Array,
    terminated: BoolArray,
    truncated: BoolArray,
    values: Float32Array,
    ratios: Float32Array,
    gamma: float,
    trace_lambda: float,
    max_rho: float,
    max_c: float,
    targets: Float32Array,
    advantages: Float32Array,
    known: BoolArray,
) -> None:
    """Run V-trace backwards through each seat's decisions, and write what is known of each."""
    steps, games, players = rewards.shape
    for game in range(games):
        for seat in range(players):
            # Up to the seat's next decision: its reward, that reward with each part weighted by
            # the other seats' ratios so far, and the product of all their ratios.
            reward, weighted_reward, others = 0.0, 0.0, 1.0
            # Of that next decision, discounted: its value, and its target's lead over that value.
            next_value, trace, cut_off = 0.0, 0.0, True
            for step in range(steps - 1, -1, -1):
                if seats[step, game] == NOBODY:
                    continue
                if terminated[step, game] or truncated[step, game]:
                    reward, weighted_reward, others = 0.0, 0.0, 1.0
                    next_value, trace, cut_off = 0.0, 0.0, truncated[step, game]
                reward += rewards[step, game, seat]
                weighted_reward += rewards[step, game, seat]
                if seats[step, game] != seat:
                    weighted_reward *= ratios[step, game]
                    others *= ratios[step, game]
                    continue
                value, correction = values[step, game], 0.0
                if not cut_off:
                    weight = ratios[step, game] * others
                    correction = min(max_rho, weight) * (reward + next_value - value)
                    correction += min(max_c, weight) * trace
                    targets[step, game], known[step, game] = value + correction, True
                    advantages[step, game] = weighted_reward + others * (next_value + trace) - value
                if picking[step, game]:  # within one turn nothing is discounted
                    next_value, trace = value, correction
                else:
                    next_value, trace = gamma * value, gamma * trace_lambda * correction
                reward, weighted_reward, others, cut_off = 0.0, 0.0, 1.0, False


@entry
def _write_transitions(
    seats: IntArray,
    picking: BoolArray,
    rewards: Float32Array,
    terminated: BoolArray,
    truncated: BoolArray,
    gamma: float,
    credited: Float32Array,
    discounts: Float32Array,
    following: IntArray,
) -> None:
    """Write each decision's reward and discount up to its seat's next decision.

    `following` gets the step of that next decision, or the decision's own if the episode ended.
    """
    steps, games, players = rewards.shape
    for game in range(games):
        for seat in range(players):
            reward, discount, later = 0.0, 0.0, _UNKNOWN
            for step in range(steps - 1, -1, -1):
                if terminated[step, game] or truncated[step, game]:
                    reward, discount = 0.0, 0.0
                    later = _UNKNOWN if truncated[step, game] else _ENDED
                reward += rewards[step, game, seat]
                if seats[step, game] == seat:
                    credited[step, game], discounts[step, game] = reward, discount
                    following[step, game] = step if later == _ENDED else later
                    reward, later = 0.0, step
                    discount = 1.0 if picking[step, game] else gamma

"""Credit that follows each seat's own decisions: advantages, transitions and whole returns.

A seat is credited with all that it is paid until its own next decision, whoever moves meanwhile.
Between the picks of one move nothing is discounted. A rollout is a list of consecutive steps.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from casino_agents.learning.games import Experience
from casino_agents.networks.inputs import as_array
from casino_env import CasinoError
from casino_env._jit import entry
from casino_env.arrays import Array
from casino_env.rules.state import NOBODY

Columns = dict[str, Array]
"""Arrays by name, with a row for each decision."""

_UNKNOWN, _ENDED = -1, -2
_OF_CREDIT = ("seats", "picking", "rewards", "terminated", "truncated")
_OF_A_STEP = tuple(field.name for field in fields(Experience))


def advantages_by_seat(
    rollout: Sequence[Experience], values: Any, gamma: float, gae_lambda: float
) -> tuple[Array, Array]:
    """Generalised advantage estimates for `values`, and which are known, as [steps, games].

    If the rollout ends or the match is stopped before a seat decides again, what came of its last
    decision is unknown: that one only lends its value to those before it.
    """
    steps = _stacked(rollout, _OF_CREDIT)
    values = _by_step("values", values, steps).astype(np.float32)
    if values.ndim != 2:
        raise CasinoError(f"values must have one number for each decision, not {values.shape[2:]}")
    return _advantages(steps, values, gamma, gae_lambda)


class _WaitingDecisions(ABC):
    """Holds each decision of consecutive rollouts back until what came of it is known."""

    def __init__(self) -> None:
        self._held: Columns = {}

    def add(self, rollout: Sequence[Experience], gamma: float = 1.0, **extras: Any) -> Columns:
        """Take the games' next steps, and give a row for each decision that they settle.

        `extras` are further columns, each [steps, games, ...] or a list by step.
        """
        steps = _stacked(rollout, _OF_A_STEP)
        steps |= _extra_columns(extras, steps) | {"waiting": steps["seats"] != NOBODY}
        if self._held:
            if _layout(self._held) != _layout(steps):
                raise CasinoError("every call of add must give the same games and the same extras")
            steps = {name: np.concatenate([self._held[name], steps[name]]) for name in steps}
        ended = steps["terminated"] | steps["truncated"]
        has_ended = np.logical_or.accumulate(ended[::-1])[::-1]
        ready, outcomes = self._settle(steps, has_ended, float(gamma))
        waiting = steps["waiting"] = steps["waiting"] & ~ready & ~has_ended
        first_needed = int(np.append(waiting.any(axis=1), True).argmax())
        self._held = {name: column[first_needed:] for name, column in steps.items()}
        return {name: steps[name][ready] for name in ("views", "actions", *extras)} | outcomes

    @abstractmethod
    def _settle(self, steps: Columns, has_ended: Array, gamma: float) -> tuple[Array, Columns]:
        """Which of the waiting decisions are settled, and a row for each with what came of it."""

    def state_dict(self) -> Columns:
        return self._held

    def load_state_dict(self, state: Columns) -> None:
        self._held = state


class TransitionBuffer(_WaitingDecisions):
    """For targets that bootstrap: `views`, `actions`, `rewards`, `discounts` and `next_views`.

    The discount is 0 where the episode ended. A seat's last decision before `max_rounds` stops a
    match is dropped.
    """

    def _settle(self, steps: Columns, has_ended: Array, gamma: float) -> tuple[Array, Columns]:
        rewards, discounts = np.zeros((2, *has_ended.shape), np.float32)
        following = np.full(has_ended.shape, _UNKNOWN, np.int64)
        _link(*_events(steps), gamma, rewards, discounts, following)
        ready = steps["waiting"] & (following != _UNKNOWN)
        next_views = steps["views"][following[ready], np.nonzero(ready)[1]]
        outcomes = {"rewards": rewards[ready], "discounts": discounts[ready]}
        return ready, outcomes | {"next_views": next_views}


class EpisodeBuffer(_WaitingDecisions):
    """For targets that don't: `views`, `actions` and `returns`, once their episode has ended.

    A match that `max_rounds` stops counts as ended.
    """

    def _settle(self, steps: Columns, has_ended: Array, gamma: float) -> tuple[Array, Columns]:
        ended = steps["terminated"] | steps["truncated"]
        endings = {"terminated": ended, "truncated": np.zeros_like(ended)}
        returns, _ = _advantages(steps | endings, np.zeros(ended.shape, np.float32), gamma, 1.0)
        ready = steps["waiting"] & has_ended
        return ready, {"returns": returns[ready]}


def _layout(steps: Columns) -> dict[str, tuple[int, ...]]:
    return {name: column.shape[1:] for name, column in steps.items()}


def _stacked(rollout: Sequence[Experience], names: Sequence[str]) -> Columns:
    """Compiled code trusts the shapes, so a rollout of the user's making is checked."""
    is_list = isinstance(rollout, Sequence) and all(isinstance(one, Experience) for one in rollout)
    if not is_list or not rollout:
        raise CasinoError("a rollout is a list of what env.step returned, with one step or more")
    steps = {name: np.stack([getattr(step, name) for step in rollout]) for name in names}
    shape = steps["seats"].shape
    if len(shape) != 2 or any(column.shape[:2] != shape for column in steps.values()):
        raise CasinoError("every array of a rollout's steps must have a row for each game")
    return steps


def _extra_columns(extras: Mapping[str, Any], steps: Columns) -> Columns:
    if taken := extras.keys() & {*steps, "discounts", "next_views", "returns", "waiting"}:
        raise CasinoError(f"the name {min(taken)!r} is taken; call that column something else")
    return {name: _by_step(name, given, steps) for name, given in extras.items()}


def _by_step(name: str, given: Any, steps: Columns) -> Array:
    """From an array, a tensor, or a list with one of those for each step."""
    array = np.array(
        [as_array(one) for one in given] if isinstance(given, list) else as_array(given)
    )
    if array.shape[:2] != steps["seats"].shape:
        raise CasinoError(
            f"{name} must begin with the shape (steps, games), {steps['seats'].shape}, "
            f"not {array.shape}"
        )
    return array


def _events(steps: Columns) -> tuple[Array, Array, Array, Array, Array]:
    seats, picking, rewards, terminated, truncated = (steps[name] for name in _OF_CREDIT)
    return seats, picking, rewards, terminated, truncated


def _advantages(
    steps: Columns, values: Array, gamma: float, gae_lambda: float
) -> tuple[Array, Array]:
    advantages, known = np.zeros_like(values), np.zeros(values.shape, np.bool_)
    _estimate(*_events(steps), values, float(gamma), float(gae_lambda), advantages, known)
    return advantages, known


@entry
def _estimate(
    seats: Array,
    picking: Array,
    rewards: Array,
    terminated: Array,
    truncated: Array,
    values: Array,
    gamma: float,
    gae_lambda: float,
    advantages: Array,
    known: Array,
) -> None:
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
def _link(
    seats: Array,
    picking: Array,
    rewards: Array,
    terminated: Array,
    truncated: Array,
    gamma: float,
    credited: Array,
    discounts: Array,
    following: Array,
) -> None:
    """`following` gets the step of the seat's next decision, or its own if the episode ended."""
    steps, games, players = rewards.shape
    for game in range(games):
        for seat in range(players):
            reward, discount, later = 0.0, 0.0, _UNKNOWN
            for step in range(steps - 1, -1, -1):
                if terminated[step, game] or truncated[step, game]:
                    reward, discount, later = (
                        0.0,
                        0.0,
                        _UNKNOWN if truncated[step, game] else _ENDED,
                    )
                reward += rewards[step, game, seat]
                if seats[step, game] == seat:
                    credited[step, game], discounts[step, game] = reward, discount
                    following[step, game] = step if later == _ENDED else later
                    reward, discount, later = 0.0, 1.0 if picking[step, game] else gamma, step

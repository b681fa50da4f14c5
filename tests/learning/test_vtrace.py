"""V-trace by seat, against GAE, against its definition as a sum, and against exact expectations."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from casino_agents.learning import Experience, advantages_by_seat, vtrace_by_seat
from tests.support.checks import refused
from tests.support.training import random_actions, tiny_trainer


@pytest.fixture(scope="module", params=["restarting", "stopped matches", "ending"])
def rollout(request):
    stopped = {"episode": "match", "max_rounds": 1, "players": 3}
    env = tiny_trainer(**stopped if request.param == "stopped matches" else {}).env
    games, generator = env.copy() if request.param == "ending" else env, np.random.default_rng(0)
    steps = [games.step(random_actions(games, generator)) for _ in range(60)]
    ending = "truncated" if request.param == "stopped matches" else "terminated"
    assert all(any(getattr(step, name).any() for step in steps) for name in ("picking", ending))
    return steps


def values_and_ratios(rollout):
    generator, shape = np.random.default_rng(1), (len(rollout), len(rollout[0].seats))
    return generator.normal(size=shape), generator.uniform(0.3, 1.8, shape)


@pytest.mark.parametrize(("gamma", "trace_lambda"), [(1, 1), (0.9, 0.6), (0.9, 0)])
def test_on_policy_it_is_gae(rollout, gamma, trace_lambda):
    values, _ = values_and_ratios(rollout)
    expected, expected_known = advantages_by_seat(rollout, values, gamma, trace_lambda)
    ones = np.ones_like(values)
    targets, advantages, known = vtrace_by_seat(rollout, values, ones, gamma, trace_lambda)
    assert np.array_equal(known, expected_known)
    assert advantages == pytest.approx(expected, abs=1e-4)
    assert targets == pytest.approx(values + expected, abs=1e-4)


def by_definition(rollout, game, values, ratios, gamma, trace_lambda, max_rho, max_c):
    """One game's known targets and advantages by step, with each target as a forward sum."""

    def span(first):
        """The steps up to the mover's next decision, and that decision, "end" or None."""
        for last in range(first, len(rollout)):
            if rollout[last].terminated[game] or rollout[last].truncated[game]:
                return range(first, last + 1), "end" if rollout[last].terminated[game] else None
            if rollout[last + 1 :] and rollout[last + 1].seats[game] == rollout[first].seats[game]:
                return range(first, last + 1), last + 1
        return (), None

    def decays(later):
        return (1, 1) if rollout[later].picking[game] else (gamma, trace_lambda)

    def target(first):
        total, trace, step, seat = values[first], 1, first, rollout[first].seats[game]
        while step != "end":
            steps, later = span(step)
            if later is None:
                break
            discount, decay = (0, 0) if later == "end" else decays(later)
            reward = sum(rollout[one].rewards[game, seat] for one in steps)
            error = reward + (discount and discount * values[later]) - values[step]
            weight = np.prod(ratios[steps])
            total += trace * min(max_rho, weight) * error
            trace, step = trace * discount * decay * min(max_c, weight), later
        return total

    found = {}
    for first, step in enumerate(rollout):
        steps, later = span(first)
        if step.seats[game] >= 0 and later is not None:
            weights = np.cumprod([1, *ratios[steps[1:]]])
            paid = weights @ [rollout[one].rewards[game, step.seats[game]] for one in steps]
            if later != "end":
                discount, decay = decays(later)
                ahead = decay * target(later) + (1 - decay) * values[later]
                paid += weights[-1] * discount * ahead
            found[first] = target(first), paid - values[first]
    return found


def test_off_policy_it_is_the_sum_that_defines_it(rollout):
    (values, ratios), options = values_and_ratios(rollout), (0.9, 0.7, 1.5, 0.8)
    targets, advantages, known = vtrace_by_seat(rollout, values, ratios, *options)
    for game in range(16):
        expected = by_definition(rollout, game, values[:, game], ratios[:, game], *options)
        assert np.flatnonzero(known[:, game]).tolist() == list(expected)
        found = np.stack([targets[:, game], advantages[:, game]], axis=1)[known[:, game]]
        assert found == pytest.approx(np.reshape(list(expected.values()), (-1, 2)), abs=1e-4)
    assert not advantages[~known].any()


@pytest.mark.parametrize("seats", [(0, 1, 0, 1, 0), (0, 1, 2, 0, 0), (0, 0, 1, 1, 1)])
def test_unclipped_it_is_unbiased_whatever_the_values_and_the_behaviour(seats):
    """A batch has every history of a game with two actions, and so gives exact expectations."""
    generator, length = np.random.default_rng(2), len(seats)
    actions = np.array(list(itertools.product((0, 1), repeat=length))).T  # [steps, games]
    games = actions.shape[1]

    def by_history(depths, *shape):
        """Random numbers, each the same for all the games that share so many first actions."""
        rows = [generator.uniform(0.1, 0.9, (2**depth, *shape)) for depth in depths]
        return np.stack([row.repeat(games // len(row), axis=0) for row in rows])

    values, rewards = 5 * by_history(range(length)), by_history(range(1, length + 1), 3)
    pi, mu = (np.abs(actions - by_history(range(length))) for _ in range(2))
    no, ends = np.zeros(games, bool), np.arange(length) == length - 1
    rollout = [
        Experience(no, np.full(games, seat), no, taken, paid, no | end, no)
        for seat, taken, paid, end in zip(seats, actions, rewards, ends, strict=True)
    ]
    targets, advantages, _ = vtrace_by_seat(rollout, values, pi / mu, max_rho=np.inf, max_c=np.inf)

    def expectation(numbers, policy, depth):
        return (numbers * policy[depth:].prod(axis=0)).reshape(2**depth, -1).sum(axis=1)

    for step, seat in enumerate(seats):
        returns = rewards[step:, :, seat].sum(axis=0)
        true_value, true_q = (expectation(returns, pi, depth) for depth in (step, step + 1))
        assert expectation(targets[step], mu, step) == pytest.approx(true_value, abs=1e-4)
        q = expectation(advantages[step] + values[step], mu, step + 1)
        assert q == pytest.approx(true_q, abs=1e-4)


@pytest.mark.parametrize("kind", [np.float64, lambda x: torch.tensor(x, requires_grad=True)])
def test_rewards_may_be_replaced(rollout, kind):
    values, ratios = values_and_ratios(rollout)
    doubled = [replace(step, rewards=kind(2 * step.rewards)) for step in rollout]
    targets, _, _ = vtrace_by_seat(doubled, list(torch.tensor(2 * values)), ratios)
    assert targets == pytest.approx(2 * vtrace_by_seat(rollout, values, ratios)[0], abs=1e-4)


def test_the_ratios_of_games_that_have_ended_are_ignored_and_wrong_input_is_refused(rollout):
    values, ratios = values_and_ratios(rollout)
    with_gaps = np.where([step.seats < 0 for step in rollout], np.nan, ratios)
    assert np.array_equal(*(vtrace_by_seat(rollout, values, one) for one in (ratios, with_gaps)))
    for wrong in (np.log(ratios), ratios * np.inf, ratios * np.nan):
        with refused("ratios must be finite and at least 0"):
            vtrace_by_seat(rollout, values, wrong)
    with refused("ratios must begin with the shape (steps, games), (60, 16), not (16, 60)"):
        vtrace_by_seat(rollout, values, ratios.T)
    for column in (0, slice(1)):
        of_one_seat = [replace(step, rewards=step.rewards[:, column]) for step in rollout]
        with refused("a step's rewards must be [games, players]"):
            vtrace_by_seat(of_one_seat, values, ratios)

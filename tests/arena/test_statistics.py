"""Intervals and ratings, in simulations whose truth is known."""

from itertools import combinations, permutations

import numpy as np
import pytest
from scipy.optimize import minimize

from casino_agents.arena.stats.intervals import mean_a_round, rate_interval
from casino_agents.arena.stats.ratings import rate


def duplicate_luck(random, shape, tie):
    """Uniform luck for both matches of each shuffle. `tie` below 0 makes it change sides."""
    first, other = random.random((2, *shape))
    linked = first if tie > 0 else 1 - first
    return np.stack([first, np.where(random.random(shape) < abs(tie), linked, other)])


@pytest.mark.parametrize("shuffles", [25, 500])
@pytest.mark.parametrize("tie", [-0.7, 0, 0.7])
@pytest.mark.parametrize("truth", [0.5, 0.75, 0.95])
def test_win_rate_intervals_cover_the_truth(shuffles, tie, truth):
    luck = duplicate_luck(np.random.default_rng(1), (1000, shuffles), tie)
    intervals = [rate_interval(wins, 2) for wins in (luck < truth).sum(axis=0)]
    assert 0.925 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.985


@pytest.mark.parametrize("shuffles", [1, 10, 500])
def test_win_rate_intervals_stay_sensible_at_the_ends(shuffles):
    low, high = rate_interval(np.full(shuffles, 2), 2)
    assert high == pytest.approx(1)
    assert 0 < low < 0.05 ** (1 / (2 * shuffles))  # no bolder than the exact one-sided bound
    assert rate_interval(np.zeros(shuffles), 2) == pytest.approx((0, 1 - low))
    assert rate_interval(np.array([1] + [2] * (shuffles - 1)), 2).low < low


def test_five_hundred_won_shuffles_prove_a_high_rate():
    assert rate_interval(np.full(500, 2), 2).low == pytest.approx(0.9962, abs=1e-4)


@pytest.mark.parametrize("shuffles", [15, 300])
def test_margin_intervals_cover_the_truth(shuffles):
    random = np.random.default_rng(2)
    covered = 0
    for _ in range(1000):
        # Matches end at a target, so their length depends on their points.
        leads = random.normal(1.5, 4, (shuffles, 40))
        rounds = (np.abs(leads.cumsum(axis=1)) > 10).argmax(axis=1) + 1
        points = (leads * (np.arange(40) < rounds[:, None])).sum(axis=1)
        _, (low, high) = mean_a_round(points, rounds, 11)
        covered += low <= 1.5 <= high
    assert 925 <= covered <= 975


def test_one_shuffle_says_nothing_of_the_margin():
    assert mean_a_round(np.array([9]), np.array([3]), 11) == (3, (-11, 11))
    assert mean_a_round(np.zeros(5), np.zeros(5), 11) == (None, None)


TRUTH = {"weak": -350, "anchor": 0, "good": 120, "best": 400}


def chance(a, b, sides):
    return 1 / (1 + (sides - 1) * 10 ** ((b - a) / 400))


def simulate(random, shuffles, sides):
    """A round robin in which half of the shuffles bring the same luck to every pairing."""
    pairings = list((combinations if sides == 2 else permutations)(TRUTH, 2))
    chances = np.array([chance(TRUTH[a], TRUTH[b], sides) for a, b in pairings])
    own, shared = (
        random.random((sides, len(pairings), shuffles)),
        random.random((sides, 1, shuffles)),
    )
    luck = np.where(random.random(shuffles) < 0.5, shared, own)
    return pairings, (luck < chances[:, None]).sum(axis=0)


@pytest.mark.parametrize("sides", [2, 3, 4])
def test_ratings_recover_the_truth(sides):
    ratings = rate(*simulate(np.random.default_rng(3), 20_001, sides), sides, {"anchor": 0})
    assert [rating.agent for rating in ratings] == ["best", "good", "anchor", "weak"]
    assert {rating.agent: rating.elo for rating in ratings} == pytest.approx(TRUTH, abs=6)


@pytest.mark.slow
@pytest.mark.parametrize(("shuffles", "sides"), [(60, 2), (200, 3)])
def test_rating_intervals_cover_the_truth(shuffles, sides):
    random = np.random.default_rng(4)
    covered = [
        low <= TRUTH[agent] <= high
        for _ in range(120)
        for agent, _, (low, high) in rate(*simulate(random, shuffles, sides), sides, {"anchor": 0})
        if agent != "anchor"
    ]
    assert 0.91 <= np.mean(covered) <= 0.985


def test_ratings_are_the_most_likely_ones_with_anchors_held():
    pairings, shares = simulate(np.random.default_rng(5), 40, 2)
    anchors = {"anchor": 0, "best": 250}

    def surprise(free):
        elo = anchors | {"weak": free[0], "good": free[1]}
        chances = np.array([chance(elo[a], elo[b], 2) for a, b in pairings])
        wins = shares.sum(axis=1) + 0.5
        return -(wins @ np.log(chances) + (81 - wins) @ np.log(1 - chances))

    weak, good = minimize(surprise, [0, 0], method="Nelder-Mead", options={"xatol": 1e-3}).x
    found = {rating.agent: rating.elo for rating in rate(pairings, shares, 2, anchors)}
    assert found == pytest.approx(anchors | {"weak": weak, "good": good}, abs=0.1)


@pytest.mark.parametrize("shuffles", [1, 500, 50_000])
@pytest.mark.parametrize("sides", [2, 4])
def test_ratings_are_finite_and_ordered_when_the_better_agent_always_wins(shuffles, sides):
    pairings = list((combinations if sides == 2 else permutations)("abcde", 2))
    shares = np.array([[sides * (a < b)] * shuffles for a, b in pairings])
    ratings = rate(pairings, shares, sides, {"e": 0})
    assert "".join(rating.agent for rating in ratings) == "abcde"
    assert all(-np.inf < low < elo < high < np.inf for _, elo, (low, high) in ratings[:-1])


def test_a_long_chain_of_clean_sweeps_is_fitted_to_the_end():
    pairings = [(str(link + 1), str(link)) for link in range(9)]
    best, *_ = rate(pairings, np.full((9, 500), 2), 2, {"0": 0})
    assert best.elo == pytest.approx(9 * 400 * np.log10(1000.5 / 0.5))

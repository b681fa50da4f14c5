"""Intervals and ratings, in simulations whose truth is known."""

import tracemalloc
from itertools import combinations, permutations

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize

from casino_agents.arena.statistics import fit_ratings, mean_per_round, win_rate_interval


def duplicate_luck(random, shape, correlation):
    """Uniform luck for both matches of each shuffle. A negative correlation swaps its sides."""
    first, other = random.random((2, *shape))
    linked = first if correlation > 0 else 1 - first
    return np.stack([first, np.where(random.random(shape) < abs(correlation), linked, other)])


@pytest.mark.parametrize("shuffles", [25, 500])
@pytest.mark.parametrize("correlation", [-0.7, 0, 0.7])
@pytest.mark.parametrize("truth", [0.5, 0.75, 0.95])
def test_win_rate_intervals_cover_the_truth(shuffles, correlation, truth):
    luck = duplicate_luck(np.random.default_rng(1), (1000, shuffles), correlation)
    intervals = [win_rate_interval(wins, 2) for wins in (luck < truth).sum(axis=0)]
    assert 0.925 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.985


@pytest.mark.parametrize("shuffles", [1, 10, 500])
def test_win_rate_intervals_stay_sensible_at_the_ends(shuffles):
    low, high = win_rate_interval(np.full(shuffles, 2), 2)
    assert high == pytest.approx(1)
    assert 0 < low < 0.05 ** (1 / (2 * shuffles))  # no bolder than the exact one-sided bound
    assert win_rate_interval(np.zeros(shuffles), 2) == pytest.approx((0, 1 - low))
    assert win_rate_interval(np.array([1] + [2] * (shuffles - 1)), 2).low < low


def test_five_hundred_won_shuffles_prove_a_high_rate():
    assert win_rate_interval(np.full(500, 2), 2).low == pytest.approx(0.9962, abs=1e-4)


@pytest.mark.parametrize("shuffles", [15, 300])
def test_margin_intervals_cover_the_truth(shuffles):
    random = np.random.default_rng(2)
    covered = 0
    for _ in range(1000):
        # Matches end at a target, so their length depends on their points.
        leads = random.normal(1.5, 4, (shuffles, 40))
        rounds = (np.abs(leads.cumsum(axis=1)) > 10).argmax(axis=1) + 1
        points = (leads * (np.arange(40) < rounds[:, None])).sum(axis=1)
        _, (low, high) = mean_per_round(points, rounds, 11)
        covered += low <= 1.5 <= high
    assert 925 <= covered <= 975


def coverage(shuffles, share, interval_of, truth):
    """The exact probability of covering `truth`, if shuffles differ with probability `share`."""
    counts = range(int(stats.binom.ppf(0.9999, shuffles, share)) + 1)
    intervals = [interval_of(np.arange(shuffles) < count) for count in counts]
    assert all(low < high for low, high in intervals)
    covered = [low <= truth <= high for low, high in intervals]
    return stats.binom.pmf(counts, shuffles, share) @ covered


@pytest.mark.parametrize("shuffles", [2, 8, 50, 500])
@pytest.mark.parametrize(("usual", "rare"), [(0, 22), (0, -6), (0, 1), (12, -22)])
def test_margin_intervals_cover_the_truth_when_few_shuffles_differ(shuffles, usual, rare):
    def interval_of(differs):
        return mean_per_round(np.where(differs, rare, usual), np.full(shuffles, 2), 11)[1]

    for share in (0.005, 0.02, 0.05, 0.2):
        truth = (usual + share * (rare - usual)) / 2
        assert coverage(shuffles, share, interval_of, truth) >= 0.93


@pytest.mark.parametrize(("shuffles", "share"), [(50, 0.02), (50, 0.2), (500, 0.02)])
def test_margin_intervals_cover_the_truth_when_the_few_differ_by_any_amount(shuffles, share):
    random = np.random.default_rng(6)
    leads = random.geometric(0.25, (600, shuffles)) * (random.random((600, shuffles)) < share)
    intervals = [mean_per_round(points, np.full(shuffles, 2), 11)[1] for points in leads]
    assert np.mean([low <= 2 * share <= high for low, high in intervals]) >= 0.93


@pytest.mark.parametrize("shuffles", [8, 50, 500])
@pytest.mark.parametrize(("sides", "rare"), [(2, 2), (2, 0), (4, 0)])
def test_win_rate_intervals_cover_the_truth_when_few_shuffles_differ(shuffles, sides, rare):
    def interval_of(differs):
        return win_rate_interval(np.where(differs, rare, 1), sides)

    for share in (0.005, 0.02, 0.04, 0.1):
        assert coverage(shuffles, share, interval_of, (1 + share * (rare - 1)) / sides) >= 0.93


@pytest.mark.parametrize("share", [0.02, 0.04, 0.1])
def test_rating_intervals_cover_the_truth_when_few_shuffles_differ(share):
    def interval_of(differs):
        ratings = fit_ratings([("a", "b")], 1.0 + differs[np.newaxis], 2, {"b": 0})
        return next(rating.elo_ci for rating in ratings if rating.agent == "a")

    assert coverage(50, share, interval_of, 400 * np.log10((1 + share) / (1 - share))) >= 0.93


def test_shuffles_with_varied_results_get_students_interval():
    points = np.random.default_rng(7).normal(3, 6, 200).round()
    expected = stats.ttest_1samp(points / 2, 0).confidence_interval()
    assert mean_per_round(points, np.full(200, 2), 11)[1] == pytest.approx(expected)


def test_many_shuffles_that_differ_widen_it_little_however_many_are_level():
    random = np.random.default_rng(8)
    points = random.normal(1, 6, 2000).round() * (random.random(2000) < 0.3)
    expected = stats.ttest_1samp(points / 2, 0).confidence_interval()
    assert 1 < np.ptp(mean_per_round(points, np.full(2000, 2), 11)[1]) / np.ptp(expected) < 1.02


def test_forfeited_shuffles_add_no_confidence_in_the_margin():
    points, rounds = np.array([3, 5, 4]), np.array([2, 2, 2])
    padded = np.pad(points, (0, 50)), np.pad(rounds, (0, 50))
    assert mean_per_round(*padded, 11) == mean_per_round(points, rounds, 11)


def test_one_shuffle_says_nothing_of_the_margin():
    assert mean_per_round(np.array([9]), np.array([3]), 11) == (3, (-11, 11))
    assert mean_per_round(np.zeros(5), np.zeros(5), 11) == (None, None)


TRUTH = {"weak": -350, "anchor": 0, "good": 120, "best": 400}


def win_probability(a, b, sides):
    return 1 / (1 + (sides - 1) * 10 ** ((b - a) / 400))


def simulate(random, shuffles, sides):
    """A round robin in which half of the shuffles bring the same luck to every pairing."""
    pairings = list((combinations if sides == 2 else permutations)(TRUTH, 2))
    p_win = np.array([win_probability(TRUTH[a], TRUTH[b], sides) for a, b in pairings])
    own, shared = (
        random.random((sides, len(pairings), shuffles)),
        random.random((sides, 1, shuffles)),
    )
    luck = np.where(random.random(shuffles) < 0.5, shared, own)
    return pairings, (luck < p_win[:, None]).sum(axis=0)


@pytest.mark.parametrize("sides", [2, 3, 4])
def test_ratings_recover_the_truth(sides):
    ratings = fit_ratings(*simulate(np.random.default_rng(3), 20_001, sides), sides, {"anchor": 0})
    assert [rating.agent for rating in ratings] == ["best", "good", "anchor", "weak"]
    assert {rating.agent: rating.elo for rating in ratings} == pytest.approx(TRUTH, abs=6)


@pytest.mark.slow
@pytest.mark.parametrize(("shuffles", "sides"), [(60, 2), (200, 3)])
def test_rating_intervals_cover_the_truth(shuffles, sides):
    random = np.random.default_rng(4)
    covered = [
        low <= TRUTH[agent] <= high
        for _ in range(120)
        for agent, _, (low, high) in fit_ratings(
            *simulate(random, shuffles, sides), sides, {"anchor": 0}
        )
        if agent != "anchor"
    ]
    assert 0.91 <= np.mean(covered) <= 0.985


def test_ratings_are_the_most_likely_ones_with_anchors_held():
    pairings, shares = simulate(np.random.default_rng(5), 40, 2)
    anchors = {"anchor": 0, "best": 250}

    def surprise(free):
        elo = anchors | {"weak": free[0], "good": free[1]}
        p_win = np.array([win_probability(elo[a], elo[b], 2) for a, b in pairings])
        wins = shares.sum(axis=1) + 0.5
        return -(wins @ np.log(p_win) + (81 - wins) @ np.log(1 - p_win))

    weak, good = minimize(surprise, [0, 0], method="Nelder-Mead", options={"xatol": 1e-3}).x
    found = {rating.agent: rating.elo for rating in fit_ratings(pairings, shares, 2, anchors)}
    assert found == pytest.approx(anchors | {"weak": weak, "good": good}, abs=0.1)


@pytest.mark.parametrize("shuffles", [1, 500, 50_000])
@pytest.mark.parametrize("sides", [2, 4])
def test_ratings_are_finite_and_ordered_when_the_better_agent_always_wins(shuffles, sides):
    pairings = list((combinations if sides == 2 else permutations)("abcde", 2))
    shares = np.array([[sides * (a < b)] * shuffles for a, b in pairings])
    ratings = fit_ratings(pairings, shares, sides, {"e": 0})
    assert "".join(rating.agent for rating in ratings) == "abcde"
    assert all(-np.inf < low < elo < high < np.inf for _, elo, (low, high) in ratings[:-1])


@pytest.mark.parametrize("shuffles", [1, 7, 50, 333])
@pytest.mark.parametrize("order", ["abcd", "dcba", "bdac"])
def test_agents_with_the_same_results_have_the_same_rating_and_keep_their_order(order, shuffles):
    pairings = list(combinations([*order, "loser"], 2))
    shares = np.array([[1 + (b == "loser")] * shuffles for _, b in pairings])
    *level, _ = fit_ratings(pairings, shares, 2, {"b": 0})
    assert [(rating.agent, str(rating.elo)) for rating in level] == [(one, "0.0") for one in order]


def test_a_long_chain_of_clean_sweeps_is_fitted_to_the_end():
    pairings = [(str(link + 1), str(link)) for link in range(9)]
    best, *_ = fit_ratings(pairings, np.full((9, 500), 2), 2, {"0": 0})
    assert best.elo == pytest.approx(9 * 400 * np.log10(1000.5 / 0.5))


def test_the_memory_for_ratings_is_in_step_with_the_pairings():
    pairings = list(combinations(map(str, range(60)), 2))
    shares = np.random.default_rng(9).integers(0, 3, (len(pairings), 4))
    tracemalloc.start()
    try:
        fit_ratings(pairings, shares, 2, {"0": 0})
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 60_000 * len(pairings)  # a thousand resamples of one number take 8,000 bytes

"""A tournament's meta-game: its margins, and their maximum-entropy Nash mixture."""

import inspect
import json

import numpy as np
import pytest

from casino_agents import evaluate, make_agent, nash_mixture
from casino_agents.arena.statistics import max_entropy_nash
from casino_env import CasinoError
from tests.support.arena_agents import Fragile, Trailer

CYCLE = np.array([[0, 1, -1], [-1, 0, 1], [1, -1, 0]], float)


def antisymmetric(upper):
    return np.triu(upper, 1) - np.triu(upper, 1).T


@pytest.mark.parametrize(
    ("margins", "expected"),
    [
        (CYCLE, [1 / 3] * 3),
        (CYCLE * 1e-6, [1 / 3] * 3),
        (antisymmetric([[0, 1, -2], [0, 0, 3], [0, 0, 0]]), [3 / 6, 2 / 6, 1 / 6]),
        (CYCLE[np.ix_([0, 1, 2, 2], [0, 1, 2, 2])], [1 / 3, 1 / 3, 1 / 6, 1 / 6]),
        (antisymmetric(np.ones((4, 4))), [1, 0, 0, 0]),
        (np.zeros((4, 4)), [0.25] * 4),
        # The first two tie, and the third keeps them from sharing evenly.
        (antisymmetric([[0, 0, 1], [0, 0, -3], [0, 0, 0]]), [0.75, 0.25, 0]),
    ],
)
def test_the_mixture_of_known_games(margins, expected):
    assert max_entropy_nash(margins.astype(float)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("solver", "cause"), [("linprog", "linear program"), ("minimize", "most even")]
)
def test_a_solver_that_stops_early_gives_an_error_and_no_mixture(solver, cause, monkeypatch):
    module = inspect.getmodule(max_entropy_nash)
    solve, hurried = getattr(module, solver), {"options": {"maxiter": 0}}
    monkeypatch.setattr(module, solver, lambda *given, **more: solve(*given, **more | hurried))
    with pytest.raises(CasinoError, match=f"{cause} .*Iteration limit"):
        max_entropy_nash(antisymmetric([[0, 0, 1], [0, 0, -3], [0, 0, 0]]).astype(float))


@pytest.mark.parametrize("agents", [2, 5, 12, 40])
def test_no_agent_beats_the_mixture_and_a_copy_halves_a_weight(agents):
    generator = np.random.default_rng(agents)
    for _ in range(10):
        margins = antisymmetric(generator.normal(size=(agents, agents)))
        mixture = max_entropy_nash(margins)
        assert (margins @ mixture).max() < 1e-8
        order = [*range(agents), best := mixture.argmax()]
        mixture[best] /= 2
        assert max_entropy_nash(margins[np.ix_(order, order)]) == pytest.approx(
            mixture[order], abs=1e-6
        )
        tied = margins.round()
        assert (tied @ max_entropy_nash(tied)).max() < 1e-7


def test_a_complete_table_has_margins_and_a_mixture_that_plays():
    results = evaluate("greedy", "heuristic", "random", matches=40, episode="round")
    assert (
        results.margins[1, 0]
        == -results.margins[0, 1]
        == results.pair("heuristic", "greedy").margin
    )
    assert results.nash_mixture == {"greedy": 0, "heuristic": 1, "random": 0}
    assert nash_mixture(results).labels == ("heuristic",)
    stored = json.loads(results.to_json())
    assert (stored["margins"], stored["nash_mixture"]) == (
        results.margins.tolist(),
        results.nash_mixture,
    )
    ratings = results.tables()[1]
    assert ratings.header[-2:] == ["Nash weight", "v the mixture"]
    assert ratings.rows[1][-2:] == ["0.00", f"{results.margins[0, 1]:+.2f}"]


def test_the_mixture_has_the_agents_that_played_whatever_their_labels(tmp_path):
    agents = {"greedy": "heuristic", "again": "heuristic", "object": Trailer()}
    results = evaluate(agents, matches=20, episode="round", out=tmp_path)
    for mixture in (nash_mixture(results), make_agent(f"casino_agents:nash_mixture:of={tmp_path}")):
        assert mixture.labels == ("heuristic", "heuristic")
        assert mixture.weights == pytest.approx([0.5, 0.5])
    for tournament, cause in (
        (
            evaluate(make_agent("greedy"), "random", matches=20),
            "'GreedyAgent' entered as an object",
        ),
        (evaluate("greedy", "random", matches=3, players=3), "no Nash mixture"),
        (tmp_path / "nothing", "does not exist"),
    ):
        with pytest.raises(CasinoError, match=cause):
            nash_mixture(tournament)


class Hopeless(Fragile):
    def choose(self, view):
        raise KeyError


@pytest.mark.parametrize(
    ("third", "settings"),
    [
        ("random", {"one_against_rest": True}),
        ("random", {"players": 3}),
        (Hopeless(), {"on_error": "forfeit"}),
    ],
)
def test_an_incomplete_table_has_neither_margins_nor_a_mixture(third, settings):
    results = evaluate("greedy", "heuristic", third, matches=6, episode="round", **settings)
    assert (
        results.margins is results.nash_mixture is json.loads(results.to_json())["margins"] is None
    )
    assert "Nash weight" not in results.tables()[1].header

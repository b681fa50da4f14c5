"""The benchmark of the time to each rung. Only its method is tested here, and no speed."""

import pytest

from benchmarks.speed import ladder, maskable
from casino_agents import evaluate, make_agent


def test_a_rung_gets_the_shortest_run_that_is_level_or_else_the_longest(monkeypatch):
    def trained(recipe, budget, seed):
        return make_agent("random" if budget < 2 else "heuristic", seed=seed), budget + 0.25

    monkeypatch.setattr(ladder, "trained", trained)
    found = ladder.climb(ladder.DEFAULT, [4, 1, 2], ["pretrained-v1", "greedy"], seed=0)
    assert str(found["greedy"]).startswith("2.2 s (+")
    assert str(found["pretrained-v1"]).startswith("not in 4 s (-")


@pytest.mark.parametrize("recipe", [ladder.DEFAULT, ladder.FAST, ladder.PEER])
def test_each_recipe_uses_up_its_budget_and_gives_an_agent(recipe, monkeypatch, pytestconfig):
    monkeypatch.chdir(pytestconfig.rootpath)
    agent, seconds = ladder.trained(recipe, 0.2, seed=0)
    assert seconds >= 0.2
    (pair,) = evaluate({"run": agent}, "random", matches=4, progress=False).pairs
    assert pair.matches == 4


def test_the_learning_rate_of_maskable_ppo_falls_with_the_time(monkeypatch):
    readings = iter(range(10))
    monkeypatch.setattr(maskable, "perf_counter", lambda: next(readings))
    clock, rates = maskable.Clock(budget=3), []
    model = maskable.new_model(0, "random", clock.learning_rate)
    monkeypatch.setattr(model, "train", lambda: rates.append(model.lr_schedule(1)))
    model.learn(10**6, clock)
    assert [rate / maskable.LEARNING_RATE for rate in rates] == pytest.approx([2 / 3, 1 / 3])
    assert clock.seconds == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budgets": (0, 1)}, "over 0 seconds"),
        ({"recipes": ("ppo",)}, "settings file, not 'ppo'"),
        ({"rungs": ("gredy",)}, "such as greedy, not 'gredy'"),
    ],
)
def test_a_wrong_budget_recipe_or_rung_is_refused_before_any_training(options, cause):
    with pytest.raises(SystemExit, match=cause):
        ladder.main(**options)

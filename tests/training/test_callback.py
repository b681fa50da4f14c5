"""`train(callback=f)`: what it is given, and how it ends a run. test_workers.py has more."""

import random
import time

import numpy as np
import pytest
import torch

from casino_agents import Run, train
from casino_agents.algorithms import PPO
from casino_env import CasinoError
from tests.support.checks import refused
from tests.support.training import TINY, UPDATE, same_weights, timeless, tiny_run

CURVE = {"evaluations": 2, "curve_matches": 4}  # of 4 updates, after the first and the last


def curve_steps(run):
    return [one["steps"] // UPDATE for one in run.summary["curve"] if one["opponent"] == "greedy"]


class Occasional(PPO):
    def update(self):
        super().update()
        if not self.trainer.updates:
            self.trainer.record(once=1)


@pytest.mark.parametrize("rules", ["micro", "classic"])
def test_it_gets_each_row_and_each_new_point_of_the_curve(rules, tmp_path):
    given = []
    run = tiny_run(tmp_path, 4, algorithm=Occasional, rules=rules, callback=given.append, **CURVE)
    expected = run.metrics
    for point in run.summary["curve"][2:]:
        row = expected[point["steps"] // UPDATE - 1]
        row |= {f"{key}/{point['opponent']}": point[key] for key in ("win_rate", "margin")}
        row |= {"exploitability": point["exploitability"]} if rules == "micro" else {}
    np.testing.assert_equal(given, expected)  # for which NaN equals NaN
    assert ["margin/greedy" in row for row in given] == [True, False, False, True]


@pytest.mark.parametrize(("updates", "points"), [(1, [0, 1]), (2, [0, 1, 2]), (4, [0, 1, 4])])
def test_false_finishes_the_run_with_one_last_point_and_resuming_adds_nothing(
    updates, points, tmp_path
):
    settings = {"final_matches": 2, **CURVE}
    run = tiny_run(tmp_path, 4, callback=lambda row: row["steps"] < updates * UPDATE, **settings)
    summary = run.summary
    assert (summary["updates"], summary["finished"]) == (updates, True)
    assert (summary["finished_early"], curve_steps(run)) == (updates < 4, points)
    assert run.results
    again = tiny_run(tmp_path, 4, resume=True, callback=lambda _: 1 / 0, **settings)
    assert again.summary == summary


@pytest.mark.parametrize(
    ("answers", "updates"),
    [
        ([np.False_, torch.tensor(False), torch.tensor([2.0]) < 1], 1),
        ([True, 0, torch.ones(2) < 0, np.zeros(2)], 2),
    ],
)
def test_only_a_false_of_some_kind_finishes_it(answers, updates, tmp_path):
    for number, answer in enumerate(answers):
        run = tiny_run(tmp_path / str(number), callback=lambda _, answer=answer: answer)
        assert (run.summary["updates"], run.summary["curve"]) == (updates, [])


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return tiny_run(tmp_path_factory.mktemp("whole"), 4, **CURVE)


@pytest.mark.parametrize(
    "kind", [OSError, MemoryError, StopIteration, CasinoError, KeyboardInterrupt, SystemExit]
)
def test_an_error_saves_the_run_and_arrives_as_itself(kind, whole, tmp_path):
    error = kind("mine")

    def callback(row):
        if row["steps"] == 2 * UPDATE:
            raise error

    with pytest.raises(kind) as raised:
        tiny_run(tmp_path, 4, callback=callback, **CURVE)
    assert raised.value is error
    assert raised.traceback[-1].name == "callback"
    assert (Run(tmp_path).summary["updates"], Run(tmp_path).summary["finished"]) == (2, False)
    resumed = tiny_run(tmp_path, 4, resume=True, **CURVE)
    assert same_weights(whole, resumed)
    assert timeless(whole.metrics) == timeless(resumed.metrics)
    assert curve_steps(resumed) == curve_steps(whole)


class Gambler:
    def choose(self, view):
        return random.choice(view.legal_moves())


def test_it_changes_nothing_in_the_run_and_is_stored_nowhere(tmp_path):
    numbers = []

    def callback(row):
        numbers.extend([random.random(), np.random.random(), torch.rand(1).item()])  # noqa: NPY002
        row.clear()

    def run_with(name, callback):
        random.seed(0)
        against = f"{__name__}:Gambler"
        return tiny_run(tmp_path / name, 4, against=against, callback=callback, **CURVE)

    plain, meddled = run_with("plain", None), run_with("meddled", callback)
    assert len(set(numbers)) == 3 * 4
    assert same_weights(plain, meddled)
    assert timeless(plain.metrics) == timeless(meddled.metrics)
    assert (
        len({tuple(one["margin"] for one in run.summary["curve"]) for run in (plain, meddled)}) == 1
    )
    for name in ("settings.toml", "fingerprints.json"):
        assert (plain.folder / name).read_text() == (meddled.folder / name).read_text()


def test_its_time_is_off_the_clock(tmp_path, monkeypatch):
    hours, clock = [], time.perf_counter
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + 3600 * len(hours))
    assert tiny_run(tmp_path, callback=hours.append).summary["seconds"] < 3600


def test_the_progress_bar_leaves_what_it_prints_on_standard_output(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")  # which shows the bar without a terminal
    monkeypatch.setenv("TERM", "xterm")
    train(out=tmp_path, steps=UPDATE, callback=lambda row: print(row["steps"]), **TINY)
    printed = capsys.readouterr()
    assert (printed.out, "a second" in printed.err) == ("128.0\n", True)


def test_what_is_no_function_is_refused_before_there_is_a_folder(tmp_path):
    with refused("callback must be a function of the metrics, not"):
        tiny_run(tmp_path / "run", callback=[print])
    assert not (tmp_path / "run").exists()

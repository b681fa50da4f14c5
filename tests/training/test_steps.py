"""How a run advances when its algorithm plays on copies, or makes no step at all."""

import shutil
import warnings

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from casino_agents import Run, exploit, train
from casino_agents.learning import Algorithm
from casino_env.errors import CasinoWarning
from tests.support.checks import refused
from tests.support.training import (
    SAMPLES,
    same_weights,
    stopped_run,
    timeless,
    tiny_run,
    tiny_trainer,
)
from tests.support.worker_algorithms import Aside

pytestmark = pytest.mark.filterwarnings("ignore:.*has not changed self.network")


@pytest.mark.parametrize("after", [1, 4])  # both of which make no step
def test_a_run_on_new_games_advances_by_added_steps_and_resumes_exactly(after, tmp_path):
    settings = {"algorithm": Aside, "steps": 8, "keep_every": 4}
    settings |= {"evaluations": 2, "curve_matches": 2}
    whole = tiny_run(tmp_path / "whole", **settings)
    stopped_run(tmp_path / "parts", after, 0, **settings)
    resumed = tiny_run(tmp_path / "parts", resume=True, **settings)
    assert same_weights(whole, resumed)
    assert timeless(whole.metrics) == timeless(resumed.metrics)
    counts = [(steps, 3 * steps) for steps in (0, 2, 4, 4, 6, 8)]
    assert [(row["steps"], row["copy_steps"]) for row in resumed.metrics] == counts
    assert (resumed.summary["steps"], resumed.summary["copy_steps"]) == counts[-1]
    assert [snapshot.steps for snapshot in resumed.snapshots] == [4, 8]
    assert [point["steps"] for point in resumed.summary["curve"][::2]] == [0, 2, 8]
    events = EventAccumulator(str(resumed.folder / "tensorboard")).Reload()
    assert [(one.step, one.value) for one in events.Scalars("train/copy_steps")] == counts


def test_a_large_count_is_written_exactly(tmp_path):
    class Prolific(Aside):
        def update(self):
            self.trainer.env.counts.copy_steps += 123_456_789
            self.trainer.add_steps(987_654_321)

    (row,) = tiny_run(tmp_path, algorithm=Prolific).metrics
    assert (row["steps"], row["copy_steps"]) == (987_654_321, 123_456_789)


def test_a_run_from_before_copy_steps_gains_the_column(tmp_path):
    folder = shutil.copytree(SAMPLES / "run-v2", tmp_path / "run")
    before = len(Run(folder).metrics)
    counts = [row["copy_steps"] for row in train(out=folder, resume=True, progress=False).metrics]
    assert np.isnan(counts[:before]).all()
    assert set(counts[before:]) == {0}


def test_add_steps_takes_any_whole_number_from_0():
    trainer = tiny_trainer()
    for count in (0, 1, np.int64(2), torch.ones(4, dtype=torch.bool).sum()):
        trainer.add_steps(count)
    for count in (-1, 0.5, None, torch.ones(2)):
        with refused("the count of add_steps must be"):
            trainer.add_steps(count)
    assert (trainer.steps, type(trainer.steps)) == (7, int)


def pausing(idle_updates):
    class Pausing(Algorithm):
        def update(self):
            self.trainer.add_steps(int(self.trainer.updates % (idle_updates + 1) == idle_updates))

    return Pausing


def test_a_run_counted_in_steps_allows_100_updates_in_a_row_without_one(tmp_path):
    assert tiny_run(tmp_path / "a", algorithm=pausing(100), steps=2).summary["updates"] == 202
    with refused("trainer.add_steps(count)"):
        tiny_run(tmp_path / "b", algorithm=pausing(101), steps=2)


def test_a_run_counted_in_seconds_allows_any_number_and_warns_if_it_ends_at_step_0(tmp_path):
    updates = iter(range(150))
    settings = {"steps": None, "seconds": 1000, "callback": lambda _: next(updates) < 149}
    with pytest.warns(CasinoWarning, match="still at step 0: Pausing must .* call add_steps"):
        assert len(tiny_run(tmp_path, algorithm=pausing(1000), **settings).metrics) == 150


class Undeclared(Aside):
    self_play_only = False


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("opponent", {"opponent": "greedy"}),
        ("opponent", {"opponent": ["self", "pool"], "pool_size": 2}),
        ("partner", {"partner": "greedy", "partnerships": True, "players": 4}),
    ],
)
def test_opponents_that_are_never_met_are_refused_if_declared_and_else_warned_of(
    name, settings, tmp_path
):
    with refused(f"{name} has no effect here: tests.support.worker_algorithms:Aside only plays"):
        tiny_run(tmp_path / "run", algorithm=Aside, **settings)
    assert not (tmp_path / "run").exists()
    with pytest.warns(CasinoWarning, match=f"{name} has had no effect.*self_play_only") as said:
        tiny_run(tmp_path / "run", algorithm=Undeclared, steps=8, **settings)
    assert len(said) == 1


def test_nothing_is_said_if_the_opponents_are_met_or_there_are_none(tmp_path):
    with warnings.catch_warnings(action="error", category=CasinoWarning):
        tiny_run(tmp_path / "a", algorithm=Undeclared, steps=8)
        tiny_run(tmp_path / "b", opponent="greedy")


def test_exploit_refuses_an_algorithm_that_only_plays_itself(tmp_path):
    with refused("finds no best response"):
        exploit("random", algorithm=Aside, out=tmp_path, steps=8)

"""One run on several workers of this machine. tests/heavy has their faults."""

import shutil

import pytest

from casino_agents import Run, train
from casino_env import CasinoError
from tests.support.training import SAMPLES, tiny_run
from tests.support.worker_algorithms import Known, Listening, Unusual

pytestmark = pytest.mark.slow


@pytest.mark.filterwarnings("ignore:Known has not changed")
def test_workers_average_gradients_and_statistics_and_share_buffers(tmp_path):
    run = tiny_run(tmp_path, algorithm=Known, workers=3, steps=1)
    (found,) = run.metrics
    expected = {
        "steps": 16 * (1 + 2 + 3),
        "by_trainer": -1,
        "by_itself": -2,
        "large": -3,
        "through_mean": -4 / 6,
        "in_the_last": -1 / 3,
        "unused_has_a_gradient": 0,
        "mean": 4 / 6,
        "worker": 1,
        "rows_while_one_has_none": 0,
        "rows": 10,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    for name in ("deal", "draw"):
        assert len({found[f"{name}_{worker}"] for worker in range(3)}) == 3


@pytest.mark.filterwarnings("ignore:Unusual has not changed")
def test_any_optimizers_step_is_averaged_whatever_the_layout_of_its_gradients(tmp_path):
    (found,) = tiny_run(tmp_path, algorithm=Unusual, workers=2, steps=1).metrics
    expected = {"early": -0.5, "turned": -1.5, "sparse": -4, "by_place": 2, "by_name": 2}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_a_stored_run_of_two_workers_resumes_with_two_alone(tmp_path):
    folder = shutil.copytree(SAMPLES / "run-v2-workers", tmp_path / "run")
    rows = Run(folder).metrics
    with pytest.raises(CasinoError, match="a run with workers 2, not 3"):
        train(out=folder, resume=True, workers=3)
    finished = train(out=folder, resume=True, progress=False)
    assert finished.summary["finished"]
    assert finished.metrics[: len(rows)] == rows != finished.metrics


def test_workers_listen_on_loopback_alone_and_get_a_class_that_no_import_finds(tmp_path):
    class Local(Listening):
        pass

    tiny_run(tmp_path / "run", algorithm=Local, notes=str(tmp_path), workers=2)
    assert [(tmp_path / worker).read_text() for worker in "01"] == ["127.0.0.1"] * 2

"""Evaluation opponents, rows for each seed, and differences from a baseline."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from scipy import stats

from casino_agents import evaluate, experiment
from casino_agents.migrations import migrate_findings
from casino_env import CasinoError
from casino_env.errors import CasinoWarning
from tests.experiments.test_experiment import BASE, plan_file
from tests.support.training import SAMPLES, tiny_run

VARIANTS = {"Scoring": {}, "plain": {"network": "plain"}}


def rows_of(file):
    with file.open() as table:
        return list(csv.DictReader(table))


def test_each_seed_meets_each_opponent_and_is_paired_with_the_baseline(tmp_path, monkeypatch):
    titles = []
    monkeypatch.setattr(
        Figure,
        "savefig",
        lambda figure, *_, **__: titles.append([one.get_title() for one in figure.axes]),
    )
    against = ["heuristic", "search:worlds=1", "Random"]
    settings = BASE | {"rules": "micro"}
    file = plan_file(
        tmp_path,
        seeds=[1, 2, 3],
        settings=settings,
        variants=VARIANTS,
        against=against,
        baseline="scoring",
    )
    found = experiment(file, out=tmp_path, progress=False)
    seeds = {
        (row["condition"], row["seed"], row["against"]): row
        for row in rows_of(tmp_path / "seeds.csv")
    }
    assert len(seeds) == 18
    direct = evaluate(tmp_path / "plain/seed-3", "random", matches=4, rules="micro", seed=5)
    assert float(seeds["plain", "3", "random"]["margin"]) == direct.pairs[0].margin
    differences = rows_of(tmp_path / "differences.csv")
    assert [row["against"] for row in differences] == [one.lower() for one in against]
    for key in ("margin", "exploitability"):
        plain, base = (
            [float(seeds[name, seed, "random"][key]) for seed in "123"]
            for name in ("plain", "Scoring")
        )
        if len({own - other for own, other in zip(plain, base, strict=True)}) == 1:
            assert (key, differences[2][f"{key}_half_width"]) == ("margin", "")  # of only 4 matches
            continue
        mean, half_width = (float(differences[2][name]) for name in (key, f"{key}_half_width"))
        assert (mean - half_width, mean + half_width) == pytest.approx(
            stats.ttest_rel(plain, base).confidence_interval()
        )
    assert [title.split(",")[0] for title in titles[-1]] == [
        "Margin against heuristic",
        "Margin against random",
        "Exploitability",
    ]
    assert (tmp_path / "tables.tex").read_text() == found.to_latex()
    assert found.to_latex().count("difference in \\% won") == 3
    assert json.loads(found.to_json())["differences"] == found.differences


def test_a_finished_experiment_takes_new_opponents_and_notices_a_changed_one(tmp_path):
    def run(**more):
        return experiment(plan_file(tmp_path, seeds=[1], **more), out=tmp_path, progress=False)

    (first,) = run().summary
    weights = (tmp_path / "base/seed-1/weights.safetensors").stat().st_mtime_ns
    rival = shutil.copytree(SAMPLES / "run-v1", tmp_path / "rival")
    same, before = run(against=["greedy", str(rival)]).summary
    assert (same, first["against"]) == (first, "greedy")
    assert (tmp_path / "base/seed-1/weights.safetensors").stat().st_mtime_ns == weights
    shutil.copy(tiny_run(tmp_path / "other", seed=9).folder / "weights.safetensors", rival)
    assert run(against=str(rival)).summary[0]["margin"] != before["margin"]


def test_two_names_for_one_opponent_both_have_its_figures(tmp_path):
    against = [f"{SAMPLES}/run-v1", f"{SAMPLES}/run-v1/weights.safetensors"]
    file = plan_file(tmp_path, seeds=[1], against=against)
    one, other = experiment(file, out=tmp_path, progress=False).by_seed
    assert one | {"against": against[1]} == other


def test_a_failed_baseline_gives_no_differences_and_a_users_file_stays(tmp_path):
    file = plan_file(
        tmp_path, seeds=[1], variants={"a": {"opponent": "nobody"}, "b": {}}, baseline="a"
    )
    experiment(file, out=tmp_path, progress=False)
    (tmp_path / "seeds.csv").write_text("mine")
    with pytest.warns(CasinoWarning, match="seeds.csv"):
        assert experiment(file, out=tmp_path, progress=False).differences == []
    assert (tmp_path / "seeds.csv").read_text() == "mine"


@pytest.mark.filterwarnings("ignore:.*keeps the defaults")
def test_findings_of_version_1_migrate_to_the_keys_that_are_written_today(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES / "releases/31bb3ea/stored", tmp_path / "stored"))
    old = json.loads(Path("experiment-tiny/findings.json").read_text())
    found = experiment("experiment-tiny.toml", out="experiment-tiny", progress=False)
    migrated, now = migrate_findings(old), json.loads(found.to_json())
    assert migrated["version"] == now["version"] > old["version"]
    assert migrate_findings(now) == now
    assert migrated["summary"][0]["margin_half_width"] == old["summary"][0]["margin_reach"]
    assert migrated["summary"][0].keys() <= now["summary"][0].keys()
    for condition, curve in migrated["curves"].items():
        assert curve == [pytest.approx(point) for point in now["curves"][condition]]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"against": ["gredy"]}, "did you mean 'greedy'"),
        ({"against": []}, "one agent or more"),
        ({"against": ["greedy", "Greedy"]}, "once each"),
        ({"against": [1]}, "against must be .*text"),
        ({"against": "nash"}, "can't solve classic"),
        ({"baseline": "plane"}, "unknown baseline 'plane'.*Scoring, plain"),
    ],
)
def test_a_wrong_comparison_is_refused_before_any_training(tmp_path, contents, cause):
    with pytest.raises(CasinoError, match=cause):
        experiment(plan_file(tmp_path, variants=VARIANTS, **contents), out=tmp_path / "out")
    assert not list(tmp_path.glob("out/*/seed-*"))


def test_a_run_has_evaluation_opponents_of_its_own(tmp_path):
    run = tiny_run(tmp_path, against=["heuristic"], evaluations=1, curve_matches=2, final_matches=2)
    assert {point["opponent"] for point in run.summary["curve"]} == {"heuristic"}
    assert run.results.agents[1:] == ("heuristic",)

import csv
import json
from statistics import fmean

import pytest
import tomli_w
from matplotlib.figure import Figure
from scipy import stats

from casino_agents import Run, experiment
from casino_agents.cli import main
from casino_agents.common.names import Pins, newest_pins
from casino_agents.experiments.chart import draw_curves
from casino_agents.experiments.findings import Findings, over_seeds
from casino_agents.experiments.plan import read_plan
from casino_agents.experiments.runs import CrossPlayResult
from casino_env import CasinoError
from tests.support import own_networks
from tests.support.training import SAMPLES, TINY, UPDATE, same_weights

BASE = TINY | {"steps": 2 * UPDATE, "evaluations": 1, "curve_matches": 2}
RECIPE = SAMPLES.parents[1] / "experiments" / "fast.toml"  # the settings of one run
EXAMPLES = sorted(set(RECIPE.parent.glob("*.toml")) - {RECIPE})


def plan_file(folder, **contents):
    contents = {"seeds": [1, 2], "matches": 4, "settings": BASE} | contents
    # Beside the folder, which is then empty and can take the runs.
    (path := folder.with_suffix(".toml")).write_text(tomli_w.dumps(contents))
    return path


def test_variants_and_grid_multiply(tmp_path):
    variants = {"Pool": {"opponent": "pool"}, "Mix": {"opponent": ["self", "greedy"]}}
    plan = read_plan(plan_file(tmp_path, variants=variants, grid={"picks": [True, False]}))
    assert list(plan.conditions) == [f"{v} picks={p}" for v in variants for p in ("true", "false")]
    last = plan.jobs(tmp_path)[-1]
    assert (last.settings.opponent, last.settings.picks) == (("self", "greedy"), False)
    assert (last.settings.seed, last.folder) == (2, tmp_path / "mix_picks_false" / "seed-2")


def test_a_folder_of_an_earlier_release_keeps_conditions_that_differ_in_no_effect(tmp_path):
    file = plan_file(tmp_path, grid={"pool_size": [2, 3]})
    with pytest.raises(CasinoError, match="pool_size has no effect"):
        read_plan(file)
    assert list(read_plan(file, Pins(defaults=1)).conditions) == ["pool_size=2", "pool_size=3"]


@pytest.mark.parametrize("path", [*EXAMPLES, SAMPLES / "experiment-v1.toml"], ids=lambda p: p.name)
def test_the_examples_and_a_version_1_file_compare_something(path):
    plan = read_plan(path)
    assert len(set(plan.conditions.values())) > 1
    assert len(plan.seeds) >= 3


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda p: p.name)
def test_the_examples_take_the_defaults_of_a_new_run(path, tmp_path):
    for job in read_plan(path).jobs(tmp_path):
        assert job.settings.evaluated_policy == "declared"
        assert job.settings.pins == Pins(newest_pins())


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"seed": [1]}, "did you mean 'seeds'"),
        ({"seconds": 10}, "give it to casino train --config"),
        ({"seeds": [1, 1]}, "seeds must differ"),
        ({"grid": {"picks": True}}, "grid.picks must be a list"),
        ({"grid": {"seed": [1, 2]}}, "grid can't set seed"),
        ({"grid": {"widht": [8]}}, "did you mean 'width'"),
        ({"grid": {"width": [8, 8]}}, "given twice"),
        ({"grid": {"players": [2, 9]}}, "under 'players=9': players must be"),
        ({"grid": {key: list(range(1, 30)) for key in ("width", "depth", "games")}}, "limit is"),
        ({"variants": {"a": {"Clip": 1}}, "grid": {"clip": [2]}}, "a and grid both set clip"),
        ({"variants": {"a": 1}}, "variants.a must be a table"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_wrong_file_is_refused_before_any_training(tmp_path, contents, cause):
    with pytest.raises(CasinoError, match=cause):
        experiment(plan_file(tmp_path, **contents), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_seeds_that_all_agree_give_no_interval_rather_than_one_of_no_width():
    assert over_seeds([1.0, 1.0, 1.0]) == (1.0, None)


def test_intervals_over_seeds_are_students():
    values = [1.0, 2.5, 4.5]
    mean, reach = over_seeds(values)
    expected = stats.t.interval(0.95, 2, fmean(values), stats.sem(values))
    assert (mean - reach, mean + reach) == pytest.approx(expected)
    assert over_seeds([3.0]) == (3.0, None)


@pytest.mark.slow
def test_an_experiment_reports_goes_past_a_failure_and_skips_what_is_finished(tmp_path, capsys):
    hostile = "=$x$ <b>[red]"
    variants = {"broken": {"opponent": "nobody"}, hostile: {}, "plain": {"network": "plain"}}
    words = ["experiment", str(plan_file(tmp_path, variants=variants)), "--out", str(tmp_path)]
    assert main([*words, "--json"]) == 2
    printed = capsys.readouterr()
    found = json.loads(printed.out)
    assert "2 of the runs failed" in printed.err
    assert all("unknown agent 'nobody'" in cause for cause in found["failures"].values())
    assert [(row["condition"], row["seeds"]) for row in found["summary"]] == [
        (hostile, 2),
        ("plain", 2),
    ]
    there, back = found["cross_play"]
    assert (there["a"], there["b"], there["margin"]) == (hostile, "plain", -back["margin"])
    assert [point["steps"] for point in found["curves"]["plain"]] == [0, 2 * UPDATE]
    assert (tmp_path / "learning_curves.png").read_bytes().startswith(b"\x89PNG")
    with (tmp_path / "summary.csv").open() as table:
        assert next(csv.DictReader(table))["condition"] == f"'{hostile}"

    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*/*.safetensors")}
    assert len(written) == 8
    again = experiment(words[1], out=tmp_path, progress=False)
    assert written == {path: path.stat().st_mtime_ns for path in written}
    assert json.loads(again.to_json()) == found
    assert "<b>[red]" not in again._repr_html_()
    assert hostile in repr(again)


def test_changed_settings_never_pass_for_finished(tmp_path):
    experiment(plan_file(tmp_path, seeds=[1]), out=tmp_path, progress=False)
    changed = plan_file(tmp_path, seeds=[1], settings=BASE | {"clip": 0.1})
    findings = experiment(changed, out=tmp_path, progress=False)
    (cause,) = findings.failures.values()
    assert "clip 0.2, not 0.1" in cause
    assert repr(findings) == "No run has finished."


def test_findings_never_replace_a_users_own_file(tmp_path):
    (own := tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(CasinoError, match=r"holds 'summary\.csv', and is not this"):
        experiment(plan_file(tmp_path), out=tmp_path, progress=False)
    assert own.read_text() == "mine"


@pytest.mark.slow
def test_workers_change_no_result_and_outlive_a_run_that_kills_its_process(tmp_path):
    base = BASE | {"evaluations": 0}
    variants = {"deadly": {"network": f"{own_networks.__file__}:Deadly"}, "fine": {}}
    file = plan_file(tmp_path, seeds=[1], settings=base, variants=variants)
    spread = experiment(file, out=tmp_path / "two", workers=2, progress=False)
    assert list(spread.failures.values()) == ["its process died"]
    file = plan_file(tmp_path, seeds=[1], settings=base, variants={"fine": {}})
    local = experiment(file, out=tmp_path / "one", progress=False)
    assert same_weights(*spread.runs["fine"], *local.runs["fine"])
    assert spread.summary[0]["margin"] == local.summary[0]["margin"]


def test_the_chart_has_room_for_the_intervals_of_the_trained_points(monkeypatch):
    limits = []
    monkeypatch.setattr(
        Figure, "savefig", lambda figure, *_, **__: limits.extend(figure.axes[0].get_ylim())
    )
    draw_curves({"greedy": {"a": [(0, (-6, 0.1)), (1, (1, 2)), (2, (2, 2))]}})
    assert limits == pytest.approx([-1.6, 4.6])


def test_the_results_are_gone_through_once_however_many_pairs_there_are(tmp_path):
    class Counted(list):
        passes = 0

        def __iter__(self):
            self.passes += 1
            return super().__iter__()

    names = list("abcde")
    results = Counted(CrossPlayResult(a, b, 0, 0.5, 0.0) for a in names for b in names if a != b)
    findings = Findings(tmp_path, {name: [Run(SAMPLES / "run-v1")] for name in names}, results, {})
    assert (len(findings.cross_play), results.passes) == (20, 1)


@pytest.mark.parametrize(
    "damage",
    ["[]", '[["base", null, 1, "x", 0]]', '[["other", null, 1, 1, 9]]', "[" * 9999],
    ids=len,
)
def test_a_damaged_cross_play_file_is_played_again(tmp_path, damage):
    file = plan_file(tmp_path, seeds=[1], settings=BASE | {"evaluations": 0})
    first = experiment(file, out=tmp_path, progress=False).summary
    next(tmp_path.glob("cross-play/*")).write_text(damage)
    assert experiment(file, out=tmp_path, progress=False).summary == first


@pytest.mark.parametrize(("length", "label"), [({"seconds": 0.05}, "Seconds"), ({}, "Steps")])
def test_the_chart_is_over_what_the_runs_are_counted_in(tmp_path, monkeypatch, length, label):
    axes = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: axes.append(figure.axes[0]))
    file = plan_file(tmp_path, seeds=[1], variants={"a": length})
    (run,) = experiment(file, out=tmp_path, progress=False).runs["a"]
    assert axes[-1].get_xlabel() == label
    assert axes[-1].lines[0].get_xdata()[-1] == run.summary[label.lower()]

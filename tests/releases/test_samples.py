"""The second promise: what a release stored opens, resumes and extends.

Only point figures are compared, since a later release may correct an interval. For the same reason
a resumed run need not reach the weights that its release would have.
"""

import json
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from safetensors.numpy import load_file

from casino_agents import Run, evaluate, experiment, nash_mixture, train
from casino_agents.common import names as versions
from casino_agents.networks.weights import WEIGHTS
from casino_agents.players.spec import BUILT_IN
from casino_env import BatchEnv, Game, Rules
from casino_env.errors import CasinoWarning
from tests.releases import RELEASES
from tests.releases.recipes import command, follow
from tests.support.checks import refused

PINS = {"593cb3d": ("pretrained-v1", "champion-v1"), "31bb3ea": ("pretrained-v2", "champion-v2")}
FIGURES = {"wins", "draws", "forfeits", "matches", "win_rate", "margin", "elo", "steps", "seeds"}
FIGURES |= {"exploitability", "moving_first", "dealing", "loss", "a", "b", "agent", "condition"}
SMALL = {"games": 4, "rollout": 8, "width": 4, "scorer_width": 4}
SMALL |= {"evaluations": 0, "final_matches": 0}


def read(*path):
    return json.loads(Path(*path).read_text())


def upgraded(recipe):
    """The changelog's one step for stored folders: a model behind a function needs a version."""
    return recipe.replace('"Answer: 1")', '"Answer: 1", version="first")')


def each(*patterns):
    """Run a test for every stored sample whose name matches, with its release and its recipe."""
    cases = [
        pytest.param(release, name, upgraded(recipe), id=f"{release.name}-{name}")
        for release in RELEASES
        for name, recipe in read(release, "recipes.json").items()
        if any(re.fullmatch(pattern, name) for pattern in patterns)
    ]
    assert cases
    return pytest.mark.parametrize(("release", "name", "recipe"), cases)


@pytest.fixture(autouse=True)
def stored(release, tmp_path, monkeypatch):
    """The working folder is a copy of what the release wrote."""
    monkeypatch.chdir(shutil.copytree(release / "stored", tmp_path / "stored"))


def figures(data, path=""):
    """The point figures in a piece of JSON, and the names that they are of, by where they lie."""
    if not isinstance(data, dict | list):
        return {path: data} if path.rpartition("/")[2] in FIGURES else {}
    if path.endswith("/ratings"):  # these releases let rounding errors rank equal agents
        data = {rating["agent"]: rating for rating in data}
    parts = data.items() if isinstance(data, dict) else enumerate(data)
    return {
        place: figure
        for key, part in parts
        for place, figure in figures(part, f"{path}/{key}").items()
    }


def assert_same_figures(now, before):
    """There may be more of them now."""
    now, before = figures(now), figures(before)
    assert before
    assert {place: now.get(place) for place in before} == {
        place: pytest.approx(figure, rel=1e-4) if isinstance(figure, float) else figure
        for place, figure in before.items()
    }


def assert_nothing_was_played(now, before):
    """A match that is played again takes another time."""
    assert now["seconds_per_move"] == pytest.approx(before["seconds_per_move"], rel=1e-9)


def weights_under(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("weights.safetensors")}


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_batch_a_record_and_a_position_go_on_as_one_game():
    batch = BatchEnv(2, rules=Rules.preset("standard", sweeps=True))
    step = batch.restore(load_file("batch.safetensors"))
    game, position = Game.load("record.txt"), Path("position.txt").read_text()
    assert batch.game(0).record() == game.record() == Path("record.txt").read_text()
    assert Game.from_position(position).position() == game.position() == position.strip()
    batch.step([game.legal_moves()[-1], step.action_mask[1].argmax()])
    game.play(game.legal_moves()[-1])
    assert batch.game(0).position() == game.position()


@each("run.*")
def test_a_finished_run_opens_and_plays_as_it_did(name, recipe):
    run, before = Run(name), read(name, "results.json")
    assert run.summary["finished"]
    assert [row["steps"] for row in run.metrics] == [32, 64]
    # These releases played a run's likeliest action, unless told otherwise.
    options = "policy=likeliest" + ",network=net.py:Net" * ("--network" in recipe)
    entrants = {name: f"{name}:{options}"}, "greedy", "random"
    now = evaluate(*entrants, matches=2, rules=before["rules"]).to_dict()
    assert_same_figures(json.loads(json.dumps(now["pairs"])), before["pairs"])


@each("run.*")
def test_resuming_a_finished_run_keeps_its_weights_and_its_results(name, recipe):
    weights, before = load_file(f"{name}/weights.safetensors"), read(name, "results.json")
    follow(recipe, resume=True)
    np.testing.assert_equal(load_file(f"{name}/weights.safetensors"), weights)
    assert_same_figures(read(name, "results.json"), before)


@each("run.*")
def test_a_finished_run_can_be_repeated_and_trained_on(name, recipe):
    config = f"{name}/settings.toml"
    again = train(config=config, out="again", final_matches=0)
    assert [row["steps"] for row in again.metrics] == [32, 64]
    assert again.summary["rules"] == Run(name).summary["rules"]
    train(config=config, out="heir", start_from=name, steps=0, seed=5, final_matches=0)
    inherited = load_file("heir/weights.safetensors")
    np.testing.assert_equal(inherited, load_file(f"{name}/weights.safetensors"))


@each("run-snapshots")
def test_snapshots_open_and_play(name, recipe):
    assert [snapshot.steps for snapshot in Run(name).snapshots] == [32, 64]
    results = evaluate(f"{name}@all", "greedy", matches=2, episode="round")
    assert list(results.agents) == [f"{name}@32", f"{name}@64", "greedy"]


def assert_resumes(name, resume):
    before, weights = Run(name), weights_under(name)
    metrics, steps = before.metrics, before.settings.steps
    assert 0 < before.summary["steps"] < steps
    resume()
    after = Run(name)
    assert (after.summary["finished"], after.summary["steps"]) == (True, steps)
    assert [row["steps"] for row in after.metrics[: len(metrics)]] == [
        row["steps"] for row in metrics
    ]
    assert after.metrics[0]["seconds"] == metrics[0]["seconds"]  # it did not begin again
    assert weights_under(name) != weights
    assert all(
        np.isfinite(array).all() for array in load_file(f"{name}/weights.safetensors").values()
    )


@each("stopped(?!-workers).*")
def test_a_stopped_run_is_resumed_by_its_folder(release, name, recipe):
    assert_resumes(name, lambda: train(out=name, resume=True))
    assert Run(name).settings.pinned_agents == PINS[release.name]


@pytest.mark.slow
@each("stopped.*")
def test_a_stopped_run_is_resumed_by_what_began_it(name, recipe):
    assert_resumes(name, lambda: follow(recipe, resume=True))


@each("experiment.*")
def test_an_experiment_is_not_trained_again_and_gives_its_figures(name, recipe):
    before, weights = read(name, "findings.json"), weights_under(name)
    follow(recipe)
    assert_same_figures(read(name, "findings.json"), before)
    assert weights_under(name) == weights


def with_another_seed(name):
    plan = tomllib.loads(Path(f"{name}.toml").read_text())
    plan["seeds"].append(2)
    Path(f"{name}.toml").write_text(tomli_w.dumps(plan))
    return f"{name}.toml"


@each("experiment.*")
def test_an_experiment_takes_another_seed(release, name, recipe):
    weights = weights_under(name)
    before = json.loads(experiment(f"{name}.toml", out=name).to_json())["by_seed"]
    findings = experiment(with_another_seed(name), out=name)
    assert {row["seeds"] for row in findings.summary} == {3}
    rows = json.loads(findings.to_json())["by_seed"]
    assert_same_figures([row for row in rows if row["seed"] != 2], before)
    assert weights.items() < weights_under(name).items()
    for first, *_, added in findings.runs.values():
        assert (added.settings.seed, added.settings.pinned_agents) == (2, PINS[release.name])
        assert added.settings.evaluated_policy == first.settings.evaluated_policy == "likeliest"


@each("tournament.*", "benchmark", "exploit-search")
def test_a_tournament_is_not_played_again_and_gives_its_figures(name, recipe):
    before = read(name, "results.json")
    for _ in range(2):  # the first time may upgrade the folder
        follow(recipe)
        now = read(name, "results.json")
        assert_same_figures(now, before)
        assert_nothing_was_played(now, before)
        rules = [Rules.preset(one["rules"], **one["rule_options"]) for one in (now, before)]
        assert rules[0] == rules[1]
        for key in ("agents", "habits"):
            assert now[key] == before[key]


@pytest.mark.slow
@each("tournament.*", "exploit-search")
def test_more_matches_give_the_figures_that_the_release_would_have(release, name, recipe):
    extended = read(release, "extended.json")[name]
    follow(recipe, matches=extended["matches"])
    assert_same_figures(read(name, "results.json")["pairs"], extended["pairs"])


@pytest.mark.slow
@each("tournament", "benchmark")
def test_a_tournament_takes_another_entrant(name, recipe):
    before = read(name, "results.json")
    assert command(recipe.replace(" --", " pretrained-v1 --", 1)) == 0
    now = read(name, "results.json")
    assert set(now["agents"]) == {*before["agents"], "pretrained-v1"}
    older = [pair for pair in now["pairs"] if "pretrained-v1" not in (pair["a"], pair["b"])]
    assert_same_figures(older, before["pairs"])


@pytest.mark.slow
@each("tournament")
def test_stored_records_load_and_can_be_reviewed(name, recipe):
    records = sorted(Path().glob(f"{name}/records/*.txt")) or [Path("record.txt")]
    assert all(Game.load(record).history for record in records)
    assert command(f"casino review {records[0]} --judge search:worlds=2 --json > review.json") == 0
    assert len(read("review.json")["sides"]) == 2


@each("exploit-train", "exploit-search")
def test_a_finished_exploit_gives_its_figures(name, recipe):
    before = read(name, "exploit.json")
    follow(recipe, resume=True)
    now = read(name, "exploit.json")
    assert_same_figures(now, before)
    assert (now["method"], now["rules"]) == (before["method"], before["rules"])
    if now["method"] == "search":
        assert (now["guide"], now["by_deal"]) == ("pretrained-v2", None)


@each("exploit-stopped")
def test_a_stopped_exploit_goes_on_by_its_method_and_on_its_game(name, recipe):
    assert_resumes(name, lambda: follow(recipe, resume=True))
    found = read(name, "exploit.json")
    assert (found["method"], found["rules"], found["matches"]) == ("train", "classic", 4)


@each("exploit-exact.json")
def test_a_stored_run_is_as_exploitable_as_it_was(name, recipe):
    before = read(name)
    del before["agent"]
    follow(recipe.replace("run-tiny", "run-tiny:policy=likeliest"))
    assert_same_figures(read(name), before)


@each("review")
def test_a_review_is_written_again_in_its_folder(name, recipe):
    before, files = read(name, "review.json"), set(Path(name).iterdir())
    assert not Game.load(f"{name}/worst-1.txt").rounds_played
    follow(recipe, rounds=10)
    assert read(name, "review.json") != before
    follow(recipe)
    assert_same_figures(read(name, "review.json"), before)
    assert files <= set(Path(name).iterdir())


@each("tournament", "experiment", "stopped", "exploit-search")
def test_the_output_says_that_a_folder_keeps_its_defaults(name, recipe, capsys, recwarn):
    follow(recipe, **{"resume": True} if name == "stopped" else {})
    printed, warned = capsys.readouterr()
    warned += " ".join(str(warning.message) for warning in recwarn)
    assert re.search("keeps? the defaults of the release .* likeliest action", warned)
    assert "declares" not in printed
    assert "left as it is" not in warned


@each("tournament-objects")
def test_a_stored_model_is_inherited_only_under_a_version(name, recipe):
    with refused("give it an attribute `version`"):
        follow(recipe.replace(', version="first"', ""))
    with pytest.warns(CasinoWarning, match="no fingerprint of 'mixture', 'model', 'network'"):
        follow(recipe)
    assert set(read(name, "results.json")["policies"].values()) == {"likeliest"}


@each("stopped-mine")
def test_a_stored_run_adopts_its_users_code_and_then_notices_a_change(name, recipe):
    with pytest.warns(CasinoWarning, match="no fingerprint of the algorithm 'mine.py:Mine'"):
        train(out=name, resume=True)
    Path("penalties.py").write_text(Path("penalties.py").read_text() + "MORE = 1\n")
    with refused("has changed (the code in penalties.py)"):
        train(out=name, resume=True)


@each("stopped")
def test_a_stored_run_is_found_by_its_command_with_no_folder_named(name, recipe):
    shutil.copytree(name, "runs/ppo-1")
    unnamed = re.sub(rf" --out {name}|out='{name}', ", "", recipe)
    assert_resumes("runs/ppo-1", lambda: follow(unnamed, resume=True))


@each("experiment-tiny")
def test_a_stored_experiment_names_both_of_the_policies_that_it_measured(name, recipe):
    findings = experiment(with_another_seed(name), out=name)
    assert {(row["policy"], row["exploitability_policy"]) for row in findings.by_seed} == {
        ("likeliest", "declared")
    }


@each("tournament")
def test_a_stored_tournaments_mixture_plays_as_its_members_did(name, recipe):
    stored = read(name, "results.json")
    if "names" not in stored:
        follow(recipe)
    run = recipe.split()[2]
    Path(name, "results.json").write_text(
        json.dumps(read(name, "results.json") | {"nash_mixture": {run: 1.0}})
    )
    assert evaluate({"m": nash_mixture(name)}, "greedy", matches=2).policies == {"m": "likeliest"}
    retrain(run)
    with refused("has changed (its weights)"):
        nash_mixture(name)


def retrain(run):
    shutil.rmtree(run)
    train(out=run, steps=64, seed=1, **SMALL)


def train_a_little_more(run):
    arrays, facts = WEIGHTS.load(file := Path(run, "weights.safetensors"))
    arrays["action.weight"][:, :3] *= 1.05
    WEIGHTS.save(file, arrays, facts)


def edit_the_bot(_):
    Path("bot.py").write_text(Path("bot.py").read_text().replace("max(", "min("))


@pytest.mark.slow
@pytest.mark.parametrize("upgraded", [False, True])
@pytest.mark.parametrize("change", [retrain, train_a_little_more, edit_the_bot])
@each("tournament")
def test_a_tournament_still_notices_a_changed_agent(name, recipe, change, upgraded, capsys):
    if upgraded:
        follow(recipe)
    log = Path(name, "finished.jsonl").read_bytes()
    agent = "bot.py:Bot" if change is edit_the_bot else recipe.split()[2]
    change(agent)
    assert command(recipe) == 2
    blamed = re.search(r"its agent (.*) has changed", capsys.readouterr().err)[1].split(" or ")
    assert repr(agent) in blamed
    assert len(blamed) == 1 or change is train_a_little_more  # which may show in one pairing only
    assert Path(name, "finished.jsonl").read_bytes() == log


@pytest.fixture
def newer_versions(monkeypatch):
    """A later release, in which both names stand for agents that play quite otherwise."""
    for name in list(versions.NEWEST):
        monkeypatch.setitem(BUILT_IN, f"{name}-v99", BUILT_IN["search"])
        monkeypatch.setitem(versions.NEWEST, name, f"{name}-v99")


@pytest.mark.slow
@pytest.mark.usefixtures("newer_versions")
@each("tournament", "benchmark")
def test_a_folder_keeps_its_agents_when_the_names_move_on(name, recipe, capsys):
    before = read(name, "results.json")
    for _ in range(2):
        follow(recipe)
    assert_same_figures(read(name, "results.json"), before)
    assert_nothing_was_played(read(name, "results.json"), before)
    assert " here; the newest is" in capsys.readouterr().err


@pytest.mark.usefixtures("newer_versions")
@each("stopped")
def test_runs_keep_their_opponents_when_the_names_move_on(release, name, recipe):
    pins = PINS[release.name]
    with pytest.warns(CasinoWarning, match=f"'pretrained' is pinned to {pins[0]}"):
        resumed = train(out=name, resume=True)
    with pytest.warns(CasinoWarning, match="pinned"):
        repeated = train(config=f"{name}/settings.toml", out="repeated")
    with pytest.warns(CasinoWarning, match="pinned"):
        added = experiment(with_another_seed("experiment"), out="experiment").runs["taught"][-1]
    assert [run.settings.pinned_agents for run in (resumed, repeated, added)] == [pins] * 3


@pytest.mark.usefixtures("newer_versions")
@pytest.mark.parametrize("release", RELEASES[:1], ids=["any"])
def test_new_runs_and_folders_store_the_newest_versions(monkeypatch):
    newest = ("pretrained-v99", "champion-v99")
    train(out="new", steps=64, **SMALL)
    evaluate("champion:worlds=1", "greedy", matches=2, episode="round", out="games")
    monkeypatch.setitem(versions.NEWEST, "champion", "champion-v100")
    assert Run("new").settings.pinned_agents == newest
    with pytest.warns(CasinoWarning, match="'champion' is pinned to champion-v99"):
        results = evaluate("champion:worlds=1", "greedy", matches=4, episode="round", out="games")
    assert results.to_dict()["pinned_agents"] == newest

"""A setting that would have no effect is refused, unless a stored run or a shared table has it."""

from pathlib import Path

import pytest

from casino_agents import Run, train
from casino_agents.cli import main
from casino_agents.cli.training import TrainCommand
from casino_agents.experiments.plan import read_plan
from tests.support.checks import refused
from tests.support.training import UPDATE, same_weights, stopped_run, tiny_run

SMALL = "tests.support.own_networks:Small"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"--network {SMALL} --width 64", f"goes in its name, as in {SMALL}:width=64"),
        (f"--network {SMALL} --width 128", "width has no effect"),
        (f"--network {SMALL} --critic-sees-hands --scorer-depth 2", "scorer_depth has no effect"),
        ("--network plain --scorer-width 8", "the network plain has no scorer"),
        ("--pool-weighting hard", "pool is not among the opponents"),
        ("--reward win --card-bonus 0.5", "it shapes only the reward dense"),
    ],
)
def test_it_is_refused_with_the_reason(line, cause, capsys):
    assert main(["train", *line.split()]) == 2
    assert cause in capsys.readouterr().err
    assert not Path("runs").exists()


def test_the_trunks_settings_shape_a_second_critic_beside_any_network():
    narrow, wide = (
        tiny_run(str(width), network=SMALL, critic_sees_hands=True, width=width) for width in (4, 8)
    )
    assert not same_weights(narrow, wide)


def test_a_runs_whole_settings_begin_another_run_unless_an_unused_one_was_edited():
    run = tiny_run("a", network=SMALL)
    assert same_weights(run, train(config="a/settings.toml", out="b", progress=False))
    assert same_weights(run, train(out="c", progress=False, **run.settings.to_dict()))
    text = Path("a/settings.toml").read_text()
    Path("edited.toml").write_text(text.replace("\nwidth = 128", "\nwidth = 64"))
    with refused("in 'edited.toml': width has no effect"):
        train(config="edited.toml")


def test_a_file_written_for_another_network_may_keep_that_ones_settings():
    Path("a.toml").write_text("width = 8\nscorer_width = 4")
    request = TrainCommand.parse("casino train", ["--config", "a.toml", "--network", "plain"])
    assert (request.settings.width, request.settings.scorer_width) == (8, 64)


@pytest.mark.parametrize("repeated", [{}, {"width": 16}])
def test_a_run_that_was_stored_with_one_still_resumes(repeated):
    file = stopped_run("a", 1, 3, network=SMALL).folder / "settings.toml"
    file.write_text(file.read_text().replace("\nwidth = 128", "\nwidth = 16"))
    with refused("width has no effect"):
        train(out="a", resume=True, width=32)
    assert train(out="a", resume=True, progress=False, **repeated).summary["steps"] == 3 * UPDATE
    assert Run("a").settings.width == 16


def conditions(text):
    Path("plan.toml").write_text(text)
    return read_plan("plan.toml").conditions


def test_an_experiment_gives_one_only_to_the_conditions_that_use_it():
    found = conditions(
        f"[settings]\ndepth = 1\n[grid]\nnetwork = ['plain', '{SMALL}']\nwidth = [4, 8]"
    )
    assert {name: (one.width, one.depth) for name, one in found.items()} == {
        "network=plain width=4": (4, 1),
        "network=plain width=8": (8, 1),
        f"network={SMALL}": (128, 2),
    }


@pytest.mark.parametrize(
    "text",
    [
        f"[settings]\nnetwork = '{SMALL}'\n[grid]\nwidth = [4, 8]",
        f"[variants.a]\n[variants.b]\nnetwork = '{SMALL}'\nwidth = 4",
    ],
)
def test_an_experiment_refuses_one_that_reaches_no_such_condition(text):
    with refused("width has no effect"):
        conditions(text)

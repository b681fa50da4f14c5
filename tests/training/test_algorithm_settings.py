"""An algorithm's settings as flags, as keys of files and as axes of a grid."""

import pickle
import tomllib
from pathlib import Path

import pytest

from casino_agents import Run, experiment, train
from casino_agents.algorithms import MMD
from casino_agents.cli import main
from casino_agents.cli.training import TrainCommand
from casino_agents.experiments.plan import read_plan
from casino_env.errors import CasinoWarning
from tests.support.checks import refused
from tests.support.training import SAMPLES, TINY, TINY_SIZES, UPDATE, same_weights, tiny_run

SOURCE = """
from dataclasses import dataclass
from typing import Literal
from casino_agents.algorithms import PPO
from casino_agents.learning import Share

class Mine(PPO):
    class Settings(PPO.Settings):
        clip = 0.4
        mix: Share = 0.5
        "What 100% of a [mix] is."
        mode: Literal["Soft", "Hard"] = "Soft"
        betas: tuple[float, float] = (0.9, 0.99)
        limit: int | None = 3
        no_bias: bool = False
        lambda_: float = 0.0

    def update(self):
        super().update()
        self.trainer.record(mix=self.settings.mix)

class Clashing(PPO):
    class Settings(PPO.Settings):
        width: int = 5
        picks: bool = True
        no_resume: bool = False
        draw: float = 0.1

class Strict(PPO):
    @dataclass(frozen=True)
    class Settings(PPO.Settings):
        low: int = 1

        def __post_init__(self):
            assert self.low < 5, "too high"
"""
MINE, CLASHING = "mine.py:Mine", "mine.py:Clashing"


@pytest.fixture(autouse=True)
def users_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(SOURCE)


def parsed(line):
    return TrainCommand.parse("casino train", line.split()).settings


def table(line):
    return parsed(line).algorithm_settings


def test_they_are_flags_with_help(capsys):
    line = f"--mix 1 --mode Hard --algorithm {MINE} --betas 0 0.5 --limit None --no-bias"
    line += " --algorithm-settings.lambda_ 2"
    given = {"mix": 1, "mode": "Hard", "betas": (0, 0.5), "limit": None, "no_bias": True}
    assert table(line) == table("") | {"clip": 0.4, "lambda_": 2} | given
    assert main(["train", "--algorithm", MINE, "--help"]) == 0
    assert "What 100% of a [mix] is." in capsys.readouterr().out


def test_an_agent_may_follow_one():
    words = "--steps 0 --matches 2 --games 4 --out a --epsilon 0.5 greedy --algorithm=DMC"
    assert main(["exploit", *words.split()]) == 0
    assert (Run("a").settings.opponent, Run("a").settings.epsilon) == (("greedy",), 0.5)


@pytest.mark.parametrize(
    "text", ["mix = 0.1", "[algorithm_settings]\nMix = 0.1", "algorithm-settings.mix = 0.1"]
)
def test_a_file_has_them_flat_or_in_their_table(text):
    Path("a.toml").write_text(f"algorithm = '{MINE}'\n{text}")
    assert table("--config a.toml")["mix"] == 0.1
    assert table("--config a.toml --mix 0.5")["mix"] == 0.5
    assert table("--config a.toml --algorithm-settings.mix=0.2")["mix"] == 0.2


def test_they_reach_the_algorithm_and_are_stored_in_their_table():
    run = tiny_run("a", algorithm=MINE, mix=0.25, algorithm_settings={"limit": None})
    stored = tomllib.loads(Path("a/settings.toml").read_text())
    assert (run.metrics[0]["mix"], stored["algorithm_settings"]["mix"]) == (0.25, 0.25)
    assert "mix" not in stored
    assert (run.settings.mix, run.settings.limit, run.settings.betas) == (0.25, None, (0.9, 0.99))
    assert table("--out a --resume") == run.settings.algorithm_settings
    with refused("is of a run with mix 0.25, not 0.3"):
        train(out="a", resume=True, mix=0.3)
    with refused(f"is of a run with algorithm '{MINE}', not 'dmc'"):
        train(out="a", resume=True, algorithm="dmc")


def test_a_setting_that_came_after_a_run_began_counts_as_having_had_its_default():
    tiny_run("a", algorithm=MINE)
    Path("mine.py").write_text(SOURCE.replace("clip = 0.4", "clip = 0.4; beta: float = 1"))
    with refused("is of a run with beta 1.0, not 5.0"):
        train(out="a", resume=True, beta=5)
    assert train(out="a", resume=True, allow_changes=True).summary["finished"]


def test_the_qualified_name_works_when_the_run_has_a_setting_of_the_same_name():
    flags = "--algorithm-settings.width 7 --width 9 --no-algorithm-settings.picks"
    request = parsed(f"--algorithm {CLASHING} {flags}")
    own = request.algorithm_settings
    assert (own["width"], own["picks"], request.width, request.picks) == (7, False, 9, True)
    run = tiny_run("a", algorithm=CLASHING, algorithm_settings={"width": 7})
    assert (run.settings.width, run.settings.algorithm_settings["width"]) == (16, 7)
    assert train(out="b", **run.settings.to_dict()).settings == run.settings
    assert train(out="a", resume=True, width=16).summary["finished"]
    assert parsed("--config a/settings.toml").width == 16
    with refused("For the algorithm's, write algorithm_settings.width"):
        parsed("--config a/settings.toml --width 9")


def test_a_runs_settings_are_read_only_and_begin_another_run():
    run = tiny_run("a", clip=0.3)
    values = run.settings.to_dict()
    assert values["algorithm_settings"]["clip"] == run.settings.clip == 0.3
    assert same_weights(run, train(out="b", progress=False, **values))
    values["algorithm_settings"]["clip"] = 0.1
    assert train(out="c", **values | {"steps": 0}).settings.clip == 0.1
    with refused("settings don't change"):
        run.settings.games = 1
    assert pickle.loads(pickle.dumps(run)).settings == run.settings != Run("c").settings
    assert len({run.settings, Run("b").settings}) == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--algorithm dmc --clip 0.1", "--clip is a flag of ppo and mmd, and not of dmc"),
        ("--algorithm dmc --no-critic-sees-hands", "--critic-sees-hands is a flag of ppo and mmd"),
        ("--algorithm-settings.eta 0.1", "--eta is a flag of nfsp and rnad, and not of ppo"),
        (f"--algorithm {MINE} --mixx 1", "(did you mean --mix?)"),
        (f"--algorithm {MINE} --mix 2", "--mix must be a number from 0 to 1"),
        ("--algorithm dmc --batch-size 0", "--batch-size must be a whole number from 1 to"),
        ("--algorithm mine.py:Strict --low 7", "Strict failed: AssertionError: too high"),
        (f"--algorithm {CLASHING} --draw 0.3", "the algorithm's is --algorithm-settings.draw"),
        (f"--algorithm {CLASHING} --width 9", "width is a setting both of the run and of"),
        (
            f"--algorithm {CLASHING} --no-resume",
            "the algorithm's is --algorithm-settings.no_resume",
        ),
        ("--algorithm dmc --algorithm-settings.seed 1", "dmc has no setting 'seed'; it has"),
        ("--algorithm dmc --nothing", "casino train --algorithm dmc --help lists"),
        ("--algorithm __main__:Gone", "known only in the script or notebook"),
        ("--algorithm", "--algorithm: expected one"),
    ],
)
def test_a_wrong_flag_is_refused_by_name(line, cause, capsys):
    assert main(["train", *line.split()]) == 2
    assert cause in capsys.readouterr().err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"algorithm": "dmc", "clip": 0.1}, "clip is a setting of ppo and mmd, and not of dmc"),
        ({"clip": 0.1, "algorithm_settings": {"clip": 0.2}}, "clip is set twice"),
        ({"algorithm": CLASHING, "picks": False}, "picks is a setting both of the run and of"),
        ({"algorithm_settings": 3}, "algorithm_settings must be a table"),
        ({"algorithm_settings": {"seed": 3}}, "seed is a setting of the run's own"),
        ({"algorithm": MINE, "betas": [1]}, "betas must be a list of 2"),
    ],
)
def test_so_is_a_wrong_argument(changes, cause):
    with refused(cause):
        train(**changes)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("rate = 0.1", "rate needs a type"),
        ("rate: float", "rate needs a default"),
        ("Rate: float = 0.1", "a setting's name is in lower case"),
        ("rate: dict = None", "a setting is a bool, int, float, str or Literal"),
        ("rate: __import__('pathlib').Path | None = None", "a setting is a bool, int"),
        ("rate: int = 0.5", "rate must be a whole number"),
    ],
)
def test_a_wrong_declaration_is_refused(line, cause):
    Path("mine.py").write_text(SOURCE.replace("clip = 0.4", line))
    with refused(cause):
        train(algorithm=MINE)


def test_a_file_of_one_algorithm_serves_another():
    released = SAMPLES / "run-v1" / "settings.toml"
    assert parsed(f"--config {released} --algorithm dmc").games == 4
    Path("edited.toml").write_text(f'algorithm = "nfsp"\n{released.read_text()}')
    assert "clip" not in table("--config edited.toml")
    tiny_run("a", 0, algorithm=MINE, clip=0.3)
    with pytest.warns(CasinoWarning, match="and mmd passes over it"):
        assert table("--config a/settings.toml --algorithm mmd")["clip"] == 0.3
    for text in ("algorithm = 'dmc'\nclip = 0.1", "version = 1\nepsilon = 0.1"):
        Path("wrong.toml").write_text(text)
        with refused("is a setting of"):
            table("--config wrong.toml")


def conditions(text):
    Path("plan.toml").write_text(text)
    return read_plan("plan.toml").conditions


def test_a_grid_over_algorithms_gives_each_the_keys_that_it_has():
    found = conditions(
        f"[settings]\nepsilon = 0.2\n[grid]\nalgorithm = ['dmc', '{MINE}']\n"
        "algorithm_settings.mix = [0, 1]"
    )
    assert list(found) == ["algorithm=dmc", *(f"algorithm={MINE} mix={mix}" for mix in (0, 1))]
    tables = [settings.algorithm_settings for settings in found.values()]
    assert [(one.get("epsilon"), one.get("mix")) for one in tables] == [
        (0.2, None),
        (None, 0),
        (None, 1),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[grid]\nalgorithm = ['ppo', 'dmc']\neta = [0.1]", "eta is a setting of nfsp"),
        ("[variants.a]\n[variants.b]\nalgorithm = 'dmc'\nclip = 0.1", "under 'b': clip is a"),
        ("[grid]\nalgorithm = ['ppo', 'dcm']", "unknown algorithm 'dcm'"),
        ("[variants.a]\nclip = 1\n[grid.algorithm_settings]\nclip = [2]", "both set clip"),
    ],
)
def test_a_key_that_no_condition_would_use_is_refused(text, cause):
    with refused(cause):
        conditions(text)


def test_an_experiment_trains_and_compares_a_users_algorithm():
    settings = "".join(f"{key} = {value!r}\n" for key, value in TINY.items())
    Path("plan.toml").write_text(
        f"seeds = [0]\nmatches = 2\n[settings]\nsteps = {UPDATE}\nmix = 0.25\n{settings}"
        f"[grid]\nalgorithm = ['nfsp', '{MINE}']"
    )
    findings = experiment("plan.toml", progress=False)
    assert (findings.failures, len(findings.cross_play)) == ({}, 2)
    assert findings.runs[f"algorithm={MINE}"][0].metrics[0]["mix"] == 0.25


@pytest.mark.parametrize("algorithm", ["mmd", f"{__name__}:Magnetic"])
def test_an_mmd_run_of_release_0_2_keeps_its_uniform_magnet(algorithm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.toml").write_text(f'version = 3\nalgorithm = "{algorithm}"')
    with pytest.warns(CasinoWarning):
        old = train(config="old.toml", steps=UPDATE, progress=False, **TINY_SIZES)
    assert (old.settings.magnet_speed, old.settings.entropy) == (0, 0.05)
    assert old.settings.gae_lambda == (0.8 if algorithm == "mmd" else 0.5)
    stored = old.folder / "settings.toml"
    stored.write_text(stored.read_text().replace("magnet_speed = 0.0\n", ""))
    with pytest.warns(CasinoWarning):
        found = train(algorithm=algorithm, steps=UPDATE, resume=True, progress=False, **TINY_SIZES)
    assert found.folder == old.folder
    assert tiny_run("new", algorithm=algorithm).settings.magnet_speed > 0


@pytest.mark.parametrize(
    "given", [{"network": "endgame"}, {"evaluated_policy": "declared"}], ids=str
)
def test_todays_default_when_given_resumes_no_run_of_an_older_one(given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.toml").write_text("version = 3")
    brief = {"steps": UPDATE, "progress": False, "games": 16, "evaluations": 0, "final_matches": 0}
    with pytest.warns(CasinoWarning):
        old, found = train(config="old.toml", **brief), train(resume=True, **brief)
    assert found.folder == old.folder
    assert train(resume=True, **brief, **given).folder != old.folder


class Magnetic(MMD):
    class Settings(MMD.Settings):
        gae_lambda: float = 0.5

import subprocess
import sys
from dataclasses import fields

import pytest

from casino_agents.cli import COMMANDS, main
from casino_agents.cli.training import TrainCommand
from casino_env import CasinoError, Rules
from tests.support.training import SAMPLES, TINY_FLAGS, UPDATE

CLEAN = 'rules = "little"\nsweeps = true\nsteps = 5000\nopponent = ["greedy", "self"]\n'


def parsed(*words):
    return TrainCommand.parse("casino train", list(map(str, words))).settings


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "settings.toml").write_text(CLEAN)
    return path


@pytest.mark.parametrize(
    "command", ["train", "exploit", "eval", "review", "beliefs", "play", "solve"]
)
def test_every_rule_option_has_a_flag_with_help(command, capsys):
    assert main([command, "--help"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert all(f"--{one.name.replace('_', '-')} " in printed for one in fields(Rules))
    assert "The score that ends a match" in printed


@pytest.mark.parametrize(
    ("words", "truth"),
    [("--{}", True), ("--no-{}", False), ("--{} false", False), ("--{}=True", True)],
)
@pytest.mark.parametrize("switch", ["sweeps", "picks", "critic-sees-hands", "staged_builds"])
def test_a_switch_can_be_written_in_every_usual_way(switch, words, truth):
    assert getattr(parsed(*words.format(switch).split()), switch.replace("-", "_")) is truth


@pytest.mark.parametrize("words", ["--steps 2.5e6", "--steps=25E5", "--steps 2_500_000"])
def test_a_whole_number_can_be_written_as_in_a_file(words):
    assert parsed(*words.split()).steps == 2_500_000


def test_flags_take_precedence_over_a_file_even_at_their_default_values(config):
    assert parsed("--config", config).game_rules() == Rules.preset("little", sweeps=True)
    settings = parsed("--rules", "classic", "--config", config, "--no-sweeps", "--seconds", "3")
    assert settings.game_rules() == Rules()
    assert (settings.seconds, settings.steps, settings.opponent) == (3, None, ("greedy", "self"))


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.upper().encode(),
        CLEAN.title().encode(),
        CLEAN.replace("\n", "  \n\n\t").replace(" = ", "\u00a0=  ").encode(),
        CLEAN.replace("5000", "5e3 # it's TRUE").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(config, tmp_path, content):
    (tmp_path / "saved.toml").write_bytes(content)
    assert parsed("--config", tmp_path / "saved.toml") == parsed("--config", config)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("learnig_rate = 1", "unknown setting 'learnig_rate' .did you mean 'learning_rate'"),
        ("seed = 'one'", "seed must be a whole number, not 'one'"),
        ("sweeps = 1", "sweeps must be true or false"),
        ("seed = 1\nSeed = 2", "seed is set twice"),
        ("seed = 1\nrules = little", "line 2"),
        ("version = '1'", "must be from 1 to 4, not '1'"),
        ("version = 5", "has version 5; upgrade .* reads up to 4"),
        pytest.param("#" * (17 << 20), "the limit is 16 MiB", id="huge"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(config, content, cause):
    config.write_text(content)
    with pytest.raises(CasinoError, match=rf"settings\.toml.*{cause}"):
        parsed("--config", config)


def test_a_resumed_run_needs_no_flags_again():
    settings = parsed("--out", SAMPLES / "run-v1", "--resume")
    assert (settings.games, settings.opponent) == (4, ("self", "pool"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("trian", "unknown command 'trian' (did you mean 'train'?); choose from train, eval"),
        ("train --secnds 3", "unknown flag '--secnds' (did you mean --seconds?)"),
        ("train --steps many", "--steps must be a whole number from 0 to"),
        ("train --steps 1.25e1", "not '1.25e1'"),
        ("train --lr 1", "unknown flag '--lr'; casino train --help"),
        ("train --opponent self --opponent greedy", "--opponent is given twice"),
        (
            "train --opponent self pool --opponent-weights 1e308 1e308",
            "a positive number for each",
        ),
        ("train --clip wide", "--clip must be a number greater than 0, not 'wide'"),
        ("train --clip -1e-3", "--clip must be a number greater than 0, not '-1e-3'"),
        ("train --clip inf", "--clip must be a number"),
        ("train --opponent-weights nan", "opponent_weights must be a list"),
        ("train --steps", "--steps: expected one"),
        ("train --reward points", "'dense'"),
        ("train --sweeps=maybe", "--sweeps must be true or false"),
        ("train --rules clasic", "choose from classic, little, standard, royal, spade, draw"),
        ("train --players 5", "players must be a whole number from 2 to 4, not 5"),
        ("train --duty keep", "staged_builds needs duty 'resolve'"),
        ("train --config missing.toml", "'missing.toml' does not exist"),
        ("eval greedy randm", "unknown agent 'randm' (did you mean 'random'?); choose from"),
        ("eval greedy --matches 4 random", "unexpected 'random'; names that follow no flag"),
        ("eval greedy", "two agents or more"),
        ("experiment", "name the experiment's file"),
        ("exploit", "name the agent to exploit"),
    ],
)
def test_a_wrong_command_gets_one_line(line, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(line.split()) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert cause in printed.err
    assert not list(tmp_path.iterdir())


def test_only_the_help_of_training_loads_torch():
    others = [[], *([name] for name in COMMANDS.keys() - {"train", "exploit"})]
    script = f"""
import sys
from casino_agents.cli import main
assert not any(main([*name, "--help"]) for name in {others})
assert main("exploit greedy --rules micro".split()) == 0
assert "torch" not in sys.modules
assert main(["train", "--help"]) == 0
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "--learning-rate" in ran.stdout
    assert "--config FILE.toml" in ran.stdout


def test_without_torch_the_help_of_training_still_lists_the_runs_own_flags():
    script = """
import sys
sys.modules["torch"] = None
from casino_agents.cli import main
assert (main(["train", "--help"]), main(["train"])) == (0, 2)
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "--rollout" in ran.stdout
    assert "pip install" in ran.stderr


@pytest.mark.slow
def test_train_py_trains_and_prints_the_cross_table(tmp_path):
    words = [*TINY_FLAGS[:-2], "--final-matches", "4", "--steps", str(UPDATE)]
    command = [sys.executable, SAMPLES.parents[1] / "train.py", *words]
    printed = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert f"runs/ppo-1: trained {UPDATE} steps" in printed
    assert printed.count("greedy") == printed.count("random") == 2

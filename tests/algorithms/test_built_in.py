"""What all the built-in algorithms have in common."""

import ast
import shutil
from pathlib import Path

import pytest

from casino_agents import algorithms, evaluate, learning, train
from casino_agents.training.algorithm_loading import declared_by
from casino_env import CasinoError
from tests.support.training import (
    BUILT_IN,
    EXAMPLES,
    HISTORY_NETWORK,
    OWN,
    QUICK_NETWORK,
    same_weights,
    tiny_run,
)

FOLDER = Path(algorithms.__file__).parent


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILT_IN)
def test_a_copy_of_the_file_elsewhere_is_the_same_algorithm(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file, title = algorithms.ALGORITHMS[name].rpartition(".")[2].split(":")
    shutil.copy(FOLDER / f"{file}.py", tmp_path)
    copy = f"./{file}.py:{title}"
    assert declared_by(copy) == declared_by(name)
    assert all(setting.help for setting in declared_by(name).values())
    runs = [tiny_run(None, 6, algorithm=algorithm) for algorithm in (name, copy)]
    folders = ["deep-cfr-1", "deepcfr-1"] if name == "deep-cfr" else [f"{name}-1", f"{name}-2"]
    assert [run.folder for run in runs] == [Path("runs", folder) for folder in folders]
    assert same_weights(*runs)
    assert not same_weights(runs[0], tiny_run(None, 0, algorithm=name))


@pytest.mark.parametrize(
    "file", [*FOLDER.glob("[a-z]*.py"), *EXAMPLES.glob("own_*.py")], ids=lambda file: file.name
)
def test_only_public_names_are_used(file):
    public = {"casino_agents": {"train"}, "casino_agents.learning": set(learning.__all__)}
    public |= {"casino_agents.algorithms": {"PPO", "Minibatch"}, "casino_env": {"CasinoError"}}
    nodes = list(ast.walk(ast.parse(file.read_bytes())))
    imports = [one for one in nodes if isinstance(one, ast.ImportFrom) and "casino" in one.module]
    assert imports
    for node in imports:
        assert {alias.name for alias in node.names} <= public[node.module]
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    assert not [name for name in attributes - {"__init__"} if name.startswith("_")]


@pytest.mark.parametrize("algorithm", [*BUILT_IN, *OWN], ids=lambda name: name.split(":")[-1])
@pytest.mark.slow
def test_a_short_run_learns_to_beat_greedy(algorithm, tmp_path):
    quiet = {"evaluations": 0, "final_matches": 0, "progress": False, "precision": "float32"}
    steps = {"rpi": 30_000, "rnad": 300_000, "deep-cfr": 400_000}.get(algorithm, 100_000)
    small = {"network": QUICK_NETWORK, "games": 256, "rollout": 16}
    run = train(out=tmp_path, algorithm=algorithm, steps=steps, **small, **quiet)
    assert evaluate(run, "greedy", matches=400, episode="round").pairs[0].margin_ci.low > 0


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", BUILT_IN)
@pytest.mark.parametrize(
    "settings",
    [
        {"players": 4, "partnerships": True, "opponent": ["pool", "greedy"], "network": "plain"},
        {"episode": "match", "reward": "win", "max_rounds": 1, "picks": False, "players": 3},
        {"games": 2, "precision": "bfloat16", "rules": "draw", "seed": 1},
        {"rules": "micro", "opponent": ["self", "nash"]},
        {"rules": "mini", "network": HISTORY_NETWORK, "opponent": "pool"},
    ],
    ids=["teams", "stopped matches", "one game", "small", "history"],
)
def test_each_trains_at_any_table(algorithm, settings, tmp_path):
    if algorithm == "rpi" and "reward" in settings:
        with pytest.raises(CasinoError, match="episode round"):
            tiny_run(tmp_path, algorithm=algorithm, **settings)
        settings = settings | {"episode": "round", "reward": "margin"}
    if algorithm == "deep-cfr" and "opponent" in settings:
        with pytest.raises(CasinoError, match="only plays itself"):
            tiny_run(tmp_path, algorithm=algorithm, **settings)
        settings = settings | {"opponent": "self"}
    run, untrained = (
        tiny_run(tmp_path / str(n), n, algorithm=algorithm, **settings) for n in (3, 0)
    )
    assert not same_weights(run, untrained)

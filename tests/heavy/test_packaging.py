"""Installing the project as users do, into environments that hold nothing else."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.commands import KERNEL_CACHE
from tests.support.training import DEFAULT_NETWORK, TINY_FLAGS, UPDATE

ROOT = Path(__file__).parents[2]
CONSTRAINTS = ROOT / "constraints.txt"
NETWORKS = {
    "v1": ["classic-2", "classic-4", "little-2"],
    "v2": ["classic-2", "classic-3", "classic-4", "draw-2", "partnerships", "royal-2"],
}
SHIPPED = {
    "casino_env/py.typed",
    "casino_agents/py.typed",
    "casino_agents/arena/ladder.json",
    *(
        f"casino_agents/players/weights/{version}/{name}.safetensors"
        for version, names in NETWORKS.items()
        for name in names
    ),
}
ENVIRONMENT_TESTS = ("tests/rules", "tests/game", "tests/envs", "tests/integrations")
TRAINING = ("train", "--out=mine", f"--steps={2 * UPDATE}", *TINY_FLAGS)
TRAINING += ("--network", DEFAULT_NETWORK)

PLAY_ROUNDS = """
import gymnasium
import casino_env

env = casino_env.env(episode="round")
env.reset(seed=7)
for agent in env.agent_iter():
    observation, reward, terminated, truncated, info = env.last()
    env.step(None if terminated else env.action_space(agent).sample(observation["action_mask"]))
assert env.game.rounds_played == 1

one = gymnasium.make("casino_agents:Casino-v0", opponent="greedy", episode="round")
observation, info = one.reset(seed=7)
for _ in range(500):
    observation, reward, terminated, truncated, info = one.step(info["action_mask"].argmax())
    if terminated:
        break
assert terminated

many = gymnasium.make_vec("casino_agents:Casino-v0", num_envs=4, episode="round")
logged = gymnasium.wrappers.vector.RecordEpisodeStatistics(many)
logged.reset(seed=7)
for _ in range(100):
    logged.step(many.action_masks().argmax(axis=1))
assert logged.episode_count >= 4
"""


def run(*command, cwd=None, **variables):
    environment = {name: value for name, value in os.environ.items() if name[:6] != "PYTHON"}
    done = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True, timeout=1800
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
    return done.stdout


def find_python(version):
    """On PATH, or else among pyenv's versions. A shim that can't run counts for nothing."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")]
    for python in filter(None, found):
        if subprocess.run([python, "--version"], capture_output=True).returncode == 0:
            return python
    pytest.fail(f"this needs Python {version}: put python{version} on PATH, or add it to pyenv")


def pip(python, *words):
    """Run our own pip on the environment of `python`, which so needs none."""
    run(sys.executable, "-m", "pip", "--python", python, *words)


def clean_install(python, folder, *requirements):
    """The Python of a new environment."""
    run(python, "-m", "venv", "--clear", "--without-pip", folder)
    own = folder / "bin" / "python"
    pip(own, "install", "--no-compile", *requirements)
    return own


def files_in_git(*flags):
    return run("git", "ls-files", "-z", *flags, cwd=ROOT).split("\0")[:-1]


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    yield (folder := tmp_path_factory.mktemp("packaging"))
    shutil.rmtree(folder)  # torch is large


@pytest.fixture(scope="module")
def wheel(scratch):
    """Built from a copy, so that no leftover of an earlier build gets in."""
    for name in files_in_git("--cached", "--others", "--exclude-standard"):
        if (ROOT / name).is_file():
            (copy := scratch / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", scratch, scratch / "source")
    (built,) = scratch.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def users_python(wheel, scratch):
    """The Python of an environment with the wheel's requirements, which are installed once."""
    return clean_install(sys.executable, scratch / "user", "-c", CONSTRAINTS, f"{wheel}[train]")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_is_whole_and_trains_and_plays_outside_the_checkout(
    source, wheel, users_python, tmp_path
):
    # Older releases of pip refuse a git URL that has no host.
    repository = ROOT.as_uri().replace("file://", "git+file://localhost", 1)
    url = wheel.as_uri() if source == "wheel" else repository
    pip(python := users_python, "uninstall", "--yes", "casino-env")
    pip(python, "install", "--no-compile", "-c", CONSTRAINTS, f"casino-env[train] @ {url}")
    listing = "from importlib.metadata import files; print(*files('casino-env'), sep='\\n')"
    files = set(run(python, "-c", listing, cwd=tmp_path).splitlines())
    tops = {file.partition("/")[0] for file in files if ".dist-info/" not in file}
    assert tops == {"casino_env", "casino_agents", ".."}
    assert {file for file in files if file.startswith("..")} == {"../../../bin/casino"}
    committed = run("git", "ls-tree", "-r", "--name-only", "HEAD", cwd=ROOT).splitlines()
    packaged = [name for name in committed if name.startswith(("casino_env/", "agents/casino_"))]
    assert SHIPPED | {name.removeprefix("agents/") for name in packaged} <= files

    def casino(*words):
        """Use the checkout's compiled code. The test of the lowest versions begins with none."""
        return run(python.with_name("casino"), *words, cwd=tmp_path, NUMBA_CACHE_DIR=KERNEL_CACHE)

    casino(*TRAINING)
    printed = casino("eval", "pretrained", "mine", "--matches", "20", "--json")
    (pair,) = json.loads(printed)["pairs"]
    assert (pair["a"], pair["matches"]) == ("pretrained", 20)
    assert pair["margin_ci"][0] > 0


def lowest_versions():
    """By package, for the core and the extra `train`. Every one of them must have a lower bound."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["train"]
    return dict(re.match(r"([\w-]+)>=([\d.]+)", one).groups() for one in requirements)


def test_the_lowest_versions_that_are_allowed_play_train_and_evaluate(wheel, scratch, tmp_path):
    pins = [f"{name}=={version}" for name, version in lowest_versions().items()]
    python = clean_install(find_python("3.11"), scratch / "lowest", f"{wheel}[train]", *pins)

    def casino(*words):
        return run(python.with_name("casino"), *words, cwd=tmp_path)

    run(python, "-c", PLAY_ROUNDS, cwd=tmp_path)
    casino(*TRAINING, "--evaluations", "1", "--curve-matches", "2")
    assert (tmp_path / "mine" / "learning_curve.png").stat().st_size
    assert list((tmp_path / "mine" / "tensorboard").iterdir())
    printed = casino("eval", "greedy", "mine", "--matches", "20", "--out", "results", "--json")
    (pair,) = json.loads(printed)["pairs"]
    assert (pair["a"], pair["matches"]) == ("greedy", 20)
    assert pair["margin"] > 0
    assert "<svg" in (tmp_path / "results" / "ratings.svg").read_text("utf-8")
    shutil.rmtree(scratch / "lowest")  # this torch comes with 5 GB of CUDA's libraries


@pytest.mark.parametrize(
    ("version", "pins"),
    [
        ("3.11", {name: lowest_versions()[name] for name in ("pettingzoo", "gymnasium")}),
        ("3.13", {"gymnasium": "1.4.0"}),  # constraints.txt holds it back for RLlib
    ],
    ids=["oldest", "newest"],
)
def test_the_environments_tests_pass_without_torch(version, pins, wheel, scratch):
    usual = CONSTRAINTS.read_text().splitlines()
    lines = [line for line in usual if line.partition("==")[0] not in pins]
    lines += [f"{name}=={pin}" for name, pin in pins.items()]
    (constraints := scratch / "constraints.txt").write_text("\n".join(lines))
    requirements = ("-c", constraints, wheel, "pytest", "hypothesis")
    python = clean_install(find_python(version), scratch / version, *requirements)
    probe = "import importlib.util, sys; print(importlib.util.find_spec('torch'), sys.version)"
    assert run(python, "-c", probe).startswith(f"None {version}.")
    # In the checkout, whose compiled code is kept from one run to the next.
    run(python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *ENVIRONMENT_TESTS, cwd=ROOT)

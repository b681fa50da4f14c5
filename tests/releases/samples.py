"""One of everything that users store, written as they would write it.

This describes the next release's samples. Tests read the recipes that each release has stored.
"""

import json
import shutil
import signal
import socket
from contextlib import suppress
from itertools import count
from pathlib import Path

import tomli_w
from safetensors.numpy import save_file
from torch.optim.optimizer import register_optimizer_step_post_hook

from casino_agents import Run
from casino_env import BatchEnv, Game, Rules
from tests.releases.recipes import follow

_BRIEF = {"games": 4, "rollout": 8, "precision": "float32", "curve_matches": 2}
_NARROW = _BRIEF | {"width": 4, "scorer_width": 4}
_SETTINGS = _NARROW | {"steps": 64, "evaluations": 1}

_FILES = {
    "bot.py": """import random


class Bot:
    def reset(self, seed):
        self.random = random.Random(seed)

    def choose(self, view):
        return max(view.legal_moves(), key=lambda move: (len(move.table), self.random.random()))
""",
    "mine.py": """from penalties import squared_distance

from casino_agents.algorithms import PPO


class Mine(PPO):
    class Settings(PPO.Settings):
        ratio_weight: float = 1.0

    def policy_loss(self, ratio, policy, batch):
        penalty = self.settings.ratio_weight * squared_distance(ratio, 1)
        return batch.mean(penalty - ratio * batch.advantages)
""",
    "penalties.py": """def squared_distance(a, b):
    return (a - b) ** 2
""",
    "net.py": """from torch import nn


class Net(nn.Module):
    def __init__(self, hidden=8):
        super().__init__()
        self.body = nn.Linear(790, hidden)
        self.logits, self.value = nn.Linear(hidden, 574), nn.Linear(hidden, 1)

    def forward(self, observations, masks):
        hidden = self.body(observations).tanh()
        return self.logits(hidden), self.value(hidden)
""",
    "experiment.toml": tomli_w.dumps(
        {
            "seeds": [0, 1001],
            "matches": 4,
            "baseline": "alone",
            "settings": _SETTINGS,
            "variants": {
                "alone": {},
                "taught": {"opponent": "pretrained"},
                "mine": {"algorithm": "mine.py:Mine"},
            },
        }
    ),
    "experiment-tiny.toml": tomli_w.dumps(
        {"seeds": [0, 1], "matches": 4, "settings": _SETTINGS | {"rules": "tiny"}}
    ),
}


def _flags(settings):
    return " ".join(f"--{key.replace('_', '-')} {value}" for key, value in settings.items())


_TRAIN = f"casino train {_flags(_NARROW)}"
_FINISH = f"{_TRAIN} --steps 64 --evaluations 1 --final-matches 2"
_STOP = f"{_TRAIN} --steps 192 --evaluations 0 --final-matches 0"
_BUFFERS = "--batch-size 8 --replay-size 32"
_EXPLOIT = f"{_flags(_NARROW)} --matches 4"

# By the name of what each writes, and in an order in which they can be followed.
RECIPES = {
    "run": f"{_FINISH} --out run",
    "run-tiny": f"{_FINISH} --rules tiny --out run-tiny",
    "run-snapshots": f"{_FINISH} --keep-every 32 --seed 1 --out run-snapshots",
    "run-network": f"casino train {_flags(_BRIEF)} --steps 64 --evaluations 0 --final-matches 2"
    " --network net.py:Net:hidden=1 --out run-network",
    "stopped": f"{_STOP} --opponent self pool pretrained --pool-size 2 --pool-every 1"
    " --pool-weighting hard --critic-sees-hands --averaging 0.5 --sweeps --keep-every 64"
    " --out stopped",
    "stopped-nfsp": f"{_STOP} --algorithm nfsp {_BUFFERS} --reservoir-size 32 --out stopped-nfsp",
    "stopped-rpi": f"{_STOP} --algorithm rpi {_BUFFERS} --out stopped-rpi",
    "stopped-workers": f"{_STOP.replace('192', '384')} --workers 2 --out stopped-workers",
    "stopped-mine": f"{_STOP} --algorithm mine.py:Mine --ratio-weight 2 --out stopped-mine",
    "tournament": "casino eval run-tiny run-snapshots@32 pretrained bot.py:Bot --records"
    " --matches 2 --out tournament",
    "tournament-objects": 'evaluate({"run": Run("run-tiny"), "network": Run("run").agent(), '
    '"mixture": Mixture(["greedy", "run"], weights=[1, 3]), '
    '"model": TextAgent(lambda prompt: "Answer: 1")}, '
    'episode="round", matches=18, out="tournament-objects")',
    "benchmark": "casino benchmark champion:worlds=4 bot.py:Bot run-tiny --matches 2"
    " --out benchmark",
    "experiment": "casino experiment experiment.toml --out experiment",
    "experiment-tiny": "casino experiment experiment-tiny.toml --out experiment-tiny",
    "exploit-train": f"casino exploit greedy --method train --steps 64 {_EXPLOIT}"
    " --out exploit-train",
    "exploit-stopped": f"casino exploit run-tiny --steps 192 {_EXPLOIT} --out exploit-stopped",
    "exploit-search": "casino exploit run-tiny --method search --search-worlds 1 --matches 2"
    " --out exploit-search",
    "exploit-exact.json": "casino exploit run-tiny --rules tiny --method exact --json"
    " > exploit-exact.json",
    "review": "casino review greedy --rules tiny --rounds 8 --worst 1 --out review",
}
# What the release itself found when these folders were asked for more matches.
_EXTENDED = {"tournament": 4, "tournament-objects": 20, "exploit-search": 4}
# Pages and pictures are most of the bytes, so only one folder of each kind keeps them.
_WITHOUT_PICTURES = ["tournament-objects"]


def write():
    """Fill the working folder. Returns the facts to store beside it, by the name of their file."""
    for name, text in _FILES.items():
        Path(name).write_text(text)
    for name, recipe in RECIPES.items():
        print(f"\n{recipe}", flush=True)
        if "stopped" in name:
            _follow_until_interrupted(recipe, name)
        else:
            follow(recipe)
    _write_games()
    extended = {name: _extended(name, matches) for name, matches in _EXTENDED.items()}
    _trim()
    return {"recipes.json": RECIPES, "extended.json": extended}


def _follow_until_interrupted(recipe, folder):
    """Ctrl-C comes with the optimizer's twentieth step, which is some updates into the run."""
    steps = count(1)

    def interrupt(*_):
        if next(steps) == 20:
            signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with register_optimizer_step_post_hook(interrupt), suppress(KeyboardInterrupt):
        follow(recipe)
    assert not Run(folder).summary["finished"]


def _extended(name, matches):
    copy = shutil.copytree(name, Path("extended"))
    follow(RECIPES[name], matches=matches, out=str(copy))
    pairs = json.loads((copy / "results.json").read_text())["pairs"]
    shutil.rmtree(copy)
    return {"matches": matches, "pairs": pairs}


def _write_games():
    """A batch in mid-match, with its first game as a record and as a position."""
    batch = BatchEnv(2, rules=Rules.preset("standard", sweeps=True))
    step = batch.reset(seed=0)
    for _ in range(70):
        step = batch.step(step.action_mask.cumsum(axis=1).argmax(axis=1))
    save_file(batch.save(), "batch.safetensors")
    batch.game(0).save("record.txt")
    Path("position.txt").write_text(Game.load("record.txt").position() + "\n")


def _trim():
    shutil.rmtree("__pycache__", ignore_errors=True)
    for folder in _WITHOUT_PICTURES:
        for file in [*Path(folder).glob("*.svg"), *Path(folder).glob("*.html")]:
            file.unlink()
    for file in Path().rglob("*.png"):
        file.write_bytes(b"")
    for file in list(Path().rglob("events.out.tfevents.*")):
        file.rename(file.with_name(file.name.replace(f".{socket.gethostname()}.", ".host.")))

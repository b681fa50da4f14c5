"""One of everything that users store, written as they would write it."""

import shutil
import signal
from contextlib import suppress
from itertools import count
from pathlib import Path

import tomli_w
from safetensors.numpy import save_file
from torch.optim.optimizer import register_optimizer_step_post_hook

from casino_agents import experiment, train
from casino_agents.cli import main
from casino_env import BatchEnv, Game, Rules

TINY = {"games": 4, "rollout": 8, "steps": 64, "width": 4, "scorer_width": 4}
TINY |= {"precision": "float32", "evaluations": 0, "curve_matches": 2}
STOPPED = TINY | {
    "steps": 6 * 32,
    "opponent": ["self", "pool", "pretrained"],
    "pool_size": 2,
    "pool_every": 1,
    "pool_weighting": "hard",
    "critic_sees_hands": True,
    "averaging": 0.5,
    "sweeps": True,
    "final_matches": 0,
}
EXPERIMENT = tomli_w.dumps(
    {
        "seeds": [0, 1],
        "matches": 4,
        "settings": TINY | {"evaluations": 1},
        "variants": {"alone": {}, "taught": {"opponent": "pretrained"}},
    }
)
BOT = """import random


class Bot:
    def reset(self, seed):
        self.random = random.Random(seed)

    def choose(self, view):
        return max(view.legal_moves(), key=lambda move: (len(move.table), self.random.random()))
"""
TOURNAMENT = ["eval", "run", "pretrained", "search", "bot.py:Bot", "--sweeps", "--target", "11"]
BENCHMARK = ["benchmark", "champion:worlds=4", "bot.py:Bot"]
RULES = Rules.preset("standard", sweeps=True)

# Nothing reads these back, and they are most of the bytes.
_LEFT_OUT = ("*.png", "*.html", ".lock", "tensorboard", "__pycache__")


def write():
    """Fill the working folder."""
    Path("bot.py").write_text(BOT)
    Path("experiment.toml").write_text(EXPERIMENT)
    train(out="run", final_matches=2, **TINY)
    _write_stopped_run()
    experiment("experiment.toml", out="experiment")
    assert main([*TOURNAMENT, "--matches", "18", "--out", "tournament"]) == 0
    assert main([*BENCHMARK, "--matches", "2", "--out", "benchmark"]) == 0
    _write_games()
    for path in [path for pattern in _LEFT_OUT for path in Path().rglob(pattern)]:
        (shutil.rmtree if path.is_dir() else Path.unlink)(path)


def _write_stopped_run():
    """Ctrl-C comes in the third update. The weights that it would have reached lie beside it."""
    steps = count(1)

    def interrupt(*_):
        if next(steps) == 20:
            signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with register_optimizer_step_post_hook(interrupt), suppress(KeyboardInterrupt):
        train(out="stopped", **STOPPED)
    whole = train(out="whole", **STOPPED).folder
    (whole / "weights.safetensors").rename("never-stopped.safetensors")
    shutil.rmtree(whole)


def _write_games():
    """A batch in mid-match, with its first game as a record and as a position."""
    batch = BatchEnv(2, rules=RULES)
    step = batch.reset()
    for _ in range(70):
        step = batch.step(step.action_mask.cumsum(axis=1).argmax(axis=1))
    save_file(batch.save(), "batch.safetensors")
    batch.game(0).save("record.txt")
    Path("position.txt").write_text(Game.load("record.txt").position() + "\n")

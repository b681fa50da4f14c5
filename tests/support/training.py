"""Training runs small enough for tests."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from casino_agents import train
from casino_agents.ppo.learner import Learner, first_network
from casino_agents.ppo.settings import TrainSettings
from casino_agents.settings_file import with_changes

SAMPLES = Path(__file__).parents[1] / "samples"
UPDATE = 16 * 8
TINY = {
    "games": 16,
    "rollout": 8,
    "width": 16,
    "scorer_width": 8,
    "threads": 1,
    "precision": "float32",
    "evaluations": 0,
    "final_matches": 0,
}
TINY_FLAGS = [word for key, value in TINY.items() for word in (f"--{key}", str(value))]


def tiny_run(out, updates=2, **settings):
    return train(out=out, progress=False, **TINY | {"steps": updates * UPDATE} | settings)


def tiny_learner(**changes):
    settings = with_changes(TrainSettings(), TINY | changes)
    return Learner(settings, first_network(settings))


def same_weights(one, other):
    first, second = (load_file(Path(run, "weights.safetensors")) for run in (one, other))
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)

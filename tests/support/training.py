"""Training runs small enough for tests."""

import signal
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from safetensors.numpy import load_file

from casino_agents import Run, train
from casino_agents.learning import GameBatch
from casino_agents.networks.config import sizes_of
from casino_agents.training.flat_config import config_of, given_keywords, layers_of
from casino_agents.training.start import with_starting_network
from casino_agents.training.train import resolve_run
from casino_agents.training.trainer import LocalTrainer

SAMPLES = Path(__file__).parents[1] / "samples"
EXAMPLES = SAMPLES.parents[1] / "examples"
BUILT_IN = ["ppo", "mmd", "dmc", "nfsp", "rpi", "rnad", "deep-cfr"]
OWN = [f"{EXAMPLES}/own_loss.py:KLPenalty", f"{EXAMPLES}/own_algorithm.py:Reinforce"]
HISTORY_NETWORK = f"{EXAMPLES}/history_network.py:HistoryNetwork"
LSTM_NETWORK = f"{EXAMPLES}/lstm_network.py:LstmNetwork"
WAITING_RUNS = [
    {"algorithm": "ppo", "critic_sees_hands": True, "averaging": 0.5, "network": "endgame"},
    {"algorithm": "ppo", "opponent": "pool", "pool_every": 1, "network": "ranks"},
    {"algorithm": "mmd", "opponent": "pool", "network": "gru"},
    {"algorithm": "rnad", "minibatches": 2},
    {"algorithm": "dmc", "batch_size": 8, "rollout": 16},
    {"algorithm": "nfsp", "batch_size": 16},
    {"algorithm": "rpi", "batch_size": 64, "network": "endgame"},
    {"algorithm": "deep-cfr", "batch_size": 16},
    {"algorithm": "belief", "agent": "greedy", "batch_size": 64},
]
"""Runs with every algorithm, each of which has several minibatches in an update."""
UPDATE = 16 * 8
QUICK_NETWORK = "scoring"
"""The network for tests of other things, whose cost must not follow that of the default one."""
DEFAULT_NETWORK = "endgame"
TINY_SIZES = {
    "games": 16,
    "rollout": 8,
    "width": 16,
    "scorer_width": 8,
    "threads": 1,
    "precision": "float32",
    "evaluations": 0,
    "final_matches": 0,
}
TINY = {"network": QUICK_NETWORK} | TINY_SIZES
TINY_FLAGS = [word for key, value in TINY.items() for word in (f"--{key}", str(value))]


def with_tiny(settings):
    """`settings` over TINY, without what they decide or their network has no use for."""
    network = settings.get("network", "gru" if settings.get("face_down") else QUICK_NETWORK)
    if settings.get("algorithm") == "belief":
        unused = ["network", "rollout", "scorer_width", *["width"] * ("network" in settings)]
    else:
        used = sizes_of(network) if isinstance(network, str) else ()
        unused = [size for size in ("width", "scorer_width") if size not in used]
    if settings.get("face_down") or "start_from" in settings:
        unused.append("network")
    return {key: TINY[key] for key in TINY if key not in unused} | settings


def tiny_run(out, updates=2, **settings):
    return train(out=out, progress=False, **with_tiny({"steps": updates * UPDATE} | settings))


def config_with(**keywords):
    """The `TrainConfig` of `train(**keywords)`."""
    settings, _ = resolve_run(layers_of(None, given_keywords({"more": keywords})))
    return config_of(with_starting_network(settings))


def tiny_trainer(**keywords):
    return LocalTrainer(config_with(**with_tiny(keywords)))


def check_waits(count_waits, trainer):
    """Hold the second update of a trainer to the waits that the manual allows it."""
    trainer.run_update(0)  # which sets the optimizers up
    at_steps, at_gradient_steps = [count_waits()], []

    def noting(counts, method):
        def noted(*arguments, **keywords):
            counts.append(count_waits())
            return method(*arguments, **keywords)

        return noted

    with (
        patch.object(GameBatch, "step", noting(at_steps, GameBatch.step)),
        patch.object(trainer, "gradient_step", noting(at_gradient_steps, trainer.gradient_step)),
    ):
        trainer.run_update(0)
    steps, waits = len(at_steps) - 1, count_waits() - at_steps[0]
    assert len(at_gradient_steps) > 1
    assert at_gradient_steps[-1] == at_gradient_steps[0], "a minibatch waits"
    assert set(np.diff(at_steps[1:])) <= {1}, "a step doesn't wait exactly once"
    assert steps < waits <= steps + 4, "the rest of the update waits too often"


def stopped_run(folder, after, updates, **settings):
    """A run that got Ctrl-C during its update number `after`."""
    run_update = LocalTrainer.run_update

    def interrupted(trainer, progress):
        if trainer.updates + 1 == after:
            signal.raise_signal(signal.SIGINT)
        return run_update(trainer, progress)

    with (
        patch.object(LocalTrainer, "run_update", interrupted),
        pytest.raises(KeyboardInterrupt, match="--resume"),
    ):
        tiny_run(folder, updates, **settings)
    return Run(folder)


def random_actions(env, generator):
    masks = env.batch.action_mask()
    return (masks * (1 + generator.random(masks.shape))).argmax(axis=1)


def timeless(metrics):
    return [
        {key: value for key, value in row.items() if "second" not in key and not np.isnan(value)}
        for row in metrics
    ]


def recorded(metrics):
    """The rows without their gaps, such as those of a column that began later."""
    return [{key: value for key, value in row.items() if not np.isnan(value)} for row in metrics]


def same_weights(one, other):
    first, second = (load_file(Path(run, "weights.safetensors")) for run in (one, other))
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)

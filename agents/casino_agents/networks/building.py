"""Making a network with seeded first weights: a built-in one, or a user's class with options."""

import json
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parameter import is_lazy

from casino_agents.common.names import check_options, split_options
from casino_agents.common.plugins import load_object, users_class, users_code
from casino_agents.networks.base import Network, NetworkSpec
from casino_agents.networks.rank_network import RankNetwork
from casino_agents.networks.scoring import ScoringNetwork
from casino_agents.networks.settings import NetworkSettings
from casino_agents.networks.wrapped import PlainModule, WrappedNetwork
from casino_env import BatchEnv, CasinoError
from casino_env.lowlevel import HISTORY_SHAPE, unknown

OWN_KINDS = ("scoring", "ranks", "plain")


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed every global generator for the block, and put each back as it was afterwards.

    Those are the generators of `random` and `numpy.random`, and torch's for the CPU and `device`.
    """
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002
        # Both are Mersenne Twisters, which would give the same numbers for the same seed.
        for_python, for_numpy = np.random.SeedSequence(seed).generate_state(8).reshape(2, 4)
        random.seed(for_python.tobytes())
        np.random.seed(for_numpy)  # noqa: NPY002
        stack.enter_context(torch.random.fork_rng(devices=[]))
        torch.default_generator.manual_seed(seed)
        if device is not None and device.type != "cpu":
            backend = getattr(torch, device.type)
            stack.callback(backend.set_rng_state, backend.get_rng_state(device), device)
            backend.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield


def spec_of(settings: NetworkSettings, picks: bool, sees_score: bool) -> NetworkSpec:
    kind, options = split_options(settings.network)
    shape = settings.width, settings.depth, settings.scorer_width, settings.scorer_depth
    return NetworkSpec(kind, *shape, picks, sees_score, _as_stored(options))


def _as_stored(options: dict[str, Any]) -> Any:
    """So that a class gets the same values in training as from its weights file."""
    try:
        return json.loads(json.dumps(options))
    except TypeError as error:
        raise CasinoError(f"a network's options must be plain data: {error}") from None


def build_network(spec: NetworkSpec, seed: int = 0) -> Network:
    if spec.kind in OWN_KINDS and spec.options:
        raise CasinoError(
            f"the network {spec.kind!r} takes no options; its shape comes from the settings "
            "width, depth, scorer_width and scorer_depth"
        )
    with seeded(seed):
        if spec.kind == "scoring":
            return ScoringNetwork(spec)
        if spec.kind == "ranks":
            return RankNetwork(spec)
        if spec.kind == "plain":
            return WrappedNetwork(spec, PlainModule(spec.width, spec.depth))
        network = WrappedNetwork(spec, _users_module(spec.kind, dict(spec.options)))
        _make_lazy_weights(network)
        return network


def _make_lazy_weights(network: WrappedNetwork) -> None:
    """Call a network that has lazy layers once, so that they make their weights under the seed."""

    def lazy_names() -> list[str]:
        weights = network.uncompiled.state_dict(keep_vars=True)
        return [name for name, weight in weights.items() if is_lazy(weight)]

    if not lazy_names():
        return
    step, history = BatchEnv(2, seed=0).reset(), np.zeros((2, *HISTORY_SHAPE))
    with users_class(type(network.uncompiled)):
        network.eval().predict(network.inputs(step.observation, step.action_mask, history))
    network.train()
    if left := lazy_names():
        raise CasinoError(
            f"the network {network.spec.kind!r} doesn't use its lazy {left[0]} when it plays, so "
            "that has no shape; give the layer its size"
        )


def _users_module(reference: str, options: dict[str, Any]) -> nn.Module:
    if ":" not in reference:
        raise unknown("network", reference, (*OWN_KINDS, "module:Class", "file.py:Class"))
    factory = load_object(reference)
    if callable(factory):
        check_options(reference, factory, options)
    with users_code(f"can't make the network {reference!r}"):
        module = factory(**_as_stored(options))
    if not isinstance(module, nn.Module) or not list(module.parameters()):
        raise CasinoError(f"the network {reference!r} must be a torch.nn.Module with parameters")
    return module

"""Making a network with seeded first weights: a built-in one, or a user's class with options."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from casino_agents.common.names import check_options, split_options
from casino_agents.common.plugins import load_object, users_code
from casino_agents.networks.base import Network, NetworkSpec
from casino_agents.networks.rank_network import RankNetwork
from casino_agents.networks.scoring import ScoringNetwork
from casino_agents.networks.settings import NetworkSettings
from casino_agents.networks.wrapped import PlainModule, WrappedNetwork
from casino_env import CasinoError
from casino_env.lowlevel import unknown

OWN_KINDS = ("scoring", "ranks", "plain")


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the generators that layers draw from, the CPU's and `device`'s, for the block."""
    with ExitStack() as stack:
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
        return WrappedNetwork(spec, _users_module(spec.kind, dict(spec.options)))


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

"""Making any network from a `NetworkSpec`, with first weights that a seed decides."""

import json
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parameter import is_lazy

from casino_agents.common.names import check_options
from casino_agents.common.user_code import load_object, users_class, users_code
from casino_agents.networks.base import (
    Network,
    NetworkSpec,
)
from casino_agents.networks.belief import BeliefModule
from casino_agents.networks.config import FEATURE_KINDS, RANK_KINDS
from casino_agents.networks.models import GruNetwork, PlainModule, ScoringNetwork
from casino_agents.networks.ranks import RankNetwork
from casino_agents.networks.wrapped import BeliefNetwork, WrappedNetwork, counting_refusal
from casino_env import BatchEnv, CasinoError
from casino_env.encoding.observation import pack_histories
from casino_env.encoding.packed import pack_face_down_views, pack_views
from casino_env.errors import unknown

OWN_KINDS = (*FEATURE_KINDS, "plain", "gru", "belief")
"""The names of the built-in networks."""


def build_network(
    spec: NetworkSpec, seed: int = 0, factory: Callable[..., Any] | None = None
) -> Network:
    """Make the network that `spec` describes, on the CPU.

    Args:
        spec: The network's kind and shape.
        seed: The seed of its first weights.
        factory: The user's class or function, if it is loaded already. Otherwise a user's is
            loaded by the name in `spec.kind`.
    """
    if spec.kind in OWN_KINDS and spec.options:
        raise CasinoError(
            f"the network {spec.kind!r} takes no options; its shape comes from the settings "
            "width, depth, scorer_width and scorer_depth"
        )
    if spec.face_down and spec.kind in FEATURE_KINDS:
        raise counting_refusal(spec.kind, "the built-in features")
    if spec.kind in OWN_KINDS and spec.belief != (spec.kind == "belief"):
        raise CasinoError(
            f"the network {spec.kind!r} plays moves, and a belief needs belief or your own"
            if spec.belief
            else "the network 'belief' plays no moves; train it with the algorithm belief"
        )
    with seeded(seed):
        if spec.kind == "belief":
            return BeliefNetwork(spec, BeliefModule(spec.width, spec.depth))
        if spec.kind == "gru":
            return GruNetwork(spec)
        if spec.kind == "scoring":
            return ScoringNetwork(spec)
        if spec.kind in RANK_KINDS:
            return RankNetwork(spec)
        if spec.kind == "plain":
            return WrappedNetwork(spec, PlainModule(spec.width, spec.depth))
        wrapper = BeliefNetwork if spec.belief else WrappedNetwork
        network = wrapper(spec, _users_module(spec.kind, dict(spec.options), factory))
        _make_lazy_weights(network)
        return network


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


def stored_options(options: Mapping[str, Any]) -> Any:
    """Pass options through JSON, so that a class gets the same values as from its weights file."""
    try:
        return json.loads(json.dumps(options))
    except TypeError as error:
        raise CasinoError(f"a network's options must be plain data: {error}") from None


def _make_lazy_weights(network: WrappedNetwork) -> None:
    """Call a network that has lazy layers once, so that they make their weights under the seed."""

    def lazy_names() -> list[str]:
        weights = network.uncompiled.state_dict(keep_vars=True)
        return [name for name, weight in weights.items() if is_lazy(weight)]

    if not lazy_names():
        return
    batch, rows = BatchEnv(2, seed=0), np.arange(2)
    batch.reset(observe=False)
    states, journals, turns = batch.core[:3]
    if network.face_down:
        views = pack_face_down_views(states, journals, turns, rows)
    else:
        views = pack_views(states, turns, rows, pack_histories(states, journals, rows))
    state = network.initial_state(len(rows)) if network.is_recurrent else None
    with users_class(type(network.uncompiled)):
        network.eval().predict(network.inputs_of_views(views), state)
    network.train()
    if left := lazy_names():
        raise CasinoError(
            f"the network {network.spec.kind!r} doesn't use its lazy {left[0]} when it plays, so "
            "that has no shape; give the layer its size"
        )


def _users_module(reference: str, options: dict[str, Any], factory: Any) -> nn.Module:
    """Call the user's `factory` with `options`. If it is None, load what `reference` names."""
    if factory is None:
        if ":" not in reference:
            raise unknown("network", reference, (*OWN_KINDS, "module:Class", "file.py:Class"))
        factory = load_object(reference)
    if callable(factory):
        check_options(reference, factory, options)
    with users_code(f"can't make the network {reference!r}"):
        module = factory(**stored_options(options))
    if not isinstance(module, nn.Module) or not list(module.parameters()):
        raise CasinoError(f"the network {reference!r} must be a torch.nn.Module with parameters")
    return module

"""Building a network, and the file that holds its weights."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from casino_agents.networks.base import Blueprint, Network
from casino_agents.networks.dense import DenseNetwork, PlainModule
from casino_agents.networks.features import FEATURES_VERSION
from casino_agents.networks.scoring import ScoringNetwork
from casino_agents.networks.tensor_files import WEIGHTS_FILE, TensorFormat, checksum
from casino_agents.plugins import load_object, users_code
from casino_env.encoding.layout import OBSERVATION_VERSION
from casino_env.errors import CasinoError, unknown
from casino_env.rules.state import Array

WEIGHTS = TensorFormat("casino-weights", 1)
INPUT_VERSIONS = {"observation_version": OBSERVATION_VERSION, "features_version": FEATURES_VERSION}

_OWN_KINDS = ("scoring", "plain")
_SHAPE_SETTINGS = {"kind": "network"} | {
    name: name for name in ("width", "depth", "scorer_width", "scorer_depth")
}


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


def build_network(blueprint: Blueprint, seed: int = 0) -> Network:
    with seeded(seed):
        if blueprint.kind == "scoring":
            return ScoringNetwork(blueprint)
        if blueprint.kind == "plain":
            return DenseNetwork(blueprint, PlainModule(blueprint.width, blueprint.depth))
        return DenseNetwork(blueprint, _users_module(blueprint.kind))


def _users_module(reference: str) -> nn.Module:
    if ":" not in reference:
        raise unknown("network", reference, (*_OWN_KINDS, "module:Class", "file.py:Class"))
    factory = load_object(reference)
    with users_code(f"can't make the network {reference!r}"):
        module = factory()
    if not isinstance(module, nn.Module) or not list(module.parameters()):
        raise CasinoError(f"the network {reference!r} must be a torch.nn.Module with parameters")
    return module


def arrays_of(module: nn.Module) -> dict[str, Array]:
    return {name: tensor.detach().cpu().numpy() for name, tensor in module.state_dict().items()}


def load_arrays(module: nn.Module, arrays: Mapping[str, Array], source: Path | str) -> None:
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()
        raise CasinoError(f"{str(source)!r} doesn't fit the network: {cause}") from None


def save_network(path: Path, network: Network, facts: Mapping[str, Any]) -> None:
    blueprint = {"blueprint": asdict(network.blueprint)}
    WEIGHTS.save(path, arrays_of(network), {**facts, **INPUT_VERSIONS, **blueprint})


def _read_weights(path: Path) -> tuple[dict[str, Array], Blueprint]:
    file = path / WEIGHTS_FILE if path.is_dir() else path
    if not file.exists():
        lack = f"is no run folder: it has no {WEIGHTS_FILE}" if path.is_dir() else "does not exist"
        raise CasinoError(f"{str(path)!r} {lack}")
    arrays, facts = WEIGHTS.load(file)
    check_input_versions(file, facts)
    return arrays, Blueprint(**facts["blueprint"])


def weights_digest(path: Path) -> str:
    """Tells networks apart by what decides their play, and by nothing else in the file."""
    arrays, blueprint = _read_weights(path)
    return checksum(
        arrays, {"picks": str(blueprint.picks), "sees_score": str(blueprint.sees_score)}
    )[:16]


def load_network(path: Path, kind: str | None = None) -> Network:
    """The network in a weights file or a run folder. `kind` names a user's class for it."""
    arrays, blueprint = _read_weights(path)
    if kind is None and blueprint.kind not in _OWN_KINDS:
        # A file from a stranger must not be able to choose code to run.
        raise CasinoError(
            f"{str(path)!r} needs the class {blueprint.kind!r}; if you trust that code, "
            f"name the agent {f'{path}:network={blueprint.kind}'!r}"
        )
    network = build_network(replace(blueprint, kind=kind or blueprint.kind))
    load_arrays(network, arrays, path)
    return network.eval()


def copy_weights(path: Path, network: Network) -> None:
    """Give `network` the weights in a file or a run folder, or say which settings would fit."""
    arrays, saved = _read_weights(path)
    try:
        load_arrays(network, arrays, path)
    except CasinoError:
        needs = [
            f"{setting} = {getattr(saved, field)!r}"
            for field, setting in _SHAPE_SETTINGS.items()
            if getattr(saved, field) != getattr(network.blueprint, field)
        ]
        if not needs:
            raise
        raise CasinoError(f"{str(path)!r} needs the settings {', '.join(needs)}") from None


def check_input_versions(path: Path, facts: Mapping[str, Any]) -> None:
    for key, version in INPUT_VERSIONS.items():
        if facts.get(key) != version:
            raise CasinoError(
                f"{str(path)!r} has {key.replace('_', ' ')} {facts.get(key)}, "
                f"and this release has {version}"
            )

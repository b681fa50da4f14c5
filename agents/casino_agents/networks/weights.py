"""The file that holds a network's weights, and says how to build, play and read it."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from casino_agents.common.user_code import join_options
from casino_agents.networks.base import DeclaredPolicy, Network, NetworkSpec
from casino_agents.networks.config import PointsRule, sizes_of
from casino_agents.networks.features import FEATURES_VERSION
from casino_agents.networks.inputs import as_array
from casino_agents.networks.models import COMPILED_MODULE, OWN_KINDS, build_network
from casino_agents.networks.tensor_files import WEIGHTS_FILE, TensorFormat, checksum
from casino_env import CasinoError
from casino_env.arrays import Array
from casino_env.encoding.observation import OBSERVATION_VERSION
from casino_env.files import write_atomically

WEIGHTS = TensorFormat("casino-weights", 2)
INPUT_VERSIONS = {"observation_version": OBSERVATION_VERSION, "features_version": FEATURES_VERSION}


class _Stored(NamedTuple):
    arrays: dict[str, Array]
    spec: NetworkSpec
    policy: DeclaredPolicy
    points: PointsRule | None
    learned: tuple[str, int] | None


def arrays_of(module: nn.Module) -> dict[str, Array]:
    """Return a module's weights, named alike whether or not any of it is compiled."""
    return {_uncompiled(name): as_array(tensor) for name, tensor in module.state_dict().items()}


def _uncompiled(name: str) -> str:
    return ".".join(part for part in name.split(".") if part != COMPILED_MODULE)


def _load_arrays(module: nn.Module, arrays: Mapping[str, Array], source: Path) -> None:
    own_names = {_uncompiled(name): name for name in module.state_dict()}
    try:
        module.load_state_dict(
            {own_names.get(_uncompiled(name), name): torch.tensor(arrays[name]) for name in arrays}
        )
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()
        raise CasinoError(f"{str(source)!r} doesn't fit the network: {cause}") from None


def save_network(path: Path, network: Network, facts: Mapping[str, Any]) -> None:
    write_atomically(path, encode_network(network, facts))


def encode_network(network: Network, facts: Mapping[str, Any]) -> bytes:
    """Return the bytes of a weights file that has the network, and `facts` about its run."""
    own = {
        "network": asdict(network.spec),
        "policy": network.declared_policy,
        "points": network.points and asdict(network.points),
    }
    return WEIGHTS.encode(arrays_of(network), {**facts, **INPUT_VERSIONS, **own})


def _read(path: Path) -> _Stored:
    file = path / WEIGHTS_FILE if path.is_dir() else path
    if not file.exists():
        lack = f"is no run folder: it has no {WEIGHTS_FILE}" if path.is_dir() else "does not exist"
        raise CasinoError(f"{str(path)!r} {lack}")
    arrays, facts = WEIGHTS.load(file)
    check_input_versions(file, facts)
    if "blueprint" in facts:  # version 1, whose networks all came from PPO
        facts |= {"network": facts["blueprint"], "policy": "draw", "points": None}
    points = facts["points"] and PointsRule(**facts["points"])
    learned = (facts["rules"], facts["players"]) if "rules" in facts else None
    return _Stored(arrays, NetworkSpec(**facts["network"]), facts["policy"], points, learned)


def weights_digest(path: Path) -> str:
    """Tells networks apart by what decides their play, and by nothing else in the file."""
    arrays, spec, *_ = _read(path)
    facts = {"picks": str(spec.picks), "sees_score": str(spec.sees_score)}
    return checksum(arrays, facts | ({"options": str(spec.options)} if spec.options else {}))[:16]


def read_network(
    path: Path, kind: str | None = None, options: Mapping[str, Any] | None = None
) -> Network:
    """The network in a weights file or a run folder.

    `kind` names a user's class for it, and `options` take precedence over the stored ones.
    """
    arrays, spec, policy, points, learned = _read(path)
    if kind is None and spec.kind not in OWN_KINDS:
        # A file from a stranger must not be able to choose code to run.
        raise CasinoError(
            f"{str(path)!r} needs the class {spec.kind!r}; if you trust that code, "
            f"name the agent {f'{path}:network={spec.kind}'!r} or "
            f"{f'champion:weights={path},network={spec.kind}'!r}, or give load_network that class"
        )
    options = {**spec.options, **(options or {})}
    network = build_network(replace(spec, kind=kind or spec.kind, options=options))
    _load_arrays(network, arrays, path)
    network.declared_policy, network.points, network.learned = policy, points, learned
    return network.eval()


def fits(path: Path, network: Network) -> bool:
    """Whether `copy_weights` would work."""
    stored, own = _read(path).arrays, network.state_dict()
    return stored.keys() == own.keys() and all(
        stored[name].shape == own[name].shape for name in own
    )


def copy_weights(path: Path, network: Network) -> None:
    """Give `network` the weights in a file or a run folder, or say which settings would fit."""
    arrays, spec, *_ = _read(path)
    try:
        _load_arrays(network, arrays, path)
    except CasinoError:
        ours, theirs = _shape_settings(network.spec), _shape_settings(spec)
        if needs := [
            f"{key} = {value!r}" for key, value in theirs.items() if value != ours.get(key)
        ]:
            raise CasinoError(f"{str(path)!r} needs the settings {', '.join(needs)}") from None
        raise


def _shape_settings(spec: NetworkSpec) -> dict[str, object]:
    sizes = {key: getattr(spec, key) for key in sizes_of(spec.kind)}
    return {"network": join_options(spec.kind, dict(spec.options)), **sizes}


def check_input_versions(path: Path, facts: Mapping[str, Any]) -> None:
    for key, version in INPUT_VERSIONS.items():
        if facts.get(key) != version:
            raise CasinoError(
                f"{str(path)!r} has {key.replace('_', ' ')} {facts.get(key)}, "
                f"and this release has {version}"
            )

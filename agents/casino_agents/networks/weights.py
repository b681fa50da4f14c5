"""Saving and loading networks.

Beside the weights, a weights file has facts that say how to build the network (`network`), how to
play it (`policy`) and what its value means (`points`).
"""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from casino_agents.common.names import join_options
from casino_agents.migrations import migrate_weights
from casino_agents.networks.base import Network, NetworkSpec
from casino_agents.networks.building import OWN_KINDS, build_network
from casino_agents.networks.config import PointsRule
from casino_agents.networks.features import FEATURES_VERSION
from casino_agents.networks.inputs import as_array
from casino_agents.networks.ranks import as_endgame_weights
from casino_agents.networks.tensor_files import WEIGHTS_FILE, TensorFormat, checksum
from casino_agents.networks.wrapped import COMPILED_MODULE, BeliefNetwork
from casino_env import CasinoError
from casino_env.arrays import AnyArray
from casino_env.encoding.observation import OBSERVATION_VERSION
from casino_env.errors import warn

WEIGHTS = TensorFormat("casino-weights", 3)
"""Version 2 lacks the network's `face_down`, which then is False."""
INPUT_VERSIONS = {"observation_version": OBSERVATION_VERSION, "features_version": FEATURES_VERSION}
"""The versions of what networks read. Weights fit only the versions that they learned from."""
_SAMPLING_TEMPERATURE = 0.05  # in points; so sampled, `pretrained` loses about 0.1 a round


def encode_network(network: Network, facts: Mapping[str, Any]) -> bytes:
    """Return the bytes of a weights file that has the network, and `facts` about its run."""
    own = {
        "network": asdict(network.spec),
        "policy": network.declared_policy,
        "points": network.points and asdict(network.points),
    }
    return WEIGHTS.encode(arrays_of(network), {**facts, **INPUT_VERSIONS, **own})


def read_network(
    path: Path, kind: str | None = None, options: Mapping[str, Any] | None = None
) -> Network:
    """Load the network of a weights file or a run folder, in evaluation mode.

    Args:
        path: The file or the folder.
        kind: The user's class to build, as `module:Class` or `file.py:Class`. A file that needs
            a user's class is refused without this.
        options: Keywords for that class, which take precedence over the stored ones.
    """
    arrays, spec, facts = _read(path)
    if spec.belief:
        raise CasinoError(
            f"{str(path)!r} is a belief network, which predicts cards and plays no moves. Score it "
            f"with casino beliefs, or search with it as {f'champion:belief={path}'!r}"
        )
    if kind is None and spec.kind not in OWN_KINDS:
        # A file from a stranger must not be able to choose code to run.
        raise CasinoError(
            f"{str(path)!r} needs the class {spec.kind!r}; if you trust that code, "
            f"name the agent {f'{path}:network={spec.kind}'!r} or "
            f"{f'champion:weights={path},network={spec.kind}'!r}, or give load_network that class"
        )
    return _rebuilt(path, arrays, spec, facts, kind, options)


def read_belief(path: Path, kind: str | None, options: Mapping[str, Any]) -> BeliefNetwork:
    """Load a belief network, as `read_network` loads a player's."""
    arrays, spec, facts = _read(path)
    if not spec.belief:
        raise CasinoError(
            f"{str(path)!r} is a player, and no belief network; train one for it with "
            f"casino train --algorithm belief --agent {path}"
        )
    if kind is None and spec.kind not in OWN_KINDS:
        raise CasinoError(
            f"{str(path)!r} needs the class {spec.kind!r}; if you trust that code, name the belief "
            f"{f'{path}:network={spec.kind}'!r}, search with it as "
            f"{f'champion:belief={path},belief_network={spec.kind}'!r}, or give load_belief that "
            "class"
        )
    network = _rebuilt(path, arrays, spec, facts, kind, options)
    assert isinstance(network, BeliefNetwork)
    network.agent, network.agent_fingerprint = facts["agent"], facts.get("agent_fingerprint", {})
    return network


def stored_spec(path: Path) -> NetworkSpec:
    """Return the description of the network in a weights file or a run folder."""
    return _read(path)[1]


def _rebuilt(
    path: Path,
    arrays: Mapping[str, AnyArray],
    spec: NetworkSpec,
    facts: Mapping[str, Any],
    kind: str | None,
    options: Mapping[str, Any] | None,
) -> Network:
    """Build the network of what was read from `path`, with any other class and options."""
    options = {**spec.options, **(options or {})}
    network = build_network(replace(spec, kind=kind or spec.kind, options=options))
    _load_arrays(network, arrays, path)
    network.declared_policy = facts["policy"]
    network.points = facts["points"] and PointsRule(**facts["points"])
    network.learned = (facts["rules"], facts["players"]) if "rules" in facts else None
    return network.eval()


def copy_weights(path: Path, network: Network, *, sharpen: bool) -> None:
    """Give `network` the weights in a file or a run folder, or say why they don't fit it.

    With `sharpen`, logits that were played greedily are scaled up if `network` samples from them.
    """
    arrays, spec, facts = _read(path)
    if (spec.kind, network.spec.kind) == ("ranks", "endgame"):
        arrays = as_endgame_weights(arrays)
    try:
        _load_arrays(network, arrays, path)
    except CasinoError as error:
        stored = join_options(spec.kind, spec.options)
        raise CasinoError(f"{error} Its weights are those of the network {stored!r}") from None
    if spec.face_down != network.face_down:
        learned, now = ("down", "up") if spec.face_down else ("up", "down")
        warn(
            f"{str(path)!r} learned with the piles face {learned}, and this run has them face "
            f"{now}; to go on as it learned, give face_down = {str(spec.face_down).lower()}"
        )
    if sharpen and (facts["policy"], network.declared_policy) == ("greedy", "draw"):
        _sharpen_for_sampling(path, network)


def _sharpen_for_sampling(path: Path, network: Network) -> None:
    """Scale up the logits that `network` got from `path`, or warn that it can't be done.

    Logits that were played greedily are values. Good and bad moves differ in those by less than a
    point, so their softmax is a far weaker policy than the one that was stored.
    """
    if network.spec.kind not in OWN_KINDS:
        warn(
            f"{str(path)!r} played its highest logit, and this algorithm samples from the logits, "
            "so the run may begin far weaker; a built-in network's logits would be scaled up"
        )
        return
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if name.split(".")[-2:-1] in (["logit"], ["logits"]):
                parameter.div_(_SAMPLING_TEMPERATURE)


def weights_digest(path: Path) -> str:
    """Hash what decides the play of the network at `path`, and nothing else in its file."""
    arrays, spec, _ = _read(path)
    facts = {"picks": str(spec.picks), "sees_score": str(spec.sees_score)}
    if spec.options:
        facts["options"] = str(spec.options)
    if spec.face_down:
        facts["face_down"] = "True"
    return checksum(arrays, facts)[:16]


def arrays_of(module: nn.Module) -> dict[str, AnyArray]:
    """Return a module's weights, named alike whether or not any of it is compiled."""
    return {_uncompiled(name): as_array(tensor) for name, tensor in module.state_dict().items()}


def check_input_versions(path: Path, facts: Mapping[str, Any]) -> None:
    """Refuse a file whose `facts` name other versions of the observation or the features."""
    for key, version in INPUT_VERSIONS.items():
        if facts.get(key) != version:
            raise CasinoError(
                f"{str(path)!r} has {key.replace('_', ' ')} {facts.get(key)}, "
                f"and this release has {version}"
            )


def _read(path: Path) -> tuple[dict[str, AnyArray], NetworkSpec, dict[str, Any]]:
    """Return the arrays, the spec and all the facts of a weights file, or of a run folder's."""
    file = path / WEIGHTS_FILE if path.is_dir() else path
    if not file.exists():
        lack = f"is no run folder: it has no {WEIGHTS_FILE}" if path.is_dir() else "does not exist"
        raise CasinoError(f"{str(path)!r} {lack}")
    arrays, facts = WEIGHTS.load(file)
    check_input_versions(file, facts)
    facts = migrate_weights(facts)
    return arrays, NetworkSpec(**facts["network"]), facts


def _uncompiled(name: str) -> str:
    """Return the name that a weight would have without any wrapper of `torch.compile`."""
    return ".".join(part for part in name.split(".") if part != COMPILED_MODULE)


def _load_arrays(module: nn.Module, arrays: Mapping[str, AnyArray], source: Path) -> None:
    """Load weights into a module, compiled or not. An error names their file, `source`."""
    own_names = {_uncompiled(name): name for name in module.state_dict()}
    try:
        module.load_state_dict(
            {own_names.get(_uncompiled(name), name): torch.tensor(arrays[name]) for name in arrays}
        )
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()
        raise CasinoError(f"{str(source)!r} doesn't fit the network: {cause}") from None

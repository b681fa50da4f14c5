"""`start_from`: the file of a run's first weights, and the settings that the run takes from it."""

from pathlib import Path
from typing import Any

from casino_agents.common.names import join_options, split_options
from casino_agents.common.settings import Layer, overlay
from casino_agents.config import RunSettings
from casino_agents.networks.config import SCORER_SIZES, TRUNK_SIZES, sizes_of
from casino_agents.players.pretrained import NEWEST_FIRST
from casino_agents.players.spec import WeightsSpec, weights_spec
from casino_agents.training.algorithm_loading import belief_agent
from casino_agents.training.flat_config import RUN_SETTINGS, inheriting
from casino_env import CasinoError


def start_file(settings: RunSettings) -> Path:
    """Return the file of `start_from`. Of shipped networks, choose the one nearest the game."""
    start = weights_spec(settings.start_from, settings.pins)
    if isinstance(start, WeightsSpec):
        return start.weights_path()
    for shipped in NEWEST_FIRST:
        if shipped.agent == start.source:
            return shipped.file_for(settings.game_rules(), settings.players)
    raise CasinoError(f"start_from needs a run, a weights file or pretrained, not {start.label!r}")


def with_starting_network(settings: RunSettings, begun: RunSettings | None = None) -> RunSettings:
    """Return `settings` with a value for each that was left to the weights of `start_from`.

    Args:
        settings: The run's checked settings, with its pins.
        begun: The settings that the run has stored, if it has begun. They have those values
            already, so the weights are not read, and may be gone.

    Raises:
        CasinoError: If a setting contradicts the weights, or they need a class that isn't named.
    """
    if settings.start_from is None:
        return settings
    if begun is not None and begun.start_from == settings.start_from:
        return inheriting(settings, vars(begun))
    stored = _settings_of_weights(settings)
    options = weights_spec(settings.start_from, settings.pins).options
    if "network" in options:
        settings = settings.replace(network=settings.network or str(options["network"]))
    elif options and not settings.pins.has_first_defaults:
        raise CasinoError(
            f"start_from takes only the weights of {settings.start_from!r}, so the option "
            f"{next(iter(options))} would have no effect; leave it out"
        )
    _refuse_contradictions(settings, stored)
    return inheriting(settings, stored)


def _settings_of_weights(settings: RunSettings) -> dict[str, Any]:
    """Return the settings that describe the network in `start_from`, over the defaults."""
    from casino_agents.networks.building import OWN_KINDS  # these load torch
    from casino_agents.networks.weights import stored_spec

    name, spec = repr(settings.start_from), stored_spec(start_file(settings))
    if spec.belief != (belief_agent(settings.algorithm, settings.algorithm_settings) is not None):
        kinds = ("belief network", "player") if spec.belief else ("player", "belief network")
        raise CasinoError(f"{name} is a {kinds[0]}, so a {kinds[1]} can't start from it")
    # These go into the network's name, where other text could be read as a class to load.
    if not (spec.kind in OWN_KINDS or ":" in spec.kind) or not all(
        key.isidentifier() for key in spec.options
    ):
        raise CasinoError(f"{name} has a network that this release can't build: {spec.kind!r}")
    values = {key: getattr(spec, key) for key in (*sizes_of(spec.kind), "picks", "face_down")}
    values["network"] = join_options(spec.kind, spec.options)
    return overlay(RUN_SETTINGS, [Layer(values, name)])


def _refuse_contradictions(settings: RunSettings, stored: dict[str, Any]) -> None:
    """Refuse a given network or size that is not that of the weights, whose are `stored`."""
    name, (kind, _) = repr(settings.start_from), split_options(stored["network"])
    if settings.network is not None and ":" in split_options(settings.network)[0]:
        return  # only loading the weights shows whether they fit a user's class
    if ":" in stored["network"]:
        # A file from a stranger must not be able to choose code to run.
        raise CasinoError(
            f"{name} needs the class {kind!r}; if you trust that code, give network = {kind!r}"
        )
    given = {key: getattr(settings, key) for key in ("network", *sizes_of(kind))}
    if (kind, settings.network) == ("ranks", "endgame"):
        del given["network"]  # it is the same network with further inputs
    if wrong := [key for key in given if given[key] not in (None, stored[key])]:
        found = "; ".join(f"{key} {stored[key]!r}, not {given[key]!r}" for key in wrong)
        advice = f"leave out {', '.join(wrong)}, from any settings file too"
        if settings.pins.has_first_defaults:  # under those, what is left out has a fixed default
            advice = "give " + ", ".join(f"{key} = {stored[key]!r}" for key in wrong)
        if settings.start_from == "pretrained":
            advice += ", or name the version that you mean, if an earlier one has this shape"
        raise CasinoError(
            f"{name} has {found}. The weights of start_from decide the network's shape, so {advice}"
        )
    for key in (*TRUNK_SIZES, *SCORER_SIZES):
        if settings.network is None and key not in given and getattr(settings, key) is not None:
            raise CasinoError(
                f"{key} has no effect here: {name} is a {kind} network, with no scorer"
            )

"""`nash_mixture`: a tournament's equilibrium, as an agent."""

from pathlib import Path
from typing import Any

from casino_agents.arena.entrants import enter
from casino_agents.arena.log import LOG, by_agent, read_header
from casino_agents.arena.results import RESULTS_FILE, RESULTS_VERSION, Results
from casino_agents.common.fingerprints import (
    Fingerprints,
    changes_between,
    is_fingerprints,
    require_allowed,
    warn_of_adoption,
)
from casino_agents.common.storage import json_object
from casino_agents.common.versions import Pins
from casino_agents.players.mixture import Mixture
from casino_env import CasinoError
from casino_env.lowlevel import FilePath, as_path, read_text, require_flag, require_version, warn


def nash_mixture(of: Results | FilePath, *, allow_changes: bool = False) -> Mixture:
    """Return the agents of a tournament, mixed by their Nash weights.

    Args:
        of: A tournament's results, or its output folder. Its agents must have entered by name.
        allow_changes: Use the weights even if a member has changed since it played.
    """
    require_flag("allow_changes", allow_changes)
    folder = None if isinstance(of, Results) else as_path(of, "tournament's folder")
    stored = of.to_dict() if isinstance(of, Results) else _read(folder or Path())
    weights, names = stored.get("nash_mixture"), stored.get("names")
    if not (isinstance(weights, dict) and isinstance(names, dict)):
        raise CasinoError(
            "this tournament has no Nash mixture: two sides must have played every pairing; "
            "a folder of an older release gets one when its command is run again"
        )
    drawn = [label for label in weights if weights[label]]
    if unnamed := [label for label in drawn if not isinstance(names.get(label), str)]:
        raise CasinoError(
            f"{unnamed[0]!r} entered as an object, which results don't keep; "
            "use Mixture(agents, results.nash_mixture.values())"
        )
    pins = Pins(defaults=stored.get("pinned_defaults", 1))
    members = enter([{label: names[label] for label in drawn}], pins=pins)
    place = "the tournament" if folder is None else repr(str(folder))
    changes = _changes(stored, folder, place, {one.label: one.fingerprint() for one in members})
    require_allowed(place, changes, allow_changes)
    for change in changes:
        warn(f"the Nash weights are from before {change}")
    mixture = Mixture([one.agent for one in members], [weights[label] for label in drawn])
    mixture.labels = tuple(names[label] for label in drawn)
    return mixture


def _changes(
    stored: dict[str, Any], folder: Path | None, place: str, present: Fingerprints
) -> list[str]:
    """Return how the members have changed. Results of version 1 leave that to their log."""
    if is_fingerprints(before := stored.get("fingerprints")):
        return changes_between(by_agent(before), by_agent(present))
    if folder is None or not (folder / LOG).is_file():
        warn_of_adoption(place, map(repr, present))
        return []
    header = read_header(folder / LOG)
    warn_of_adoption(place, map(repr, sorted(header.unverified & present.keys())))
    return header.changes_since(present)


def _read(folder: Path) -> dict[str, Any]:
    file = folder / RESULTS_FILE
    stored = json_object(read_text(file, "results"))
    require_version(repr(str(file)), stored.get("version"), RESULTS_VERSION)
    return stored

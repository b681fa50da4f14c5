"""`nash_mixture`: a tournament's equilibrium, as an agent."""

from typing import Any

from casino_agents.arena.results import RESULTS_FILE, RESULTS_VERSION, Results
from casino_agents.common.storage import json_object
from casino_agents.players.mixture import Mixture
from casino_env import CasinoError
from casino_env.lowlevel import FilePath, as_path, read_text, require_version


def nash_mixture(of: Results | FilePath) -> Mixture:
    """The agents of a tournament, or of its output folder, mixed by their Nash weights."""
    stored = of.to_dict() if isinstance(of, Results) else _read(of)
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
    return Mixture([names[label] for label in drawn], [weights[label] for label in drawn])


def _read(folder: FilePath) -> dict[str, Any]:
    file = as_path(folder, "tournament's folder") / RESULTS_FILE
    stored = json_object(read_text(file, "results"))
    require_version(repr(str(file)), stored.get("version"), RESULTS_VERSION)
    return stored

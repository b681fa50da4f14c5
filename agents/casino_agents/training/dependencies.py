"""The code and the weights that a run depends on: noticing changes to them, and sending them on.

A run stores a fingerprint of each in fingerprints.json, and refuses to go on across a change unless
the user allows it. For another machine, the same files are gathered in a bundle.
"""

import json
import os
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from casino_agents.algorithms import ALGORITHMS
from casino_agents.common.fingerprints import (
    ATTRIBUTES,
    CODE,
    NAME,
    OPTIONS,
    UNREADABLE,
    VERSION,
    WEIGHTS,
    Fingerprints,
    changed_parts,
    changes_between,
    fingerprint_of_code,
    is_code,
    is_fingerprints,
    require_allowed,
)
from casino_agents.common.storage import json_object
from casino_agents.common.user_code import is_users_frame
from casino_agents.config import POOL, SELF, RunSettings, TrainConfig
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.parallel.bundle import FileBundle, pack, with_relative_paths
from casino_agents.players.spec import AgentSpec
from casino_agents.training.algorithm_loading import belief_agent
from casino_env import CasinoError
from casino_env.errors import require_version, warn
from casino_env.files import read_text, write_atomically

FINGERPRINTS_VERSION = 1
FINGERPRINTS_FILE = "fingerprints.json"
CHECKPOINT_FILE = "checkpoint.safetensors"

# Each fingerprint's key begins with a role, such as these two. Run folders store the words.
START, EVALUATION_OPPONENT = "the start", "the evaluation opponent"
# These modules raise errors about what an algorithm has done, after its own code has returned.
_CHECKING_MODULES = ("guards.py", "checkpoint.py", "trainer.py")


def fingerprints_of(config: TrainConfig) -> Fingerprints:
    """Return the fingerprint of each class, agent, weights file and data set that a run uses."""
    found = {}
    classes = {"algorithm": config.algorithm.name, "network": config.network.architecture.kind}
    for role, reference in classes.items():
        if ":" in reference:
            found[f"the {role} {reference!r}"] = fingerprint_of_code(reference)
    opponents, evaluation = config.opponents, config.evaluation
    agents = {
        "the opponent": opponents.fixed_opponents,
        "the partner": [opponents.partner] if opponents.partner else [],
        "the agent": [config.belief_agent] if config.belief_agent else [],
        EVALUATION_OPPONENT: list(evaluation.against) if evaluation.evaluations else [],
    }
    for role, specs in agents.items():
        found |= {f"{role} {spec.label!r}": spec.fingerprint() for spec in specs}
    if data := config.algorithm.data_file:
        from casino_agents.datasets.reading import digest_of_dataset  # which loads pyarrow

        found["the data set"] = {"its rows": digest_of_dataset(data)}
    if start := config.network.start_from:
        with suppress(CasinoError):  # a run that has begun no longer needs that file
            found[f"{START} {start.label!r}"] = {WEIGHTS: start.weights_digest()}
    return found


class Dependencies(NamedTuple):
    """What a run folder's fingerprints.json holds."""

    fingerprints: Fingerprints
    changes: tuple[str, ...] = ()
    """The changes across which the run has gone on."""
    stopped_on_error: bool = False
    """Whether the run last stopped on an error in the user's code, which must then change."""

    def save(self, folder: Path) -> None:
        """Write the folder's fingerprints.json."""
        contents = {"version": FINGERPRINTS_VERSION, **self._asdict()}
        write_atomically(folder / FINGERPRINTS_FILE, json.dumps(contents, indent=2) + "\n")


def stored_in(folder: Path) -> Dependencies | None:
    """Return what a run folder has stored, or None if it is from an earlier release."""
    file = folder / FINGERPRINTS_FILE
    if not file.exists():
        return None
    stored, name = json_object(read_text(file, "fingerprints")), repr(str(file))
    if isinstance(stored.get("version"), int):
        require_version(name, stored["version"], FINGERPRINTS_VERSION)
    changes = stored.get("changes")
    if not (is_fingerprints(stored.get("fingerprints")) and isinstance(changes, list)):
        raise CasinoError(f"{name} is damaged; delete it, and the run adopts the present ones")
    has_failed = stored.get("stopped_on_error") is True
    return Dependencies(stored["fingerprints"], tuple(map(str, changes)), has_failed)


def has_results(folder: Path) -> bool:
    """Return whether a run has saved anything that it would go on from."""
    return any((folder / name).exists() for name in (CHECKPOINT_FILE, WEIGHTS_FILE))


def to_adopt(folder: Path, present: Fingerprints) -> list[str]:
    """Return what a run from before fingerprints were stored must assume to be unchanged."""
    if not has_results(folder) or (folder / FINGERPRINTS_FILE).exists():
        return []
    # A built-in agent can't have changed, unless it was given a weights file.
    return [
        thing
        for thing, parts in present.items()
        if not (NAME in parts and VERSION in parts) or "weights" in parts[OPTIONS]
    ]


def going_on(
    folder: Path, present: Fingerprints, allow_changes: bool, roles_set_aside: tuple[str, ...]
) -> Dependencies:
    """Return what a run folder must store in order to go on with the `present` fingerprints.

    Args:
        folder: The run's folder, in which nothing is written.
        present: The fingerprints of the run's settings as they are now.
        allow_changes: Whether the user allows going on across a change.
        roles_set_aside: The roles that may change freely, since no result to come depends on them.
            Those may be `START` and `EVALUATION_OPPONENT`.

    Raises:
        CasinoError: If something has changed, and neither the user nor an error allows that.
    """
    stored = stored_in(folder) if has_results(folder) else None
    if stored is None:
        return Dependencies(present)
    compared = {thing: present[thing] for thing in present if not thing.startswith(roles_set_aside)}
    if EVALUATION_OPPONENT in roles_set_aside:
        # Nothing is trained, so what can't be read does no harm.
        for thing, parts in compared.items():
            compared[thing] = {part: parts[part] for part in parts if part != UNREADABLE}
    changes = changes_between(stored.fingerprints, compared)
    if stored.stopped_on_error and _only_code_differs(stored.fingerprints, compared):
        changes = [f"{change} after an error" for change in changes]
        for change in changes:
            warn(f"{str(folder)!r} goes on, although {change}")
    else:
        require_allowed(repr(str(folder)), changes, allow_changes)
    kept = {thing: parts for thing, parts in stored.fingerprints.items() if thing not in compared}
    return Dependencies(present | kept, tuple(dict.fromkeys([*stored.changes, *changes])))


def _only_code_differs(before: Fingerprints, now: Fingerprints) -> bool:
    """Return whether every change is to code, or to the attributes of what has changed code."""
    for thing in now.keys() & before.keys():
        parts = changed_parts(before[thing], now[thing])
        others = [part for part in parts if not is_code(part) and ATTRIBUTES not in part]
        if others or (parts and not any(map(is_code, parts))):
            return False
    return True


@contextmanager
def recording_errors(folder: Path, dependencies: Dependencies) -> Iterator[None]:
    """Store the dependencies, and note there if the block ends with an error in the user's code."""
    dependencies.save(folder)
    try:
        yield
    except Exception as error:
        if _is_users_error(error, dependencies.fingerprints):
            with suppress(CasinoError):  # the error itself must still be told
                dependencies._replace(stopped_on_error=True).save(folder)
        raise


def _is_users_error(error: BaseException, fingerprints: Fingerprints) -> bool:
    """Return whether an error passed through the user's code, or is a refusal of that code."""
    parts = [part for own in fingerprints.values() for part in own if CODE in part]
    if not parts:
        return False
    files = {part.partition(CODE)[2].rstrip("'") for part in parts}
    if any(f"{file}, line" in str(error) for file in files):  # as another worker reports it
        return True
    cause: BaseException | None = error
    while cause:
        frames = [frame for frame, _ in traceback.walk_tb(cause.__traceback__)]
        if any(map(is_users_frame, frames)):
            return True
        if frames and Path(frames[-1].f_code.co_filename).name in _CHECKING_MODULES:
            return isinstance(cause, CasinoError)
        cause = cause.__cause__
    return False


# What another machine needs in order to train. It gets flat settings, as a config holds classes.


def names_in(settings: RunSettings) -> list[str]:
    """Return the names among a run's settings that may stand for a user's files or classes."""
    learned = belief_agent(settings.algorithm, settings.algorithm_settings)
    agents = (*settings.opponent, settings.partner, *settings.against, learned)
    names = (settings.algorithm, settings.network, settings.start_from, *agents)
    return [name for name in names if name and name not in (SELF, POOL, *ALGORITHMS)]


def bundle_for(runs: Iterable[RunSettings]) -> FileBundle:
    """Return the user's files that these runs name, packed for another machine."""
    paths: list[str] = []
    for settings in runs:
        paths += filter(_is_file, settings.algorithm_settings.values())
        paths += [file for name in names_in(settings) for file in AgentSpec.parse(name).files()]
    return pack(paths)


def with_relative_names(settings: RunSettings) -> RunSettings:
    """Return a run's settings as another machine must spell them, among the bundle's files."""
    table = {
        name: with_relative_paths(value) if _is_file(value) else value
        for name, value in settings.algorithm_settings.items()
    }
    if agent := belief_agent(settings.algorithm, settings.algorithm_settings):
        table["agent"] = as_sent(agent)
    return settings.replace(
        algorithm=with_relative_paths(settings.algorithm),
        network=with_relative_paths(settings.network),
        start_from=settings.start_from and as_sent(settings.start_from),
        opponent=tuple(map(as_sent, settings.opponent)),
        partner=settings.partner and as_sent(settings.partner),
        algorithm_settings=table,
    )


def as_sent(name: str) -> str:
    """Return an agent's name as another machine must spell it, among the bundle's files."""
    return str(AgentSpec.parse(name).with_paths(with_relative_paths))


def _is_file(value: Any) -> bool:
    return isinstance(value, str) and os.path.isfile(value)  # noqa: PTH113 (Path's may raise)

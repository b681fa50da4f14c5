"""Noticing that the code or the weights which a run depends on have changed since it last ran."""

import json
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from casino_agents.common.fingerprints import (
    ATTRIBUTES,
    CODE,
    UNREADABLE,
    Fingerprints,
    changed_parts,
    changes_between,
    fingerprint_of_code,
    is_code,
    is_fingerprints,
    require_allowed,
)
from casino_agents.common.names import split_options
from casino_agents.common.storage import json_object
from casino_agents.common.user_code import is_users_frame
from casino_agents.learning.config import POOL, SELF
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.players.spec import NAME, OPTIONS, VERSION, WEIGHTS, AgentSpec, weights_spec
from casino_agents.training.config import TrainSettings
from casino_env import CasinoError
from casino_env.errors import require_version, warn
from casino_env.files import read_text, write_atomically

FINGERPRINTS_VERSION = 1
FINGERPRINTS_FILE = "fingerprints.json"
CHECKPOINT_FILE = "checkpoint.safetensors"

START, YARDSTICK = "the start", "the yardstick"
# These modules raise errors about what an algorithm has done, after its own code has returned.
_JUDGES_OF_CODE = ("guards.py", "outside_state.py", "state.py", "trainer.py")


def fingerprints_of(settings: TrainSettings) -> Fingerprints:
    """Return the fingerprint of each class, agent and weights file that the settings name."""
    found, pins = {}, settings.pins
    classes = {"algorithm": settings.algorithm, "network": split_options(settings.network)[0]}
    for role, reference in classes.items():
        if ":" in reference:
            found[f"the {role} {reference!r}"] = fingerprint_of_code(reference)
    agents = {
        "the opponent": [name for name in settings.opponent if name not in (SELF, POOL)],
        "the partner": [settings.partner] if settings.partner else [],
        YARDSTICK: list(settings.against) if settings.evaluations else [],
    }
    for role, names in agents.items():
        found |= {f"{role} {name!r}": AgentSpec.parse(name, pins).fingerprint() for name in names}
    if (start := settings.start_from) is not None:
        with suppress(CasinoError):  # a run that has begun no longer needs that file
            found[f"{START} {start!r}"] = {WEIGHTS: weights_spec(start, pins).weights_digest()}
    return found


class Dependencies(NamedTuple):
    """What a run folder's fingerprints.json holds."""

    fingerprints: Fingerprints
    changes: tuple[str, ...] = ()
    """The changes across which the run has gone on."""
    stopped_on_error: bool = False
    """Whether it last stopped on an error in its user's code, which must then change."""

    def save(self, folder: Path) -> None:
        contents = {"version": FINGERPRINTS_VERSION, **self._asdict()}
        write_atomically(folder / FINGERPRINTS_FILE, json.dumps(contents, indent=2) + "\n")


def stored_in(folder: Path) -> Dependencies | None:
    """Return what a run folder has stored, or None if it is from an earlier release."""
    if not (file := folder / FINGERPRINTS_FILE).exists():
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
    """Return the things that a run of an earlier release must take to be what they were."""
    if not has_results(folder) or (folder / FINGERPRINTS_FILE).exists():
        return []
    # A built-in agent's lasting name says all there is to say.
    return [thing for thing in present if not _is_built_in(present[thing])]


def _is_built_in(parts: dict[str, str]) -> bool:
    return NAME in parts and VERSION in parts and "weights" not in parts[OPTIONS]


def going_on(
    folder: Path, present: Fingerprints, allow_changes: bool, roles_set_aside: tuple[str, ...]
) -> Dependencies:
    """Return what a run folder must store in order to go on with the `present` fingerprints.

    Args:
        folder: The run's folder, in which nothing is written.
        present: The fingerprints of the run's settings as they are now.
        allow_changes: Whether the user allows going on across a change.
        roles_set_aside: `START` or `YARDSTICK`, if no result to come depends on those.

    Raises:
        CasinoError: If something has changed, and neither the user nor an error allows that.
    """
    if not has_results(folder) or (stored := stored_in(folder)) is None:
        return Dependencies(present)
    compared = {thing: present[thing] for thing in present if not thing.startswith(roles_set_aside)}
    if YARDSTICK in roles_set_aside:  # nothing is trained, so what can't be read does no harm
        compared = {thing: _readable(parts) for thing, parts in compared.items()}
    changes = changes_between(stored.fingerprints, compared)
    if stored.stopped_on_error and _only_code_differs(stored.fingerprints, compared):
        changes = [f"{change} after an error" for change in changes]
        for change in changes:
            warn(f"{str(folder)!r} goes on, although {change}")
    else:
        require_allowed(repr(str(folder)), changes, allow_changes)
    kept = {thing: parts for thing, parts in stored.fingerprints.items() if thing not in compared}
    return Dependencies(present | kept, tuple(dict.fromkeys([*stored.changes, *changes])))


def _readable(parts: dict[str, str]) -> dict[str, str]:
    return {part: digest for part, digest in parts.items() if part != UNREADABLE}


def _only_code_differs(before: Fingerprints, now: Fingerprints) -> bool:
    """Return whether each thing is the same, or differs in its code and what that code sets."""
    for thing in now.keys() & before.keys():
        parts = changed_parts(before[thing], now[thing])
        others = [part for part in parts if not is_code(part) and ATTRIBUTES not in part]
        if others or (parts and not any(map(is_code, parts))):
            return False
    return True


@contextmanager
def noting_errors(folder: Path, dependencies: Dependencies) -> Iterator[None]:
    """Store the dependencies, and note there if the block ends with an error in the user's code."""
    dependencies.save(folder)
    try:
        yield
    except Exception as error:
        if _arose_in_code(error, dependencies.fingerprints):
            with suppress(CasinoError):  # the error itself must still be told
                dependencies._replace(stopped_on_error=True).save(folder)
        raise


def _arose_in_code(error: BaseException, fingerprints: Fingerprints) -> bool:
    """Return whether an error passed through the user's code, or is a verdict on that code."""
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
        if frames and Path(frames[-1].f_code.co_filename).name in _JUDGES_OF_CODE:
            return isinstance(cause, CasinoError)
        cause = cause.__cause__
    return False

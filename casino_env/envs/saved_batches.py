"""The saved form of a `BatchEnv`: one plain array for each field of its records.

The arrays are named for the fields, so the layout of the records may change without a change to
what is stored. A checksum guards them, since compiled code trusts whatever is restored.
"""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import Any, TypeAlias

import numpy as np

from casino_env.arrays import AnyArray, BoolArray
from casino_env.envs.batch_core import BatchCore, new_core
from casino_env.envs.stepping import ENVIRONMENT_VERSION, EnvSettings
from casino_env.errors import CasinoError, require_version
from casino_env.rules.options import MAX_MOVES, Rules, stored_options
from casino_env.rules.play import ROUND_HISTORY

SAVE_VERSION = 1

_Field: TypeAlias = tuple[str, AnyArray, Any]
"""A field's saved name, a view of it in all games, and the index of the part that is in use."""


def save_core(core: BatchCore, settings: EnvSettings) -> dict[str, AnyArray]:
    """Return the games as named arrays, with only what is in use: equal games give equal arrays."""
    fields = (*_game_fields(core), *_journal_fields(core))
    arrays = {name: field[used].copy() for name, field, used in fields}
    stored = json.dumps(_stored_settings(len(core.states), settings))
    arrays["settings"] = np.array(list(stored.encode()), np.uint8)
    return arrays | {"version": np.array([SAVE_VERSION]), "checksum": np.array([_checksum(arrays)])}


def restore_core(arrays: Mapping[str, AnyArray], games: int, settings: EnvSettings) -> BatchCore:
    """Return the games in `arrays`, if a batch of the same size and settings saved them."""
    saved = _verified(arrays, names=save_core(new_core(1, settings), settings))
    defaults = asdict(Rules()) | {"face_down": False}  # for the options that are not stored
    theirs = defaults | json.loads(saved["settings"].tobytes())
    ours = defaults | _stored_settings(games, settings)
    for name, value in theirs.items():
        if name not in ours:
            raise CasinoError(
                f"the saved batch has the option {name}; upgrade casino-env to read it"
            )
        if value != ours[name]:
            raise CasinoError(f"the saved batch has {name} {value}, but this one has {ours[name]}")
    journals = np.zeros((games, saved["states.page"].max() + 2), ROUND_HISTORY)
    core = new_core(games, settings)._replace(journals=journals)
    for fields in (_game_fields, _journal_fields):
        for name, field, used in fields(core):
            field[used] = saved[name]
    return core


def _game_fields(core: BatchCore) -> Iterator[_Field]:
    """Yield the fields of the states, turns and ledgers."""
    states, turns = core.states, core.turns
    for name in states.dtype.names:
        if name not in ("rules", "players", "single_round", "builds"):
            yield f"states.{name}", states[name], ...
    # Each index is worked out only after the count that it needs, which a restore has then filled.
    builds = _first(states["build_count"], states["builds"].shape[1])
    for name in states["builds"].dtype.names:
        yield f"builds.{name}", states["builds"][name], builds
    for name in ("opening", "picked", "legal_count"):
        yield f"turns.{name}", turns[name], ...
    yield "turns.legal", turns["legal"], _first(turns["legal_count"], turns["legal"].shape[1])
    for name in ("paid", "forfeiter"):
        yield f"ledgers.{name}", core.ledgers[name], ...


def _journal_fields(core: BatchCore) -> Iterator[_Field]:
    """Yield the fields of the journals, whose use the states decide."""
    journals, current = core.journals, core.states["page"]
    rounds = _first(current + 1, journals.shape[1])
    for name in ("move_count", "dealer", "opening_table"):
        yield f"pages.{name}", journals[name], rounds
    scored = _first(current + core.states["over"], journals.shape[1])
    yield "pages.points", journals["points"], scored
    moves = _first(journals["move_count"] * rounds, MAX_MOVES)
    for name in journals["moves"].dtype.names or ():
        yield f"moves.{name}", journals["moves"][name], moves


def _first(counts: AnyArray, length: int) -> BoolArray:
    """Return a mask of the first `counts` places along a new last axis of `length`."""
    return np.arange(length) < counts[..., None]


def _stored_settings(games: int, settings: EnvSettings) -> dict[str, object]:
    others = asdict(settings)
    del others["rules"]
    if not settings.face_down:
        del others["face_down"]  # so that a release without the option reads the batch
    rules = stored_options(settings.rules)
    return {"environment version": ENVIRONMENT_VERSION, "games": games, **rules, **others}


def _checksum(arrays: Mapping[str, AnyArray]) -> int:
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype.str} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.tobytes(), checksum)
    return checksum


def _verified(arrays: Mapping[str, AnyArray], names: Iterable[str]) -> dict[str, AnyArray]:
    """Return the arrays called `names`, if their version is known and their checksum holds."""
    if not isinstance(arrays, Mapping):
        raise CasinoError(f"expected the arrays that save() gave, not {type(arrays).__name__}")
    version = _read(arrays, "version")
    require_version(
        "the saved batch", version.item() if version.shape == (1,) else None, SAVE_VERSION
    )
    saved = {name: _read(arrays, name) for name in names if name != "version"}
    if saved.pop("checksum").tolist() != [_checksum(saved)]:
        raise CasinoError("the saved batch is damaged: its arrays don't match their checksum")
    return saved


def _read(arrays: Mapping[str, AnyArray], name: str) -> AnyArray:
    if name not in arrays:
        raise CasinoError(f"this is no whole saved batch: it has no array {name!r}")
    try:
        return np.asarray(arrays[name])
    except Exception:  # np.load reads only now, and a damaged archive fails in many ways
        raise CasinoError(f"the saved batch is damaged: can't read its array {name!r}") from None

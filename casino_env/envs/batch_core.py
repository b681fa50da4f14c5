"""The records behind a `BatchEnv`, and their saved form: one plain array for each field."""

import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from casino_env.encoding.turn import TURN
from casino_env.envs.settings import ENVIRONMENT_VERSION, EnvSettings
from casino_env.envs.stepping import LEDGER
from casino_env.errors import CasinoError, require_version
from casino_env.rules.journal import PAGE
from casino_env.rules.options import MAX_MOVES, Rules, stored_options
from casino_env.rules.state import STATE, Array, States, blank_states

SAVE_VERSION = 1

ENDING = np.dtype([("ended", np.bool_), ("forfeiter", np.int8)])


class BatchCore(NamedTuple):
    """One record, or one row of journal pages, for each game."""

    states: States
    journals: Array
    turns: Array
    ledgers: Array
    final_states: States
    """Valid where `endings` says that the last step ended an episode."""
    endings: Array


def new_core(games: int, settings: EnvSettings) -> BatchCore:
    return BatchCore(
        blank_states(games, settings.rules, settings.players, settings.episode == "round"),
        np.zeros((games, 2), PAGE),
        np.zeros(games, TURN),
        np.zeros(games, LEDGER),
        np.zeros(games, STATE),
        np.zeros(games, ENDING),
    )


def _game_fields(core: BatchCore) -> Iterator[tuple[str, Array, Any]]:
    """A name, a view, and the index of what is in use, for each field outside the journals."""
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


def _journal_fields(core: BatchCore) -> Iterator[tuple[str, Array, Any]]:
    """The same for the journals."""
    journals, page = core.journals, core.states["page"]
    pages = _first(page + 1, journals.shape[1])
    for name in ("move_count", "dealer", "opening_table"):
        yield f"pages.{name}", journals[name], pages
    yield "pages.points", journals["points"], _first(page + core.states["over"], journals.shape[1])
    moves = _first(journals["move_count"] * pages, MAX_MOVES)
    for name in journals["moves"].dtype.names or ():
        yield f"moves.{name}", journals["moves"][name], moves


def _first(counts: Array, length: int) -> Array:
    """A mask of the first `counts` places along a new last axis."""
    return np.arange(length) < counts[..., None]


def _facts(games: int, settings: EnvSettings) -> dict[str, object]:
    facts = asdict(settings)
    del facts["rules"]
    rules = stored_options(settings.rules)
    return {"environment version": ENVIRONMENT_VERSION, "games": games, **rules, **facts}


def _checksum(arrays: Mapping[str, Array]) -> int:
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype.str} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.tobytes(), checksum)
    return checksum


def save_core(core: BatchCore, settings: EnvSettings) -> dict[str, Array]:
    """Only what is in use is saved, so equal games give equal arrays."""
    fields = (*_game_fields(core), *_journal_fields(core))
    arrays = {name: field[used].copy() for name, field, used in fields}
    facts = json.dumps(_facts(len(core.states), settings))
    arrays["settings"] = np.array(list(facts.encode()), np.uint8)
    return arrays | {"version": np.array([SAVE_VERSION]), "checksum": np.array([_checksum(arrays)])}


def restore_core(arrays: Mapping[str, Array], games: int, settings: EnvSettings) -> BatchCore:
    saved = _intact(arrays, names=save_core(new_core(1, settings), settings))
    defaults = asdict(Rules())  # a rule option that is not stored has its default
    theirs = defaults | json.loads(saved["settings"].tobytes())
    ours = defaults | _facts(games, settings)
    for name, value in theirs.items():
        if name not in ours:
            raise CasinoError(
                f"the saved batch has the option {name}; upgrade casino-env to read it"
            )
        if value != ours[name]:
            raise CasinoError(f"the saved batch has {name} {value}, but this one has {ours[name]}")
    journals = np.zeros((games, saved["states.page"].max() + 2), PAGE)
    core = new_core(games, settings)._replace(journals=journals)
    for fields in (_game_fields, _journal_fields):
        for name, field, used in fields(core):
            field[used] = saved[name]
    return core


def _intact(arrays: Mapping[str, Array], names: Mapping[str, Array]) -> dict[str, Array]:
    """The arrays of `names`, if they are as they were saved: compiled code will trust them."""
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


def _read(arrays: Mapping[str, Array], name: str) -> Array:
    if name not in arrays:
        raise CasinoError(f"this is no whole saved batch: it has no array {name!r}")
    try:
        return np.asarray(arrays[name])
    except Exception:  # np.load reads only now, and a damaged archive fails in many ways
        raise CasinoError(f"the saved batch is damaged: can't read its array {name!r}") from None

"""The records behind a `BatchEnv`, and their saved form: one plain array for each field."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from casino_env.encoding.turn import TURN
from casino_env.envs.settings import EnvSettings
from casino_env.envs.stepping import LEDGER
from casino_env.errors import CasinoError
from casino_env.rules.journal import PAGE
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


def _fields(name: str, records: Array) -> Iterator[tuple[str, Array]]:
    """Every plain field of nested records, as a view, with a dotted name."""
    if records.dtype.names is None:
        yield name, records
    for field in records.dtype.names or ():
        yield from _fields(f"{name}.{field}", records[field])


def _saved_fields(core: BatchCore) -> Iterator[tuple[str, Array]]:
    for name in ("states", "journals", "turns", "ledgers"):
        yield from _fields(name, getattr(core, name))


def save_core(core: BatchCore, settings: EnvSettings) -> dict[str, Array]:
    arrays = {name: field.copy() for name, field in _saved_fields(core)}
    return arrays | {"version": np.array([SAVE_VERSION])}


def restore_core(arrays: Mapping[str, Array], games: int, settings: EnvSettings) -> BatchCore:
    core = new_core(games, settings)
    core = core._replace(journals=np.zeros(arrays["journals.dealer"].shape, PAGE))
    for name, field in _saved_fields(core):
        if arrays[name].shape != field.shape:
            raise CasinoError(f"the saved {name} has the wrong shape")
        field[...] = arrays[name]
    return core

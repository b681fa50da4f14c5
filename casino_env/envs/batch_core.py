"""The records behind a `BatchEnv`, their saved form, and the compiled loops over them."""

import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from casino_env._jit import entry, kernel
from casino_env._jit.intrinsics import prefetch
from casino_env._jit.threads import in_parts, task_of
from casino_env.arrays import Array
from casino_env.encoding.observation import write_full_state, write_observation
from casino_env.encoding.turn import TURN, write_mask
from casino_env.envs.stepping import (
    ENVIRONMENT_VERSION,
    LEDGER,
    EnvSettings,
    begin_episode,
    forfeit,
    has_ended,
    is_acceptable,
    step_game,
)
from casino_env.errors import CasinoError, require_version
from casino_env.rules.actions import ACTION_COUNT
from casino_env.rules.options import MAX_MOVES, Rules, stored_options
from casino_env.rules.play import (
    PAGE,
    Journal,
    is_truncated,
    is_winner,
    next_game_seed,
    start_match,
)
from casino_env.rules.rng import derive_seed
from casino_env.rules.state import NOBODY, STATE, State, States, blank_states, moves_made, side_of

# The records behind a `BatchEnv`, and their saved form: one plain array for each field.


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


# The compiled loops over the games of a batch.


Arrays: TypeAlias = tuple[Array, ...]

REFUSED = -1

_BUSY_STATE_BYTES, _BUSY_TURN_BYTES = 512, 128  # the rest is for builds and actions seldom there
_SOME_BYTES, _MORE_BYTES = 1024, 2048  # of an observation; the processor foresees the rest


@entry
def derive_seeds(seed: int, seeds: Array) -> None:
    for game in range(len(seeds)):
        seeds[game] = derive_seed(seed, game)


@entry
def following_seeds(states: States, games: Array, seeds: Array) -> None:
    for row, game in enumerate(games):
        seeds[row] = next_game_seed(states[game].seed)


@entry
def start_games(
    states: States, journals: Array, turns: Array, ledgers: Array, games: Array, seeds: Array
) -> None:
    for row, game in enumerate(games):
        start_match(states[game], journals[game], seeds[row])
        begin_episode(states[game], turns[game], ledgers[game])


@entry
def step_games(
    crew: Array,
    games: Arrays,
    inputs: Arrays,
    outputs: Arrays,
    scheme: int,
    restart: bool,
    forfeits: bool,
) -> int:
    """Step every game, and return the last journal page now in use.

    Without `forfeits`, one action that is not acceptable leaves all as it was, and returns REFUSED.
    """
    length = len(games[0])
    if in_parts(crew, length, task_of(_check_actions, (games, inputs))) and not forfeits:
        return REFUSED
    return in_parts(crew, length, task_of(_step, (games, inputs, outputs, scheme, restart)))


@kernel
def _check_actions(first: int, end: int, games: Arrays, inputs: Arrays) -> int:
    """Fill in `acceptable` from `first` up to `end`, and count the games for which it is false."""
    states, _, turns, ledgers, _, _ = games
    actions, tables, active, acceptable = inputs
    refused = 0
    for game in range(first, end):
        state = states[game]
        waiting = not active[game] or has_ended(state, ledgers[game])
        acceptable[game] = waiting or is_acceptable(state, turns[game], actions[game], tables[game])
        refused += not acceptable[game]
    return refused


@kernel
def _step(
    first: int, end: int, games: Arrays, inputs: Arrays, outputs: Arrays, scheme: int, restart: bool
) -> int:
    states, journals, turns, ledgers, final_states, endings = games
    actions, tables, active, acceptable = inputs
    observations, masks, seats, rewards, terminated, truncated = outputs
    rewards[first:end] = 0
    last_page = 0
    for game in range(first, end):
        state, turn, ledger = states[game], turns[game], ledgers[game]
        # A batch outgrows the fastest caches. Memory is asked for early, and a little at a time.
        soon, later = min(game + 1, end - 1), min(game + 2, end - 1)
        prefetch(states[later], 0, _BUSY_STATE_BYTES)
        prefetch(turns[later], 0, _BUSY_TURN_BYTES)
        _prefetch_next_entry(states[soon], journals[soon])
        prefetch(masks[game], 0, ACTION_COUNT)
        prefetch(observations[game], 0, _SOME_BYTES)
        ending = endings[game]
        ending.ended = terminated[game] = truncated[game] = False
        if active[game] and not has_ended(state, ledger):
            if acceptable[game]:
                action, table = actions[game], tables[game]
                step_game(state, journals[game], turn, ledger, action, table, scheme, rewards[game])
            else:
                forfeit(state, turn, ledger, scheme, rewards[game])
            if has_ended(state, ledger):
                truncated[game] = is_truncated(state)
                terminated[game] = not truncated[game]
                final_states[game] = state
                ending.ended, ending.forfeiter = True, ledger.forfeiter
                if restart:
                    start_match(state, journals[game], next_game_seed(state.seed))
                    begin_episode(state, turn, ledger)
        seats[game] = state.turn
        prefetch(observations[game], _SOME_BYTES, _MORE_BYTES)
        write_mask(turn, masks[game])
        if observations.shape[1]:
            write_observation(state, turn, state.turn, observations[game])
        last_page = max(last_page, state.page)
    return last_page


@kernel
def _prefetch_next_entry(state: State, journal: Journal) -> None:
    page = journal[state.page]
    prefetch(page, 0, 1)
    prefetch(page.moves[min(moves_made(state), MAX_MOVES - 1)], 0, 1)


@entry
def observe_games(
    states: States, turns: Array, games: Array, seats: Array, observations: Array
) -> None:
    for row, game in enumerate(games):
        write_observation(states[game], turns[game], seats[row], observations[row])


@entry
def mask_games(turns: Array, games: Array, masks: Array) -> None:
    for row, game in enumerate(games):
        write_mask(turns[game], masks[row])


@entry
def reveal_games(states: States, turns: Array, vectors: Array) -> None:
    for game in range(len(states)):
        write_full_state(states[game], turns[game], vectors[game])


@entry
def reopen_last_pages(final_states: States, journals: Array) -> None:
    """A restart only sets a page's count to 0: its moves stay until the next step."""
    for game in range(len(final_states)):
        journals[game, final_states[game].page].move_count = moves_made(final_states[game])


@entry
def find_winners(states: States, endings: Array, games: Array, winners: Array) -> None:
    """A forfeit makes winners of all the other sides."""
    for row, game in enumerate(games):
        state, forfeiter = states[game], endings[game].forfeiter
        for seat in range(state.players):
            if forfeiter == NOBODY:
                winners[row, seat] = is_winner(state, seat)
            else:
                winners[row, seat] = side_of(state, seat) != side_of(state, forfeiter)

"""The records behind a `BatchEnv`, and the compiled loops over them.

Nothing here checks a shape or an index: batch.py does, before it calls.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from casino_env._jit import entry, kernel
from casino_env._jit.intrinsics import prefetch
from casino_env._jit.threads import make_task, parallel_for
from casino_env.arrays import AnyArray, BoolArray, Float32Array, IntArray, MaskArray, RecordArray
from casino_env.encoding.face_down import write_seen
from casino_env.encoding.observation import write_full_state
from casino_env.encoding.turn import TURN, write_mask
from casino_env.envs.stepping import (
    LEDGER,
    EnvSettings,
    begin_episode,
    forfeit,
    has_ended,
    is_acceptable,
    step_game,
)
from casino_env.rules.actions import ACTION_COUNT
from casino_env.rules.options import MAX_MOVES
from casino_env.rules.play import (
    ROUND_HISTORY,
    is_truncated,
    is_winner,
    next_game_seed,
    start_match,
)
from casino_env.rules.rng import derive_seed
from casino_env.rules.state import NOBODY, STATE, States, blank_states, moves_made, side_of

REFUSED = -1

ENDING = np.dtype([("ended", np.bool_), ("forfeiter", np.int8)])
"""Whether the last step ended a game's episode, and the seat that forfeited it, if any did."""

Arrays: TypeAlias = tuple[AnyArray, ...]

# How many bytes to prefetch.
_BUSY_STATE_BYTES, _BUSY_TURN_BYTES = 512, 128  # the rest is for builds and actions seldom there
_SOME_BYTES, _MORE_BYTES = 1024, 2048  # of an observation; the processor fetches the rest itself


class BatchCore(NamedTuple):
    """The games of a batch as compiled code sees them.

    Attributes:
        states: [games], each game's cards and scores.
        journals: [games, rounds], the history of each round of each game.
        turns: [games], the move under way and the actions on offer.
        ledgers: [games], the points that rewards have covered, and who has forfeited.
        final_states: [games], how an episode ended, where `endings` says that one has.
        endings: [games], whether the last step ended an episode.
    """

    states: States
    journals: RecordArray
    turns: RecordArray
    ledgers: RecordArray
    final_states: States
    endings: RecordArray


def new_core(games: int, settings: EnvSettings) -> BatchCore:
    """Return the records of a batch in which no game has been started."""
    return BatchCore(
        blank_states(games, settings.rules, settings.players, settings.episode == "round"),
        np.zeros((games, 2), ROUND_HISTORY),
        np.zeros(games, TURN),
        np.zeros(games, LEDGER),
        np.zeros(games, STATE),
        np.zeros(games, ENDING),
    )


@entry
def derive_seeds(seed: int, seeds: IntArray) -> None:
    """Fill `seeds` [games] with a seed for each game, derived from `seed`."""
    for game in range(len(seeds)):
        seeds[game] = derive_seed(seed, game)


@entry
def next_seeds(states: States, games: IntArray, seeds: IntArray) -> None:
    """Fill `seeds` [rows] with the seed of the next episode of each of `games` [rows]."""
    for row, game in enumerate(games):
        seeds[row] = next_game_seed(states[game].seed)


@entry
def start_games(
    states: States,
    journals: RecordArray,
    turns: RecordArray,
    ledgers: RecordArray,
    games: IntArray,
    seeds: IntArray,
) -> None:
    """Start an episode in each of `games` [rows], from its seed in `seeds` [rows]."""
    for row, game in enumerate(games):
        start_match(states[game], journals[game], seeds[row])
        begin_episode(states[game], turns[game], ledgers[game])


@entry
def step_games(
    pool: RecordArray,
    games: Arrays,
    inputs: Arrays,
    outputs: Arrays,
    scheme: int,
    restart: bool,
    face_down: bool,
    forfeits: bool,
) -> int:
    """Step every active game.

    Args:
        pool: The threads to step them on.
        games: The arrays of a `BatchCore`.
        inputs: `actions`, `tables` and `active`, and `acceptable` to be filled in, each [games].
        outputs: The arrays of a `Step`, to be filled in.
        scheme: The reward scheme.
        restart: Whether a game that ends starts its next episode.
        face_down: Whether the observations are those with the piles face down.
        forfeits: Whether an illegal action forfeits its game. If not, it leaves all as they were.

    Returns:
        The last index in use in any journal, or `REFUSED` if no game was stepped.
    """
    length = len(games[0])
    if parallel_for(pool, length, make_task(_check_actions, (games, inputs))) and not forfeits:
        return REFUSED
    task = make_task(_step, (games, inputs, outputs, scheme, restart, face_down))
    return parallel_for(pool, length, task)


@kernel
def _check_actions(first: int, end: int, games: Arrays, inputs: Arrays) -> int:
    """Fill in `acceptable` from `first` up to `end`, and count the games for which it is false."""
    states, _, turns, ledgers, _, _ = games
    actions, tables, active, acceptable = inputs
    refused = 0
    for game in range(first, end):
        state = states[game]
        acceptable[game] = (  # in this order, most games' states needn't be read
            not active[game]
            or is_acceptable(state, turns[game], actions[game], tables[game])
            or has_ended(state, ledgers[game])
        )
        refused += not acceptable[game]
    return refused


@kernel
def _step(
    first: int,
    end: int,
    games: Arrays,
    inputs: Arrays,
    outputs: Arrays,
    scheme: int,
    restart: bool,
    face_down: bool,
) -> int:
    """Step the games from `first` up to `end`, and return the last journal index in use."""
    states, journals, turns, ledgers, final_states, endings = games
    actions, tables, active, acceptable = inputs
    observations, masks, seats, rewards, terminated, truncated = outputs
    for seat in range(rewards.shape[1]):  # a slice would take a call for each game
        for game in range(first, end):
            rewards[game, seat] = 0
    last_round = 0
    for game in range(first, end):
        state, turn, ledger = states[game], turns[game], ledgers[game]
        # A batch outgrows the fastest caches. Memory is asked for early, and a little at a time.
        _prefetch_later_games(states, journals, turns, game)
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
            write_seen(state, journals[game], turn, state.turn, face_down, observations[game])
        last_round = max(last_round, state.page)
    return last_round


@kernel
def _prefetch_later_games(
    states: States, journals: RecordArray, turns: RecordArray, game: int
) -> None:
    """Prefetch for the next three games, each a stage further on: state, history and next move.

    The state says where the history lies, and the history where the move goes. Another thread may
    be changing them, but any page and any count of moves gives an index within bounds.
    """
    last = len(states) - 1
    first, second, third = min(game + 1, last), min(game + 2, last), min(game + 3, last)
    prefetch(states[third], 0, _BUSY_STATE_BYTES)
    prefetch(turns[second], 0, _BUSY_TURN_BYTES)
    prefetch(journals[second, states[second].page], 0, 1)
    history = journals[first, states[first].page]
    prefetch(history.moves[min(history.move_count, MAX_MOVES - 1)], 0, 1)


@entry
def observe_games(
    states: States,
    journals: RecordArray,
    turns: RecordArray,
    games: IntArray,
    seats: IntArray,
    face_down: bool,
    observations: Float32Array,
) -> None:
    """Fill `observations` [rows, 790] with what `seats` [rows] see of `games` [rows]."""
    for row, game in enumerate(games):
        write_seen(
            states[game], journals[game], turns[game], seats[row], face_down, observations[row]
        )


@entry
def mask_games(turns: RecordArray, games: IntArray, masks: MaskArray) -> None:
    """Fill `masks` [rows, 574] with the action masks of `games` [rows]."""
    for row, game in enumerate(games):
        write_mask(turns[game], masks[row])


@entry
def write_full_states(states: States, turns: RecordArray, vectors: Float32Array) -> None:
    """Fill `vectors` [games, 1002] with every game's full state."""
    for game in range(len(states)):
        write_full_state(states[game], turns[game], vectors[game])


@entry
def restore_last_rounds(final_states: States, journals: RecordArray) -> None:
    """Make `journals` show the last round of the episodes that have just ended.

    A restart only sets a round's move count to 0, so its moves stay until the next step.
    """
    for game in range(len(final_states)):
        journals[game, final_states[game].page].move_count = moves_made(final_states[game])


@entry
def find_winners(states: States, endings: RecordArray, games: IntArray, winners: BoolArray) -> None:
    """Fill `winners` [rows, players] with the seats that won each of `games` [rows].

    A forfeit makes winners of all the other sides.
    """
    for row, game in enumerate(games):
        state, forfeiter = states[game], endings[game].forfeiter
        for seat in range(state.players):
            if forfeiter == NOBODY:
                winners[row, seat] = is_winner(state, seat)
            else:
                winners[row, seat] = side_of(state, seat) != side_of(state, forfeiter)

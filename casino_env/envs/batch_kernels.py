"""The compiled loops over the games of a batch."""

from typing import TypeAlias

from casino_env.encoding.observation import write_full_state, write_observation
from casino_env.encoding.turn import write_mask
from casino_env.envs.stepping import begin_episode, forfeit, has_ended, is_acceptable, step_game
from casino_env.envs.thread_intrinsics import task_of
from casino_env.envs.threads import in_parts
from casino_env.intrinsics import prefetch
from casino_env.jit import entry, kernel
from casino_env.rules.actions import ACTION_COUNT
from casino_env.rules.journal import Journal, start_match
from casino_env.rules.options import MAX_MOVES
from casino_env.rules.play import next_game_seed
from casino_env.rules.rng import derive_seed
from casino_env.rules.scoring import is_truncated, is_winner
from casino_env.rules.state import NOBODY, Array, State, States, moves_made, side_of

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

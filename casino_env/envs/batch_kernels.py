"""The compiled loops over the games of a batch."""

from casino_env.encoding.observation import write_full_state, write_observation
from casino_env.encoding.turn import write_mask
from casino_env.envs.stepping import begin_episode, forfeit, has_ended, is_acceptable, step_game
from casino_env.jit import entry
from casino_env.rules.journal import start_match
from casino_env.rules.play import next_game_seed
from casino_env.rules.rng import derive_seed
from casino_env.rules.scoring import is_truncated, is_winner
from casino_env.rules.state import NOBODY, Array, States, moves_made, side_of


@entry
def derive_seeds(seed: int, seeds: Array) -> None:
    for game in range(len(seeds)):
        seeds[game] = derive_seed(seed, game)


@entry
def following_seeds(states: States, seeds: Array) -> None:
    for game in range(len(seeds)):
        seeds[game] = next_game_seed(states[game].seed)


@entry
def start_games(
    states: States, journals: Array, turns: Array, ledgers: Array, seeds: Array
) -> None:
    for game in range(len(states)):
        start_match(states[game], journals[game], seeds[game])
        begin_episode(states[game], turns[game], ledgers[game])


@entry
def check_actions(
    first: int,
    end: int,
    states: States,
    turns: Array,
    ledgers: Array,
    actions: Array,
    tables: Array,
    active: Array,
    acceptable: Array,
) -> int:
    """Fill in `acceptable` from `first` up to `end`, and count the games for which it is false."""
    refused = 0
    for game in range(first, end):
        state = states[game]
        waiting = not active[game] or has_ended(state, ledgers[game])
        acceptable[game] = waiting or is_acceptable(state, turns[game], actions[game], tables[game])
        refused += not acceptable[game]
    return refused


@entry
def step_games(
    first: int,
    end: int,
    games: tuple[States, Array, Array, Array, States, Array],
    inputs: tuple[Array, Array, Array, Array],
    outputs: tuple[Array, Array, Array, Array, Array, Array],
    scheme: int,
    restart: bool,
) -> int:
    """Step the games from `first` up to `end`, and return the last journal page now in use."""
    states, journals, turns, ledgers, final_states, endings = games
    actions, tables, active, acceptable = inputs
    observations, masks, seats, rewards, terminated, truncated = outputs
    last_page = 0
    for game in range(first, end):
        state, turn, ledger = states[game], turns[game], ledgers[game]
        rewards[game, :] = 0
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
        write_mask(turn, masks[game])
        if observations.shape[1]:
            write_observation(state, turn, state.turn, observations[game])
        last_page = max(last_page, state.page)
    return last_page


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

"""The compiled calls of the PettingZoo environment, each on arrays of one record."""

from casino_env.encoding.observation import write_full_state
from casino_env.envs.stepping import begin_episode, forfeit, is_acceptable, step_game
from casino_env.jit import atomic_entry
from casino_env.rules.journal import Journal
from casino_env.rules.play import next_game_seed
from casino_env.rules.state import Array, States

REFUSED, QUIET, EVENTFUL = range(3)
"""What came of an action. An eventful one paid rewards or ended a round."""


@atomic_entry
def begin(states: States, turns: Array, ledgers: Array, seed: int) -> int:
    """Returns the seed of the episode after this one."""
    begin_episode(states[0], turns[0], ledgers[0])
    return next_game_seed(seed)


@atomic_entry
def step(
    states: States,
    journal: Journal,
    turns: Array,
    ledgers: Array,
    action: int,
    table: int,
    scheme: int,
    rewards: Array,
) -> tuple[int, int]:
    """Returns what came of the action, and the seat to move next."""
    state, turn = states[0], turns[0]
    if not is_acceptable(state, turn, action, table):
        return REFUSED, state.turn
    eventful = step_game(state, journal, turn, ledgers[0], action, table, scheme, rewards)
    return EVENTFUL if eventful else QUIET, state.turn


@atomic_entry
def concede(states: States, turns: Array, ledgers: Array, scheme: int, rewards: Array) -> None:
    forfeit(states[0], turns[0], ledgers[0], scheme, rewards)


@atomic_entry
def reveal(states: States, turns: Array, vector: Array) -> None:
    write_full_state(states[0], turns[0], vector)

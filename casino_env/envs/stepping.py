"""What both environments share: their settings, spaces and rewards, and one step of one game."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from gymnasium import spaces

from casino_env._jit import kernel
from casino_env.arrays import Array
from casino_env.encoding.observation import FULL_STATE_HIGH, HISTORY_SHAPE, OBSERVATION_HIGH
from casino_env.encoding.turn import (
    NO_OPENING,
    UNFINISHED,
    Turn,
    begin_turn,
    is_offered,
    take_action,
)
from casino_env.errors import CasinoError, require_choice, require_flag, shown, warn
from casino_env.game.situation import EPISODES, Episode
from casino_env.rules.actions import ACTION_COUNT, CAPTURE, FIRST_PICK, card_of, kind_of
from casino_env.rules.legality import is_legal
from casino_env.rules.options import MAX_PLAYERS, Rules
from casino_env.rules.play import (
    Journal,
    certain_points,
    is_sweep,
    is_truncated,
    play_move,
    sides_on_top,
    top_score,
)
from casino_env.rules.state import NOBODY, State, side_count, side_of

# The three rewards. Each sums to zero over the sides, and partners get the same.


WIN, MARGIN, DENSE = range(3)
FORFEITED_WIN, FORFEITED_POINTS = -2, -100


@kernel
def pay_side(state: State, side: int, amount: int, rewards: Array) -> None:
    """Pay `amount` to one side, at the equal expense of the others."""
    for seat in range(state.players):
        own = side_of(state, seat) == side
        rewards[seat] += amount if own else -amount / (side_count(state) - 1)


@kernel
def pay_for_result(state: State, rewards: Array) -> None:
    if is_truncated(state):
        return
    sides, level, top = side_count(state), sides_on_top(state), top_score(state)
    for seat in range(state.players):
        share = (sides - level) / level if state.scores[seat] == top else -1.0
        rewards[seat] = share / (sides - 1)


@kernel
def pay_for_round(state: State, paid: Array, rewards: Array) -> None:
    """Pay the margin of the points that have been scored and not yet paid for."""
    sides, total = side_count(state), 0
    for side in range(sides):
        total += state.scores[side] - paid[side]
    for seat in range(state.players):
        own = state.scores[seat] - paid[side_of(state, seat)]
        rewards[seat] = own - (total - own) / (sides - 1)
    for side in range(sides):
        paid[side] = state.scores[side]


# One step of one game, as both environments take it.


Ledger: TypeAlias = Any

# With each action goes either the set of table cards of a whole move, or one of these.
WITH_PICKS, RICHEST = -1, -2

LEDGER = np.dtype(
    [
        ("paid", np.int64, MAX_PLAYERS),  # by side: the points that rewards have covered
        ("forfeiter", np.int64),  # the seat whose illegal action ended the episode, or NOBODY
    ]
)


@kernel
def begin_episode(state: State, turn: Turn, ledger: Ledger) -> None:
    for side in range(MAX_PLAYERS):
        ledger.paid[side] = state.scores[side]
    ledger.forfeiter = NOBODY
    begin_turn(state, turn)


@kernel
def has_ended(state: State, ledger: Ledger) -> bool:
    return bool(state.over or ledger.forfeiter != NOBODY)


@kernel
def is_acceptable(state: State, turn: Turn, action: int, table: int) -> bool:
    if table == WITH_PICKS or table == RICHEST:  # noqa: SIM109 (compiles to less)
        return is_offered(turn, action)
    return 0 <= action < FIRST_PICK and is_legal(state, action, table)


@kernel
def forfeit(state: State, turn: Turn, ledger: Ledger, scheme: int, rewards: Array) -> None:
    ledger.forfeiter = state.turn
    turn.opening, turn.picked, turn.legal_count = NO_OPENING, 0, 0
    penalty = FORFEITED_WIN if scheme == WIN else FORFEITED_POINTS
    pay_side(state, side_of(state, state.turn), penalty, rewards)


@kernel
def step_game(
    state: State,
    journal: Journal,
    turn: Turn,
    ledger: Ledger,
    action: int,
    table: int,
    scheme: int,
    rewards: Array,
) -> bool:
    """Take an acceptable action. Returns whether it wrote to `rewards`, which must be zeros."""
    opening = action
    if table < 0:
        table = take_action(state, turn, action, table == WITH_PICKS)
        if table == UNFINISHED:
            return False
        opening = turn.opening
    side, rounds_played, certain = side_of(state, state.turn), state.rounds_played, 0
    if scheme == DENSE and kind_of(opening) == CAPTURE:
        certain = certain_points(state, table | 1 << card_of(opening))
        certain += is_sweep(state, opening, table)
    play_move(state, journal, opening, table)
    begin_turn(state, turn)
    if state.rounds_played == rounds_played:
        if certain:
            ledger.paid[side] += certain
            pay_side(state, side, certain, rewards)
        return certain != 0
    if scheme != WIN:
        pay_for_round(state, ledger.paid[:], rewards)
    elif state.over:
        pay_for_result(state, rewards)
    return True


# The keywords and the options that the environments take.


ENVIRONMENT_VERSION = 0
"""Goes up with any change to the rules, shuffles, action ids, observation or rewards."""

Reward = Literal["win", "margin", "dense"]
Illegal = Literal["raise", "forfeit"]
REWARDS: tuple[Reward, ...] = get_args(Reward)


@dataclass(frozen=True)
class EnvSettings:
    rules: Rules
    players: int
    episode: Episode
    reward: Reward
    picks: bool
    illegal: Illegal

    def __post_init__(self) -> None:
        object.__setattr__(self, "players", self.rules.check_players(self.players))
        require_choice("episode", self.episode, EPISODES)
        require_choice("reward", self.reward, REWARDS)
        require_flag("picks", self.picks)
        require_choice("way to treat illegal actions", self.illegal, get_args(Illegal))

    @property
    def scheme(self) -> int:
        """The reward, as compiled code numbers it."""
        return REWARDS.index(self.reward)


def reset_options(options: object, known: Collection[str]) -> Mapping[str, Any]:
    """Wrappers pass options of their own, so an unknown one is only warned of."""
    if not isinstance(options, Mapping | None):
        raise CasinoError(
            f"options must be a dict, such as {{'game': game}}, not {type(options).__name__}"
        )
    for name in options or ():
        if name not in (*known, "options"):  # which PettingZoo's own tests pass
            warn(f"reset ignores the unknown option {shown(name)}")
    return options or {}


# The Gymnasium spaces, which are the same for all rules and table sizes.


def action_space() -> spaces.Space[Any]:
    return spaces.Discrete(ACTION_COUNT)


def observation_space(history: bool = False) -> spaces.Dict:
    vector = spaces.Box(np.zeros_like(OBSERVATION_HIGH), OBSERVATION_HIGH, dtype=np.float32)
    mask = spaces.Box(0, 1, (ACTION_COUNT,), np.int8)
    parts: dict[str, spaces.Space[Any]] = {"observation": vector, "action_mask": mask}
    if history:
        parts["history"] = spaces.Box(0, 1, HISTORY_SHAPE, np.int8)
    return spaces.Dict(parts)


def state_space() -> spaces.Box:
    return spaces.Box(np.zeros_like(FULL_STATE_HIGH), FULL_STATE_HIGH, dtype=np.float32)

"""What both environments share: their settings and spaces, one step of one game, and its rewards.

`step_game` is the one place where an action becomes a move and rewards, so `CasinoEnv` and
`BatchEnv` can't disagree. A game in an environment is four records: its state and journal, the
turn that is under way, and a ledger of what has been paid.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from gymnasium import spaces

from casino_env._jit import kernel
from casino_env.arrays import Float32Array, Float64Array, IntArray
from casino_env.encoding.observation import FULL_STATE_HIGH, HISTORY_SHAPE, OBSERVATION_HIGH
from casino_env.encoding.turn import UNFINISHED, Turn, begin_turn, is_offered, take_action
from casino_env.errors import CasinoError, require_choice, require_flag, shown, warn
from casino_env.game.situation import EPISODES, Episode
from casino_env.rules.actions import ACTION_COUNT, CAPTURE, FIRST_PICK, NO_OPENING, card_of, kind_of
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

ENVIRONMENT_VERSION = 0
"""Goes up with any change to the rules, shuffles, action ids, observation or rewards."""

Reward = Literal["win", "margin", "dense"]
Illegal = Literal["raise", "forfeit"]
REWARDS: tuple[Reward, ...] = get_args(Reward)
WIN, MARGIN, DENSE = range(3)
"""The reward schemes as compiled code numbers them, in the order of `REWARDS`."""
_FORFEIT_UNDER_WIN, _FORFEIT_IN_POINTS = -2, -100

WITH_PICKS, RICHEST = -1, -2
"""What may go with an action in place of a whole move's table cards: go on with picks where the
action leaves a choice, or play the richest move at once."""

LEDGER = np.dtype(
    [
        ("paid", np.int64, MAX_PLAYERS),  # by side: the points that rewards have covered
        ("forfeiter", np.int64),  # the seat whose illegal action ended the episode, or NOBODY
    ]
)
Ledger: TypeAlias = Any
"""One `LEDGER` record."""
Rewards: TypeAlias = Float32Array | Float64Array
"""[players]: what one step pays to each seat."""


@dataclass(frozen=True)
class EnvSettings:
    """The checked keywords that decide how an environment plays. `CasinoEnv` describes them."""

    rules: Rules
    players: int
    episode: Episode
    reward: Reward
    picks: bool
    illegal: Illegal
    face_down: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "players", self.rules.check_players(self.players))
        require_choice("episode", self.episode, EPISODES)
        require_choice("reward", self.reward, REWARDS)
        require_flag("picks", self.picks)
        require_flag("face_down", self.face_down)
        require_choice("way to treat illegal actions", self.illegal, get_args(Illegal))

    @property
    def scheme(self) -> int:
        """The reward scheme as compiled code numbers it: `WIN`, `MARGIN` or `DENSE`."""
        return REWARDS.index(self.reward)


def reset_options(options: object, known: Collection[str]) -> Mapping[str, Any]:
    """Return the options of a `reset`. An unknown one may be a wrapper's, so it only warns."""
    if not isinstance(options, Mapping | None):
        raise CasinoError(
            f"options must be a dict, such as {{'game': game}}, not {type(options).__name__}"
        )
    for name in options or ():
        if name not in (*known, "options"):  # PettingZoo's own tests pass one called "options"
            warn(f"reset ignores the unknown option {shown(name)}")
    return options or {}


def action_space() -> spaces.Space[Any]:
    """Return the space of action ids, which is the same for all rules and table sizes."""
    return spaces.Discrete(ACTION_COUNT)


def observation_space(history: bool = False) -> spaces.Dict:
    """Return the space of an observation with its mask, and with its history if asked for."""
    vector = spaces.Box(np.zeros_like(OBSERVATION_HIGH), OBSERVATION_HIGH, dtype=np.float32)
    mask = spaces.Box(0, 1, (ACTION_COUNT,), np.int8)
    parts: dict[str, spaces.Space[Any]] = {"observation": vector, "action_mask": mask}
    if history:
        parts["history"] = spaces.Box(0, 1, HISTORY_SHAPE, np.int8)
    return spaces.Dict(parts)


def state_space() -> spaces.Box:
    """Return the space of the full state, which shows the hidden cards too."""
    return spaces.Box(np.zeros_like(FULL_STATE_HIGH), FULL_STATE_HIGH, dtype=np.float32)


# One step of one game.


@kernel
def begin_episode(state: State, turn: Turn, ledger: Ledger) -> None:
    """Set up the turn and the ledger of a game. Points that it already has are never paid."""
    for side in range(MAX_PLAYERS):
        ledger.paid[side] = state.scores[side]
    ledger.forfeiter = NOBODY
    begin_turn(state, turn)


@kernel
def has_ended(state: State, ledger: Ledger) -> bool:
    """Return whether the game is over or has been forfeited."""
    return bool(state.over or ledger.forfeiter != NOBODY)


@kernel
def is_acceptable(state: State, turn: Turn, action: int, table: int) -> bool:
    """Return whether `step_game` may take `action` with `table`."""
    if table == WITH_PICKS or table == RICHEST:  # noqa: SIM109 (compiles to less)
        return is_offered(turn, action)
    return 0 <= action < FIRST_PICK and is_legal(state, action, table)


@kernel
def forfeit(state: State, turn: Turn, ledger: Ledger, scheme: int, rewards: Rewards) -> None:
    """End the episode for an illegal action of the seat to move, and charge its side."""
    ledger.forfeiter = state.turn
    turn.opening, turn.picked, turn.legal_count = NO_OPENING, 0, 0
    penalty = _FORFEIT_UNDER_WIN if scheme == WIN else _FORFEIT_IN_POINTS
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
    rewards: Rewards,
) -> bool:
    """Take an action that `is_acceptable`, and play the move if the action completes one.

    Args:
        state: The game.
        journal: Where the move is recorded.
        turn: The move that is under way, and the actions on offer.
        ledger: What has been paid so far.
        action: An action id.
        table: The set of table cards of a whole move, or `WITH_PICKS` or `RICHEST`.
        scheme: `WIN`, `MARGIN` or `DENSE`.
        rewards: [players], all zeros, to which the step's rewards are written.

    Returns:
        Whether the step paid anything or ended a round.
    """
    opening = action
    if table < 0:
        table = take_action(state, turn, action, table == WITH_PICKS)
        if table == UNFINISHED:
            return False
        opening = turn.opening
    side = side_of(state, state.turn)
    rounds_played = state.rounds_played
    certain = 0  # the points that `dense` pays at once, since nothing can take them away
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


# The rewards. Each sums to zero over the sides, and partners get the same.


@kernel
def pay_side(state: State, side: int, amount: int, rewards: Rewards) -> None:
    """Pay `amount` to one side, at the equal expense of the others."""
    for seat in range(state.players):
        own = side_of(state, seat) == side
        rewards[seat] += amount if own else -amount / (side_count(state) - 1)


@kernel
def pay_for_result(state: State, rewards: Rewards) -> None:
    """Pay the `win` reward of a finished game. Tied leaders share it, and a truncation has none."""
    if is_truncated(state):
        return
    sides = side_count(state)
    top = top_score(state)
    leaders = sides_on_top(state)
    for seat in range(state.players):
        share = (sides - leaders) / leaders if state.scores[seat] == top else -1.0
        rewards[seat] = share / (sides - 1)


@kernel
def pay_for_round(state: State, paid: IntArray, rewards: Rewards) -> None:
    """Pay each side its margin in the points beyond `paid` [sides], and update `paid`."""
    sides = side_count(state)
    total = 0
    for side in range(sides):
        total += state.scores[side] - paid[side]
    for seat in range(state.players):
        own = state.scores[seat] - paid[side_of(state, seat)]
        rewards[seat] = own - (total - own) / (sides - 1)
    for side in range(sides):
        paid[side] = state.scores[side]

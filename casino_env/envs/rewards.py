"""The three rewards. Each sums to zero over the sides, and partners get the same."""

from casino_env.jit import kernel
from casino_env.rules.scoring import is_truncated, sides_on_top, top_score
from casino_env.rules.state import Array, State, side_count, side_of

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

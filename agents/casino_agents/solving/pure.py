"""The least exploitable pure strategy of a small game, which says how much mixing matters in it.

Each seat has its own search, deal by deal from the last. A subgame whose equilibrium plan is pure
needs no more, and each of the others gets an integer program. What is passed up to the deal before
is the bound that the program proved, so the result is a bound even if time runs out.
"""

import time
from collections import deque
from typing import NamedTuple

import numpy as np

from casino_agents.solving.sequence_form import SequenceForm
from casino_agents.solving.tree import Tree
from casino_agents.solving.values import (
    SIGNS,
    best_response_margin,
    edge_values,
    greedy_policy,
    solve_by_minimax,
)
from casino_env.arrays import Float64Array

_TOLERANCE = 1e-4  # of the integer programs, in points


class PureBounds(NamedTuple):
    """Bounds on the exploitability of the least exploitable pure strategy."""

    lower: float
    """What every pure strategy is proved to lose to its best response, averaged over both seats."""
    upper: float
    """The exploitability of the best pure strategy that was found."""


def best_pure_bounds(tree: Tree, seconds: float) -> PureBounds:
    """Bound the least exploitable pure strategy, with about `seconds` for the integer programs."""
    deadline = time.monotonic() + seconds
    # The dealer goes first, since its search is usually the shorter, and leaves its time over.
    dealer = _seat_bounds(tree, 1, seconds / 2)
    first = _seat_bounds(tree, 0, deadline - time.monotonic())
    lower, upper = np.mean([first, dealer], axis=0).clip(min=0).tolist()
    assert lower < upper + _TOLERANCE, "no strategy beats a proved bound"
    return PureBounds(min(lower, upper), upper)


def _seat_bounds(tree: Tree, player: int, seconds: float) -> tuple[float, float]:
    """Return a lower and an upper bound on what `player`'s best pure strategy loses."""
    deadline = time.monotonic() + seconds
    hidden_deals = sum(bool(tree.hidden_part(deal)) for deal in tree.deals)
    # Two pure strategies, since a search that is cut short may end worse than mere rounding.
    searched = [level.uniform() for level in tree.levels]
    rounded: dict[int, Float64Array] = {}
    values = tree.margins.astype(np.float64)
    for deal in reversed(tree.deals):
        hidden = tree.hidden_part(deal)
        values = solve_by_minimax(tree, deal[len(hidden) :], values, searched)
        if not hidden:
            continue
        levels = tree.levels[hidden.start : hidden.stop]
        form = SequenceForm(levels, edge_values(levels[-1], values))
        plans = form.equilibrium_plans()
        plan, values = plans[player], form.values(plans)
        rounded |= _likeliest_choices(tree, hidden, form, player, plan)
        _search_subgames(form, player, plan, values, (deadline - time.monotonic()) / hidden_deals)
        hidden_deals -= 1
        for depth, policy in _likeliest_choices(tree, hidden, form, player, plan).items():
            searched[depth] = policy
    profiles = searched, [rounded.get(depth, policy) for depth, policy in enumerate(searched)]
    least = min(best_response_margin(tree, profile, 1 - player) for profile in profiles)
    return -SIGNS[player] * values.item(), least


def _likeliest_choices(
    tree: Tree, depths: range, form: SequenceForm, player: int, plan: Float64Array
) -> dict[int, Float64Array]:
    """Return, by depth, the pure policy that takes the likeliest choices of a plan."""
    policies = {}
    for number, part in form.by_level(player, plan).items():
        level = tree.levels[depths[number]]
        preferences = SIGNS[player] * part[level.choices]
        policies[depths[number]] = greedy_policy(level, preferences, form.undominated[number])
    return policies


def _search_subgames(
    form: SequenceForm, player: int, plan: Float64Array, values: Float64Array, seconds: float
) -> None:
    """Search a deal's subgames for `player`'s best pure strategies, sharing the time among them.

    Args:
        form: The subgames.
        player: Whose strategies are sought.
        plan: That player's equilibrium plan, over which the strategies that are found are written.
        values: Player 0's equilibrium margin in each subgame. Each is replaced by a bound on what
            a pure strategy of `player` is sure of.
        seconds: The time for all the searches.
    """
    deadline, sign = time.monotonic() + seconds, SIGNS[player]
    # Each subgame, and the time that it has had. One that needs more goes to the back of the queue.
    queue = deque((subgame, 0.0) for subgame in form.mixed_subgames(player, plan))
    while queue:
        share = (deadline - time.monotonic()) / len(queue)
        subgame, had = queue.popleft()
        if share > had:  # a search begins anew, so it gains nothing from less time
            bound, finished = form.make_pure(player, plan, subgame, share)
            values[subgame] = sign * min(bound, sign * values[subgame])
            if not finished:
                queue.append((subgame, share))

"""The least exploitable pure strategy of a small game, which says how much mixing matters in it.

Each seat has its own search, deal by deal from the last. A subgame whose equilibrium plan is pure
needs no more, and each of the others gets an integer program. What is passed up to the deal before
is the bound that the program proved, so the result is a bound even if time runs out.
"""

import time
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
    return PureBounds(min(lower, upper), upper)  # rounding may have crossed them


def _seat_bounds(tree: Tree, player: int, seconds: float) -> tuple[float, float]:
    """Return a lower and an upper bound on what `player`'s best pure strategy loses."""
    deadline = time.monotonic() + seconds
    hidden_deals = sum(bool(tree.hidden_part(deal)) for deal in tree.deals)
    profile = [level.uniform() for level in tree.levels]
    values = tree.margins.astype(np.float64)
    for deal in reversed(tree.deals):
        hidden = tree.hidden_part(deal)
        values = solve_by_minimax(tree, deal[len(hidden) :], values, profile)
        if hidden:
            levels = tree.levels[hidden.start : hidden.stop]
            form = SequenceForm(levels, edge_values(levels[-1], values))
            share = (deadline - time.monotonic()) / hidden_deals
            plan, values = _search_subgames(form, player, share)
            hidden_deals -= 1
            for number, part in form.by_level(player, plan).items():
                # The likeliest choice, which also makes a plan pure where the search found none.
                level = levels[number]
                preferences = SIGNS[player] * part[level.choices]
                profile[hidden[number]] = greedy_policy(
                    level, preferences, form.undominated[number]
                )
    return -SIGNS[player] * values.item(), best_response_margin(tree, profile, 1 - player)


def _search_subgames(
    form: SequenceForm, player: int, seconds: float
) -> tuple[Float64Array, Float64Array]:
    """Search a deal's subgames for `player`'s best pure strategies, sharing the time among them.

    Returns:
        The plan that was found, and for each subgame a margin of player 0 such that no pure
        strategy of `player` is sure of a better one.
    """
    deadline = time.monotonic() + seconds
    plans = form.equilibrium_plans()
    plan, values = plans[player], form.values(plans)
    subgames = form.mixed_subgames(player, plan)
    for done, subgame in enumerate(subgames):
        share = (deadline - time.monotonic()) / (len(subgames) - done)
        if share <= 0:
            break
        bound = form.make_pure(player, plan, subgame, share)
        if bound is not None:
            values[subgame] = SIGNS[player] * min(bound, SIGNS[player] * values[subgame])
    return plan, values

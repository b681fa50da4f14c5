"""Potential-based shaping, which pays for captured cards at once and changes no episode's total."""

import numpy as np

from casino_agents.networks.points import PointsRule, ValueEstimate
from casino_agents.rollouts.settings import GameSettings
from casino_env.lowlevel import Array, States, count, entry, side_count, side_pile


def card_bonus_of(settings: GameSettings) -> float:
    return settings.card_bonus if settings.reward == "dense" else 0.0


def points_rule(estimate: ValueEstimate | None, settings: GameSettings) -> PointsRule | None:
    """How an estimate of the return under these settings converts to points, if it does."""
    pays_points = settings.episode == "round" and settings.reward != "win"
    if estimate is None or not pays_points or settings.win_bonus:
        return None
    return PointsRule(estimate, settings.reward == "dense", card_bonus_of(settings))


def potentials(states: States, settings: GameSettings) -> Array:
    """[games, players]: for the cards of each seat's side, less the mean of the other sides'."""
    leads = np.empty((len(states), settings.players), np.float32)
    _card_leads(states, leads)
    leads[states["over"]] = 0
    return card_bonus_of(settings) * leads


@entry
def _card_leads(states: States, leads: Array) -> None:
    for game in range(len(states)):
        state, captured = states[game], 0
        for seat in range(state.players):
            captured += count(state.piles[seat])
        for seat in range(state.players):
            own = count(side_pile(state, seat))
            leads[game, seat] = own - (captured - own) / (side_count(state) - 1)

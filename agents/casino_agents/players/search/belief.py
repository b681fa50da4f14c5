"""A learned belief as a search's weighting, and any weighting as a belief that a user can read.

A belief network gives each card's probability, and a search needs a weight for each whole hand.
Multiplying the cards' probabilities would not give those marginals back, since the sampled hands
have one size and fit the builds already. So each card gets a weight that is fitted to give them
back, which makes the distribution of maximum entropy with those marginals.
"""

import numpy as np

from casino_agents.players.base import games_of
from casino_agents.players.learned_belief import LearnedBelief
from casino_agents.players.posterior import (
    HandDistribution,
    allowed_hands,
    possible_hands,
    with_hands,
)
from casino_agents.players.search.agent import MAX_DETERMINIZATIONS
from casino_agents.players.search.parts import Weighting, checked_likelihoods
from casino_agents.players.search.playouts import games_in, known_games
from casino_env import View
from casino_env._jit import entry, kernel
from casino_env.arrays import Float64Array, IntArray, RecordArray
from casino_env.rules.cards import DECK_SIZE, Cards, lowest, without_lowest
from casino_env.rules.state import States, copy_records, rules_of

_FITTING_STEPS = 24
_LEAST_PROBABILITY = 1e-4  # so that no legal hand is ruled out, whatever the network believes


class BeliefWeighting:
    """A search's weighting, which comes as near to a belief's marginals as the rules allow."""

    def __init__(self, belief: LearnedBelief) -> None:
        self.belief = belief

    def __call__(self, determinizations: States, histories: RecordArray) -> Float64Array:
        states = copy_records(determinizations[:, 0])
        self.belief.check_game(rules_of(states[:1]), states["players"].item(0))
        others, rows = 1 - states["turn"], np.arange(len(states), dtype=np.int64)
        has_moved = states["played"][rows, others] != 0
        rows = rows[has_moved & (states["hands"][rows, others] != 0)]
        marginals = self.belief.card_probabilities(games_in(states, histories), rows)
        likelihoods = np.ones(determinizations.shape)
        for row, wanted in zip(rows.tolist(), marginals, strict=True):
            seat, card_weights = others.item(row), np.ones(DECK_SIZE)
            hands = allowed_hands(states[row : row + 1], histories[row : row + 1], seat)
            _fit(hands, wanted, card_weights, np.empty(DECK_SIZE))
            _weigh(determinizations["hands"][row, :, seat].copy(), card_weights, likelihoods[row])
        return likelihoods


def hands_by_weighting(weighting: Weighting, view: View) -> HandDistribution:
    """Return the distribution of the other hand in a search that has this weighting."""
    hands = possible_hands(view)
    known, histories = known_games(games_of(view), np.zeros(1, np.int64))
    likelihoods = []
    for start in range(0, len(hands), MAX_DETERMINIZATIONS):
        states = with_hands(known, 1 - view.seat, hands[start : start + MAX_DETERMINIZATIONS])
        likelihoods.append(checked_likelihoods(weighting, states[np.newaxis], histories)[0])
    return HandDistribution(hands, np.concatenate(likelihoods), view.unseen)


@entry
def _fit(
    hands: IntArray, wanted: Float64Array, card_weights: Float64Array, held: Float64Array
) -> None:
    """Scale `card_weights`, [52], until `hands` have the marginals `wanted`. `held` is for work."""
    for _ in range(_FITTING_STEPS):
        total = 0.0
        held[:] = 0
        for hand in hands:
            weight = _weight(hand, card_weights)
            total += weight
            while hand:
                held[lowest(hand)] += weight
                hand = without_lowest(hand)
        for card in range(DECK_SIZE):
            # Half a step, since all the cards move at once, and each one's gain is another's loss.
            card_weights[card] *= (_odds(wanted[card]) / _odds(held[card] / total)) ** 0.5


@entry
def _weigh(hands: IntArray, card_weights: Float64Array, weights: Float64Array) -> None:
    for index, hand in enumerate(hands):
        weights[index] = _weight(hand, card_weights)


@kernel
def _weight(hand: Cards, card_weights: Float64Array) -> float:
    weight = 1.0
    while hand:
        weight *= card_weights[lowest(hand)]
        hand = without_lowest(hand)
    return weight


@kernel
def _odds(probability: float) -> float:
    return max(probability, _LEAST_PROBABILITY) / max(1 - probability, _LEAST_PROBABILITY)

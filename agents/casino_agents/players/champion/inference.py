"""Reading hidden hands from the moves that their holders made.

A player is taken to be one of a few kinds, from one who moves as the network would, through ever
looser likenesses of it, to one who moves at random. The kind is inferred too, from the round's
earlier deals, whose hands have all been played out. So no legal hand is ever ruled out, and a
player who is nothing like the network soon stops being read at all.
"""

import numpy as np

from casino_agents.players.champion.policy import policy_at
from casino_env.lowlevel import (
    BIG_CASINO,
    DECK_SIZE,
    LITTLE_CASINO,
    NO_OPENING,
    Array,
    States,
    pick_records,
    positions_of_round,
    tally,
)

# Each kind of player: the network's temperature, and the share of moves made at random.
_KINDS = ((1, 0.02), (4, 0.1), (12, 0.15), (12, 0.5), (1, 1.0))
_PRIOR = np.array([0.2, 0.2, 0.3, 0.15, 0.15])


def weigh_by_moves(worlds: States, pages: Array) -> Array:
    likelihoods = np.ones(worlds.shape)
    for game, own_worlds in enumerate(worlds):
        positions = positions_of_round(own_worlds[:1], pages[game : game + 1])
        moves = pages["moves"][game, : len(positions)]
        for seat in set(moves["seat"].tolist()) - {own_worlds["turn"][0]}:
            likelihoods[game] *= _weigh_hands(seat, own_worlds, positions, moves)
    return likelihoods


def _weigh_hands(seat: int, worlds: States, positions: States, moves: Array) -> Array | float:
    """How likely `seat`'s moves are with the hand that it has in each world."""
    hands, own = worlds["hands"][:, seat], np.flatnonzero(moves["seat"] == seat)
    deal = worlds["rules"]["hand_size"][0] * worlds["players"][0]
    this_deal = len(positions) - len(positions) % deal
    earlier, recent = own[own < this_deal], own[own >= this_deal]
    if not len(recent) or not hands[0]:
        return 1.0
    _, examples, alike = np.unique(_likeness(hands), return_index=True, return_inverse=True)
    asked = np.concatenate([earlier, np.tile(recent, len(examples))])
    cases = pick_records(positions, asked)
    # The positions were retraced with the first world's hand, in place of which go the others.
    cases["hands"][len(earlier) :, seat] ^= hands[0] ^ hands[examples].repeat(len(recent))
    chances = _chances(cases, moves["opening"][asked])
    belief = _PRIOR * chances[: len(earlier)].prod(axis=0)
    by_hand = chances[len(earlier) :].reshape(len(examples), len(recent), -1).prod(axis=1)
    likelihoods: Array = (by_hand @ belief / belief.sum())[alike]
    return likelihoods


def _likeness(hands: Array) -> Array:
    """Equal for hands of the same ranks and points, which need only one question between them."""
    casinos = (hands & BIG_CASINO != 0) + 2 * (hands & LITTLE_CASINO != 0)
    likeness: Array = tally(hands) | casinos << DECK_SIZE  # type: ignore[arg-type]
    return likeness


def _chances(cases: States, openings: Array) -> Array:
    """[cases, kinds of player]: the chance of each case's opening."""
    policy = policy_at(cases, np.arange(len(cases), dtype=np.int64))
    made = policy.openings == openings[:, np.newaxis]
    at_random = 1 / (policy.openings != NO_OPENING).sum(axis=1)
    chances = [
        (1 - share) * (policy.probabilities(temperature) * made).sum(axis=1) + share * at_random
        for temperature, share in _KINDS
    ]
    return np.stack(chances, axis=1)

"""Reading hidden hands from the moves that their holders made.

A player is taken to move as the network would, except for a share of moves made at random. That
share is unknown, so it is inferred too, from the round's earlier deals, whose hands have all been
played out. So no legal hand is ever ruled out, and a player who is nothing like the network soon
stops being read at all.
"""

import numpy as np

from casino_agents.players.champion.opinions import opinions_of
from casino_agents.players.champion.retracing import retrace
from casino_agents.players.contracts import pick_records
from casino_env.encoding.turn import NO_OPENING
from casino_env.rules.cards import BIG_CASINO, DECK_SIZE, LITTLE_CASINO
from casino_env.rules.groups import tally
from casino_env.rules.state import HAND_SIZE, Array, States

_RANDOM_SHARES = np.array([0.03, 0.2, 0.5, 1.0])
_PRIOR = np.array([0.3, 0.35, 0.2, 0.15])
_TEMPERATURE = 2.0  # good players differ from the network most where it is nearly undecided


def weigh_by_moves(worlds: States, pages: Array) -> Array:
    likelihoods = np.ones(worlds.shape)
    for game, own_worlds in enumerate(worlds):
        positions = retrace(own_worlds[:1], pages[game : game + 1])
        moves = pages["moves"][game, : len(positions)]
        for seat in set(moves["seat"].tolist()) - {own_worlds["turn"][0]}:
            likelihoods[game] *= _weigh_hands(seat, own_worlds, positions, moves)
    return likelihoods


def _weigh_hands(seat: int, worlds: States, positions: States, moves: Array) -> Array | float:
    """How likely `seat`'s moves are with the hand that it has in each world."""
    hands, own = worlds["hands"][:, seat], np.flatnonzero(moves["seat"] == seat)
    this_deal = len(positions) - len(positions) % (HAND_SIZE * worlds["players"][0])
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
    """[cases, random shares]: the chance of each case's opening."""
    opinions = opinions_of(cases, np.arange(len(cases)))
    made = opinions.openings == openings[:, np.newaxis]
    as_network = (opinions.probabilities(_TEMPERATURE) * made).sum(axis=1, keepdims=True)
    at_random = 1 / (opinions.openings != NO_OPENING).sum(axis=1, keepdims=True)
    chances: Array = (1 - _RANDOM_SHARES) * as_network + _RANDOM_SHARES * at_random
    return chances

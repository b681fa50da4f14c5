"""Reading hidden hands from the moves that their holders made.

A player is taken to be one of a few kinds, such as one who moves as the network would, looser and
greedier likenesses of it, and one who moves at random. The kind is inferred too, from the round's
earlier deals, whose hands have all been played out. So no legal hand is ever ruled out, and a
player who is like none of them soon stops being read at all.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from casino_agents.players.champion.guide import Guide
from casino_agents.players.contracts import Games
from casino_agents.players.search.playouts import games_in
from casino_env.lowlevel import (
    BIG_CASINO,
    DECK_SIZE,
    FIRST_BUILD,
    FIRST_CAPTURE,
    FIRST_PICK,
    LITTLE_CASINO,
    NO_OPENING,
    Array,
    States,
    pick_records,
    positions_of_round,
    tally,
)


class HandReader(ABC):
    """A search's weighting: Bayes' rule over the hands and the kinds of the other players."""

    prior: Array
    """For each kind."""

    @abstractmethod
    def chances(self, cases: Games, made: Array) -> Array:
        """[cases, kinds]: the chance of each case's move, which is an entry of the journal."""

    def likeness(self, hands: Array) -> Array:
        """Equal for hands that need only one question between them."""
        return hands

    def seats_to_read(self, world: States) -> set[int]:
        return set(range(world["players"])) - {int(world["turn"])}

    def __call__(self, worlds: States, pages: Array) -> Array:
        likelihoods = np.ones(worlds.shape)
        for game, own_worlds in enumerate(worlds):
            page = pages[game : game + 1]
            positions = positions_of_round(own_worlds[:1], page)
            for seat in sorted(self.seats_to_read(own_worlds[0])):
                likelihoods[game] *= self._weigh_hands(seat, own_worlds, positions, page)
        return likelihoods

    def _weigh_hands(
        self, seat: int, worlds: States, positions: States, page: Array
    ) -> Array | float:
        """How likely `seat`'s moves are with the hand that it has in each world."""
        moves = page["moves"][0, : len(positions)]
        hands, own = worlds["hands"][:, seat], np.flatnonzero(moves["seat"] == seat)
        deal = worlds["rules"]["hand_size"][0] * worlds["players"][0]
        this_deal = len(positions) - len(positions) % deal
        earlier, recent = own[own < this_deal], own[own >= this_deal]
        if len(self.prior) == 1:  # earlier deals only tell the kinds apart
            earlier = earlier[:0]
        if not len(recent) or not hands[0]:
            return 1.0
        _, examples, alike = np.unique(self.likeness(hands), return_index=True, return_inverse=True)
        asked = np.concatenate([earlier, np.tile(recent, len(examples))])
        states, pages = pick_records(positions, asked), pick_records(page, np.zeros_like(asked))
        # The positions were retraced with the first world's hand, in place of which go the others.
        states["hands"][len(earlier) :, seat] ^= hands[0] ^ hands[examples].repeat(len(recent))
        pages["move_count"] = asked
        chances = self.chances(games_in(states, pages), moves[asked])
        belief = self.prior * chances[: len(earlier)].prod(axis=0)
        by_hand = chances[len(earlier) :].reshape(len(examples), len(recent), -1).prod(axis=1)
        likelihoods: Array = (by_hand @ belief / belief.sum())[alike]
        return likelihoods


class Kind(NamedTuple):
    """A way of playing like the network."""

    temperature: float
    """In points."""
    random_share: float
    prior: float
    capture_bonus: float = 0
    """In points. Most players hold a capture or a build back less often than the network does."""
    build_bonus: float = 0

    def bonuses(self) -> Array:
        """For each opening."""
        bonuses = np.zeros(FIRST_PICK, np.float32)
        bonuses[FIRST_CAPTURE:FIRST_BUILD] = self.capture_bonus
        bonuses[FIRST_BUILD:] = self.build_bonus
        return bonuses


class NetworkReader(HandReader):
    def __init__(self, guide: Guide, kinds: Sequence[Kind]) -> None:
        self._guide, self._kinds = guide, kinds
        self.prior = np.array([kind.prior for kind in kinds])
        self._bonuses = [kind.bonuses() for kind in kinds]

    def likeness(self, hands: Array) -> Array:
        """Equal for hands of the same ranks and points."""
        casinos = (hands & BIG_CASINO != 0) + 2 * (hands & LITTLE_CASINO != 0)
        likeness: Array = tally(hands) | casinos << DECK_SIZE  # type: ignore[arg-type]
        return likeness

    def chances(self, cases: Games, made: Array) -> Array:
        predictor, calibration = self._guide.for_game(cases.states)
        policy = predictor.policy(cases, np.arange(len(made), dtype=np.int64))
        is_made = policy.openings == made["opening"][:, np.newaxis]
        at_random = 1 / (policy.openings != NO_OPENING).sum(axis=1)
        scale, chances = calibration.points_per_logit, []
        for kind, bonuses in zip(self._kinds, self._bonuses, strict=True):
            its_own = policy._replace(logits=policy.logits + bonuses[policy.openings] / scale)
            by_choice = (its_own.probabilities(kind.temperature / scale) * is_made).sum(axis=1)
            chances.append((1 - kind.random_share) * by_choice + kind.random_share * at_random)
        return np.stack(chances, axis=1)

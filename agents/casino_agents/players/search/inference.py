"""Inferring the other players' hands from the moves that they have made."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from casino_agents.players.base import Games
from casino_agents.players.search.guide import Guide
from casino_agents.players.search.playouts import games_in
from casino_env.arrays import Float64Array, IntArray, RecordArray
from casino_env.game.retrace import positions_of_round
from casino_env.rules.actions import FIRST_BUILD, FIRST_CAPTURE, NO_OPENING
from casino_env.rules.cards import BIG_CASINO, DECK_SIZE, LITTLE_CASINO
from casino_env.rules.groups import tally
from casino_env.rules.state import State, States, pick_records


class HandReader(ABC):
    """A search's weighting: Bayes' rule over the hands and the types of the other players.

    Each player is taken to be of one of a few types. The type is inferred from the round's earlier
    deals, whose hands have all been played out, and the hand from the moves of this deal.
    """

    prior: Float64Array
    """[types]: the prior probability of each type of player."""

    @abstractmethod
    def probabilities(self, positions: Games, made: RecordArray) -> Float64Array:
        """Return [positions, types]: how likely each type is to make each move of `made`.

        `made` has an entry of the journal for each position.
        """

    def hand_keys(self, hands: IntArray) -> IntArray:
        """Return keys that are equal for hands which need only one query between them."""
        return hands

    def seats_to_read(self, state: State) -> set[int]:
        """Return the seats whose hands are inferred: by default, all but the mover's."""
        return set(range(state["players"])) - {int(state["turn"])}

    def __call__(self, determinizations: States, histories: RecordArray) -> Float64Array:
        likelihoods = np.ones(determinizations.shape)
        for game, states in enumerate(determinizations):
            history = histories[game : game + 1]
            positions = positions_of_round(states[:1], history)
            for seat in sorted(self.seats_to_read(states[0])):
                likelihoods[game] *= self._hand_likelihoods(seat, states, positions, history)
        return likelihoods

    def _hand_likelihoods(
        self, seat: int, determinizations: States, positions: States, history: RecordArray
    ) -> Float64Array | float:
        """Return how likely `seat`'s moves are with its hand in each determinization of one game.

        `positions` has the first determinization as it stood before each move of `history`.
        """
        moves = history["moves"][0, : len(positions)]
        hands = determinizations["hands"][:, seat]
        deal_length = determinizations["rules"]["hand_size"][0] * determinizations["players"][0]
        deal_start = len(positions) - len(positions) % deal_length
        turns = np.flatnonzero(moves["seat"] == seat)
        earlier, recent = turns[turns < deal_start], turns[turns >= deal_start]
        if len(self.prior) == 1:  # earlier deals only tell the types apart
            earlier = earlier[:0]
        if not len(recent) or not hands[0]:
            return 1.0

        # Ask about each earlier move once, and about each recent move once for each distinct hand.
        _, firsts, groups = np.unique(self.hand_keys(hands), return_index=True, return_inverse=True)
        asked = np.concatenate([earlier, np.tile(recent, len(firsts))])
        states = pick_records(positions, asked)
        # Swap the first determinization's cards for those of each other hand.
        states["hands"][len(earlier) :, seat] ^= hands[0] ^ hands[firsts].repeat(len(recent))
        histories = pick_records(history, np.zeros_like(asked))
        histories["move_count"] = asked
        probabilities = self.probabilities(games_in(states, histories), moves[asked])

        posterior = self.prior * probabilities[: len(earlier)].prod(axis=0)
        by_hand = probabilities[len(earlier) :].reshape(len(firsts), len(recent), -1).prod(axis=1)
        likelihoods: Float64Array = (by_hand @ posterior / posterior.sum())[groups]
        return likelihoods


class PlayerType(NamedTuple):
    """A model of a player: a network's policy, made looser, greedier or partly random."""

    temperature: float
    """In points."""
    random_share: float
    """The probability of a uniformly random opening."""
    prior: float
    capture_bonus: float = 0
    """In points. Most players hold a capture or a build back less often than the network does."""
    build_bonus: float = 0
    clone_weight: float = 0
    """So many times the logits of the reader's `clone` are added, in points."""


class NetworkReader(HandReader):
    """A `HandReader` whose types of player are variants of a network.

    If one type moves at random, no legal hand is ever ruled out, and the moves of a player who is
    like no other type soon stop counting as evidence.

    Args:
        guide: The search's own network.
        types: The types of player.
        clone: A network that has learned some player's moves, if a type needs one.
    """

    def __init__(
        self, guide: Guide, types: Sequence[PlayerType], clone: Guide | None = None
    ) -> None:
        self._guide, self._types, self._clone = guide, types, clone
        self.prior = np.array([player.prior for player in types])

    def hand_keys(self, hands: IntArray) -> IntArray:
        """Return keys that are equal for hands of the same ranks and the same points."""
        casinos = (hands & BIG_CASINO != 0) + 2 * (hands & LITTLE_CASINO != 0)
        keys: IntArray = tally(hands) | casinos << DECK_SIZE  # type: ignore[arg-type]
        return keys

    def probabilities(self, positions: Games, made: RecordArray) -> Float64Array:
        predictor, calibration = self._guide.for_game(positions.states)
        if self._clone:
            clone, _ = self._clone.for_game(positions.states)
            own, cloned = predictor.policies_with(clone, positions)
        else:
            own = cloned = predictor.policy(positions)
        openings = own.openings
        is_made = openings == made["opening"][:, np.newaxis]
        is_build = openings >= FIRST_BUILD
        is_capture = (openings >= FIRST_CAPTURE) & ~is_build
        at_random = 1 / (openings != NO_OPENING).sum(axis=1)
        scale, by_type = calibration.points_per_logit, []
        for player in self._types:
            bonuses = player.capture_bonus * is_capture + player.build_bonus * is_build
            if player.clone_weight:
                bonuses = bonuses + player.clone_weight * cloned.logits
            biased = own._replace(logits=own.logits + bonuses.astype(np.float32) / scale)
            by_choice = (biased.probabilities(player.temperature / scale) * is_made).sum(axis=1)
            by_type.append((1 - player.random_share) * by_choice + player.random_share * at_random)
        return np.stack(by_type, axis=1)

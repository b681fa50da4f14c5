"""The parts of a belief network, which says how likely the other seat is to hold each card.

A module gives a logit for each card, and `log_odds` adds it to counting's log-odds. So a module
that gives zeros counts cards, and it has only to learn what the other seat's moves add to that.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from casino_agents.networks.base import output_layer
from casino_agents.networks.belief_features import (
    ALTERNATIVE_SIZE,
    HOLDING_SIZE,
    MOVE_SIZE,
    MOVES,
    BeliefFeatures,
    belief_features,
)
from casino_agents.networks.inputs import INPUT_NAMES, ViewInputs
from casino_env.arrays import AnyArray
from casino_env.rules.cards import DECK_SIZE, RANKS

BELIEF_INPUT_NAMES = (*INPUT_NAMES, *BeliefFeatures._fields, "made_moves")
"""The properties of `BeliefInputs` that a user's belief network may name in its `reads`."""

_CERTAIN = 40.0  # the log-odds of a card that counting leaves in no doubt
_NEWTON_STEPS, _LONGEST_STEP = 4, 2.0
_MESSAGE = 8  # numbers that pass between a rank and the trunk
_PAD_MOVES_TO = 64  # oneDNN builds and keeps a bfloat16 kernel for each shape


class BeliefInputs(ViewInputs):
    """The inputs of a belief network, which have the belief features besides all the usual ones."""

    @property
    def holdings(self) -> Tensor:
        """The features of each rank in the present position, as float [games, 13, features]."""
        return self._belief_features.holdings

    @property
    def moves(self) -> Tensor:
        """The other seat's moves in this deal, the latest first, as float [games, 3, features]."""
        return self._belief_features.moves

    @property
    def alternatives(self) -> Tensor:
        """What each rank could have done at those moves, as float [games, 3, 13, features]."""
        return self._belief_features.alternatives

    @property
    def counting(self) -> Tensor:
        """Counting's probability that the other seat holds each card, as float [games, 52]."""
        return self._belief_features.counting

    @cached_property
    def made_moves(self) -> Tensor:
        """The indices in `moves.flatten(0, 1)` of the moves that were made, as int [made]."""
        return self._tensor(np.flatnonzero(self._arrays.moves[:, :, 0]))

    @cached_property
    def _arrays(self) -> BeliefFeatures[AnyArray]:
        return belief_features(self._views, self._sees_score)

    @cached_property
    def _belief_features(self) -> BeliefFeatures[Tensor]:
        return BeliefFeatures(*map(self._tensor, self._arrays))


def log_odds(logits: Tensor, inputs: BeliefInputs) -> Tensor:
    """Combine a module's logits with counting, into each card's log-odds. Both are [games, 52].

    The logits count only for cards that counting leaves in doubt, and only once the other seat has
    moved in this deal. Each game's are shifted so that its probabilities add up to the hand size.
    """
    counting, has_moved = inputs.counting, inputs.moves[:, 0, :1] > 0
    in_doubt = (counting > 0) & (counting < 1)
    # Torch's `logit` and `log` are slow at 0 and 1.
    doubtful = torch.where(in_doubt, counting, 0.5)
    odds = torch.where(in_doubt, (doubtful / (1 - doubtful)).log(), _CERTAIN * (2 * counting - 1))
    size = (counting * in_doubt).sum(1, keepdim=True)
    logits = torch.where(in_doubt & has_moved, logits, 0)
    with torch.no_grad():
        # Newton's method starts from the shift that would be right if all probabilities were small.
        shift = size.log() - torch.where(in_doubt, odds + logits, -_CERTAIN).logsumexp(
            1, keepdim=True
        )
        shift = torch.where(size > 0, shift, 0)
    for step in range(_NEWTON_STEPS):
        # At the solution, the gradient of the last step is that of the solution itself.
        with torch.set_grad_enabled(torch.is_grad_enabled() and step == _NEWTON_STEPS - 1):
            held = (odds + logits + shift).sigmoid() * in_doubt
            slope = (held * (1 - held)).sum(1, keepdim=True).detach() + 1e-6
            missing = size - held.sum(1, keepdim=True)
            shift = shift + (missing / slope).clamp(-_LONGEST_STEP, _LONGEST_STEP)
    return odds + (logits + shift) * in_doubt


class BeliefModule(nn.Module):
    """The module of the network `belief`, in which the ranks and the moves share their weights.

    Each move gives each rank a token of evidence. A rank's evidence is summed over the moves, as
    log-likelihoods are, and then `depth` layers let the ranks bear on one another.
    """

    reads = ("holdings", "moves", "alternatives", "made_moves")

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        size = -(-width // 2)
        self.move = nn.Sequential(
            nn.Linear(MOVE_SIZE + 2 * ALTERNATIVE_SIZE, size), nn.ReLU(), nn.Linear(size, size)
        )
        self.alternative = nn.Linear(ALTERNATIVE_SIZE + HOLDING_SIZE, size)
        self.embedding = nn.Parameter(0.1 * torch.randn(RANKS * size))
        self.evidence = nn.Linear(size, size)
        self.holding = nn.Linear(HOLDING_SIZE, size)
        self.layers = nn.ModuleList(_RankLayer(size, width) for _ in range(depth))
        self.logits = output_layer(size, DECK_SIZE // RANKS, gain=0)

    def forward(
        self, holdings: Tensor, moves: Tensor, alternatives: Tensor, made_moves: Tensor
    ) -> Tensor:
        """Map the belief features to logits, [games, 52]."""
        made = pad(made_moves, (0, -len(made_moves) % _PAD_MOVES_TO))
        games = made // MOVES
        moves = moves.flatten(0, 1).index_select(0, made)
        alternatives = alternatives.flatten(0, 1).index_select(0, made)
        # An alternative's first two features mark the played card and the known ones.
        of_own_cards = torch.bmm(alternatives[:, :, :2].transpose(1, 2), alternatives).flatten(1)
        context = self.move(torch.cat([moves, of_own_cards], 1))
        evidence = self.alternative(torch.cat([alternatives, holdings.index_select(0, games)], 2))
        evidence += context[:, None] + self.embedding.view(RANKS, -1).to(context.dtype)
        evidence = evidence.relu_().flatten(1)[: len(made_moves)]
        summed = evidence.new_zeros(len(holdings), evidence.shape[1])
        summed.index_add_(0, games[: len(made_moves)], evidence)
        tokens = self.evidence(summed.unflatten(1, (RANKS, -1))) + self.holding(holdings)
        # A holding's first two features count the cards that the other seat holds and has played.
        weights = holdings[:, :, :2].transpose(1, 2).to(tokens.dtype) / 2
        for layer in self.layers:
            tokens = layer(tokens, weights)
        logits: Tensor = self.logits(tokens).flatten(1)
        return logits


class _RankLayer(nn.Module):
    """A residual layer on each rank's token, which also hears from a trunk that reads them all."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.to_trunk, self.from_trunk = nn.Linear(size, _MESSAGE), nn.Linear(_MESSAGE, size)
        self.trunk = nn.Linear(RANKS * _MESSAGE + 2 * size, width)
        self.for_each, self.for_all = nn.Linear(width, RANKS * _MESSAGE), nn.Linear(width, size)
        self.hidden, self.residual = nn.Linear(size, size), nn.Linear(size, size)

    def forward(self, tokens: Tensor, weights: Tensor) -> Tensor:
        """Update `tokens`, [games, 13, size]. The trunk gets their sums under two `weights` too."""
        sums = torch.bmm(weights, tokens).flatten(1)
        trunk = self.trunk(torch.cat([self.to_trunk(tokens).flatten(1), sums], 1)).relu_()
        heard = self.from_trunk(self.for_each(trunk).unflatten(1, (RANKS, -1)))
        hidden = (self.hidden(tokens) + self.for_all(trunk)[:, None] + heard).relu_()
        updated: Tensor = tokens + self.residual(hidden)
        return updated

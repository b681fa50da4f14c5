"""The parts of a belief network, which says how likely the other seat is to hold each card.

A module gives a logit for each card, and `log_odds` adds it to counting's log-odds. So a module
that gives zeros counts cards, and it has only to learn what the other seat's moves add to that.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from casino_agents.common.threads import pieces, start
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
_NEWTON_STEPS, _LONGEST_STEP = 6, 2.0
_MESSAGE = 8  # numbers that pass between a rank and the trunk
_VIEWS_FOR_A_THREAD = 64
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
        views = self._views
        jobs = [
            start(belief_features, views._replace(rows=views.rows[rows]), self._sees_score)
            for rows in pieces(len(self), _VIEWS_FOR_A_THREAD)
        ]
        first, *others = parts = [job.result() for job in jobs]
        return BeliefFeatures(*map(np.concatenate, zip(*parts, strict=True))) if others else first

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

    From each move, `depth` layers make a token of evidence for each rank. A rank's evidence is
    summed over the moves, as log-likelihoods are. A trunk of `width` units then reads all the ranks
    and sends a message back to each, since the cards of a hand bear on one another.
    """

    reads = ("holdings", "moves", "alternatives", "made_moves")

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        size = -(-width // 2)
        self.move = _perceptron(MOVE_SIZE + 2 * ALTERNATIVE_SIZE, size, size)
        self.alternative = nn.Linear(ALTERNATIVE_SIZE + HOLDING_SIZE, size)
        self.embedding = nn.Parameter(0.1 * torch.randn(RANKS * size))
        self.deeper = nn.ModuleList(nn.Linear(size, size) for _ in range(depth - 1))
        self.token = nn.Linear(size + HOLDING_SIZE, size)
        self.to_trunk, self.from_trunk = nn.Linear(size, _MESSAGE), nn.Linear(_MESSAGE, size)
        self.trunk = _perceptron(RANKS * _MESSAGE + 2 * size, width, RANKS * _MESSAGE + size)
        self.hidden = nn.Linear(size, size)
        self.logits = output_layer(2 * size, DECK_SIZE // RANKS, gain=0)

    def forward(
        self, holdings: Tensor, moves: Tensor, alternatives: Tensor, made_moves: Tensor
    ) -> Tensor:
        """Map the belief features to logits, [games, 52]."""
        evidence = self._evidence(holdings, moves, alternatives, made_moves)
        holdings = holdings.to(evidence.dtype)
        tokens = self.token(torch.cat([evidence, holdings], 2))
        # A holding's first two features count the cards that the other seat holds and has played.
        sums = torch.bmm(holdings[:, :, :2].transpose(1, 2), tokens).flatten(1) / 2
        trunk = self.trunk(torch.cat([self.to_trunk(tokens).flatten(1), sums], 1))
        for_each, for_all = trunk.tensor_split([RANKS * _MESSAGE], 1)
        heard = self.from_trunk(for_each.unflatten(1, (RANKS, -1))) + for_all[:, None]
        hidden = (self.hidden(tokens) + heard).relu_()
        logits: Tensor = self.logits(torch.cat([tokens, hidden], 2)).flatten(1)
        return logits

    def _evidence(
        self, holdings: Tensor, moves: Tensor, alternatives: Tensor, made_moves: Tensor
    ) -> Tensor:
        """Return each rank's evidence, [games, 13, size], computed only for the moves made."""
        made = pad(made_moves, (0, -len(made_moves) % _PAD_MOVES_TO))
        games = made // MOVES
        moves = _compressed(moves.flatten(0, 1).index_select(0, made))
        alternatives = _compressed(alternatives.flatten(0, 1).index_select(0, made))
        # An alternative's first two features mark the played card and the known ones.
        of_own_cards = torch.bmm(alternatives[:, :, :2].transpose(1, 2), alternatives).flatten(1)
        context = self.move(torch.cat([moves, of_own_cards], 1))
        by_rank = alternatives.to(context.dtype), holdings.to(context.dtype).index_select(0, games)
        evidence = self.alternative(torch.cat(by_rank, 2))
        evidence = (
            evidence + context[:, None] + self.embedding.view(RANKS, -1).to(context.dtype)
        ).relu_()
        for layer in self.deeper:
            evidence = layer(evidence).relu_()
        unpadded = evidence.flatten(1)[: len(made_moves)]
        summed: Tensor = unpadded.new_zeros(len(holdings), unpadded.shape[1])
        summed.index_add_(0, games[: len(made_moves)], unpadded)
        return summed.view(len(holdings), RANKS, evidence.shape[2])


def _perceptron(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(inplace=True), nn.Linear(width, outputs))


def _compressed(features: Tensor) -> Tensor:
    """Return about the signed square roots, since a choice often turns on a small difference."""
    return features * features.abs().add_(0.02).div_(4).rsqrt_()

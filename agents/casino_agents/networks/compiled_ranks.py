"""The forward and backward passes of a `RankNetwork`, in compiled code for one CPU thread.

About 70% of what its layers read is zero, which the products here skip. They also spare torch's
work on many small tensors. `RankNetwork._in_torch` is the definition, and the names here are its.
"""

from collections.abc import Mapping
from typing import Any, Generic, NamedTuple

import numpy as np

from casino_agents.networks.rank_features import REPLY_SIZE, Numbers
from casino_env._jit import entry, scratch
from casino_env._jit.sparse import add_product, add_scaled, add_transposed_product
from casino_env.arrays import AnyArray, Float32Array, IntArray
from casino_env.rules.cards import RANKS

TOKEN_SIZE = 32
HEADS = 4

POOLED_SIZE = 2 * TOKEN_SIZE  # the last columns of the trunk's input
ATTENDED_SIZE = TOKEN_SIZE + HEADS * REPLY_SIZE  # the last columns of the scorer's input
_SUMS_WORDS = HEADS * REPLY_SIZE // 2  # two floats to a word
_HALF, _QUARTER = np.float32(1 / 2), np.float32(1 / 4)

Arrays = dict[str, Float32Array]


class RankInputs(NamedTuple, Generic[Numbers]):
    """All that a `RankNetwork` reads, as arrays or tensors."""

    positions: list[Numbers]
    """Each [games, any]: the first columns of the trunk's input."""
    actions: list[Numbers]
    """Each [legal, any]: the first columns of the scorer's input."""
    ranks: Numbers
    """[games, 13, RANK_SIZE]"""
    replies: Numbers
    """[legal, 13, REPLY_SIZE]"""
    games: Numbers
    """[legal]"""
    card_ranks: Numbers
    """[legal]"""

    def tensors(self) -> list[Any]:
        """Return all the tensors in one list."""
        return [*self.positions, *self.actions, *self[2:]]

    def as_arrays(self: "RankInputs[Any]") -> "RankInputs[AnyArray]":
        """Return these tensors of the CPU as arrays, which share their memory."""
        positions, actions = ([one.numpy() for one in parts] for parts in self[:2])
        return RankInputs(positions, actions, *(one.contiguous().numpy() for one in self[2:]))


class CompiledRanks:
    """The passes of a `RankNetwork`, for as long as its weights stay as they are.

    Args:
        weights: The network's parameters, by name.
    """

    def __init__(self, weights: Mapping[str, Float32Array]) -> None:
        self._weights = weights
        layers = [name.removesuffix(".weight") for name in weights if name.endswith(".weight")]
        self._transposed = {name: weights[f"{name}.weight"].T.copy() for name in layers}
        self._trunk = [name for name in layers if name.startswith("trunk.")]
        self._scorer = [name for name in layers if name.startswith("scorer.")]

    def forward(self, read: RankInputs[AnyArray]) -> tuple[Float32Array, Float32Array, Arrays]:
        """Return the logits [legal], the values [games], and each layer's input for `backward`."""
        seen: Arrays = {}

        def layer(name: str, rows: Float32Array, relu: bool, plus: Any = None) -> Float32Array:
            """Apply a layer. `plus` is a new array of the output's shape, which is added first."""
            seen[name], bias = rows, self._weights[f"{name}.bias"][np.newaxis]
            out = bias.repeat(len(rows), 0) if plus is None else np.add(plus, bias, plus)
            add_product(rows, self._transposed[name], out, relu)
            return out

        count, games = len(read.ranks), read.games
        embeddings = self._weights["embedding"][np.newaxis].repeat(count, 0)
        by_rank = read.ranks.reshape(count * RANKS, read.ranks.shape[2])
        tokens = layer("token", by_rank, True, embeddings.reshape(-1, TOKEN_SIZE))
        position = _joined(read.positions, POOLED_SIZE)
        _pool(read.ranks, tokens, position)
        for name in self._trunk:
            position = layer(name, position, True)
        values = layer("value", position, False)

        weights = layer("trunk_weights", position, False).reshape(-1, HEADS)
        weights = layer("token_weights", tokens, False, weights)
        action = _joined(read.actions, ATTENDED_SIZE)
        _attend(tokens, weights, read.replies, games, read.card_ranks, action)
        action = layer("action", action, True, layer("context", position, False).take(games, 0))
        for name in self._scorer:
            action = layer(name, action, True)
        return layer("logit", action, False)[:, 0], values[:, 0], seen

    def backward(
        self, read: RankInputs[AnyArray], seen: Arrays, logits: Float32Array, values: Float32Array
    ) -> Arrays:
        """Return each parameter's gradient, given those of the `logits` and of the `values`.

        Each variable below holds the gradient of the one that has its name in `forward`.
        """
        gradients: Arrays = {name: np.zeros_like(one) for name, one in self._weights.items()}

        def layer(name: str, out: Float32Array, columns: int = 0, plus: Any = None) -> Float32Array:
            """Return the gradient of a layer's input, or of its last `columns`, added to `plus`."""
            add_transposed_product(out, seen[name], gradients[f"{name}.weight"])
            _add_rows(out, gradients[f"{name}.bias"])
            weight = np.ascontiguousarray(self._weights[f"{name}.weight"][:, -columns:])
            rows = np.zeros((len(out), weight.shape[1]), np.float32) if plus is None else plus
            add_product(out, weight, rows, False)
            return rows

        action = logits[:, np.newaxis]
        for name in ["logit", *reversed(self._scorer)]:
            action = _through_relu(layer(name, action), seen[name])
        context = np.zeros((len(values), action.shape[1]), np.float32)
        _sum_by_game(action, read.games, context)
        tokens = np.zeros_like(seen["token_weights"])
        weights = np.zeros((len(tokens), HEADS), np.float32)
        attended = layer("action", action, ATTENDED_SIZE)
        _attend_backward(tokens, weights, read.replies, read.games, read.card_ranks, attended)
        layer("token_weights", weights, plus=tokens)

        position = layer("value", values[:, np.newaxis])
        layer("context", context, plus=position)
        layer("trunk_weights", weights.reshape(-1, RANKS * HEADS), plus=position)
        _through_relu(position, seen["value"])
        for name in reversed(self._trunk[1:]):
            position = _through_relu(layer(name, position), seen[name])
        _pool_backward(read.ranks, tokens, layer(self._trunk[0], position, POOLED_SIZE))

        _through_relu(tokens, seen["token_weights"])
        add_transposed_product(tokens, seen["token"], gradients["token.weight"])
        _add_rows(tokens.reshape(-1, RANKS * TOKEN_SIZE), gradients["embedding"])
        _add_rows(gradients["embedding"].reshape(RANKS, -1), gradients["token.bias"])
        return gradients


def _joined(parts: list[Float32Array], spare: int) -> Float32Array:
    """Join matrices side by side, followed by `spare` columns that are yet to be written."""
    width = sum(part.shape[1] for part in parts)
    joined = np.empty((len(parts[0]), width + spare), np.float32)
    np.concatenate(parts, axis=1, out=joined[:, :width])
    return joined


def _through_relu(gradient: Float32Array, output: Float32Array) -> Float32Array:
    """Turn the gradient of a ReLU's `output` into that of its input, in place."""
    _keep_where_positive(gradient.ravel(), output.ravel())
    return gradient


@entry
def _keep_where_positive(numbers: Float32Array, others: Float32Array) -> None:
    for index in range(len(numbers)):
        numbers[index] = numbers[index] if others[index] > 0 else np.float32(0)


@entry
def _add_rows(rows: Float32Array, total: Float32Array) -> None:
    for row in range(len(rows)):
        for column in range(len(total)):
            total[column] += rows[row, column]


@entry
def _sum_by_game(rows: Float32Array, games: IntArray, totals: Float32Array) -> None:
    for row in range(len(rows)):
        total = totals[games[row]]
        for column in range(len(total)):
            total[column] += rows[row, column]


# In these, `tokens` is [games * 13, TOKEN_SIZE], and `weights` is [games * 13, HEADS].


@entry
def _pool(ranks: Float32Array, tokens: Float32Array, positions: Float32Array) -> None:
    """Write the sum of all tokens, and that of the hand's, into each position's last columns."""
    for game in range(len(ranks)):
        pooled = positions[game, -POOLED_SIZE:]
        pooled[:] = 0
        of_all, in_hand = pooled[:TOKEN_SIZE], pooled[TOKEN_SIZE:]
        for rank in range(RANKS):
            token, held = tokens[game * RANKS + rank], _HALF * ranks[game, rank, 0]
            for column in range(len(token)):
                of_all[column] += _QUARTER * token[column]
                in_hand[column] += held * token[column]


@entry
def _pool_backward(ranks: Float32Array, tokens: Float32Array, pooled: Float32Array) -> None:
    """Add to the gradient of the tokens what follows from that of `_pool`'s columns."""
    for game in range(len(ranks)):
        of_all, in_hand = pooled[game, :TOKEN_SIZE], pooled[game, TOKEN_SIZE:]
        for rank in range(RANKS):
            token, held = tokens[game * RANKS + rank], _HALF * ranks[game, rank, 0]
            for column in range(len(token)):
                token[column] += _QUARTER * of_all[column] + held * in_hand[column]


@entry
def _attend(
    tokens: Float32Array,
    weights: Float32Array,
    replies: Float32Array,
    games: IntArray,
    card_ranks: IntArray,
    actions: Float32Array,
) -> None:
    """Write the played card's token, and the attended replies, into each action's last columns."""
    sums = scratch(_SUMS_WORDS).view(np.float32)  # [REPLY_SIZE, HEADS]
    for row in range(len(games)):
        first, out = games[row] * RANKS, actions[row, -ATTENDED_SIZE:]
        token = tokens[first + card_ranks[row]]
        for column in range(len(token)):
            out[column] = token[column]
        sums[:] = 0
        for rank in range(RANKS):
            own, reply = weights[first + rank], replies[row, rank]
            for feature in range(REPLY_SIZE):
                add_scaled(sums, feature * HEADS, own, 0, reply[feature], HEADS)
        for head in range(HEADS):
            for feature in range(REPLY_SIZE):
                out[TOKEN_SIZE + head * REPLY_SIZE + feature] = _HALF * sums[feature * HEADS + head]


@entry
def _attend_backward(
    tokens: Float32Array,
    weights: Float32Array,
    replies: Float32Array,
    games: IntArray,
    card_ranks: IntArray,
    attended: Float32Array,
) -> None:
    """Add to the gradients of the tokens and weights what follows from that of `_attend`'s."""
    sums = scratch(_SUMS_WORDS).view(np.float32)  # [REPLY_SIZE, HEADS]
    for row in range(len(games)):
        first, out = games[row] * RANKS, attended[row]
        token = tokens[first + card_ranks[row]]
        for column in range(len(token)):
            token[column] += out[column]
        for head in range(HEADS):
            for feature in range(REPLY_SIZE):
                sums[feature * HEADS + head] = _HALF * out[TOKEN_SIZE + head * REPLY_SIZE + feature]
        for rank in range(RANKS):
            own, reply = weights[first + rank], replies[row, rank]
            for feature in range(REPLY_SIZE):
                add_scaled(own, 0, sums, feature * HEADS, reply[feature], HEADS)

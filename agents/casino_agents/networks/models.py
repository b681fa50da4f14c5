"""The built-in networks, the wrapper around a user's own module, and how each is built.

`build_network` makes any of them from a `NetworkSpec`, with first weights that a seed decides.
"""

import inspect
import json
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.parameter import is_lazy

from casino_agents.common.names import check_options
from casino_agents.common.user_code import load_object, users_class, users_code
from casino_agents.networks.base import (
    Network,
    NetworkOutput,
    NetworkSpec,
    autocast,
    linear,
    mlp,
    orthogonal,
    output_layer,
)
from casino_agents.networks.belief import BELIEF_INPUT_NAMES, BeliefInputs, BeliefModule, log_odds
from casino_agents.networks.features import ACTION_SIZE, MATCH_SIZE, POSITION_SIZE
from casino_agents.networks.inputs import COUNTING_INPUTS, INPUT_NAMES, Inputs, as_array, upload
from casino_agents.networks.legal import asks_for_history, needs_third_argument
from casino_agents.networks.rank_features import LOOKAHEAD_SIZE, RANK_SIZE, REPLY_SIZE, STAKES_SIZE
from casino_agents.networks.recurrent import HOW_TO_DECLARE, Level, StateLayout, shapes_of
from casino_env import BatchEnv, CasinoError
from casino_env.arrays import Float64Array
from casino_env.encoding.observation import OBSERVATION_SIZE, pack_histories
from casino_env.encoding.packed import PackedViews, pack_face_down_views, pack_views
from casino_env.errors import require_choice, unknown
from casino_env.rules.actions import ACTION_COUNT
from casino_env.rules.cards import DECK_SIZE, RANKS

OWN_KINDS = ("scoring", "ranks", "plain", "gru", "belief")
"""The names of the built-in networks."""
COMPILED_MODULE = "_orig_mod"
"""The attribute in which the wrapper that `torch.compile` returns keeps the module."""

_TOKEN_SIZE = 32
_HEADS = 4
_PAD_ROWS_TO = 32


class ScoringNetwork(Network):
    """The default network, which scores each legal action from its features.

    A trunk reads the position once. A small scorer then gives each action a logit, from that
    action's features and the trunk's output.
    """

    value_reads_actions = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        width, scorer_width = spec.width, spec.scorer_width
        self.trunk = mlp(POSITION_SIZE, width, spec.depth)
        self.context = linear(width, scorer_width, gain=0.5)
        self.action = orthogonal(_ActionLayer(ACTION_SIZE, scorer_width), gain=1)
        self.scorer = mlp(scorer_width, scorer_width, spec.scorer_depth - 1)
        self.logit = output_layer(scorer_width, 1, gain=0.01)
        self.value = output_layer(width, 1, gain=1)
        with torch.no_grad():
            # So that weights trained on rounds can go on to matches with their play unchanged.
            self.get_parameter("trunk.0.weight")[:, -MATCH_SIZE:] = 0

    def _compute(self, inputs: Inputs, state: Tensor | None) -> NetworkOutput:
        if self.mixed_precision and self.logit.weight.is_cpu:
            positions, actions = inputs.in_bfloat16()  # with rows of padding among the actions
            games = pad(inputs.games, (0, len(actions) - len(inputs.games)))
        else:
            positions, actions, games = inputs.positions, inputs.actions, inputs.games
        position = self.trunk(positions)
        action = self.scorer(self.action(actions, self.context(position), games).relu_())
        logits = self.logit(action).squeeze(1)[: len(inputs.games)]
        return NetworkOutput(logits, self.value(position).squeeze(1))


class _ActionLayer(nn.Linear):
    """The scorer's first layer, which adds each game's context to its actions."""

    def forward(self, actions: Tensor, context: Tensor, games: Tensor) -> Tensor:  # type: ignore[override]
        """Compute `linear(actions) + context[games]`, in half the passes over memory."""
        dtype = context.dtype  # autocast leaves alone what is done in place
        summed = (context + self.bias.to(dtype)).index_select(0, games)
        return summed.addmm_(actions.to(dtype), self.weight.T.to(dtype))


class RankNetwork(Network):
    """The network `ranks`, in which the thirteen ranks share weights and actions attend to them.

    One layer turns each rank's features into a token, and a trunk reads the tokens with the
    position. From both come a few attention weights for each rank, such as how likely a rival is
    to hold it. An action is scored by the sums, under those weights, of what each rank could do
    in reply to it.
    """

    value_reads_actions = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        width, scorer_width = spec.width, spec.scorer_width
        self.token = linear(RANK_SIZE, _TOKEN_SIZE, gain=1)
        self.embedding = nn.Parameter(0.1 * torch.randn(RANKS * _TOKEN_SIZE))
        position_size = POSITION_SIZE + STAKES_SIZE + RANKS * RANK_SIZE + 2 * _TOKEN_SIZE
        self.trunk = mlp(position_size, width, spec.depth)
        self.value = output_layer(width, 1, gain=1)
        self.token_weights = linear(_TOKEN_SIZE, _HEADS, gain=0.5)
        self.trunk_weights = linear(width, RANKS * _HEADS, gain=0.1)
        self.context = linear(width, scorer_width, gain=0.5)
        action_size = ACTION_SIZE + LOOKAHEAD_SIZE + _TOKEN_SIZE + _HEADS * REPLY_SIZE
        self.action = linear(action_size, scorer_width, gain=1)
        self.scorer = mlp(scorer_width, scorer_width, spec.scorer_depth - 1)
        self.logit = output_layer(scorer_width, 1, gain=0.01)
        with torch.no_grad():
            # So that weights trained on rounds can go on to matches with their play unchanged.
            self.get_parameter("trunk.0.weight")[:, POSITION_SIZE - MATCH_SIZE : POSITION_SIZE] = 0

    def _compute(self, inputs: Inputs, state: Tensor | None) -> NetworkOutput:
        positions, games = inputs.positions, inputs.games
        ranks, stakes, replies, lookaheads, card_ranks = inputs.rank_features
        tokens = (self.token(ranks) + self.embedding.view(RANKS, -1)).relu_()
        in_hand = _weighted_sums(ranks[:, :, :1], tokens)  # a rank's first feature is `held`
        trunk_inputs = positions, stakes, ranks.flatten(1), tokens.sum(1) / 4, in_hand
        position = self.trunk(torch.cat(trunk_inputs, 1))

        weights = self.token_weights(tokens) + self.trunk_weights(position).view(-1, RANKS, _HEADS)
        attended = _weighted_sums(weights.index_select(0, games), replies)
        card_token = tokens.flatten(0, 1).index_select(0, games * RANKS + card_ranks)
        action = self.action(torch.cat([inputs.actions, lookaheads, card_token, attended], 1))
        action = self.scorer(action.add_(self.context(position).index_select(0, games)).relu_())
        return NetworkOutput(self.logit(action).squeeze(1), self.value(position).squeeze(1))


def _weighted_sums(weights: Tensor, rows: Tensor) -> Tensor:
    """Sum `rows`, [n, ranks, size], under `weights`, [n, ranks, heads], to [n, heads * size]."""
    return torch.bmm(weights.transpose(1, 2), rows).flatten(1) / 2


class PlainModule(nn.Module):
    """The module of the network `plain`: a perceptron from the observation to all 574 logits."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.trunk = mlp(OBSERVATION_SIZE, width, depth)
        self.logits = output_layer(width, ACTION_COUNT, gain=0.01)
        self.value = output_layer(width, 1, gain=1)

    def forward(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """Map observations, [games, 790], to logits, [games, 574], and values, [games, 1]."""
        hidden = self.trunk(observations)
        return self.logits(hidden), self.value(hidden)


class GruNetwork(Network):
    """The network `gru`: `plain` with a gated recurrent unit (GRU) after its first layer.

    The later layers read both the first layer and the GRU, so the state need hold only the past.
    The GRU is `nn.GRUCell` written out, so that its products with the inputs of a whole rollout are
    one call, and so that the state stays in float32 while the products are in bfloat16.
    """

    value_reads_actions = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        self.state_size = width = spec.width
        self.encoder = mlp(OBSERVATION_SIZE, width, 1)
        self.input_gates = linear(width, 3 * width, gain=1)
        self.state_gates = linear(width, 3 * width, gain=1)
        self.trunk = mlp(2 * width, width, spec.depth - 1)
        last_size = width if spec.depth > 1 else 2 * width
        self.logits = output_layer(last_size, ACTION_COUNT, gain=0.01)
        self.value = output_layer(last_size, 1, gain=1)

    def _compute(self, inputs: Inputs, state: Tensor | None) -> NetworkOutput:
        assert state is not None, "forward has checked it"
        encoded = self._apply_to_rows(self.encoder, inputs.observations)
        state = self._next_state(self._apply_to_rows(self.input_gates, encoded), state)
        return NetworkOutput(*self._heads(inputs, encoded, state), state=state)

    def unroll(self, inputs: Inputs, starts: Tensor, levels: Sequence[Level]) -> NetworkOutput:
        """Run only the state's part level by level, and all else once on all the decisions."""
        order = np.concatenate([level.rows for level in levels])
        sizes, states = [len(level.rows) for level in levels], [starts]
        with autocast(self.mixed_precision, self):
            encoded = self._apply_to_rows(self.encoder, inputs.observations)
            by_level = encoded.index_select(0, upload(order, self.device))
            gates = self._apply_to_rows(self.input_gates, by_level).split(sizes)  # type: ignore[no-untyped-call]
            for own_gates, level in zip(gates, levels, strict=True):
                before = states[-1].index_select(0, upload(level.parents, self.device))
                states.append(self._next_state(own_gates, before))
            by_row = torch.cat(states[1:]).index_select(0, upload(order.argsort(), self.device))
            output = NetworkOutput(*self._heads(inputs, encoded, by_row))
        return self._in_float32(output, inputs)

    def _next_state(self, input_gates: Tensor, state: Tensor) -> Tensor:
        """Take a step of the GRU, from the inputs' share of its gates, [games, 3 * width]."""
        sizes = [2 * self.state_size, self.state_size]
        input_switches, input_candidate = input_gates.split(sizes, 1)  # type: ignore[no-untyped-call]
        state_switches, state_candidate = self._apply_to_rows(self.state_gates, state).split(
            sizes, 1
        )  # type: ignore[no-untyped-call]
        reset, update = (input_switches + state_switches).sigmoid().chunk(2, 1)
        candidate: Tensor = input_candidate.addcmul(reset, state_candidate).tanh()
        return candidate.float().lerp(state, update.float())

    def _heads(self, inputs: Inputs, encoded: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits [legal] and the values [games]. No illegal action's is computed."""
        both = torch.cat([encoded, state.to(encoded.dtype)], 1)
        hidden = self._apply_to_rows(self.trunk, both).float()
        weights, biases = (one.index_select(0, inputs.ids) for one in self.logits.parameters())
        logits = (hidden.index_select(0, inputs.games) * weights).sum(1) + biases
        return logits, self.value(hidden).squeeze(1)

    def _apply_to_rows(self, layers: nn.Module, rows: Tensor) -> Tensor:
        """Apply layers to any number of rows. oneDNN builds a bfloat16 kernel for each shape."""
        padding = -len(rows) % _PAD_ROWS_TO if self.mixed_precision and rows.is_cpu else 0
        output: Tensor = layers(pad(rows, (0, 0, 0, padding)) if padding else rows)
        return output[: len(rows)] if padding else output


class WrappedNetwork(Network):
    """A `Network` around an ordinary torch module, such as a user's.

    The module gets the inputs that its attribute `reads` names, or else observations and masks.
    Of the logits that it returns, those of the legal actions are kept. One that declares an
    `initial_state` also gets the keyword `state`, and returns the new one after its values.
    """

    input_names: tuple[str, ...] = INPUT_NAMES

    def __init__(self, spec: NetworkSpec, module: nn.Module) -> None:
        super().__init__(spec)
        self.module = module
        reads = getattr(module, "reads", None)
        reads = [reads] if isinstance(reads, str) else reads
        self._reads = tuple(reads) if isinstance(reads, tuple | list) else None
        for name in self._reads or ():
            require_choice(f"input of the network {spec.kind!r}:", name, self.input_names)
        with users_code(f"can't read the initial state of the network {spec.kind!r}", CasinoError):
            self._layout = StateLayout.declared_by(self.uncompiled, spec.kind)
        self.state_size = self._layout.size if self._layout else 0
        if self._reads is None:
            self.reads_history = needs_third_argument(self._forward_without_state())
        else:
            self.reads_history = "history" in self._reads
        counting = [name for name in self._reads or () if name in COUNTING_INPUTS]
        if spec.face_down and (counting or self.reads_history):
            raise _counts_cards(spec.kind, counting[0] if counting else "history")

    @property
    def uncompiled(self) -> nn.Module:
        """The module as its class made it, without the wrapper that `torch.compile` adds."""
        return getattr(self.module, COMPILED_MODULE, self.module)

    @property
    def history_parameter(self) -> str | None:
        """The name of the parameter that gets the history for being the third, if one does."""
        if self._reads is not None or not self.reads_history:
            return None
        return list(inspect.signature(self.uncompiled.forward).parameters)[2]

    def check_history_parameter(self) -> None:
        """Raise if the module's `forward` has a parameter `history` that is never given."""
        if self._reads is None:
            asks_for_history(self._forward_without_state())

    def _forward_without_state(self) -> Callable[..., Any]:
        """Return the module's `forward`, with a signature in which any state is already given."""
        forward = self.uncompiled.forward
        return partial(forward, state=None) if self._layout else forward

    def _initial_state(self) -> Tensor:
        if self._layout is None:
            return super()._initial_state()
        return self._layout.initial(self.uncompiled, self.device)

    def _compute(self, inputs: Inputs, state: Tensor | None) -> NetworkOutput:
        layout, games = self._layout, len(inputs)
        keywords = {name: getattr(inputs, name) for name in self._reads or ()}
        if layout and state is not None:
            keywords["state"] = layout.split(state)
        if self._reads is None:
            history = [inputs.history] if self.reads_history else []
            returned = self.module(inputs.observations, inputs.masks, *history, **keywords)
        else:
            returned = self.module(**keywords)
        legal = len(inputs.ids)
        match returned:
            case (Tensor() as logits, Tensor() as values, *more):
                if layout:
                    state = layout.join(more.pop(0) if more else None, games, self.spec.kind)
                if logits.shape == (games, ACTION_COUNT):
                    logits = logits[inputs.games, inputs.ids]
                fits = logits.shape in ((legal,), (legal, 1)) and values.numel() == games
                if fits and _are_extras(more):
                    return NetworkOutput(logits.flatten(), values.flatten(), dict(*more), state)
        expected = "two tensors, " if layout is None else ""
        new_state = "" if layout is None else "its state, and "
        advice = f". {HOW_TO_DECLARE}" if layout is None and _has_third_part(returned) else ""
        raise CasinoError(
            f"the network {self.spec.kind!r} must return {expected}logits of shape "
            f"({games}, {ACTION_COUNT}) or ({legal},) and values of shape ({games},), and then "
            f"{new_state}perhaps a dict of further tensors; not {shapes_of(returned)}{advice}"
        )


def _are_extras(more: list[Any]) -> bool:
    """Return whether `more`, what follows the logits and values, is empty or a dict of tensors."""
    match more:
        case [dict(extras)]:
            return all(isinstance(extra, Tensor) for extra in extras.values())
    return not more


def _has_third_part(returned: object) -> bool:
    """Return whether a module returned what looks like a state after its logits and values."""
    match returned:
        case (_, _, Tensor() | tuple(), *_):
            return True
    return False


def _counts_cards(kind: str, what: str) -> CasinoError:
    return CasinoError(
        f"face_down leaves the counting of cards to the network, and {kind!r} reads {what}, which "
        "would count them for it; use gru, plain, or a module that reads observations and masks"
    )


class BeliefNetwork(WrappedNetwork):
    """A `Network` around a module that gives a logit for each card that the other seat may hold.

    The `logits` of its output are each card's log-odds, [games, 52], and its `values` are zeros.

    Attributes:
        agent: The name of the agent whose games it learned from, if a weights file says so.
    """

    input_names = BELIEF_INPUT_NAMES

    def __init__(self, spec: NetworkSpec, module: nn.Module) -> None:
        super().__init__(spec, module)
        self.agent = ""
        self._gets_history, self.reads_history = self.reads_history, True  # as counting needs it

    def forward(self, inputs: Inputs, state: object = None) -> NetworkOutput:
        """Compute the log-odds that the other seat holds each card."""
        name, games = f"the belief network {self.spec.kind!r}", len(inputs)
        if not isinstance(inputs, BeliefInputs):
            raise CasinoError(f"{name} reads views and not arrays; call marginals(view)")
        with autocast(self.mixed_precision, self):
            if self._reads is None:
                history = [inputs.history] if self._gets_history else []
                logits = self.module(inputs.observations, inputs.masks, *history)
            else:
                logits = self.module(**{name: getattr(inputs, name) for name in self._reads})
        if not isinstance(logits, Tensor) or logits.shape != (games, DECK_SIZE):
            raise CasinoError(
                f"{name} must return one tensor of shape ({games}, {DECK_SIZE}), a logit for each "
                f"card; not {shapes_of(logits)}"
            )
        odds = log_odds(logits.float(), inputs)
        return NetworkOutput(odds, odds.new_zeros(games))

    def inputs_of_views(self, views: PackedViews) -> BeliefInputs:
        return BeliefInputs(views, self.spec.sees_score, self.device)

    @torch.no_grad()
    def probabilities(self, views: PackedViews) -> Float64Array:
        """Return the probability that the other seat holds each card, [games, 52]."""
        inputs = self.inputs_of_views(views)
        held, counting = self(inputs).logits.cpu().double().sigmoid(), inputs.counting.cpu()
        if held.isnan().any():
            raise CasinoError(f"the network {self.spec.kind!r} gave NaN for a card")
        probabilities: Float64Array = as_array(torch.where(counting % 1 == 0, counting, held))
        return probabilities


# Building a network


def build_network(
    spec: NetworkSpec, seed: int = 0, factory: Callable[..., Any] | None = None
) -> Network:
    """Make the network that `spec` describes, on the CPU.

    Args:
        spec: The network's kind and shape.
        seed: The seed of its first weights.
        factory: The user's class or function, if it is loaded already. Otherwise a user's is
            loaded by the name in `spec.kind`.
    """
    if spec.kind in OWN_KINDS and spec.options:
        raise CasinoError(
            f"the network {spec.kind!r} takes no options; its shape comes from the settings "
            "width, depth, scorer_width and scorer_depth"
        )
    if spec.face_down and spec.kind in ("scoring", "ranks"):
        raise _counts_cards(spec.kind, "the built-in features")
    if spec.kind in OWN_KINDS and spec.belief != (spec.kind == "belief"):
        raise CasinoError(
            f"the network {spec.kind!r} plays moves, and a belief needs belief or your own"
            if spec.belief
            else "the network 'belief' plays no moves; train it with the algorithm belief"
        )
    with seeded(seed):
        if spec.kind == "belief":
            return BeliefNetwork(spec, BeliefModule(spec.width, spec.depth))
        if spec.kind == "gru":
            return GruNetwork(spec)
        if spec.kind == "scoring":
            return ScoringNetwork(spec)
        if spec.kind == "ranks":
            return RankNetwork(spec)
        if spec.kind == "plain":
            return WrappedNetwork(spec, PlainModule(spec.width, spec.depth))
        wrapper = BeliefNetwork if spec.belief else WrappedNetwork
        network = wrapper(spec, _users_module(spec.kind, dict(spec.options), factory))
        _make_lazy_weights(network)
        return network


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed every global generator for the block, and put each back as it was afterwards.

    Those are the generators of `random` and `numpy.random`, and torch's for the CPU and `device`.
    """
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002
        # Both are Mersenne Twisters, which would give the same numbers for the same seed.
        for_python, for_numpy = np.random.SeedSequence(seed).generate_state(8).reshape(2, 4)
        random.seed(for_python.tobytes())
        np.random.seed(for_numpy)  # noqa: NPY002
        stack.enter_context(torch.random.fork_rng(devices=[]))
        torch.default_generator.manual_seed(seed)
        if device is not None and device.type != "cpu":
            backend = getattr(torch, device.type)
            stack.callback(backend.set_rng_state, backend.get_rng_state(device), device)
            backend.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield


def stored_options(options: Mapping[str, Any]) -> Any:
    """Pass options through JSON, so that a class gets the same values as from its weights file."""
    try:
        return json.loads(json.dumps(options))
    except TypeError as error:
        raise CasinoError(f"a network's options must be plain data: {error}") from None


def _make_lazy_weights(network: WrappedNetwork) -> None:
    """Call a network that has lazy layers once, so that they make their weights under the seed."""

    def lazy_names() -> list[str]:
        weights = network.uncompiled.state_dict(keep_vars=True)
        return [name for name, weight in weights.items() if is_lazy(weight)]

    if not lazy_names():
        return
    batch, rows = BatchEnv(2, seed=0), np.arange(2)
    batch.reset(observe=False)
    states, journals, turns = batch.core[:3]
    if network.face_down:
        views = pack_face_down_views(states, journals, turns, rows)
    else:
        views = pack_views(states, turns, rows, pack_histories(states, journals, rows))
    state = network.initial_state(len(rows)) if network.is_recurrent else None
    with users_class(type(network.uncompiled)):
        network.eval().predict(network.inputs_of_views(views), state)
    network.train()
    if left := lazy_names():
        raise CasinoError(
            f"the network {network.spec.kind!r} doesn't use its lazy {left[0]} when it plays, so "
            "that has no shape; give the layer its size"
        )


def _users_module(reference: str, options: dict[str, Any], factory: Any) -> nn.Module:
    """Call the user's `factory` with `options`. If it is None, load what `reference` names."""
    if factory is None:
        if ":" not in reference:
            raise unknown("network", reference, (*OWN_KINDS, "module:Class", "file.py:Class"))
        factory = load_object(reference)
    if callable(factory):
        check_options(reference, factory, options)
    with users_code(f"can't make the network {reference!r}"):
        module = factory(**stored_options(options))
    if not isinstance(module, nn.Module) or not list(module.parameters()):
        raise CasinoError(f"the network {reference!r} must be a torch.nn.Module with parameters")
    return module

"""An ordinary torch module, such as a user's, as a network: what it is given and must return."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from casino_agents.common.user_code import users_code
from casino_agents.networks.base import (
    Network,
    NetworkOutput,
    NetworkSpec,
    autocast,
)
from casino_agents.networks.belief import BELIEF_INPUT_NAMES, BeliefInputs, log_odds
from casino_agents.networks.inputs import COUNTING_INPUTS, INPUT_NAMES, Inputs, as_array
from casino_agents.networks.legal import asks_for_history, needs_third_argument
from casino_agents.networks.recurrent import HOW_TO_DECLARE, StateLayout, shapes_of
from casino_env import CasinoError
from casino_env.arrays import Float64Array
from casino_env.encoding.packed import PackedViews
from casino_env.errors import require_choice
from casino_env.rules.actions import ACTION_COUNT
from casino_env.rules.cards import DECK_SIZE

COMPILED_MODULE = "_orig_mod"
"""The attribute in which the wrapper that `torch.compile` returns keeps the module."""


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
            self._gets_history = needs_third_argument(self._forward_without_state())
        else:
            self._gets_history = "history" in self._reads
        self.reads_history = self._gets_history
        counting = [name for name in self._reads or () if name in COUNTING_INPUTS]
        if spec.face_down and (counting or self.reads_history):
            raise counting_refusal(spec.kind, counting[0] if counting else "history")

    @property
    def reads(self) -> tuple[str, ...]:  # type: ignore[override]
        """The inputs that the module gets, apart from any history that it doesn't name."""
        return ("observations", "masks") if self._reads is None else self._reads

    @property
    def uncompiled(self) -> nn.Module:
        """The module as its class made it, without the wrapper that `torch.compile` adds."""
        return getattr(self.module, COMPILED_MODULE, self.module)

    @property
    def history_parameter(self) -> str | None:
        """The name of the parameter that gets the history for being the third, if one does."""
        if self._reads is not None or not self._gets_history:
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

    def _call_module(self, inputs: Inputs, **keywords: Any) -> Any:
        """Call the module with the inputs that it reads, and these further keywords."""
        if self._reads is not None:
            return self.module(**{name: getattr(inputs, name) for name in self._reads}, **keywords)
        history = [inputs.history] if self._gets_history else []
        return self.module(inputs.observations, inputs.masks, *history, **keywords)

    def _compute(self, inputs: Inputs, state: Tensor | None) -> NetworkOutput:
        layout = self._layout
        if layout and state is not None:
            returned = self._call_module(inputs, state=layout.split(state))
        else:
            returned = self._call_module(inputs)
        games, legal = len(inputs), len(inputs.ids)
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


def counting_refusal(kind: str, what: str) -> CasinoError:
    """Return the error for a face-down network that reads `what`, which counts the cards."""
    return CasinoError(
        f"face_down leaves the counting of cards to the network, and {kind!r} reads {what}, which "
        "would count them for it; use gru, plain, or a module that reads observations and masks"
    )


class BeliefNetwork(WrappedNetwork):
    """A `Network` around a module that gives a logit for each card that the other seat may hold.

    The `logits` of its output are each card's log-odds, [games, 52], and its `values` are zeros.

    Attributes:
        agent: The name of the agent whose games it learned from, if a weights file says so.
        agent_fingerprint: That agent's fingerprint at the time, or empty if the file has none.
    """

    input_names = BELIEF_INPUT_NAMES

    def __init__(self, spec: NetworkSpec, module: nn.Module) -> None:
        super().__init__(spec, module)
        self.agent = ""
        self.agent_fingerprint: dict[str, str] = {}
        self.reads_history = True  # counting needs it, even if the module doesn't

    def forward(self, inputs: Inputs, state: object = None) -> NetworkOutput:
        """Compute the log-odds that the other seat holds each card."""
        name, games = f"the belief network {self.spec.kind!r}", len(inputs)
        if not isinstance(inputs, BeliefInputs):
            raise CasinoError(f"{name} reads views and not arrays; call marginals(view)")
        with autocast(self.mixed_precision, self):
            logits = self._call_module(inputs)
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

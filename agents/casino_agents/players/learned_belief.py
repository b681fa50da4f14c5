"""A trained belief network, as the probability that the other seat holds each card."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from casino_agents.common import require_extra
from casino_agents.common.user_code import reference_to
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.players.base import Games, games_of
from casino_agents.players.learned import LearnedGame
from casino_agents.players.posterior import posterior, require_two_players
from casino_agents.players.spec import WeightsSpec, weights_spec
from casino_env import CasinoError, Game, Rules, View
from casino_env.arrays import Float64Array, IntArray
from casino_env.errors import shown, unknown
from casino_env.files import FilePath
from casino_env.game.records import read_rules
from casino_env.game.retrace import retrace
from casino_env.rules.cards import DECK_SIZE, card_numbers
from casino_env.rules.options import undealt_per_round

if TYPE_CHECKING:
    from casino_agents.networks.wrapped import BeliefNetwork

_GAMES_AT_ONCE = 1024


class LearnedBelief:
    """What a belief network has learned about one agent's hands. `load_belief` returns one.

    Args:
        network: The belief network, as a weights file gave it.
        name: What tables call it.

    Attributes:
        network: That torch module.
        name: That name.
        agent: The name of the agent whose games it learned from.
        learned: The `rules` and the number of `players` of those games.
    """

    def __init__(self, network: "BeliefNetwork", name: str) -> None:
        assert network.learned, "a belief's weights file names its game"
        rules, players = network.learned
        self.network, self.name, self.agent = network, name, network.agent
        self.learned = LearnedGame(read_rules(rules), players)

    def check_game(self, rules: Rules, players: int) -> None:
        """Refuse a game that no belief network can read.

        Args:
            rules: The rules of the game.
            players: How many play it.
        """
        _require_readable(rules, players)

    def marginals(self, view: View) -> dict[str, float]:
        """Estimate the probability that the other seat holds each unseen card.

        Args:
            view: The view of either seat, at any point of a game of two.

        Returns:
            A probability for each unseen card, in card order, as in `posterior(view).marginals`.
            They add up to the size of the other hand, unless the network's logits are extreme.
        """
        decision = self._last_decision(view)
        if decision is None:
            return posterior(view).marginals
        (held,) = self.card_probabilities(games_of(decision), np.zeros(1, np.int64))
        return dict(zip(view.unseen, held[card_numbers(view.unseen)].tolist(), strict=True))

    def _last_decision(self, view: View) -> View | None:
        """Return the seat's view at its latest decision in this deal, or None if it has had none.

        The network has seen only movers' views, and a seat's own move tells it nothing new.
        """
        if not isinstance(view, View):
            raise CasinoError(f"a belief needs a View, such as game.view(0), not {shown(view)}")
        self.check_game(view.rules, view.players)
        if view.over or (view.turn != view.seat and not view.core.states["played"].item(view.seat)):
            return None
        if view.turn == view.seat:
            return view
        decision = None
        for past, move in retrace(view.sample_game(0)):
            if move is not None and past.turn == view.seat:
                decision = Game.from_core(view.rules, past.core.copy(), past.origin)
        return None if decision is None else decision.view(view.seat)

    def card_probabilities(self, games: Games, rows: IntArray) -> Float64Array:
        """Estimate the marginals for the movers of many games, which `check_game` must accept.

        Args:
            games: They may hold the true hidden cards, which the network is not shown.
            rows: [asked], the games to answer for.

        Returns:
            [asked, 52], with 0 for each card that has been seen or that the rules rule out.
        """
        held = np.empty((len(rows), DECK_SIZE))
        for start in range(0, len(rows), _GAMES_AT_ONCE):
            part = slice(start, start + _GAMES_AT_ONCE)
            held[part] = self.network.probabilities(games.views(rows[part], history=True))
        return held


def load_belief(source: FilePath, network: str | type | None = None) -> LearnedBelief:
    """Load a belief network that `train(algorithm="belief")` has trained.

    Args:
        source: A `Run`, a run folder, a snapshot or a weights file.
        network: Your network's class, or its name as `file.py:Class`, if the weights are of one.
            A `Run` needs none, since its settings name the class.

    Returns:
        The belief, whose `marginals(view)` gives a probability for each unseen card.

    Raises:
        CasinoError: If there are no such weights, or they are a player's.

    Example:
        >>> from casino_agents import load_belief, train
        >>> from casino_env import Game
        >>> quiet = dict(evaluations=0, progress=False)
        >>> run = train(algorithm="belief", agent="greedy", games=16, steps=1, **quiet)
        >>> game = Game(seed=0)
        >>> game.play(game.legal_moves()[0])
        >>> marginals = load_belief(run).marginals(game.view(game.turn))
        >>> len(marginals), round(sum(marginals.values()), 3)
        (43, 3.0)
    """
    require_extra("torch", "train")
    from casino_agents.networks.weights import read_belief

    spec = weights_spec(source)
    if not isinstance(spec, WeightsSpec):
        raise CasinoError(f"{spec.label!r} is a built-in agent, and no belief network")
    options: dict[str, Any] = dict(spec.options)
    kind = options.pop("network", None)
    if network is not None:
        kind = reference_to(network) if isinstance(network, type) else network
    if not isinstance(kind, str | None):
        raise CasinoError(f"network must be module:Class or file.py:Class, not {shown(kind)}")
    if options and kind is None:
        raise unknown(f"option of {spec.source!r}:", next(iter(options)), ("network",))
    return LearnedBelief(read_belief(spec.weights_path(), kind, options), spec.label)


def is_belief(path: Path) -> bool:
    """Return whether a path is the run folder or the weights file of a belief network."""
    if not (path / WEIGHTS_FILE if path.is_dir() else path).is_file():
        return False
    require_extra("torch", "train")
    from casino_agents.networks.weights import stored_spec

    return stored_spec(path).belief


def require_inference(rules: Rules, players: int) -> None:
    """Refuse a game in which a belief network would have nothing to learn, or can't learn it."""
    _require_readable(rules, players)
    if rules.hand_size == 1:
        raise CasinoError(
            "a belief has nothing to learn with hands of one card: a move leaves none"
        )
    is_one_deal = rules.moves_per_round(players) == players * rules.hand_size
    if is_one_deal and not undealt_per_round(rules, players):
        raise CasinoError(
            f"a belief has nothing to learn under {rules}: one deal uses up the deck, so the "
            "unseen cards are the other hand"
        )


def _require_readable(rules: Rules, players: int) -> None:
    require_two_players(players)
    if rules.draw:
        raise CasinoError(
            "a belief network reads the moves of one deal, and under draw the hands are refilled "
            "after every move"
        )

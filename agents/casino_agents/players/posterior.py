"""The exact posterior over the hand of the other player, in a game of two.

Before its moves, every hand of unseen cards is equally likely. So by Bayes' rule a hand's
probability is in proportion to that of the player's moves in this deal, had it held that hand.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from casino_agents.common.user_code import is_own
from casino_agents.networks.config import FEATURE_KINDS
from casino_agents.players.base import (
    Agent,
    Player,
    StochasticPlayer,
    declares,
    delegates,
    games_of,
    require_can_play,
    turns_of,
)
from casino_agents.players.mixture import Mixture
from casino_agents.players.neural import NetworkAgent
from casino_agents.players.seating import UserPlayer, as_player
from casino_agents.players.spec import AgentSpec, Entry
from casino_env import CasinoError, Game, Move, Rules, View
from casino_env._jit import entry
from casino_env.arrays import BoolArray, Float64Array, IntArray, RecordArray
from casino_env.game.engine import Core
from casino_env.game.move import encode_move
from casino_env.game.retrace import retrace
from casino_env.rules.cards import (
    DECK_SIZE,
    SPADES,
    TEN,
    Cards,
    card_names,
    card_number,
    card_numbers,
    card_set,
    cards_of_rank,
    cards_with_pips,
    has,
    lowest,
    without_lowest,
)
from casino_env.rules.hidden import could_hold
from casino_env.rules.play import ROUND_HISTORY
from casino_env.rules.state import States, pick_records, undealt_count, unseen_cards

Hand = tuple[str, ...]

_HANDS_AT_ONCE = 512  # more would not stay in the processor's cache
_MOST_SHOWN = 3


class HandDistribution(Mapping[Hand, float]):
    """A read-only mapping from each hand that a player may hold to its probability.

    A hand is a tuple of cards in card order, and may be looked up in any order or as one string.
    The likeliest hands come first, and those of probability 0 are left out.

    Args:
        hands: [hands], as sets of cards.
        weights: [hands], to which the probabilities are in proportion.
        unseen: The cards that the hands are made of.
    """

    def __init__(self, hands: IntArray, weights: Float64Array, unseen: Hand) -> None:
        self.hands, self.probabilities = hands[weights > 0], weights[weights > 0] / weights.sum()
        self.probabilities.flags.writeable = False
        self._unseen = unseen

    @property
    def marginals(self) -> dict[str, float]:
        """The probability that the hand has each unseen card, in card order."""
        held = self.card_probabilities()[card_numbers(self._unseen)]
        return dict(zip(self._unseen, held.tolist(), strict=True))

    def card_probabilities(self) -> Float64Array:
        """Return the marginals as [52], in which a card that has been seen has 0."""
        held = np.zeros(DECK_SIZE)
        _add_by_card(self.hands, self.probabilities, held)
        return held.clip(max=1)

    def __getitem__(self, hand: Iterable[str] | str) -> float:
        try:
            return self._by_cards[card_set(hand)]
        except (CasinoError, KeyError):
            raise KeyError(hand) from None

    def __iter__(self) -> Iterator[Hand]:
        return map(card_names, self.hands[np.argsort(-self.probabilities, kind="stable")])

    def __len__(self) -> int:
        return len(self.hands)

    def __repr__(self) -> str:
        order = np.argsort(-self.probabilities, kind="stable")[:_MOST_SHOWN]
        listed = [f"{card_names(self.hands[at])}: {self.probabilities[at]:.3g}" for at in order]
        more = [f"and {len(self) - len(order):,} more"] if len(self) > len(order) else []
        return f"{type(self).__name__}({{{', '.join(listed + more)}}})"

    @cached_property
    def _by_cards(self) -> dict[int, float]:
        return dict(zip(self.hands.tolist(), self.probabilities.tolist(), strict=True))


def posterior(view: View, opponent: Entry | None = None) -> HandDistribution:
    """Compute the exact probability of each hand that the other of two players may hold.

    Args:
        view: The view of either seat, at any point of a game.
        opponent: The agent that plays the other seat, or its name. It must have `probabilities`,
            and is asked what it would have done in this deal with each hand. Without one, all the
            hands that the rules allow are equally likely.

    Returns:
        A read-only mapping from tuples of the cards still held to their probabilities, the
        likeliest first. Hands of probability 0 are left out. Its `marginals` maps each unseen card
        to the probability that the opponent holds it.

    Raises:
        CasinoError: If the opponent would not have made its moves with any hand, if it has no
            `probabilities`, if there are over two players, or if an opponent is given under `draw`.

    Example:
        >>> from casino_agents import posterior
        >>> from casino_env import Game
        >>> game = Game.setup(["7H 9C", "2D 5S"], "3C 4D", turn=1)
        >>> game.play("2D trails")
        >>> posterior(game.view(0)).marginals["7S"] > 0
        True
        >>> posterior(game.view(0), "greedy").marginals["7S"]  # it would have taken 3C and 4D
        0.0
    """
    if opponent is None:
        hands = possible_hands(view)
        return HandDistribution(hands, np.ones(len(hands)), view.unseen)
    spec = AgentSpec.parse(opponent)
    return OpponentModel(spec.build(seed=0), spec.label).posterior(view)


class _Decision(NamedTuple):
    """A move of the opponent, and the game before it in one determinization."""

    game: Game
    move: Move


class OpponentModel:
    """An agent as the likelihood of its moves, made ready once for any number of posteriors.

    Args:
        agent: Any agent that has `probabilities`.
        name: What errors call it.
    """

    def __init__(self, agent: Agent, name: str) -> None:
        self._agent, self._name = agent, name
        members = list(_members(agent, name, 1.0))
        self._players = [player for player, _ in members]
        self._prior = np.array([weight for _, weight in members])

    def check_game(self, rules: Rules, players: int) -> None:
        """Refuse a game in which this agent's hand has no exact posterior."""
        require_two_players(players)
        if rules.draw:
            raise CasinoError(
                "under draw there is no exact posterior for an opponent: its moves depend on when "
                "it drew each card, and the orders of its draws are too many to go through"
            )
        require_can_play(self._agent, rules, players)

    def posterior(self, view: View) -> HandDistribution:
        """Return the posterior over this agent's hand, from the view of the seat that it faces."""
        hands = possible_hands(view)
        self.check_game(view.rules, view.players)
        game, seat = view.sample_game(0), 1 - view.seat
        sampled = game.core.states["hands"].item(seat)
        # The hands of earlier deals are known, so their moves only tell a mixture's members apart.
        earlier, recent = _decisions(game, seat, with_earlier=len(self._players) > 1)
        weights = self._prior[np.newaxis]
        for decision in earlier:
            weights = self._updated(weights, decision, np.zeros(1, np.int64))
        weights = weights.repeat(len(hands), axis=0)
        for decision in recent:
            weights = self._updated(weights, decision, hands ^ sampled)
        return HandDistribution(hands, weights.sum(axis=1), view.unseen)

    def _updated(self, weights: Float64Array, decision: _Decision, swaps: IntArray) -> Float64Array:
        """Apply Bayes' rule for one move to the joint probabilities `weights`, [hands, members].

        `swaps`, [hands], has the cards in which each hand differs from that of the decision's game.
        """
        game, likelihoods = decision.game, np.zeros_like(weights)
        hands = swaps ^ game.core.states["hands"].item(game.turn)
        for member, player in enumerate(one.with_new_cache() for one in self._players):
            possible = np.flatnonzero(weights[:, member])
            keys = _hand_keys(player, hands[possible], decision.move)
            _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
            distinct, found = hands[possible[firsts]], np.empty(len(firsts))
            for start in range(0, len(firsts), _HANDS_AT_ONCE):
                batch = slice(start, start + _HANDS_AT_ONCE)
                states = with_hands(game.core.states, game.turn, distinct[batch])
                found[batch] = _likelihoods(player, decision, states)
            likelihoods[possible, member] = found[groups]
        joint = weights * likelihoods
        if not joint.any():
            raise CasinoError(
                f"the policy of {self._name!r} rules out the move {str(decision.move)!r} of seat "
                f"{game.turn} (move {len(game.history) + 1} of the game), with every hand that "
                "fits the view and the moves before it"
            )
        normalised: Float64Array = joint / joint.sum()
        return normalised


def require_two_players(players: int) -> None:
    """Refuse a game in which there is more than one other hand."""
    if players != 2:
        raise CasinoError(f"beliefs about the other hand need two players, not {players}")


def possible_hands(view: View) -> IntArray:
    """Return every hand that the rules allow the other seat to hold, as sets of cards [hands]."""
    if not isinstance(view, View):
        raise CasinoError(f"a belief needs a View, such as game.view(0), not {type(view).__name__}")
    require_two_players(view.players)
    seat, (states, journal) = 1 - view.seat, view.core
    page = states["page"].item()
    hands = allowed_hands(states, journal[page : page + 1], seat)
    start = view.origin.start
    if start is None or page or not (view.rules.draw or view.stock_size == _stock_size(start)):
        return hands
    # The builds of a set-up position say what their owner held then, even if they have since gone.
    played = states["played"].item(seat) & ~start["played"].item(seat)
    owners = start["builds"]["owner"][0, : start["build_count"].item()]
    if view.rules.draw and played and seat in owners and view.rules.duty != "none":
        raise CasinoError(
            "under draw, the hands of a seat that owned a build in the position which the game "
            "began from can't be counted once it has moved"
        )
    return hands[_could_hold(start, np.zeros(1, ROUND_HISTORY), seat, hands | played)]


def allowed_hands(states: States, histories: RecordArray, seat: int) -> IntArray:
    """Return the hands of `seat` that fit what the other seat knows of a state and its history."""
    hands = _subsets(_unseen(states, 1 - seat), states["hands"].item(seat).bit_count())
    return hands[_could_hold(states, histories, seat, hands)]


def with_hands(states: States, seat: int, hands: IntArray) -> States:
    """Return copies of a state [1] in which `seat` holds each of `hands`, as [hands].

    The cards that it gives up take the places of the new ones, in the stock or among the undealt.
    """
    copies = pick_records(states, np.zeros_like(hands))
    _swap_hands(copies, seat, hands)
    return copies


def _members(agent: Agent, name: str, weight: float) -> Iterator[tuple[Player, float]]:
    """Yield each player that the agent may turn out to be, with its prior probability."""
    if not declares(agent, "probabilities"):
        raise CasinoError(
            f"{name!r} has no probabilities(view), so nothing says how likely its moves are with "
            "each hand; use an agent that reports them, such as pretrained"
        )
    method = getattr(agent.probabilities, "__func__", None)  # type: ignore[attr-defined]
    player = as_player(agent, name)
    if delegates(agent) and isinstance(agent, Mixture) and method is Mixture.probabilities:
        for member, label, share in zip(agent.members, agent.labels, agent.weights, strict=True):
            yield from _members(member, label, weight * share)
    elif isinstance(player, StochasticPlayer) and method is StochasticPlayer.probabilities:
        yield player, weight
    else:
        yield UserPlayer(agent, name), weight


def _decisions(
    game: Game, seat: int, with_earlier: bool
) -> tuple[list[_Decision], list[_Decision]]:
    """Return the decisions of `seat` in earlier deals, if they are wanted, and in this deal."""
    earlier, recent = list[_Decision](), list[_Decision]()
    for past, move in retrace(game):
        if move is None or past.turn != seat:
            continue
        same_round = past.core.states["page"].item() == game.core.states["page"].item()
        is_recent = same_round and past.stock_size == game.stock_size
        if is_recent or with_earlier:
            before = Game.from_core(game.rules, past.core.copy(), past.origin)
            (recent if is_recent else earlier).append(_Decision(before, move))
    return earlier, recent


def _hand_keys(player: Player, hands: IntArray, move: Move) -> IntArray:
    """Return keys that are equal only for hands with which a move is exactly as likely.

    The built-in features don't tell the club, the diamond and the heart of a rank apart, except
    among the tens. Those of the move's own rank stay apart too, since a tie goes to the first.
    """
    kind = player.network.spec.kind if isinstance(player, NetworkAgent) else None
    if kind not in FEATURE_KINDS or not is_own(type(player).__module__):
        return hands
    alike = hands & ~(SPADES | cards_with_pips(TEN) | cards_of_rank(card_number(move.card)))
    clubs = SPADES >> 3
    counts_by_rank = (alike & clubs) + (alike >> 1 & clubs) + (alike >> 2 & clubs)
    keys: IntArray = hands & ~alike | counts_by_rank
    return keys


def _likelihoods(player: Player, decision: _Decision, states: States) -> Float64Array:
    """Return how likely a player is to make the decision's move in each of `states`, [hands]."""
    game, move = decision
    rows = np.arange(len(states), dtype=np.int64)
    if isinstance(player, UserPlayer):
        likelihoods = np.empty(len(states))
        for row in rows.tolist():
            core = Core(states[row : row + 1], game.core.journal)
            view = Game.from_core(game.rules, core, game.origin).view(game.turn)
            player.reset(0)
            likelihoods[row] = player.distribution(view).get(move, 0.0)
        return likelihoods
    assert isinstance(player, StochasticPlayer), "any other agent is wrapped in a UserPlayer"
    one = games_of(game.view(game.turn))
    journals = pick_records(one.journals, np.zeros_like(rows))
    games = one._replace(states=states, journals=journals, turns=turns_of(states))
    found = player.move_probabilities(games, rows)
    opening, table = encode_move(move)
    made = found.at((found.openings == opening) & (found.tables == table))
    return np.bincount(made.rows, made.probabilities, len(rows)).astype(np.float64)


def _subsets(cards: Cards, size: int) -> IntArray:
    """Return every set of `size` of these cards."""
    by_size = [np.zeros(int(smaller == 0), np.int64) for smaller in range(size + 1)]
    for card in (card for card in range(DECK_SIZE) if cards >> card & 1):
        for larger in range(size, 0, -1):
            by_size[larger] = np.concatenate([by_size[larger], by_size[larger - 1] | 1 << card])
    return by_size[size]


def _stock_size(states: States) -> int:
    return int(DECK_SIZE - states["dealt"].item())


def _could_hold(states: States, histories: RecordArray, seat: int, hands: IntArray) -> BoolArray:
    """Return which of `hands` fit the builds and the moves of `seat`, in one state and history."""
    fits = np.empty(len(hands), np.bool_)
    _fill_could_hold(states, histories, seat, hands, fits)
    return fits


@entry
def _unseen(states: States, seat: int) -> Cards:
    return unseen_cards(states[0], seat)


@entry
def _fill_could_hold(
    states: States, histories: RecordArray, seat: int, hands: IntArray, fits: BoolArray
) -> None:
    for index, hand in enumerate(hands):
        fits[index] = could_hold(states[0], histories[0], seat, hand)


@entry
def _swap_hands(states: States, seat: int, hands: IntArray) -> None:
    for index, hand in enumerate(hands):
        state = states[index]
        given_up = state.hands[seat] & ~hand
        state.hands[seat] = hand
        for depth in range(DECK_SIZE):
            is_hidden = depth < undealt_count(state) or depth >= state.dealt
            if is_hidden and has(hand, state.deck[depth]):
                state.deck[depth] = lowest(given_up)
                given_up = without_lowest(given_up)


@entry
def _add_by_card(hands: IntArray, probabilities: Float64Array, held: Float64Array) -> None:
    for index, hand in enumerate(hands):
        while hand:
            held[lowest(hand)] += probabilities[index]
            hand = without_lowest(hand)

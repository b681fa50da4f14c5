"""Users' agents for exact exploitability: sound ones, and ones that must be refused."""

import random

from casino_agents import make_agent
from tests.support.brute_force import DECK
from tests.support.checks import plain


def in_order(moves):
    return sorted(moves, key=lambda move: (move[:3], sorted(move[3])))


def by_hand(hand, moves, *_):
    """A mixed strategy that gives its hand away, for a best response to make use of."""
    top = max(map(DECK.index, hand))
    weights = {move: 1 + (top + index) % 3 for index, move in enumerate(in_order(moves))}
    return {move: weight / sum(weights.values()) for move, weight in weights.items()}


def by_first_card(hand, moves, history, deals):
    """A pure strategy that no observation explains."""
    first = DECK.index(history[0][1]) if history else 0
    return {in_order(moves)[(first + deals) % len(moves)]: 1}


class Plays:
    """Any strategy of tests/support/best_response.py."""

    def __init__(self, strategy):
        self._strategy, self._rng = strategy, random.Random(0)

    def _policy(self, view):
        moves = {plain(move): move for move in view.legal_moves()}
        history = [plain(move) for _, move in view.history]
        policy = self._strategy(view.hand, moves, history, view.dealer == view.seat)
        return {moves[move]: probability for move, probability in policy.items()}

    def choose(self, view):
        return self._rng.choices(*zip(*self._policy(view).items(), strict=True))[0]


class States(Plays):
    def probabilities(self, view):
        return self._policy(view)


class Declares(States):
    observation_only = True


class DeclaresAndChooses(Plays):
    observation_only = True


class Remembers:
    """Plays as `by_first_card`, from what it noted at its first move."""

    def reset(self, seed):
        self._first = None

    def choose(self, view):
        if self._first is None and len(view.history) < 2:
            played = [move.card for _, move in view.history]
            self._first = played[0] if played else view.hand[0]
        history = [(None, self._first)] if view.history and self._first else []
        moves = {plain(move): move for move in view.legal_moves()}
        (move,) = by_first_card(view.hand, moves, history, view.dealer == view.seat)
        return moves[move]


class NeverForgets:
    calls = 0

    def choose(self, view):
        self.calls += 1
        return (moves := view.legal_moves())[self.calls // 5 % len(moves)]


class KeepsItsFirstCard:
    """It has no reset, and its memory never changes again, so it answers twice alike."""

    first = None

    def choose(self, view):
        self.first = self.first or view.hand[0]
        return view.legal_moves()[-(self.first[1] == "H")]


class ChangesLate:
    """It outlasts the first checks, and changes between two queries."""

    def __init__(self):
        self._histories = set()

    def choose(self, view):
        self._histories.add(view)
        return view.legal_moves()[-(len(self._histories) > 700)]


class DeclaresAndCounts:
    observation_only = True

    def reset(self, seed):
        self._calls = 0

    def choose(self, view):
        self._calls += 1
        return (moves := view.legal_moves())[self._calls % len(moves)]


class SeldomSamples:
    def reset(self, seed):
        self._rng = random.Random(seed)

    def choose(self, view):
        return view.legal_moves()[-(self._rng.random() < 0.01)]


class OnlySeatZeroCaptures:
    def choose(self, view):
        return view.legal_moves()[-(view.seat == 0)]


class Trails(type(make_agent("greedy"))):
    """It inherits `probabilities` and `observation_only`, which describe another `choose`."""

    def choose(self, view):
        return f"{view.hand[0]} trails"


class PlaysItsLikeliest(Declares):
    def choose(self, view):
        policy = self.probabilities(view)
        return max(policy, key=policy.get)


class Says(States):
    def __init__(self, answer):
        super().__init__(by_hand)
        self.probabilities = lambda view: answer(view.legal_moves())

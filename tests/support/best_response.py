"""Best responses and minimax on the brute-force rules. Shares no code with the solver.

A strategy maps (hand, legal moves, the round's moves so far, whether it deals) to the probability
of each move.
"""

from collections import defaultdict
from functools import cache
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from tests.support import brute_force

NOTHING = frozenset()


class Public(NamedTuple):
    """All that both players know. Player 0 moves first."""

    loose: frozenset
    builds: frozenset = NOTHING
    piles: tuple = (NOTHING, NOTHING)
    sweeps: tuple = (0, 0)
    last_capturer: int | None = None
    turn: int = 0
    moves: tuple = ()

    def after(self, move, recall=False):
        loose, builds = brute_force.table_after(move, self.loose, self.builds, self.turn)
        piles, sweeps, last_capturer = list(self.piles), list(self.sweeps), self.last_capturer
        if move[0] == "capture":
            piles[self.turn] |= move[3] | {move[1]}
            sweeps[self.turn] += not loose and not builds
            last_capturer = self.turn
        table, moves = (frozenset(loose), frozenset(builds)), (*self.moves, move) * recall
        return Public(*table, tuple(piles), tuple(sweeps), last_capturer, 1 - self.turn, moves)

    def unseen(self, rules):
        seen = brute_force.cards_of(self.loose, self.builds).union(*self.piles)
        return frozenset(rules.deck.split()) - seen

    def margin(self, rules):
        """Player 0's margin, when the last card has been played."""
        piles = list(self.piles)
        if self.last_capturer is not None:
            piles[self.last_capturer] |= brute_force.cards_of(self.loose, self.builds)
        first, second = brute_force.score_round(piles, self.sweeps, rules)
        return first - second


legal_moves = cache(brute_force.legal_moves)


def sets_of(cards, size):
    return list(map(frozenset, combinations(sorted(cards), size)))


def best_response(rules, strategy, player, recall=False):
    """The most that `player` can expect. With `recall` the strategy gets the moves."""

    shown_at_the_end = rules.table_size + brute_force.cards_for_hands(rules, players=2)

    @cache
    def between_deals(public):
        unseen = public.unseen(rules)
        if len(rules.deck.split()) - len(unseen) == shown_at_the_end:
            return public.margin(rules) * (-1) ** player
        return fmean(
            value(public, own, dict.fromkeys(others, 1 / len(others)))
            for own in sets_of(unseen, rules.hand_size)
            for others in [sets_of(unseen - own, rules.hand_size)]
        )

    def value(public, own, beliefs):
        """`beliefs` has the reach probability of each hand that the other may hold."""
        if not own and NOTHING in beliefs:
            return beliefs[NOTHING] * between_deals(public)
        table = public.loose, public.builds, public.turn, rules
        if public.turn == player:
            moves = legal_moves(own, *table)
            return max(value(public.after(m, recall), own - {m[1]}, beliefs) for m in moves)
        after = defaultdict(dict)
        for hand, belief in beliefs.items():
            policy = strategy(hand, legal_moves(hand, *table), public.moves, player == 0)
            for move, probability in policy.items():
                after[move][hand - {move[1]}] = belief * probability
        return sum(value(public.after(move, recall), own, left) for move, left in after.items())

    return fmean(map(between_deals, map(Public, sets_of(rules.deck.split(), rules.table_size))))


@cache
def last_deal_value(public, rules):
    """Player 0's margin under minimax, over all the ways that the last two hands can fall."""

    def minimax(public, mover, other):
        if not mover:
            return public.margin(rules)
        moves = legal_moves(mover, public.loose, public.builds, public.turn, rules)
        best = min if public.turn else max
        return best(minimax(public.after(move), other, mover - {move[1]}) for move in moves)

    unseen = public.unseen(rules)
    return fmean(minimax(public, one, unseen - one) for one in sets_of(unseen, rules.hand_size))

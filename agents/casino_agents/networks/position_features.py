"""What the scoring network knows of a position: counts by rank, and the state of the race.

The state is rebuilt from what its mover sees, so the observer sits in seat 0.
"""

from typing import Any

import numpy as np

from casino_env.lowlevel import (
    ACES,
    BIG_CASINO,
    DECK_SIZE,
    HIGH_ACE,
    LITTLE_CASINO,
    MAX_HAND_SIZE,
    NO_OPENING,
    NOBODY,
    RANKS,
    SPADES,
    Cards,
    State,
    Turn,
    card_points,
    certain_points,
    count,
    is_multiple,
    kernel,
    seat_after,
    side_count,
    side_of,
    side_pile,
    side_sweeps,
    stock_size,
    unseen_cards,
)

_OURS, _THEIRS = range(2)

RANK_COUNTS = np.dtype(
    [
        ("ranks", np.float32, RANKS),
        ("spades", np.float32),
        ("big_casino", np.float32),
        ("little_casino", np.float32),
    ]
)
SIDE_TOTALS = np.dtype([("ours", np.float32), ("theirs", np.float32), ("lead", np.float32)])
MATCH = np.dtype([("scores", SIDE_TOTALS), ("needed", np.float32, 2)])
POSITION = np.dtype(
    [
        ("hand", RANK_COUNTS),
        ("loose", RANK_COUNTS),
        ("unseen", RANK_COUNTS),
        ("rivals_played", np.float32, RANKS),
        ("rivals_just_trailed", np.float32, RANKS),
        ("build_values", np.float32, (2, HIGH_ACE)),
        ("build_points", np.float32, 2),
        ("build_cards", np.float32, 2),
        ("cards", SIDE_TOTALS),
        ("spades", SIDE_TOTALS),
        ("points", SIDE_TOTALS),
        ("cards_clinched", np.float32),
        ("spades_clinched", np.float32),
        ("hand_size", np.float32, MAX_HAND_SIZE),
        ("stock", np.float32),
        ("last_deal", np.float32),
        ("deal_before_last", np.float32),
        ("turns_to_dealer", np.float32),
        ("last_capture", np.float32),
        ("picking", np.float32),
        ("match", MATCH),
    ]
)
POSITION_SIZE = POSITION.itemsize // 4
MATCH_SIZE = MATCH.itemsize // 4


@kernel
def count_ranks(cards: Cards, each: float, ranks: Any) -> None:
    for rank in range(RANKS):
        ranks[rank] += each * count(cards & ACES << 4 * rank)


@kernel
def write_rank_counts(cards: Cards, each: float, counts: Any) -> None:
    count_ranks(cards, each, counts.ranks)
    counts.spades = count(cards & SPADES) * each / 2
    counts.big_casino = cards & BIG_CASINO != 0
    counts.little_casino = cards & LITTLE_CASINO != 0


@kernel
def _write_side_totals(ours: int, theirs: int, usual: int, totals: Any) -> None:
    totals.ours, totals.theirs = ours / usual, theirs / usual
    totals.lead = min(max(2 * (ours - theirs) / usual, -2.0), 2.0)


@kernel
def write_position(state: State, turn: Turn, position: Any) -> None:
    """Fill in a POSITION record that starts as zeros."""
    write_rank_counts(state.hands[0], 1.0, position.hand)
    write_rank_counts(state.loose, 1.0, position.loose)
    write_rank_counts(unseen_cards(state, 0), 1 / 3, position.unseen)
    rivals_played = 0
    for seat in range(1, state.players):
        rivals_played |= state.played[seat] if side_of(state, seat) else 0
    count_ranks(rivals_played, 1.0, position.rivals_played)
    count_ranks(rivals_played & state.played_last & state.loose, 1.0, position.rivals_just_trailed)
    for index in range(state.build_count):
        build = state.builds[index]
        whose = _THEIRS if side_of(state, build.owner) else _OURS
        position.build_values[whose, build.value - 1] += 1.5 if is_multiple(build) else 1.0
        position.build_points[whose] += card_points(build.cards)
        position.build_cards[whose] += count(build.cards) / 3
    _write_piles(state, position)
    position.hand_size[min(max(count(state.hands[0]), 1), MAX_HAND_SIZE) - 1] = 1
    position.stock = 2 * stock_size(state) / DECK_SIZE
    position.last_deal = stock_size(state) == 0
    # Not by `hand_size`, which an observation at the start of a deal may not tell.
    position.deal_before_last = 0 < stock_size(state) <= MAX_HAND_SIZE * state.players
    position.turns_to_dealer = seat_after(state, 0, state.dealer) / (state.players - 1)
    if state.last_capturer != NOBODY:
        position.last_capture = -1 if side_of(state, state.last_capturer) else 1
    position.picking = turn.opening != NO_OPENING
    if not state.single_round:
        _write_match(state, position.match)


@kernel
def _banked_points(state: State, side: int) -> int:
    return certain_points(state, side_pile(state, side)) + side_sweeps(state, side)


@kernel
def _write_piles(state: State, position: Any) -> None:
    """Our side against the best of the others."""
    their_cards = their_spades = their_points = 0
    for side in range(1, side_count(state)):
        their_cards = max(their_cards, count(side_pile(state, side)))
        their_spades = max(their_spades, count(side_pile(state, side) & SPADES))
        their_points = max(their_points, _banked_points(state, side))
    cards, spades = count(side_pile(state, 0)), count(side_pile(state, 0) & SPADES)
    _write_side_totals(cards, their_cards, 16, position.cards)
    _write_side_totals(spades, their_spades, 6, position.spades)
    _write_side_totals(_banked_points(state, 0), their_points, 6, position.points)
    half, half_of_spades = count(state.rules.deck) // 2, count(state.rules.deck & SPADES) // 2
    position.cards_clinched = (cards > half) - (their_cards > half)
    position.spades_clinched = (spades > half_of_spades) - (their_spades > half_of_spades)


@kernel
def _write_match(state: State, match: Any) -> None:
    ours, theirs, target = state.scores[0] + _banked_points(state, 0), 0, int(state.rules.target)
    for side in range(1, side_count(state)):
        theirs = max(theirs, state.scores[side] + _banked_points(state, side))
    _write_side_totals(ours, theirs, target, match.scores)
    # Only the last third of the way is close enough to change how a round is played.
    match.needed[_OURS] = max(0.0, 3 * min(ours / target, 1.0) - 2)
    match.needed[_THEIRS] = max(0.0, 3 * min(theirs / target, 1.0) - 2)

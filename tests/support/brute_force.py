"""The rules a second time, slow and obvious, on strings and sets. Shares no code with the engine.

A move is `(kind, card, value, table)` and a build is `(value, cards, owner)`.
"""

from functools import cache
from itertools import chain, combinations

RANKS = "A23456789TJQK"
DECK = [rank + suit for rank in RANKS for suit in "CDHS"]


def subsets(items):
    """Return every subset of `items` as a tuple, the empty one first."""
    items = sorted(items, key=str)
    return chain.from_iterable(combinations(items, size) for size in range(len(items) + 1))


def pips(card, rules):
    """Return what `card` counts in a sum, or 0 for a face card that is in none."""
    number = RANKS.index(card[0]) + 1
    return number if number <= 10 or rules.royal else 0


def value_in_hand(card, rules):
    """Return the value that `card` captures, or 0 for a face card that has none."""
    return 14 if rules.royal and card[0] == "A" else pips(card, rules)


def total(cards, rules):
    """Return the sum of the pips of `cards`."""
    return sum(pips(card, rules) for card in cards)


@cache
def _splits(numbers, value):
    if not numbers:
        return True
    first, rest = numbers[0], numbers[1:]
    for partners in subsets(range(len(rest))):
        group = [first, *(rest[at] for at in partners)]
        others = tuple(number for at, number in enumerate(rest) if at not in partners)
        if (sum(group) == value or (group == [1] and value == 14)) and _splits(others, value):
            return True
    return False


def fall_into_groups(cards, value, rules):
    """Return whether all of `cards` split into groups of `value`."""
    numbers = tuple(sorted(pips(card, rules) for card in cards))
    return 0 not in numbers and _splits(numbers, value)


def is_single(build, rules):
    """Return whether a build is one group of its value."""
    return total(build[1], rules) == build[0]


def cards_of(loose, builds):
    """Return the cards of some loose cards and some builds together."""
    return frozenset(loose).union(*(cards for _, cards, _ in builds))


def captures(card, loose, builds, rules):
    """Yield each set of table cards that `card` can take, whatever the duty."""
    value = value_in_hand(card, rules)
    if value == 0:
        for taken in subsets(other for other in loose if other[0] == card[0]):
            if len(taken) == 1 or (taken and rules.multi_face_capture):
                yield frozenset(taken)
        return
    for taken in subsets(other for other in loose if 0 < pips(other, rules) <= value):
        if fall_into_groups(taken, value, rules):
            for piles in subsets(build for build in builds if build[0] == value):
                if taken or piles:
                    yield cards_of(taken, piles)


def piles_to_build(card, value, loose, builds, rules):
    """Yield each way to build `value`: loose cards, builds of it, and a raised build or None."""
    raisable = [b for b in builds if is_single(b, rules) and b[0] + pips(card, rules) == value]
    alike = [b for b in builds if b[0] == value and (rules.extend_multiple or is_single(b, rules))]
    for used in subsets(other for other in loose if 0 < pips(other, rules) <= value):
        ways = [None] if fall_into_groups([card, *used], value, rules) else []
        if raisable and fall_into_groups(used, value, rules):
            ways += raisable
        for raised in ways:
            for joined in subsets(alike):
                yield used, joined, raised


def may_stage(value, left, rules):
    """Return whether some of the hand `left` can raise `value` to that of another card in it."""
    return any(
        steps and value + total(steps, rules) == value_in_hand(goal, rules)
        for goal in left
        for steps in subsets(card for card in left - {goal} if pips(card, rules))
    )


def new_builds(card, left, loose, builds, seat, rules):
    """Yield the value and the table cards of each build that `card` can make, whatever the duty."""
    if not pips(card, rules):
        return
    for value in range(2, 15) if rules.royal else range(1, 11):
        held = any(value_in_hand(other, rules) == value for other in left)
        if not held and not (rules.staged_builds and may_stage(value, left, rules)):
            continue
        for used, joined, raised in piles_to_build(card, value, loose, builds, rules):
            piles = [*joined, raised] if raised else joined
            table = cards_of(used, piles)
            single = total(table | {card}, rules) == value
            if not table:
                continue
            if rules.two_item_builds and (len(used) + len(piles) != 1 or (used and not single)):
                continue
            if held or (single and (raised is None or raised[2] == seat)):
                yield value, table


def does_duty(move, left, builds, seat, rules):
    """Return whether a move that leaves the hand `left` meets the duty to the seat's own builds."""
    kind, _, _, table = move
    own = [build for build in builds if build[2] == seat]
    left_alone = [build for build in own if not build[1] <= table]
    if rules.duty == "resolve":
        return not left_alone
    if rules.duty == "keep" and own:
        held = {value_in_hand(card, rules) for card in left}
        return kind != "trail" and all(value in held for value, _, _ in left_alone)
    return True


def legal_moves(hand, loose, builds, seat, rules):
    """Return the set of all the legal moves of `seat`."""
    found = set()
    for card in hand:
        left = set(hand) - {card}
        moves = [("trail", card, 0, frozenset())]
        moves += [("capture", card, 0, table) for table in captures(card, loose, builds, rules)]
        moves += [("build", card, *b) for b in new_builds(card, left, loose, builds, seat, rules)]
        found |= {move for move in moves if does_duty(move, left, builds, seat, rules)}
    return found


def card_points(cards):
    """Return the points for the aces and the two casinos among `cards`."""
    return sum(2 if card == "TD" else card[0] == "A" or card == "2S" for card in cards)


def spades(cards):
    """Return the number of spades among `cards`."""
    return sum(card[1] == "S" for card in cards)


def richness(cards):
    """Return a key that sorts sets of table cards from poorest to richest."""
    highest_first = sorted(map(DECK.index, cards), reverse=True)
    return card_points(cards), len(cards), spades(cards), highest_first


def certain_points(pile, sweeps, rules):
    """Return what a pile and some sweeps are worth before the majorities."""
    points = sum(card[0] == "A" for card in pile) + 2 * ("TD" in pile) + ("2S" in pile)
    if rules.spade_scoring:
        points += spades(pile) + ("JS" in pile)
    return points + (sweeps if rules.sweeps else 0)


def score_round(piles, sweeps, rules):
    """Return the points by seat, from the piles and the numbers of sweeps by seat."""
    seats = range(len(piles))
    sides = [(0, 2), (1, 3)] if rules.partnerships else [(seat,) for seat in seats]
    pooled = [set().union(*(piles[seat] for seat in side)) for side in sides]
    points = [
        certain_points(pile, sum(sweeps[seat] for seat in side), rules)
        for side, pile in zip(sides, pooled, strict=True)
    ]
    for measure, prize in (len, 3), (spades, 0 if rules.spade_scoring else rules.spades_points):
        counts = [measure(pile) for pile in pooled]
        if counts.count(max(counts)) == 1:
            points[counts.index(max(counts))] += prize
    return tuple(points[seat % len(sides)] for seat in seats)


def cards_for_hands(rules, players):
    """Return how many cards a round deals to the hands, which is also its number of moves."""
    if rules.deals == 0:
        return len(rules.deck.split()) - rules.table_size
    return sum(rules.hand_size for _deal in range(rules.deals) for _seat in range(players))


def table_after(move, loose, builds, seat):
    """Return the loose cards and the builds once `seat` has made `move`."""
    kind, card, value, table = move
    loose = set(loose) - table | ({card} if kind == "trail" else set())
    builds = [build for build in builds if not build[1] <= table]
    if kind == "build":
        builds.append((value, table | {card}, seat))
    return loose, builds

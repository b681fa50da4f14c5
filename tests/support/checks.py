"""Holding the engine to the brute-force rules, and to the action scheme as the docs give it."""

from collections import defaultdict
from contextlib import contextmanager

import pytest

from casino_env import CasinoError
from casino_env.encoding.draft import Draft
from tests.support import brute_force
from tests.support.brute_force import DECK, RANKS, richness
from tests.support.games import offered, stock_of, undealt_of

OPENINGS = [(kind, card, 0) for kind in ("trail", "capture") for card in DECK] + [
    ("build", card, value) for card in DECK for value in range(RANKS.index(card[0]) + 1, 15)
]
PICK = {card: 520 + number for number, card in enumerate(DECK)}
STOP, FINISH = 572, 573


@contextmanager
def refused(words, error=CasinoError):
    """The block must raise `error`, with one line that has these words in it."""
    with pytest.raises(error) as caught:
        yield
    assert words in str(caught.value)
    assert "\n" not in str(caught.value)


def plain(move):
    return move.kind, move.card, move.value, move.table


def plain_builds(builds):
    return [(build.value, build.cards, build.owner) for build in builds]


def brute_force_moves(game):
    hand, builds = game.hands[game.turn], plain_builds(game.builds)
    return brute_force.legal_moves(hand, game.loose, builds, game.turn, game.rules)


def _by_opening(moves):
    groups = defaultdict(list)
    for move in moves:
        groups[move[:3]].append(move)
    return {OPENINGS.index(opening): group for opening, group in groups.items()}


def _richest(moves):
    return max(moves, key=lambda move: richness(move[3]))


def _paths_on(path, routes):
    """`routes` holds, for each move still possible, the picks that it has yet to make."""
    if len(routes) == 1:
        return {path: next(iter(routes))}
    ways = defaultdict(dict)
    for move, route in routes.items():
        ways[route[0]][move] = route[1:]
    if len(ways) == 1:
        return _paths_on(path, *ways.values())
    paths = {(*path, FINISH): _richest(routes)}
    for action, rest in ways.items():
        paths |= _paths_on((*path, action), rest)
    return paths


def expected_paths(moves, builds):
    """Every list of actions that makes up a turn, with the move that it must play."""
    covered = {card for build in builds for card in sorted(build.cards, key=DECK.index)[1:]}
    paths = {}
    for opening, group in _by_opening(moves).items():
        routes = {m: (*sorted(PICK[card] for card in m[3] - covered), STOP) for m in group}
        paths |= _paths_on((opening,), routes)
    return paths


def masked_paths(game, picks=True, path=()):
    """Every list of actions that the masks allow, with the move that it plays."""
    draft = Draft(game, picks)
    for action in path:
        if move := draft.take(action):
            return {path: move}
    paths = {}
    for action in offered(draft.observe(game.turn)["action_mask"]):
        paths |= masked_paths(game, picks, (*path, action))
    return paths


def check_moves(game):
    """The listed moves, the masks and the shortest paths all agree with brute force."""
    expected, listed = brute_force_moves(game), game.legal_moves()
    assert set(map(plain, listed)) == expected, game
    assert len(listed) == len(expected) > 0, game

    paths = masked_paths(game)
    assert {p: plain(move) for p, move in paths.items()} == expected_paths(expected, game.builds)
    assert set(paths.values()) == set(listed)

    richest = {(opening,): _richest(group) for opening, group in _by_opening(expected).items()}
    assert {p: plain(move) for p, move in masked_paths(game, picks=False).items()} == richest

    fewest = {paths[path]: len(path) for path in sorted(paths, key=len, reverse=True)}
    for move in listed:
        actions = tuple(Draft(game).actions_for(move))
        assert (paths[actions], len(actions)) == (move, fewest[move]), game


def check_cards(game):
    """Each card of the deck is in exactly one place."""
    builds = [build.cards for build in game.builds]
    places = [*game.hands, *game.piles, game.loose, *builds, stock_of(game), undealt_of(game)]
    assert sorted(card for place in places for card in place) == sorted(game.rules.deck.split())

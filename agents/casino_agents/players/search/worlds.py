"""Worlds: the ways that the cards a seat can't see might lie."""

import numpy as np

from casino_agents.players.contracts import Games
from casino_env.lowlevel import (
    DECK_SIZE,
    PAGE,
    STATE,
    Array,
    States,
    below,
    conceal,
    derive_seed,
    entry,
    pick_records,
    sample_hidden,
    shuffle,
)


def known_games(games: Games, rows: Array) -> tuple[States, Array]:
    """Copies of the games at `rows` with only what their movers know, and their current pages."""
    known, pages = np.empty(len(rows), STATE), np.empty(len(rows), PAGE)
    _copy_known(games.states, games.journals, rows, known, pages)
    return known, pages


def hides_nothing(known: States) -> Array:
    """Where the stock is empty, and at most one seat besides the mover's has cards."""
    holders = (known["hands"] != 0).sum(axis=1)
    is_plain: Array = (known["dealt"] == DECK_SIZE) & (holders <= 2)
    return is_plain


def draw_worlds(known: States, pages: Array, draws: int, streams: Array) -> States:
    """[games, draws] worlds, each drawn as `View.sample_game` would, from its game's stream."""
    worlds = np.empty((len(known), draws), STATE)
    _draw(known, pages, streams, worlds)
    return worlds


def all_alike(worlds: States, pages: Array) -> Array:
    """The search's own weighting, which reads nothing into moves but that they were legal."""
    return np.ones(worlds.shape)


def resample(likelihoods: Array, picks: int) -> Array:
    """How often each world comes up among `picks`, in proportion to its likelihood.

    The picks are evenly spaced. They need no random start, since the worlds are in random order.
    """
    likelihoods = np.asarray(likelihoods, np.float64)
    explained = likelihoods.sum(axis=1, keepdims=True) > 0
    running = np.where(explained, likelihoods, 1.0).cumsum(axis=1)
    picked: Array = np.floor(running / running[:, -1:] * picks + 0.5)
    return np.diff(picked, axis=1, prepend=0.0)


def picked_worlds(drawn: States, likelihoods: Array, streams: Array) -> States:
    """As many again, each as often as it is likely, and in an order in which any part is fair.

    Those that come up more than once get a new order of the stock each time.
    """
    games, draws = drawn.shape
    picks = np.arange(games * draws).repeat(resample(likelihoods, draws).astype(np.int64).ravel())
    worlds = pick_records(drawn.ravel(), picks).reshape(drawn.shape)
    _mix(worlds, streams, np.empty(1, STATE))
    return worlds


@entry
def _copy_known(states: States, journals: Array, rows: Array, known: States, pages: Array) -> None:
    for index, row in enumerate(rows):
        known[index], pages[index] = states[row], journals[row, states[row].page]
        conceal(known[index], pages[index], known[index].turn)


@entry
def _draw(known: States, pages: Array, streams: Array, worlds: States) -> None:
    for game in range(len(known)):
        for draw in range(worlds.shape[1]):
            worlds[game, draw] = known[game]
            sample_hidden(worlds[game, draw], pages[game], known[game].turn, streams[game:])
            worlds[game, draw].seed = derive_seed(streams[game], draw)


@entry
def _mix(worlds: States, streams: Array, spare: States) -> None:
    for game in range(len(worlds)):
        own, stream = worlds[game], streams[game:]
        for draw in range(len(own)):
            shuffle(stream, own[draw].deck[own[draw].dealt :])
            own[draw].seed = derive_seed(stream[0], draw)
            other = below(stream, draw + 1)
            spare[0] = own[other]
            own[other] = own[draw]
            own[draw] = spare[0]

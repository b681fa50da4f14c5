"""Counting what happened in finished matches, from their journals."""

import zlib

import numpy as np

from casino_env.lowlevel import ACTION_COUNT, FIRST_BUILD, FIRST_CAPTURE, SOURCES, Array, BatchCore

ByShuffle = dict[str, list[int]]
"""For each of `SHUFFLE_COUNTS`, its sum over the matches of each shuffle."""
Tally = dict[str, float]
"""One agent's totals."""

SHUFFLE_COUNTS = ("wins", "losses", "forfeits", "rounds", "lead", "dealer_lead")
"""As `a` sees them. A lead is summed over the other sides, to keep it a whole number."""

_SEATS_OF_EVEN_SIDE = 0b0101


def count_by_shuffle(
    core: BatchCore, sides: int, a_sides: Array, winners: Array, forfeited: Array
) -> ByShuffle:
    """`a_sides` has the side of `a` in each match, and `winners` the winning side or -1."""
    matches = np.arange(len(a_sides))
    points = core.journals["points"][:, :, :sides].sum(axis=3)
    leads = points * sides - points.sum(axis=2, keepdims=True)
    dealers = core.journals["dealer"][:, :, np.newaxis] % sides
    counts = (
        winners == a_sides,
        (winners != a_sides) & (winners >= 0),
        forfeited,
        core.states["rounds_played"],
        leads[matches, :, a_sides].sum(axis=1),
        np.take_along_axis(leads, dealers, axis=2).sum(axis=(1, 2)),
    )
    return {
        name: count.reshape(-1, sides).sum(axis=1).tolist()
        for name, count in zip(SHUFFLE_COUNTS, counts, strict=True)
    }


def digest_by_shuffle(core: BatchCore, sides: int) -> list[int]:
    """A number for each shuffle, which any other move in one of its matches would change."""
    entries, pages = core.journals["moves"], core.states["page"].reshape(-1, sides).max(axis=1) + 1
    moves = (entries["table"] * ACTION_COUNT + entries["opening"]).astype("<i8")
    by_shuffle = moves.reshape(len(pages), sides, *moves.shape[1:])
    return [
        zlib.crc32(own[:, :used].tobytes()) for own, used in zip(by_shuffle, pages, strict=True)
    ]


def count_by_agent(core: BatchCore, sides: int, a_sides: Array) -> tuple[Tally, Tally]:
    """The totals of `a` and of `b`. A round counts once for each side that an agent fills."""
    entries = core.journals["moves"]
    # A round that a forfeit cut short is not counted, and so neither are its moves.
    finished = (np.arange(entries.shape[1]) < core.states["rounds_played"][:, None])[..., None]
    openings, robbed = entries["opening"] * finished, entries["robbed"] * finished
    movers = entries["seat"] % sides
    partnerships = core.states["players"][0] > sides
    points = core.journals["points"].sum(axis=1)
    habits = {
        "captures": (openings >= FIRST_CAPTURE) & (openings < FIRST_BUILD),
        "builds": openings >= FIRST_BUILD,
    }
    counts = []
    for side in range(sides):
        seats = (_SEATS_OF_EVEN_SIDE if partnerships else 1) << side
        own = movers == side
        moves = {name: habit & own for name, habit in habits.items()}
        moves["steals"] = own & (robbed & ~seats != 0)
        moves["robbed"] = ~own & (robbed & seats != 0)
        counts.append(
            {name: np.count_nonzero(found, axis=(1, 2)) for name, found in moves.items()}
            | dict(zip(SOURCES, points[:, side].T, strict=True))
            | {"rounds": core.states["rounds_played"]}
        )
    is_a = np.arange(sides)[:, np.newaxis] == a_sides
    a: Tally = {}
    b: Tally = {}
    for name in counts[0]:
        by_side = np.array([count[name] for count in counts])
        a[name], b[name] = int(by_side[is_a].sum()), int(by_side[~is_a].sum())
    return a, b

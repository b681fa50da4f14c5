"""The value of a build, for a person who has only pointed at its cards."""

from casino_env import Move, View
from casino_env.lowlevel import (
    HIGH_ACE,
    TEN,
    card_number,
    card_set,
    encode_move,
    engine,
    falls_into_groups,
    pips,
)


def builds_meant(view: View, card: str, table: str) -> list[Move]:
    """The legal builds of these cards. With none, the likeliest, whose refusal will say why."""
    added = pips(card_number(card))
    moves = {value: Move("build", card, value, table) for value in range(added, HIGH_ACE + 1)}
    legal = [one for one in moves.values() if engine.allows(view.core.states, *encode_move(one))]
    if legal:
        return legal
    used = moves[HIGH_ACE].table
    built = [build.value for build in view.builds if build.cards & used]
    loose = used.intersection(view.loose)
    for value in built or range(HIGH_ACE if view.rules.royal else TEN, 0, -1):
        if falls_into_groups(card_set(loose) | card_set([card]), value):
            return [moves[value]]
    under = built[0] if built else sum(pips(card_number(one)) for one in loose)
    return [moves[min(added + under, HIGH_ACE)]]

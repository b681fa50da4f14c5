"""A view and its legal moves, in words."""

from typing import NamedTuple

import numpy as np

from casino_agents.players.search.shortlist import shortlist
from casino_env import Move, View
from casino_env.lowlevel import (
    MAX_LEGAL_ACTIONS,
    NO_OPENING,
    TOO_MANY,
    decode_move,
    engine,
    spell,
)

_ASK = 'End your reply with "Answer:" and the number of your move.'
_ASK_OR_WRITE = (
    "There are too many moves to list, so each capture and build is shown only with the most "
    'valuable table cards that it can use. End your reply with "Answer:" and the number of your '
    "move, or any other legal move written in the same way."
)


class Menu(NamedTuple):
    """The moves that a prompt numbers, from 1."""

    moves: list[Move]
    is_complete: bool


def menu_of(view: View) -> Menu:
    states = view.core.states
    if engine.moves(states, *np.empty((2, MAX_LEGAL_ACTIONS), np.int64)) != TOO_MANY:
        return Menu(view.legal_moves(), True)
    openings, tables = (row.ravel().tolist() for row in shortlist(states, MAX_LEGAL_ACTIONS))
    # In the order of their ids, since the shortlist's own would give advice.
    richest = sorted(zip(openings, tables, strict=True))
    return Menu([decode_move(*move) for move in richest if move[0] != NO_OPENING], False)


def first_prompt(view: View, menu: Menu) -> str:
    numbered = [f"{number}. {move}" for number, move in enumerate(menu.moves, 1)]
    parts = [
        "You are playing the card game Casino.",
        view.rules.describe(),
        "\n".join(_moves_so_far(view)),
        "\n".join(_position(view)),
        "\n".join(["Your legal moves:", *numbered]),
        _ASK if menu.is_complete else _ASK_OR_WRITE,
    ]
    return "\n\n".join(filter(None, parts))


def with_refusal(prompt: str, reason: str) -> str:
    return f"{prompt}\n\nYour reply was refused: {reason}. Try again. {_ASK}"


def _who(view: View, seat: int) -> str:
    is_partner = view.rules.partnerships and (seat - view.seat) % 2 == 0
    role = "you" if seat == view.seat else "your partner" if is_partner else "opponent"
    return f"seat {seat} ({role})"


def _cards(cards: tuple[str, ...]) -> str:
    return " ".join(cards) or "none"


def _moves_so_far(view: View) -> list[str]:
    made = view.core.journal["move_count"][view.core.states["page"].item()]
    own = view.history[-int(made) :] if made else ()
    lines = [f"{_who(view, seat)}: {move}" for seat, move in own]
    return ["The moves of this round so far:", *lines] if lines else []


def _position(view: View) -> list[str]:
    which = "a single round" if view.episode == "round" else f"round {view.rounds_played + 1}"
    dealer = _who(view, view.dealer)
    lines = [f"This is {which}. The dealer is {dealer}. Cards in the stock: {view.stock_size}."]
    for seat in range(view.players):
        facts = [f"cards in hand: {view.hand_sizes[seat]}", f"pile: {_cards(view.piles[seat])}"]
        facts += [f"sweeps: {view.sweeps[seat]}"] * view.rules.sweeps
        facts += [f"match score: {view.scores[seat]}"] * (view.episode == "match")
        facts += ["captured last"] * (seat == view.last_capturer)
        lines.append(f"{_who(view, seat).capitalize()}: {'; '.join(facts)}.")
    lines.append(f"Loose cards on the table: {_cards(view.loose)}.")
    for build in view.builds:
        kind = "multiple" if build.multiple else "single"
        cards = spell(build.cards)
        lines.append(
            f"A {kind} build of {build.value}, owned by {_who(view, build.owner)}: {cards}."
        )
    return [*lines, f"Your hand: {_cards(view.hand)}."]

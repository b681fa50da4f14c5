"""The prompts that ask a language model for a move: a full one, and a compact one.

Both are written from a `View`, so neither can show a hidden card. Both give a move the same number,
which is its place in the view's `Menu`, so one parser reads the replies to either.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from casino_agents.players.base import games_of
from casino_env import Move, View
from casino_env.encoding.draft import Draft
from casino_env.game import engine
from casino_env.game.situation import order_of_play
from casino_env.rules.actions import MAX_LEGAL_ACTIONS
from casino_env.rules.cards import spell
from casino_env.rules.legality import TOO_MANY
from casino_env.rules.options import undealt_per_round

_INTRODUCTION = "You are playing the card game Casino."
_ASK = 'End your reply with "Answer:" and the number of your move.'
_ASK_OR_WRITE = (
    "There are too many moves to list, so each capture and build is shown only with the most "
    'valuable table cards that it can use. End your reply with "Answer:" and the number of your '
    "move, or any other legal move written in the same way."
)
_ASK_BRIEFLY = 'Reply with "Answer:" and a number.'
_ASK_OR_WRITE_BRIEFLY = 'Reply with "Answer:" and a number, or another legal move.'

_MOST_COMPACT_TOKENS = 190  # which leaves room under 200 for the few words that tokenizers split
_MOST_POSITION_TOKENS = 130  # beyond which the counts give way to the moves
_MOST_UNSEEN_LISTED = 8
# Tokenizers keep nearly all of the prompt's words whole, and may split all else into characters.
_TOKEN = re.compile(r" ?[A-Za-z][a-z]*|.", re.DOTALL)


class Menu(NamedTuple):
    """The moves that a prompt numbers, from 1, and whether those are all the legal ones."""

    moves: list[Move]
    is_complete: bool


def menu_of(view: View) -> Menu:
    """List all the legal moves, or where there are over 64 the richest of each opening."""
    if engine.moves(view.core.states, *np.empty((2, MAX_LEGAL_ACTIONS), np.int64)) != TOO_MANY:
        return Menu(view.legal_moves(), True)
    return Menu(_richest_moves(view), False)


def prompt_for(view: View, compact: bool) -> str:
    """Return the first prompt for the move of the view's seat, in the full or the compact form."""
    games_of(view)  # refuses a view that has no move to make
    return _compact_prompt(view) if compact else _full_prompt(view)


def request_to_retry(reason: object) -> str:
    """Return the paragraph that follows a prompt whose reply was refused for this reason."""
    return f"Your reply was refused: {reason}. Try again. {_ASK}"


def reply_with(moves: Sequence[Move], view: View, prompt: str) -> str:
    """Return a reply with the first of `moves` that the view's prompt lists, or else the first."""
    menu, lines = menu_of(view).moves, prompt.splitlines()
    numbers = (menu.index(move) + 1 for move in moves if move in menu)
    listed = (number for number in numbers if f"{number}. {menu[number - 1]}" in lines)
    return f"Answer: {next(listed, moves[0])}"


def _richest_moves(view: View) -> list[Move]:
    """List each opening's richest move: first the trails, then the captures, then the builds."""
    moves = (Draft(view, picks=False).take(opening) for opening in Draft(view).offered)
    return [move for move in moves if move]


# The full prompt.


def _full_prompt(view: View) -> str:
    menu = menu_of(view)
    numbered = [f"{number}. {move}" for number, move in enumerate(menu.moves, 1)]
    parts = [
        _INTRODUCTION,
        view.rules.describe(),
        "\n".join(_moves_so_far(view)),
        "\n".join(_position(view)),
        "\n".join(["Your legal moves:", *numbered]),
        _ASK if menu.is_complete else _ASK_OR_WRITE,
    ]
    return "\n\n".join(filter(None, parts))


def _seat_label(view: View, seat: int) -> str:
    if seat == view.seat:
        return f"seat {seat} (you)"
    return f"seat {seat} ({'your partner' if _is_partner(view, seat) else 'opponent'})"


def _is_partner(view: View, seat: int) -> bool:
    return (seat - view.seat) % view.rules.sides(view.players) == 0


def _cards(cards: tuple[str, ...]) -> str:
    return " ".join(cards) or "none"


def _moves_so_far(view: View) -> list[str]:
    made = view.moves_this_round
    if not made:
        return []
    lines = [f"{_seat_label(view, seat)}: {move}" for seat, move in view.history[-made:]]
    return ["The moves of this round so far:", *lines]


def _position(view: View) -> list[str]:
    which = "a single round" if view.episode == "round" else f"round {view.rounds_played + 1}"
    dealer = _seat_label(view, view.dealer)
    lines = [f"This is {which}. The dealer is {dealer}. Cards in the stock: {view.stock_size}."]
    if undealt := undealt_per_round(view.rules, view.players):
        lines.append(f"Other unseen cards, which stay undealt: {undealt}.")
    for seat in range(view.players):
        facts = [f"cards in hand: {view.hand_sizes[seat]}", f"pile: {_cards(view.piles[seat])}"]
        if view.rules.sweeps:
            facts.append(f"sweeps: {view.sweeps[seat]}")
        if view.episode == "match":
            facts.append(f"match score: {view.scores[seat]}")
        if seat == view.last_capturer:
            facts.append("captured last")
        lines.append(f"{_seat_label(view, seat).capitalize()}: {'; '.join(facts)}.")
    lines.append(f"Loose cards on the table: {_cards(view.loose)}.")
    for build in view.builds:
        kind = "multiple" if build.multiple else "single"
        cards = spell(build.cards)
        lines.append(
            f"A {kind} build of {build.value}, owned by {_seat_label(view, build.owner)}: {cards}."
        )
    return [*lines, f"Your hand: {_cards(view.hand)}."]


# The compact prompt.


def _compact_prompt(view: View) -> str:
    """Write the position in brief, with as many of the menu's moves as the limit allows."""
    menu, position = menu_of(view), [_INTRODUCTION, *_counts(view), *_cards_in_play(view)]
    if _token_count("\n".join(position)) > _MOST_POSITION_TOKENS:
        position = [_INTRODUCTION, *_cards_in_play(view)]
    lines = {move: f"{number}. {move}" for number, move in enumerate(menu.moves, 1)}
    whole = "\n".join([*position, *lines.values(), _ASK_BRIEFLY])
    if menu.is_complete and _token_count(whole) <= _MOST_COMPACT_TOKENS:
        return whole
    room = _MOST_COMPACT_TOKENS - _token_count("\n".join([*position, _ASK_OR_WRITE_BRIEFLY]))
    listed = set[Move]()
    for move in dict.fromkeys([*_richest_moves(view), *menu.moves]):
        cost = _token_count(f"{lines[move]}\n")
        if cost <= room:
            listed.add(move)
            room -= cost
    kept = [line for move, line in lines.items() if move in listed]
    if not kept:  # one move is always listed, if need be without its table cards
        first = menu.moves[0]
        kept = [lines[first].replace(spell(first.table), "...") if first.table else lines[first]]
    return "\n".join([*position, *kept, _ASK_OR_WRITE_BRIEFLY])


def _token_count(text: str) -> int:
    """Estimate how many tokens a part of the compact prompt has, for any common tokenizer."""
    return len(_TOKEN.findall(text))


def _counts(view: View) -> list[str]:
    """Sum up the piles and the stock. Points already scored don't change what a move gains."""
    sides = view.rules.sides(view.players)
    in_order = order_of_play(view.rules, view.players, dealer=view.seat - 1)[:sides]
    piles = [sum(view.piles[seat % sides :: sides], ()) for seat in in_order]
    lines = [
        f"Cards taken: {_by_side(map(len, piles))}",
        f"Spades taken: {_by_side(sum(card[1] == 'S' for card in pile) for pile in piles)}",
    ]
    if view.last_capturer is not None:
        lines.append(f"Last capture: {_who(view, view.last_capturer)}")
    lines.append(f"Cards to deal: {view.stock_size}")
    if len(view.unseen) <= _MOST_UNSEEN_LISTED:
        lines.append(f"Unseen: {_cards(view.unseen)}")
    return lines


def _cards_in_play(view: View) -> list[str]:
    lines = [f"Table: {_cards(view.loose)}"]
    for build in view.builds:
        lines.append(f"Build of {build.value} by {_who(view, build.owner)}: {spell(build.cards)}")
    return [*lines, f"Your hand: {_cards(view.hand)}"]


def _by_side(numbers: Iterable[int]) -> str:
    """Return a number for each side, with the mover's first, as in "you 4, opponent 2"."""
    own, *others = numbers
    return f"you {own}, opponent{'s' * (len(others) > 1)} {' '.join(map(str, others))}"


def _who(view: View, seat: int) -> str:
    if seat == view.seat:
        return "you"
    return "partner" if _is_partner(view, seat) else "opponent"

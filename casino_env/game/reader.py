"""Reading a record, by playing it line for line.

The engine deals from the seed as ever, and each line that names cards swaps them into place.
"""

import re
from collections import deque
from collections.abc import Callable
from typing import Any

from casino_env.errors import CasinoError, IllegalMoveError, require_choice, require_integer
from casino_env.game import engine
from casino_env.game.fields import (
    check_heading,
    numbered_lines,
    read_number,
    read_numbers,
    read_parts,
    read_rules,
    split_field,
    write_parts,
)
from casino_env.game.legal import require_in_deck
from casino_env.game.position import read_position
from casino_env.game.record import RECORD_VERSION
from casino_env.game.schedule import order_of_play
from casino_env.game.situation import Origin
from casino_env.rules.cards import DECK_SIZE
from casino_env.rules.notation import CARD_NAMES, card_numbers, card_set
from casino_env.rules.options import Rules, player_counts, top_of_deck

_SETTINGS: dict[str, Callable[[str], Any]] = {
    "rules": read_rules,
    "players": read_number,
    "episode": str,
    "seed": read_number,
}
_MOVE = re.compile(r"(?:([0-9]+) ?: ?)?(.*?)(?:[;, ]+draws (.*))?")
_LANDMARKS = (*_SETTINGS, "round", "dealer", "hands", "table", "scores", "casino-record")


class RecordReader:
    """`game_type` is `Game`, which is given because it lies above this module."""

    def __init__(self, game_type: Any, text: str) -> None:
        self._game_type = game_type
        self._lines = deque(numbered_lines(text, "record"))
        self._line_number = 0
        self._settled = 0  # no line may change the deck above this depth
        self._decks: dict[int, bytes] = {}

    def read(self) -> Any:
        try:
            check_heading(self._take(), "record", RECORD_VERSION)
            self._begin()
            while self._lines:
                self._go_on()
        except CasinoError as error:
            raise type(error)(f"line {self._line_number}: {error}") from None
        self._game.origin = Origin(self._game.origin.start, self._decks)
        return self._game

    def _take(self) -> str:
        self._line_number, line = self._lines.popleft()
        return line

    def _next_name(self) -> str | None:
        return split_field(self._lines[0][1])[0] if self._lines else None

    def _expect(self, name: str) -> str:
        if not self._lines:
            raise CasinoError(f"the record ends here, but a {name!r} line must follow")
        found, value = split_field(line := self._take())
        if found != name:
            raise CasinoError(f"expected a {name!r} line, not {line!r}")
        return value

    @property
    def _state(self) -> Any:
        return self._game.core.states[0]

    def _begin(self) -> None:
        if self._next_name() == "casino-position":
            position = read_position(self._take())
            self._game = self._game_type.setup(**position)
            self._decks.update(self._game.origin.decks)
            self._settled = self._state["dealt"] + len(card_numbers(position.get("stock", "")))
            return
        settings: dict[str, Any] = {}
        while self._next_name() not in (None, "round"):
            name, value = split_field(self._take())
            require_choice("line", name, [*_SETTINGS, "round"])
            if name in settings:
                raise CasinoError(f"the record gives {name} twice")
            settings[name] = _SETTINGS[name](value)
            # Made at once, so that a fault is found on its line.
            most = max(player_counts(settings.get("rules", Rules())))
            self._game_type(**dict[str, Any](players=most) | settings)
        # A record without a seed must be the same game every time that it is read.
        self._game = self._game_type(**dict[str, Any](seed=0) | settings)
        self._open_round()

    def _open_round(self) -> None:
        game = self._game
        if read_number(self._expect("round")) != game.rounds_played + 1:
            raise CasinoError(f"this is round {game.rounds_played + 1}")
        dealer = read_number(self._expect("dealer"))
        if game.rounds_played and dealer != game.dealer:
            raise CasinoError(f"the next dealer is seat {game.dealer}, not {dealer}")
        self._state["dealer"] = require_integer("the dealer", dealer, 0, game.players - 1)
        self._settled = 0
        self._deal_hands(top := top_of_deck(game.rules))
        if size := game.rules.table_size:
            depth = top + game.rules.hand_size * game.players
            self._place(self._expect("table"), depth, size, "the table")
        elif self._next_name() == "table":
            self._place(read_parts(self._expect("table"))[0], DECK_SIZE, 0, "the table")
        engine.deal_again(*game.core)

    def _deal_hands(self, depth: int) -> None:
        game, hands = self._game, read_parts(self._expect("hands"))
        if len(hands) != game.players:
            raise CasinoError(f"expected {game.players} hands with / between, not {len(hands)}")
        for place, seat in enumerate(order_of_play(game.rules, game.players, game.dealer)):
            size = game.rules.hand_size
            self._place(hands[seat], depth + size * place, size, f"seat {seat}")
            self._state["hands"][seat] = card_set(hands[seat])

    def _place(self, names: str, depth: int, size: int, taker: str) -> None:
        """Swap cards into the deck from `depth` on."""
        cards, deck = card_numbers(names), self._state["deck"].tolist()
        if len(cards) != size:
            raise CasinoError(f"the cards for {taker} must number {size}, not {len(cards)}")
        require_in_deck(card_set(names), self._game.rules)
        if again := set(cards) & set(deck[:depth]):
            raise CasinoError(f"{CARD_NAMES[min(again)]} has been dealt already in this round")
        settled = deck[depth : min(self._settled, depth + size)]
        if missing := set(settled) - set(cards):
            raise CasinoError(f"by the position's stock, {taker} gets {CARD_NAMES[min(missing)]}")
        cards = settled + [card for card in cards if card not in settled]
        self._state["deck"][depth:] = cards + [card for card in deck[depth:] if card not in cards]
        self._decks[int(self._state["page"])] = self._state["deck"].tobytes()

    def _go_on(self) -> None:
        game, name = self._game, self._next_name()
        line = self._take()
        if game.over:
            raise CasinoError("the game is over, but the record goes on")
        if name == "stock":
            self._read_stock(split_field(line)[1])
            return
        if name in _LANDMARKS:
            raise CasinoError(f"expected a move of seat {game.turn}, not a {name!r} line")
        rounds_played, dealt = game.rounds_played, DECK_SIZE - game.stock_size
        self._play(line, dealt)
        if game.rounds_played != rounds_played:
            self._close_round()
        elif self._state["dealt"] != dealt and not game.rules.draw and self._lines:
            self._deal_hands(dealt)

    def _play(self, line: str, dealt: int) -> None:
        game = self._game
        seat, move, drawn = _MOVE.fullmatch(line).groups()  # type: ignore[union-attr]
        if seat and int(seat) != game.turn:
            raise IllegalMoveError(f"it is the turn of seat {game.turn}, not {seat}")
        must_draw = game.rules.draw and game.stock_size > 0
        if drawn and must_draw:
            self._place(drawn, dealt, 1, f"seat {game.turn}")
        game.play(move)
        if drawn and not must_draw:
            raise CasinoError("no card is drawn after this move")
        if must_draw and not drawn:
            raise CasinoError("name the card drawn after this move, as in '7H trails; draws 5S'")

    def _close_round(self) -> None:
        scores = self._game.scores
        if self._next_name() == "scores" and read_numbers(self._expect("scores")) != list(scores):
            raise CasinoError(f"the moves make the scores {write_parts(scores)}")
        if self._lines and not self._game.over:
            self._open_round()

    def _read_stock(self, names: str) -> None:
        size = self._game.stock_size
        self._place(names, DECK_SIZE - size, size, "the stock")
        if self._state["deck"][DECK_SIZE - size :].tolist() != card_numbers(names):
            raise CasinoError("the position gives the stock in another order")
        if self._lines:
            self._take()
            raise CasinoError("nothing may follow the stock")

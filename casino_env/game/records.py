"""Positions and whole games as text, written and read."""

import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from casino_env.errors import (
    CasinoError,
    IllegalMoveError,
    require_choice,
    require_integer,
    require_version,
)
from casino_env.files import MAX_FILE_BYTES, plain_text
from casino_env.game import engine
from casino_env.game.move import Build, require_in_deck
from casino_env.game.setup import order_of_play, retrace
from casino_env.game.situation import Origin, Situation
from casino_env.rules.cards import CARD_NAMES, DECK_SIZE, card_numbers, card_set, spell
from casino_env.rules.options import OPTIONS, Rules, player_counts, top_of_deck

# The `name value` fields that positions and records are made of.


MAX_LINE_LENGTH = 2_000

_FIELD = re.compile(r"([^\s:=]*)\s*[:=]?\s*(.*)")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
_FLAGS = {"true": True, "false": False}


def numbered_lines(text: object, what: str) -> list[tuple[int, str]]:
    """The lines that hold more than a comment, in lower case and with single spaces."""
    if not isinstance(text, str):
        raise CasinoError(f"expected the text of a {what}, not {type(text).__name__}")
    if len(text) > MAX_FILE_BYTES:
        raise CasinoError(f"the {what} is too large: the limit is {MAX_FILE_BYTES >> 20} MiB")
    lines = []
    for number, line in enumerate(plain_text(text).split("\n"), 1):
        line = " ".join(line.partition("#")[0].translate(_INVISIBLE).split())
        if len(line) > MAX_LINE_LENGTH:
            raise CasinoError(f"line {number} is over the limit of {MAX_LINE_LENGTH:,} characters")
        if line:
            lines.append((number, unicodedata.normalize("NFKC", line).lower()))
    if not lines:
        raise CasinoError(f"the {what} is empty")
    return lines


def split_field(field: str) -> tuple[str, str]:
    """A field's name and value. A colon or an equals sign may stand between them."""
    name, value = _FIELD.findall(field.strip())[0]
    return name, value


def check_heading(field: str, kind: str, version: int) -> None:
    name, value = split_field(field)
    if name != f"casino-{kind}":
        raise CasinoError(f"a {kind} begins with 'casino-{kind} {version}', not {field[:40]!r}")
    require_version(f"this {kind}", read_number(value), version)


def read_number(text: str) -> int:
    if not re.fullmatch("[0-9]+", text):
        raise CasinoError(f"expected a whole number, not {text!r}")
    return int(text)


def read_rules(text: str) -> Rules:
    """Rules as `str` writes them: a preset, and then any `option=value`."""
    preset, *changes = re.sub(r"\s*=\s*", "=", text).split() or [""]
    options: dict[str, object] = {}
    for option, _, value in (change.partition("=") for change in changes):
        if "deck" in options and not value and option not in OPTIONS:
            raise CasinoError("write the deck with no spaces here, as in deck=AHAS2H2S")
        if option in options:
            raise CasinoError(f"the rule option {option!r} is given twice")
        options[option] = read_number(value) if value.isdecimal() else _FLAGS.get(value, value)
    for option in options:
        require_choice("rule option", option, OPTIONS)
    return Rules.preset(preset, **options)


def read_parts(text: str) -> list[str]:
    """The parts between slashes, of which a dash is an empty one."""
    return ["" if part.strip() == "-" else part.strip() for part in text.split("/")]


def read_numbers(text: str) -> list[int]:
    return [read_number(part) for part in read_parts(text)]


def write_parts(parts: Iterable[object]) -> str:
    return " / ".join(str(part) or "-" for part in parts)


def write_cards(cards: Iterable[int]) -> str:
    """Cards in the order given."""
    return " ".join(CARD_NAMES[card] for card in cards)


# A position as one line of text, whose fields are the arguments of `Game.setup`.


POSITION_VERSION = 1

_BUILD = re.compile(r"([0-9]+)s? ?\[(.*)\] ?of seat ([0-9]+)")


def write_position(game: Situation) -> str:
    state, seats = game.core.states[0], range(game.players)
    played, last = state["played"][: game.players].tolist(), int(state["played_last"])
    in_order = [f"{spell(cards & ~last)} {spell(cards & last)}".strip() for cards in played]
    fields = {
        "casino-position": POSITION_VERSION,
        "rules": game.rules,
        "episode": game.episode,
        "dealer": game.dealer,
        "turn": game.turn,
        "hands": write_parts(spell(state["hands"][seat]) for seat in seats),
        "loose": spell(game.loose),
        "builds": write_parts(f"{build} of seat {build.owner}" for build in game.builds),
        "piles": write_parts(map(spell, game.piles)) if any(game.piles) else None,
        "last_capturer": game.last_capturer,
        "sweeps": write_parts(game.sweeps) if any(game.sweeps) else None,
        "played": write_parts(in_order) if last else None,
        "stock": write_cards(state["deck"][state["dealt"] :]),
        "scores": write_parts(game.scores) if any(game.scores) else None,
        "rounds_played": game.rounds_played or None,
        "seed": state["seed"],
    }
    return "; ".join(f"{name} {value}" for name, value in fields.items() if value not in (None, ""))


def _read_cards(text: str) -> str:
    return "" if text == "-" else text


def _read_builds(text: str) -> list[Build]:
    builds = []
    for part in filter(None, read_parts(text)):
        if not (build := _BUILD.fullmatch(part)):
            raise CasinoError(f"can't read {part!r}; write a build like '9 [2C 7H] of seat 0'")
        builds.append(Build(int(build[1]), build[2], int(build[3])))
    return builds


_READERS: dict[str, Callable[[str], object]] = {
    "rules": read_rules,
    "episode": str,
    "builds": _read_builds,
    **dict.fromkeys(["loose", "stock"], _read_cards),
    **dict.fromkeys(["hands", "piles", "played"], read_parts),
    **dict.fromkeys(["sweeps", "scores"], read_numbers),
    **dict.fromkeys(["dealer", "turn", "last_capturer"], read_number),
    **dict.fromkeys(["stock_size", "rounds_played", "seed"], read_number),
}


def read_position(line: str) -> dict[str, Any]:
    """The arguments for `Game.setup`, from a line as `numbered_lines` gives it."""
    heading, *fields = line.split(";")
    check_heading(heading, "position", POSITION_VERSION)
    arguments = {}
    for name, value in map(split_field, filter(str.strip, fields)):
        require_choice("field of a position", name, _READERS)
        if name in arguments:
            raise CasinoError(f"the position gives {name} twice")
        try:
            arguments[name] = _READERS[name](value)
        except CasinoError as error:
            raise CasinoError(f"{name}: {error}") from None
    if "hands" not in arguments:
        raise CasinoError("a position needs hands, as in 'hands 7H 9C / 2D 5S'")
    return arguments


# Writing a game as a record: every card that was dealt, and every move.


RECORD_VERSION = 1


def write_record(game: Situation) -> str:
    return "\n".join([f"casino-record {RECORD_VERSION}", *_lines(game), ""])


def _lines(game: Situation) -> Iterator[str]:
    rounds_played = stock_size = None
    for now, move in retrace(game):
        state = now.core.states[0]
        if rounds_played is None and game.origin.start is not None:
            yield write_position(now)
        elif rounds_played is None:
            yield from _settings(now)
            yield from _opening(now)
        elif now.rounds_played != rounds_played:
            yield f"scores {write_parts(now.scores)}"
            yield from () if now.over else _opening(now)
        elif now.stock_size != stock_size and not game.rules.draw:
            yield _hands(now)
        rounds_played, stock_size = now.rounds_played, now.stock_size
        stock = state["deck"][state["dealt"] :]
        if move:
            draws = f"; draws {write_cards(stock[:1])}" if game.rules.draw and stock_size else ""
            yield f"{now.turn}: {move}{draws}"
        elif stock_size:
            yield f"stock {write_cards(stock)}"


def _settings(game: Situation) -> Iterator[str]:
    yield f"rules {game.rules}"
    yield f"players {game.players}"
    yield f"episode {game.episode}"
    yield f"seed {game.core.states['seed'].item()}"


def _opening(game: Situation) -> Iterator[str]:
    yield f"\nround {game.rounds_played + 1}"
    yield f"dealer {game.dealer}"
    yield _hands(game)
    yield from [f"table {spell(game.loose)}"] * bool(game.loose)


def _hands(game: Situation) -> str:
    return f"hands {write_parts(map(spell, game.core.states['hands'][0, : game.players]))}"


# Reading a record, by playing it line for line.
#
# The engine deals from the seed as ever, and each line that names cards swaps them into place.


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

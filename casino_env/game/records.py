"""Positions and whole games as text, written and read. docs/records.md defines both formats.

Both are made of `name value` fields. A position is one line, whose fields are the arguments of
`Game.setup`. A record has a line for each deal and each move, and is read by playing it.
"""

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
from casino_env.files import MAX_FILE_BYTES, normalize_newlines
from casino_env.game import engine
from casino_env.game.move import Build, require_in_deck
from casino_env.game.retrace import retrace
from casino_env.game.situation import Origin, Situation, order_of_play
from casino_env.rules.cards import CARD_NAMES, DECK_SIZE, card_numbers, card_set, spell
from casino_env.rules.options import OPTIONS, Rules, player_counts, top_of_deck, undealt_per_round
from casino_env.rules.state import State

POSITION_VERSION = 1
RECORD_VERSION = 1
MAX_LINE_LENGTH = 2_000

_FIELD = re.compile(r"([^\s:=]*)\s*[:=]?\s*(.*)")
_BUILD = re.compile(r"([0-9]+)s? ?\[(.*)\] ?of seat ([0-9]+)")
_MOVE = re.compile(r"(?:([0-9]+) ?: ?)?(.*?)(?:[;, ]+draws (.*))?")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
_FLAGS = {"true": True, "false": False}


def write_position(game: Situation) -> str:
    """Return a game as it stands, as one line. Fields that say nothing are left out."""
    state = game.core.states[0]
    played = state["played"][: game.players].tolist()
    last = int(state["played_last"])
    in_order = [f"{spell(cards & ~last)} {spell(cards & last)}".strip() for cards in played]
    fields = {
        "casino-position": POSITION_VERSION,
        "rules": game.rules,
        "episode": game.episode,
        "dealer": game.dealer,
        "turn": game.turn,
        "hands": _write_parts(map(spell, state["hands"][: game.players])),
        "loose": spell(game.loose),
        "builds": _write_parts(f"{build} of seat {build.owner}" for build in game.builds),
        "piles": _write_parts(map(spell, game.piles)) if any(game.piles) else None,
        "last_capturer": game.last_capturer,
        "sweeps": _write_parts(game.sweeps) if any(game.sweeps) else None,
        "played": _write_parts(in_order) if last else None,
        "stock": _write_cards(state["deck"][state["dealt"] :]),
        "scores": _write_parts(game.scores) if any(game.scores) else None,
        "rounds_played": game.rounds_played or None,
        "seed": state["seed"],
    }
    return "; ".join(f"{name} {value}" for name, value in fields.items() if value not in (None, ""))


def read_position(text: str) -> dict[str, Any]:
    """Return the arguments for `Game.setup` that a position's text gives."""
    lines = _numbered_lines(text, "position")
    arguments = _read_position_line(lines[0][1])
    if len(lines) > 1:
        raise CasinoError(f"a position is one line, but line {lines[1][0]} follows it")
    return arguments


def _read_position_line(line: str) -> dict[str, Any]:
    heading, *fields = line.split(";")
    _check_heading(heading, "position", POSITION_VERSION)
    arguments = {}
    for name, value in map(_split_field, filter(str.strip, fields)):
        require_choice("field of a position", name, _POSITION_FIELDS)
        if name in arguments:
            raise CasinoError(f"the position gives {name} twice")
        try:
            arguments[name] = _POSITION_FIELDS[name](value)
        except CasinoError as error:
            raise CasinoError(f"{name}: {error}") from None
    if "hands" not in arguments:
        raise CasinoError("a position needs hands, as in 'hands 7H 9C / 2D 5S'")
    return arguments


def write_record(game: Situation) -> str:
    """Return a game so far as text: every card that was dealt, and every move."""
    return "\n".join([f"casino-record {RECORD_VERSION}", *_record_lines(game), ""])


def _record_lines(game: Situation) -> Iterator[str]:
    rounds_played = stock_size = None  # as they were before the last move
    for now, move in retrace(game):
        state = now.core.states[0]
        if rounds_played is None and game.origin.start is not None:
            yield write_position(now)
        elif rounds_played is None:
            yield f"rules {game.rules}"
            yield f"players {game.players}"
            yield f"episode {game.episode}"
            yield f"seed {state['seed']}"
            yield from _round_heading(now)
        elif now.rounds_played != rounds_played:
            yield f"scores {_write_parts(now.scores)}"
            if not now.over:
                yield from _round_heading(now)
        elif now.stock_size != stock_size and not game.rules.draw:
            yield _hands_line(now)
        rounds_played, stock_size = now.rounds_played, now.stock_size
        stock = state["deck"][state["dealt"] :]
        if move:
            draws = f"; draws {_write_cards(stock[:1])}" if game.rules.draw and stock_size else ""
            yield f"{now.turn}: {move}{draws}"
        elif stock_size:
            yield f"stock {_write_cards(stock)}"


def _round_heading(game: Situation) -> Iterator[str]:
    yield f"\nround {game.rounds_played + 1}"
    yield f"dealer {game.dealer}"
    yield _hands_line(game)
    if game.loose:
        yield f"table {spell(game.loose)}"


def _hands_line(game: Situation) -> str:
    return f"hands {_write_parts(map(spell, game.core.states['hands'][0, : game.players]))}"


class RecordReader:
    """A reader that plays a record's text line by line.

    The engine deals from the seed as usual, and each line that names cards swaps them into place.

    Args:
        text: The record.
        game_type: The class `Game`, which is passed in because its own module imports this one.
    """

    def __init__(self, text: str, game_type: Any) -> None:
        self._game_type = game_type
        self._lines = deque(_numbered_lines(text, "record"))
        self._line_number = 0
        self._fixed_depth = 0  # how many cards of the deck a position has fixed, from the top
        self._decks: dict[int, bytes] = {}

    def read(self) -> Any:
        """Return the game after the last move. An error names the line of the first fault."""
        try:
            _check_heading(self._take(), "record", RECORD_VERSION)
            self._begin()
            while self._lines:
                self._read_line()
        except CasinoError as error:
            raise type(error)(f"line {self._line_number}: {error}") from None
        self._game.origin = Origin(self._game.origin.start, self._decks)
        return self._game

    def _take(self) -> str:
        self._line_number, line = self._lines.popleft()
        return line

    def _next_name(self) -> str | None:
        return _split_field(self._lines[0][1])[0] if self._lines else None

    def _expect(self, name: str) -> str:
        """Take the next line, which must have this name, and return its value."""
        if not self._lines:
            raise CasinoError(f"the record ends here, but a {name!r} line must follow")
        line = self._take()
        found, value = _split_field(line)
        if found != name:
            raise CasinoError(f"expected a {name!r} line, not {line!r}")
        return value

    @property
    def _state(self) -> State:
        return self._game.core.states[0]

    def _begin(self) -> None:
        """Make the game from the record's position, or from its settings and first deal."""
        if self._next_name() == "casino-position":
            position = _read_position_line(self._take())
            self._game = self._game_type.setup(**position)
            self._decks.update(self._game.origin.decks)
            self._fixed_depth = self._state["dealt"] + len(card_numbers(position.get("stock", "")))
            return
        settings: dict[str, Any] = {}
        while self._next_name() not in (None, "round"):
            name, value = _split_field(self._take())
            require_choice("line", name, [*_RECORD_SETTINGS, "round"])
            if name in settings:
                raise CasinoError(f"the record gives {name} twice")
            settings[name] = _RECORD_SETTINGS[name](value)
            # A trial game is made after each setting, so that an error names the line at fault.
            most = max(player_counts(settings.get("rules", Rules())))
            self._game_type(**{"players": most, **settings})
        # A record without a seed must be the same game every time that it is read.
        self._game = self._game_type(**{"seed": 0, **settings})
        self._open_round()

    def _open_round(self) -> None:
        game = self._game
        if _read_number(self._expect("round")) != game.rounds_played + 1:
            raise CasinoError(f"this is round {game.rounds_played + 1}")
        dealer = _read_number(self._expect("dealer"))
        if game.rounds_played and dealer != game.dealer:
            raise CasinoError(f"the next dealer is seat {game.dealer}, not {dealer}")
        self._state["dealer"] = require_integer("the dealer", dealer, 0, game.players - 1)
        self._fixed_depth = 0
        top = top_of_deck(game.rules, game.players)
        self._deal_hands(top)
        if size := game.rules.table_size:
            depth = top + game.rules.hand_size * game.players
            self._place(self._expect("table"), depth, size, "the table")
        elif self._next_name() == "table":  # an empty table may be listed, but with no cards
            self._place(_read_parts(self._expect("table"))[0], DECK_SIZE, 0, "the table")
        engine.deal_again(*game.core)

    def _deal_hands(self, depth: int) -> None:
        """Read a line of hands, and swap them into the deck from `depth` on."""
        game = self._game
        hands = _read_parts(self._expect("hands"))
        if len(hands) != game.players:
            raise CasinoError(f"expected {game.players} hands with / between, not {len(hands)}")
        for place, seat in enumerate(order_of_play(game.rules, game.players, game.dealer)):
            size = game.rules.hand_size
            self._place(hands[seat], depth + size * place, size, f"seat {seat}")
            self._state["hands"][seat] = card_set(hands[seat])

    def _place(self, names: str, depth: int, size: int, taker: str) -> None:
        """Swap `size` cards into the deck from `depth` on. Errors call their owner `taker`."""
        cards = card_numbers(names)
        deck = self._state["deck"].tolist()
        if len(cards) != size:
            raise CasinoError(f"the cards for {taker} must number {size}, not {len(cards)}")
        require_in_deck(card_set(names), self._game.rules)
        undealt = undealt_per_round(self._game.rules, self._game.players)
        if again := set(cards) & set(deck[undealt:depth]):
            raise CasinoError(f"{CARD_NAMES[min(again)]} has been dealt already in this round")
        fixed = deck[depth : min(self._fixed_depth, depth + size)]
        if missing := set(fixed) - set(cards):
            raise CasinoError(f"by the position's stock, {taker} gets {CARD_NAMES[min(missing)]}")
        cards = fixed + [card for card in cards if card not in fixed]
        # The undealt cards, at the front of the deck, count as lying under the stock.
        cards += [card for card in deck[depth:] + deck[:undealt] if card not in cards]
        self._state["deck"][depth:] = cards[: DECK_SIZE - depth]
        self._state["deck"][:undealt] = cards[DECK_SIZE - depth :]
        self._decks[int(self._state["page"])] = self._state["deck"].tobytes()

    def _read_line(self) -> None:
        """Play the next move with any deal or scores that follow it, or read the final stock."""
        game = self._game
        name = self._next_name()
        line = self._take()
        if game.over:
            raise CasinoError("the game is over, but the record goes on")
        if name == "stock":
            self._read_stock(_split_field(line)[1])
            return
        if name in _NOT_MOVES:
            raise CasinoError(f"expected a move of seat {game.turn}, not a {name!r} line")
        rounds_played = game.rounds_played
        dealt = DECK_SIZE - game.stock_size
        self._play(line, dealt)
        if game.rounds_played != rounds_played:
            self._close_round()
        elif self._state["dealt"] != dealt and not game.rules.draw and self._lines:
            self._deal_hands(dealt)

    def _play(self, line: str, dealt: int) -> None:
        """Play the move on a line. A card drawn after it goes to the deck's index `dealt`."""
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
        if self._next_name() == "scores" and _read_numbers(self._expect("scores")) != list(scores):
            raise CasinoError(f"the moves make the scores {_write_parts(scores)}")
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


# The fields that both formats are made of


def _numbered_lines(text: object, what: str) -> list[tuple[int, str]]:
    """Return the lines that hold more than a comment, in lower case and with single spaces."""
    if not isinstance(text, str):
        raise CasinoError(f"expected the text of a {what}, not {type(text).__name__}")
    if len(text) > MAX_FILE_BYTES:
        raise CasinoError(f"the {what} is too large: the limit is {MAX_FILE_BYTES >> 20} MiB")
    lines = []
    for number, line in enumerate(normalize_newlines(text).split("\n"), 1):
        line = " ".join(line.partition("#")[0].translate(_INVISIBLE).split())
        if len(line) > MAX_LINE_LENGTH:
            raise CasinoError(f"line {number} is over the limit of {MAX_LINE_LENGTH:,} characters")
        if line:
            lines.append((number, unicodedata.normalize("NFKC", line).lower()))
    if not lines:
        raise CasinoError(f"the {what} is empty")
    return lines


def _split_field(field: str) -> tuple[str, str]:
    """Return a field's name and value. A colon or an equals sign may stand between them."""
    name, value = _FIELD.findall(field.strip())[0]
    return name, value


def _check_heading(field: str, kind: str, version: int) -> None:
    name, value = _split_field(field)
    if name != f"casino-{kind}":
        raise CasinoError(f"a {kind} begins with 'casino-{kind} {version}', not {field[:40]!r}")
    require_version(f"this {kind}", _read_number(value), version)


def _read_number(text: str) -> int:
    if not re.fullmatch("[0-9]+", text):
        raise CasinoError(f"expected a whole number, not {text!r}")
    return int(text)


def read_rules(text: str) -> Rules:
    """Read rules as `str` writes them: a preset, and then any `option=value`."""
    preset, *changes = re.sub(r"\s*=\s*", "=", text).split() or [""]
    options: dict[str, object] = {}
    for option, _, value in (change.partition("=") for change in changes):
        if "deck" in options and not value and option not in OPTIONS:
            raise CasinoError("write the deck with no spaces here, as in deck=AHAS2H2S")
        if option in options:
            raise CasinoError(f"the rule option {option!r} is given twice")
        options[option] = _read_number(value) if value.isdecimal() else _FLAGS.get(value, value)
    for option in options:
        require_choice("rule option", option, OPTIONS)
    return Rules.preset(preset, **options)


def _read_parts(text: str) -> list[str]:
    """Return the parts between slashes, of which a dash is an empty one."""
    return ["" if part.strip() == "-" else part.strip() for part in text.split("/")]


def _read_numbers(text: str) -> list[int]:
    return [_read_number(part) for part in _read_parts(text)]


def _write_parts(parts: Iterable[object]) -> str:
    return " / ".join(str(part) or "-" for part in parts)


def _write_cards(cards: Iterable[int]) -> str:
    """Return the names of cards in the order given, which `spell` would not keep."""
    return " ".join(CARD_NAMES[card] for card in cards)


def _read_cards(text: str) -> str:
    return "" if text == "-" else text


def _read_builds(text: str) -> list[Build]:
    builds = []
    for part in filter(None, _read_parts(text)):
        if not (build := _BUILD.fullmatch(part)):
            raise CasinoError(f"can't read {part!r}; write a build like '9 [2C 7H] of seat 0'")
        builds.append(Build(int(build[1]), build[2], int(build[3])))
    return builds


# The function that reads each field's value.
_POSITION_FIELDS: dict[str, Callable[[str], object]] = {
    "rules": read_rules,
    "episode": str,
    "builds": _read_builds,
    **dict.fromkeys(["loose", "stock"], _read_cards),
    **dict.fromkeys(["hands", "piles", "played"], _read_parts),
    **dict.fromkeys(["sweeps", "scores"], _read_numbers),
    **dict.fromkeys(["dealer", "turn", "last_capturer"], _read_number),
    **dict.fromkeys(["stock_size", "rounds_played", "seed"], _read_number),
}
_RECORD_SETTINGS: dict[str, Callable[[str], Any]] = {
    "rules": read_rules,
    "players": _read_number,
    "episode": str,
    "seed": _read_number,
}
_NOT_MOVES = (*_RECORD_SETTINGS, "round", "dealer", "hands", "table", "scores", "casino-record")

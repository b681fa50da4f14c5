"""The options that tell one game of Casino from another, and the named presets."""

from dataclasses import asdict, dataclass, fields, replace
from functools import lru_cache
from typing import Any, Literal, get_args

from casino_env.errors import (
    CasinoError,
    require_choice,
    require_flag,
    require_integer,
    unknown,
)
from casino_env.rules.cards import DECK_SIZE, Cards
from casino_env.rules.description import in_words
from casino_env.rules.notation import CARD_NAMES, card_set, deck_names

Duty = Literal["resolve", "keep", "none"]
DUTIES: tuple[Duty, ...] = get_args(Duty)
RESOLVE, KEEP, NO_DUTY = range(3)

MIN_PLAYERS, MAX_PLAYERS = 2, 4
MAX_HAND_SIZE = 4
MAX_MOVES = 48
"""In one round."""
MAX_SPADES_POINTS = 10
MAX_TARGET = 10_000
MAX_ROUNDS = 10_000
_LIMITS = {
    "spades_points": (0, MAX_SPADES_POINTS),
    "target": (1, MAX_TARGET),
    "max_rounds": (1, MAX_ROUNDS),
    "hand_size": (1, MAX_HAND_SIZE),
    "table_size": (0, DECK_SIZE - MIN_PLAYERS),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Rules:
    """One variant of Casino. The defaults are the preset `classic`."""

    duty: Duty = "resolve"
    """What the owner of a build must do: resolve it at once, keep a card for it, or nothing."""
    staged_builds: bool = True
    """A single build may be made without its card, on the way to a value that is held."""
    extend_multiple: bool = False
    """A multiple build may go into a new pile of the same value."""
    two_item_builds: bool = False
    """A build puts the hand card with exactly one table item."""
    counterclockwise: bool = False
    """Play goes from the first seat down the seat numbers."""
    spades_points: int = 1
    """The points for most spades."""
    royal: bool = False
    """Jack, queen and king count 11, 12 and 13, and an ace in hand 14."""
    multi_face_capture: bool = False
    """A face card may take several loose cards of its rank."""
    sweeps: bool = False
    """A capture that empties the table scores a point."""
    partnerships: bool = False
    """Seats 0 and 2 play seats 1 and 3."""
    spade_scoring: bool = False
    """Every spade scores, in place of most spades."""
    draw: bool = False
    """There is one deal, and a player draws a card after each turn."""
    target: int = 21
    """The score that ends a match."""
    max_rounds: int = 100
    """An undecided match stops after this many rounds."""
    deck: str = " ".join(CARD_NAMES)
    """The cards in play, in any order. They are kept in card order."""
    hand_size: int = 4
    """The cards that each player gets in a deal."""
    table_size: int = 4
    """The cards that go face up at the start of a round."""

    def __post_init__(self) -> None:
        require_choice("duty", self.duty, DUTIES)
        for option in fields(self):
            name, value = option.name, getattr(self, option.name)
            if name in _LIMITS:
                object.__setattr__(self, name, require_integer(name, value, *_LIMITS[name]))
            elif option.type is bool:
                require_flag(name, value)
        if self.staged_builds and self.duty != "resolve":
            raise CasinoError(
                f"staged_builds needs duty 'resolve', not {self.duty!r}: only that duty makes the "
                "owner finish a staged build. Turn staged_builds off, or keep the duty"
            )
        try:
            object.__setattr__(self, "deck", " ".join(deck_names(self.deck)))
        except CasinoError as error:
            raise CasinoError(f"in the deck, {error}") from None
        fewest = MAX_PLAYERS if self.partnerships else MIN_PLAYERS
        if not player_counts(self, fewest):
            raise _uneven_deal(self, fewest)

    @staticmethod
    def preset(name: str, **options: Any) -> "Rules":
        """The preset of this name, with any options changed."""
        require_choice("rules", name, PRESETS)
        for option in options:
            require_choice("rule option", option, OPTIONS)
        return replace(PRESETS[name], **options)

    def as_preset(self) -> tuple[str, dict[str, Any]]:
        """The nearest preset's name, and the options that differ from it.

        Files store this spelling, so a later preset names only rules that use a later option.
        """
        own = asdict(self).items()
        is_later = not _LATER_OPTIONS.isdisjoint(stored_options(self))
        changes = {
            name: {
                option: value for option, value in own if getattr(PRESETS[name], option) != value
            }
            for name in (PRESETS if is_later else _FIRST_PRESETS)
        }
        return min(changes.items(), key=lambda named: len(named[1]))

    def check_players(self, players: object) -> int:
        """`players` as an int, if that many can play under these rules."""
        count = require_integer("players", players, MIN_PLAYERS, MAX_PLAYERS)
        if self.partnerships and count != MAX_PLAYERS:
            raise CasinoError(f"partnerships need {MAX_PLAYERS} players, not {count}")
        if moves_per_round(self) not in _round_lengths(self, count):
            raise _uneven_deal(self, count)
        return count

    def describe(self) -> str:
        """All the rules in force, in plain English, with a line for each topic."""
        return in_words(self)

    def __str__(self) -> str:
        name, changes = self.as_preset()
        return " ".join([name, *(f"{key}={_as_word(value)}" for key, value in changes.items())])

    def __repr__(self) -> str:
        name, changes = self.as_preset()
        arguments = [repr(name), *(f"{key}={value!r}" for key, value in changes.items())]
        return f"Rules.preset({', '.join(arguments)})"


def _as_word(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).replace(" ", "")


@lru_cache(maxsize=64)
def deck_of(rules: Rules) -> Cards:
    return card_set(rules.deck)


def top_of_deck(rules: Rules) -> int:
    """Where the cards in play begin in a state's deck, which has the others first."""
    return DECK_SIZE - deck_of(rules).bit_count()


def moves_per_round(rules: Rules) -> int:
    """Every card that doesn't open the table is played from a hand."""
    return deck_of(rules).bit_count() - rules.table_size


def player_counts(rules: Rules, fewest: int = MIN_PLAYERS) -> list[int]:
    """The numbers of players, from `fewest` up, to whom the deck deals out evenly."""
    counts = range(fewest, MAX_PLAYERS + 1)
    return [count for count in counts if moves_per_round(rules) in _round_lengths(rules, count)]


def _round_lengths(rules: Rules, players: int) -> range:
    """Whole deals; or under `draw` one deal, and then equally many draws for everyone."""
    deal = rules.hand_size * players
    return range(deal, MAX_MOVES + 1, players if rules.draw else deal)


def _uneven_deal(rules: Rules, players: int) -> CasinoError:
    cards, table = deck_of(rules).bit_count(), rules.table_size
    lengths = _round_lengths(rules, players)
    sizes = {
        "a deck of {} cards": [table + moves for moves in lengths if table + moves <= DECK_SIZE],
        "a table_size of {}": [cards - moves for moves in reversed(lengths) if moves <= cards],
    }
    cures = [words.format(_either(numbers)) for words, numbers in sizes.items() if numbers]
    limit = f", in at most {MAX_MOVES} moves" * (moves_per_round(rules) > MAX_MOVES)
    return CasinoError(
        f"a deck of {cards} cards doesn't deal out evenly to {players} players with hand_size "
        f"{rules.hand_size} and table_size {table}{limit}; "
        f"{' would, and so would '.join(cures or ['smaller sizes'])}{' would' * (len(cures) < 2)}"
    )


def _either(numbers: list[int]) -> str:
    *others, last = map(str, numbers)
    return f"{', '.join(others)} or {last}" if others else last


OPTIONS = tuple(option.name for option in fields(Rules))
_LATER_OPTIONS = set(OPTIONS[OPTIONS.index("max_rounds") + 1 :])
_FIRST_PRESETS = ("classic", "little", "standard", "royal", "spade", "draw")

_STANDARD = Rules(duty="keep", staged_builds=False, extend_multiple=True)
PRESETS = {
    "classic": Rules(),
    "little": replace(
        _STANDARD, duty="none", two_item_builds=True, counterclockwise=True, spades_points=3
    ),
    "standard": _STANDARD,
    "royal": replace(_STANDARD, royal=True),
    "spade": replace(_STANDARD, spade_scoring=True, target=61),
    "draw": replace(_STANDARD, draw=True),
    "micro": Rules(deck="AH AS 2H 2S 3H 3S", hand_size=1, table_size=0),
    "tiny": Rules(deck="AH AS 2H 2S 3H 3S 4H 4S", hand_size=2, table_size=0),
    "mini": Rules(deck="AH AS 2H 2S 3H 3S 4H 4S 5H 5S", hand_size=2, table_size=2),
}


def stored_options(rules: Rules) -> dict[str, Any]:
    """The options of the first release, and those later ones that are not at their defaults."""
    return {
        name: value
        for name, value in asdict(rules).items()
        if name not in _LATER_OPTIONS or value != getattr(Rules, name)
    }


def as_rules(rules: Rules | str) -> Rules:
    """Wherever rules are asked for, a preset's name will do."""
    if isinstance(rules, Rules):
        return rules
    if isinstance(rules, str) and rules in PRESETS:
        return PRESETS[rules]
    raise unknown("rules", rules, PRESETS)

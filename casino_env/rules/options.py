"""The rule options, the named presets, and the rules in words."""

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
from casino_env.rules.cards import CARD_NAMES, DECK_SIZE, Cards, card_set, deck_names

# The rules in force, in words. Each function takes the options of a `Rules` as attributes.


_NOTATION = (
    "A card is written as its rank (A, 2 to 9, T for ten, J, Q, K) and its suit (C, D, H, S)."
)

# How a rule that is a switch reads when it is on, and when it is off.
_SWITCHES = {
    "staged_builds": ("builds in stages", "no builds in stages"),
    "extend_multiple": ("multiple builds that may be added to", "no adding to multiple builds"),
    "two_item_builds": ("builds on one card or build at a time", "builds on many cards at once"),
    "counterclockwise": ("counterclockwise play", "clockwise play"),
    "royal": ("face cards that count", "face cards that don't count"),
    "multi_face_capture": ("face cards that take several", "face cards that take one"),
    "sweeps": ("a point for each sweep", "no points for sweeps"),
    "partnerships": ("partners", "no partners"),
    "spade_scoring": ("points for every spade", "no points for single spades"),
    "draw": ("a card drawn after each turn", "no drawing"),
}
_DUTY_NAMES = {
    "resolve": "a duty to resolve builds at once",
    "keep": "a duty to keep a card for each build",
    "none": "no duty for a build's owner",
}


def headline(rules: Any) -> str:
    """The nearest preset and how the rules differ from it, as in "Royal Casino with partners"."""
    preset, changes = rules.as_preset()
    phrases = {name: words[not getattr(rules, name)] for name, words in _SWITCHES.items()} | {
        "duty": _DUTY_NAMES[rules.duty],
        "spades_points": f"{counted(rules.spades_points, 'point')} for most spades",
        "max_rounds": f"at most {counted(rules.max_rounds, 'round')}",
        "deck": f"a deck of {len(rules.deck.split())} cards",
        "hand_size": f"hands of {counted(rules.hand_size, 'card')}",
        "table_size": f"{counted(rules.table_size, 'card')} on the opening table",
    }
    unsaid = {"target", "spades_points" * rules.spade_scoring, "multi_face_capture" * rules.royal}
    differences = " and ".join(phrases[option] for option in changes if option not in unsaid)
    return f"{preset.capitalize()} Casino{' with ' * bool(differences)}{differences}"


def in_words(rules: Any) -> str:
    parts = topics(rules)
    parts["Cards"].insert(1, _NOTATION)
    return "\n".join(f"{topic}. {' '.join(sentences)}" for topic, sentences in parts.items())


def topics(rules: Any) -> dict[str, list[str]]:
    """Every rule in force as a sentence, by topic."""
    has_duty = rules.duty != "none"
    return {
        "Cards": _cards(rules),
        "Deal": _deal(rules),
        "Turn": ["You play one card from your hand, to trail, capture or build."],
        "Trail": [
            '"7H trails" leaves the card loose on the table.',
            f"You may trail even when you could capture{', unless you own a build' * has_duty}.",
        ],
        "Capture": _capture(rules),
        "Build": _build(rules),
        "Duty": _duty(rules),
        "Scoring": _scoring(rules),
        "Match": [
            "A match ends after a round in which one side is ahead of all others, and has at least "
            f"{counted(rules.target, 'point')}.",
            f"If it is undecided after {counted(rules.max_rounds, 'round')}, nobody wins.",
        ],
    }


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def _cards(rules: Any) -> list[str]:
    is_full = len(rules.deck.split()) == DECK_SIZE
    royal = [
        "A jack counts 11, a queen 12 and a king 13.",
        "An ace that you capture with counts 14, and one that you keep in hand lets you announce a "
        "build of 14. Anywhere else an ace is 1 in a sum, and by itself also a group of 14.",
    ]
    plain = ["Jacks, queens and kings are face cards. They have no number, and are in no sum."]
    return [
        f"The deck has {'all 52 cards' if is_full else f'only {rules.deck}'}.",
        "In a sum an ace counts 1, and a two to ten counts its number.",
        *(royal if rules.royal else plain),
        "A group of 9 is one or more cards that add up to 9, and so for other values.",
    ]


def _deal(rules: Any) -> list[str]:
    hand, table = counted(rules.hand_size, "card"), counted(rules.table_size, "card")
    opening = f"gets {table} face up" if rules.table_size else "starts empty"
    partners = (
        "Seats 0 and 2 are partners against seats 1 and 3, and pool their piles and points. Each "
        "must hold the cards for their own builds."
    )
    return [
        f"Each player gets {hand}, hidden from all others, and the table {opening}.",
        "After each turn the player draws a card, while the stock has any. "
        "It doesn't count as held for that turn."
        if rules.draw
        else f"When the hands run out, each player gets {hand} again, and the table gets none.",
        "A round ends when every card has been played.",
        "The seat numbered one above the dealer starts, or seat 0 if the last deals, and play goes "
        f"{'down' if rules.counterclockwise else 'up'} the seat numbers.",
        *[partners] * rules.partnerships,
    ]


def _capture(rules: Any) -> list[str]:
    taken = "any number of loose cards" if rules.multi_face_capture else "one loose card"
    return [
        '"7H takes 3C 4D 7S" puts all those cards in your pile.',
        "A card takes loose cards that split into groups of its value, and whole builds of its "
        "value, whoever owns them.",
        *[f"A face card takes {taken} of its rank."] * (not rules.royal),
        "You may leave some of what you could take.",
    ]


def _build(rules: Any) -> list[str]:
    if rules.hand_size == 1:
        return [
            "A build needs a card left in hand to take it. With hands of one, nobody can build."
        ]
    growing = "build" if rules.extend_multiple else "single build"
    with_one_item = [
        "To start a build, put your card on exactly one loose card. The two are added up, even if "
        "they are equal.",
        "To raise a single build, anyone's, put your card alone on it.",
        f"To add to a {growing}, anyone's, put a card of its value on it. It is then multiple.",
    ]
    with_any_items = [
        "To start a build, put your card with loose cards, so that together they make one or more "
        "groups of the value.",
        "To raise a single build, anyone's, put your card on it. Loose cards can't help to reach "
        "the new value, but whole groups of that value may go in too.",
        f"To add to a {growing}, anyone's, put a hand card of its value on it, or cards that would "
        "start or raise a build of that value. It is then multiple.",
    ]
    staged = (
        "To build in stages, announce a value that you don't hold, but that cards left in your "
        "hand can raise to one that you do. The build must stay single, and be new or your own."
    )
    return [
        '"4H builds 9 on 5C" makes one heap on the table, which you own until another player '
        "builds on it or it is captured.",
        f"You announce its value, from {'2 to 14' if rules.royal else '1 to 10'}, and must still "
        "hold a card of that value after the move"
        f"{', unless you build in stages' * rules.staged_builds}.",
        "A build of one group is single. A build of several is multiple, and can't be raised.",
        *(with_one_item if rules.two_item_builds else with_any_items),
        *["A multiple build can only be captured."] * (not rules.extend_multiple),
        *[staged] * rules.staged_builds,
    ]


def _duty(rules: Any) -> list[str]:
    if rules.duty == "none":
        return ["Owning a build obliges you to nothing."]
    if rules.duty == "keep":
        return ["While you own a build you may not trail, and you must keep a card that takes it."]
    return [
        "If you own a build when your turn starts, you must capture it or build on it in that "
        "turn. You may not trail, or make any other move.",
        *["If it is multiple, you must capture it."] * (not rules.extend_multiple),
    ]


def _scoring(rules: Any) -> list[str]:
    deck = rules.deck.split()
    spades = (
        [f"2 for {card}" for card in ("JS", "2S") if card in deck] + ["1 for each other spade"]
        if rules.spade_scoring
        else [f"{rules.spades_points} for most spades"] * (rules.spades_points > 0)
        + ["1 for 2S"] * ("2S" in deck)
    )
    points = ["3 for most cards", *spades, *["2 for TD"] * ("TD" in deck), "1 for each ace"]
    points += ["1 for each sweep, which is a capture that empties the table"] * rules.sweeps
    return [
        "When the round ends, the cards left on the table go to the player who captured last.",
        f"Each side then scores for its pile: {'; '.join(points)}.",
        *["AS scores both as a spade and as an ace."] * (rules.spade_scoring and "AS" in deck),
        "If sides tie for the most, none of them gets those points.",
    ]


# The options that tell one game of Casino from another, and the named presets.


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
    """A multiple build may go into a larger build of the same value."""
    two_item_builds: bool = False
    """A build joins the hand card with exactly one loose card or one build."""
    counterclockwise: bool = False
    """Play goes down the seat numbers."""
    spades_points: int = 1
    """The points for most spades, from 0 to 10."""
    royal: bool = False
    """Jack, queen and king count 11, 12 and 13, and an ace in hand 14."""
    multi_face_capture: bool = False
    """A face card may take several loose cards of its rank."""
    sweeps: bool = False
    """A capture that empties the table scores a point."""
    partnerships: bool = False
    """Seats 0 and 2 play as partners against seats 1 and 3."""
    spade_scoring: bool = False
    """Every spade scores, in place of most spades."""
    draw: bool = False
    """Hands are dealt once, and a player draws a card after each turn."""
    target: int = 21
    """The score that ends a match."""
    max_rounds: int = 100
    """An undecided match stops after this many rounds."""
    deck: str = " ".join(CARD_NAMES)
    """The cards in play, in any order, as in "AH AS 2H 2S" or AHAS2H2S."""
    hand_size: int = 4
    """The number of cards that each player gets in a deal, from 1 to 4."""
    table_size: int = 4
    """The number of cards that go face up at the start of a round."""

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

    def sides(self, players: int) -> int:
        """Return how many sides compete: two under partnerships, or else one for each player.

        Args:
            players: The number of players at the table.

        Returns:
            The number of sides. Seat `s` plays for side `s % sides`.
        """
        return 2 if self.partnerships else players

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

"""The variants of Casino: the rule options, the named presets, and the rules in words.

A rule option is one field of `Rules`: a bool, an int, or a Literal of names. Its check, its place
in the kernels' state, its spelling in files and its flag all follow from that field. A new one goes
last, and its default is the game as it was.
"""

from dataclasses import asdict, dataclass, field, fields, replace
from functools import lru_cache
from typing import Any, Literal, get_args, get_origin

from casino_env.errors import CasinoError, require_choice, require_flag, require_integer
from casino_env.rules.cards import CARD_NAMES, DECK_SIZE, Cards, card_set, deck_names

Duty = Literal["resolve", "keep", "none"]
DUTIES: tuple[Duty, ...] = get_args(Duty)
RESOLVE, KEEP, NO_DUTY = range(3)
"""The duties as the numbers that kernels find in `state.rules.duty`."""

MIN_PLAYERS, MAX_PLAYERS = 2, 4
MAX_HAND_SIZE = 4
MAX_MOVES = 48
"""The most moves that a round can have."""
MAX_SPADES_POINTS = 10
MAX_TARGET = 10_000
MAX_ROUNDS = 10_000
_DEFAULT_LIMITS = (0, 2**15 - 1)  # of an int option, which a state keeps as an int16

_NOTATION = (
    "A card is written as its rank (A, 2 to 9, T for ten, J, Q, K) and its suit (C, D, H, S)."
)

# How a switch reads in a headline when it is on, and when it is off.
_SWITCH_PHRASES = {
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
_DUTY_PHRASES = {
    "resolve": "a duty to resolve builds at once",
    "keep": "a duty to keep a card for each build",
    "none": "no duty for a build's owner",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Rules:
    """One variant of Casino, whose defaults are the preset `classic`.

    Rules are frozen, and compared by value. `Rules.preset` starts from another preset.

    Args:
        duty: What a build's owner must do: `resolve` it at once, `keep` a card for it, or `none`.
        staged_builds: A single build may be made on the way to a value that is held.
        extend_multiple: A multiple build may go into a larger build of the same value.
        two_item_builds: A build joins the hand card with exactly one loose card or one build.
        counterclockwise: Play goes down the seat numbers.
        spades_points: The points for most spades, from 0 to 10.
        royal: Jack, queen and king count 11, 12 and 13, and an ace in hand 14.
        multi_face_capture: A face card may take several loose cards of its rank.
        sweeps: A capture that empties the table scores a point.
        partnerships: Seats 0 and 2 play as partners against seats 1 and 3.
        spade_scoring: Every spade scores, in place of most spades.
        draw: Hands are dealt once, and a player draws a card after each turn.
        target: The score that ends a match.
        max_rounds: An undecided match stops after this many rounds.
        deck: The cards in play, in any order, as in "AH AS 2H 2S" or AHAS2H2S.
        hand_size: The number of cards that each player gets in a deal, from 1 to 4.
        table_size: The number of cards that go face up at the start of a round.
        deals: A round ends after this many deals, and the other cards are never seen or scored.
            With 0, every card is dealt.

    Raises:
        CasinoError: If an option has a wrong value, or the options don't fit each other.

    Example:
        >>> from casino_env import Rules
        >>> rules = Rules.preset("standard", sweeps=True)
        >>> rules.duty, rules.sweeps
        ('keep', True)
        >>> print(rules)
        standard sweeps=true
        >>> Rules() == Rules.preset("classic")
        True
    """

    # The flags of the commands take their help from `Args` above.
    duty: Duty = "resolve"
    staged_builds: bool = True
    extend_multiple: bool = False
    two_item_builds: bool = False
    counterclockwise: bool = False
    spades_points: int = field(default=1, metadata={"limits": (0, MAX_SPADES_POINTS)})
    royal: bool = False
    multi_face_capture: bool = False
    sweeps: bool = False
    partnerships: bool = False
    spade_scoring: bool = False
    draw: bool = False
    target: int = field(default=21, metadata={"limits": (1, MAX_TARGET)})
    max_rounds: int = field(default=100, metadata={"limits": (1, MAX_ROUNDS)})
    deck: str = " ".join(CARD_NAMES)
    hand_size: int = field(default=4, metadata={"limits": (1, MAX_HAND_SIZE)})
    table_size: int = field(default=4, metadata={"limits": (0, DECK_SIZE - MIN_PLAYERS)})
    deals: int = field(default=0, metadata={"limits": (0, MAX_MOVES // MIN_PLAYERS)})

    def __post_init__(self) -> None:
        for option in fields(self):
            name, value = option.name, getattr(self, option.name)
            if option.type is bool:
                require_flag(name, value)
            elif option.type is int:
                low, high = option.metadata.get("limits", _DEFAULT_LIMITS)
                object.__setattr__(self, name, require_integer(name, value, low, high))
            elif get_origin(option.type) is Literal:
                require_choice(name, value, get_args(option.type))
        if self.staged_builds and self.duty != "resolve":
            raise CasinoError(
                f"staged_builds needs duty 'resolve', not {self.duty!r}: only that duty makes the "
                "owner finish a staged build. Turn staged_builds off, or keep the duty"
            )
        if self.deals and self.draw:
            raise CasinoError(
                "deals can't be used with draw, under which the hands are dealt only once. "
                "Turn draw off, or set deals to 0"
            )
        try:
            object.__setattr__(self, "deck", " ".join(deck_names(self.deck)))
        except CasinoError as error:
            raise CasinoError(f"in the deck, {error}") from None
        fewest = MAX_PLAYERS if self.partnerships else MIN_PLAYERS
        if not player_counts(self, fewest):
            raise _unfit_deck(self, fewest)

    @staticmethod
    def preset(name: str, **options: Any) -> "Rules":
        """Return a preset, with any options changed.

        Args:
            name: One of classic, little, standard, royal, spade, draw, micro, tiny, mini, duel and
                bluff.
            **options: New values for fields of `Rules`, such as `sweeps=True`.

        Returns:
            The preset's rules with those changes.

        Raises:
            CasinoError: If the name or an option is unknown, or a value is wrong.
        """
        require_choice("rules", name, PRESETS)
        for option in options:
            require_choice("rule option", option, OPTIONS)
        return replace(PRESETS[name], **options)

    def as_preset(self) -> tuple[str, dict[str, Any]]:
        """Return the nearest preset, and the options that differ from it.

        Returns:
            A name and a dictionary, from which `Rules.preset(name, **options)` makes these rules.
        """
        own = asdict(self).items()
        changes = {
            name: {option: value for option, value in own if getattr(preset, option) != value}
            for name, preset in PRESETS.items()
        }
        nearest = min(changes, key=lambda name: len(changes[name]))
        return nearest, changes[nearest]

    def check_players(self, players: object) -> int:
        """Check that a number of players can play under these rules.

        Args:
            players: The number of players, as a user gave it.

        Returns:
            That number as an int.

        Raises:
            CasinoError: If it is not from 2 to 4, or doesn't fit partnerships or the deck's size.
        """
        count = require_integer("players", players, MIN_PLAYERS, MAX_PLAYERS)
        if self.partnerships and count != MAX_PLAYERS:
            raise CasinoError(f"partnerships need {MAX_PLAYERS} players, not {count}")
        if not _deck_fits(self, count):
            raise _unfit_deck(self, count)
        return count

    def sides(self, players: int) -> int:
        """Return how many sides compete: two under partnerships, or else one for each player.

        Args:
            players: The number of players at the table.

        Returns:
            The number of sides. Seat `s` plays for side `s % sides`.
        """
        return 2 if self.partnerships else players

    def moves_per_round(self, players: int) -> int:
        """Return how many moves a round has: one for each card that is dealt to a hand.

        Args:
            players: The number of players at the table.

        Returns:
            The moves of all seats together.
        """
        if self.deals:
            return self.deals * self.hand_size * players
        return deck_of(self).bit_count() - self.table_size

    def describe(self) -> str:
        """Return all the rules in force, in plain English.

        Returns:
            Text with one line for each topic, such as the deal, captures and scoring.
        """
        parts = topics(self)
        parts["Cards"].insert(1, _NOTATION)
        return "\n".join(f"{topic}. {' '.join(sentences)}" for topic, sentences in parts.items())

    def __str__(self) -> str:
        name, changes = self.as_preset()
        return " ".join([name, *(f"{key}={_as_word(value)}" for key, value in changes.items())])

    def __repr__(self) -> str:
        name, changes = self.as_preset()
        arguments = [repr(name), *(f"{key}={value!r}" for key, value in changes.items())]
        return f"Rules.preset({', '.join(arguments)})"


OPTIONS = tuple(option.name for option in fields(Rules))
"""The names of the rule options."""
CHOICES = {one.name: get_args(one.type) for one in fields(Rules) if get_origin(one.type) is Literal}
"""For each option that is a choice among names, those names."""


def as_rules(rules: Rules | str) -> Rules:
    """Return `rules` itself, or the preset that it names."""
    if isinstance(rules, Rules):
        return rules
    require_choice("rules", rules, PRESETS)
    return PRESETS[rules]


def stored_options(rules: Rules) -> dict[str, Any]:
    """Return the options that a saved batch lists. A reader gives the missing ones their defaults.

    An option after `max_rounds` is left out at its default, so a new one changes no saved batch.
    """
    always = OPTIONS[: OPTIONS.index("max_rounds") + 1]
    return {
        name: value
        for name, value in asdict(rules).items()
        if name in always or value != getattr(Rules, name)
    }


def _as_word(value: object) -> str:
    """Return an option's value as records and positions write it."""
    return str(value).lower() if isinstance(value, bool) else str(value).replace(" ", "")


# The sizes of the deck, the deals and the round.


@lru_cache(maxsize=64)
def deck_of(rules: Rules) -> Cards:
    """Return the set of the cards in play."""
    return card_set(rules.deck)


def top_of_deck(rules: Rules, players: int) -> int:
    """Return where the cards that get dealt begin in a state's deck, which has the others first."""
    return DECK_SIZE - rules.table_size - rules.moves_per_round(players)


def undealt_per_round(rules: Rules, players: int) -> int:
    """Return how many of the cards in play are never dealt, which is none without `deals`."""
    return deck_of(rules).bit_count() - rules.table_size - rules.moves_per_round(players)


def player_counts(rules: Rules, fewest: int = MIN_PLAYERS) -> list[int]:
    """Return the numbers of players, from `fewest` up, whom the deck fits."""
    return [count for count in range(fewest, MAX_PLAYERS + 1) if _deck_fits(rules, count)]


def _deck_fits(rules: Rules, players: int) -> bool:
    """Return whether the deck deals out evenly or, under `deals`, covers those deals."""
    is_whole = rules.moves_per_round(players) in _round_lengths(rules, players)
    return is_whole and undealt_per_round(rules, players) >= 0


def _round_lengths(rules: Rules, players: int) -> range:
    """Return how many moves a round may have: whole deals, or one deal and equal draws for all."""
    deal = rules.hand_size * players
    return range(deal, MAX_MOVES + 1, players if rules.draw else deal)


def _unfit_deck(rules: Rules, players: int) -> CasinoError:
    """Return the error for a deck that doesn't fit this many players."""
    return (_too_many_deals if rules.deals else _uneven_deal)(rules, players)


def _too_many_deals(rules: Rules, players: int) -> CasinoError:
    """Return the error for deals that need too many cards or moves, with the most that fit."""
    cards, moves = deck_of(rules).bit_count(), rules.moves_per_round(players)
    fault = f"makes {moves} moves, but a round has at most {MAX_MOVES}"
    if undealt_per_round(rules, players) < 0:
        fault = f"needs {rules.table_size + moves} cards, but the deck has {cards}"
    most = min(cards - rules.table_size, MAX_MOVES) // (rules.hand_size * players)
    advice = f"deals can be at most {most}" if most > 0 else "use smaller sizes or a larger deck"
    return CasinoError(
        f"deals {rules.deals} for {players} players with hand_size {rules.hand_size} and "
        f"table_size {rules.table_size} {fault}; {advice}"
    )


def _uneven_deal(rules: Rules, players: int) -> CasinoError:
    """Return the error for a deck that doesn't deal out evenly, with the sizes that would."""
    cards, table = deck_of(rules).bit_count(), rules.table_size
    lengths = _round_lengths(rules, players)
    deck_sizes = [table + moves for moves in lengths if table + moves <= DECK_SIZE]
    table_sizes = [cards - moves for moves in reversed(lengths) if moves <= cards]
    cures = []
    if deck_sizes:
        cures.append(f"a deck of {_either(deck_sizes)} cards")
    if table_sizes:
        cures.append(f"a table_size of {_either(table_sizes)}")
    first, *others = cures or ["smaller sizes"]
    advice = ", and so would ".join([f"{first} would", *others])
    limit = f", in at most {MAX_MOVES} moves" if cards - table > MAX_MOVES else ""
    return CasinoError(
        f"a deck of {cards} cards doesn't deal out evenly to {players} players with hand_size "
        f"{rules.hand_size} and table_size {table}{limit}; {advice}"
    )


def _either(numbers: list[int]) -> str:
    """Return numbers as alternatives, as in "8, 12 or 16"."""
    *others, last = map(str, numbers)
    return f"{', '.join(others)} or {last}" if others else last


# The presets. Making one checks its deal, so they follow the functions above.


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
    "duel": Rules(deck="AC AH 2S 3S 5H", hand_size=2, table_size=0, deals=1),
    "bluff": Rules(deck="AS 2H 2S 3C 3H 4C 4H", hand_size=3, table_size=0, deals=1),
}


# The rules in words.


def headline(rules: Rules) -> str:
    """Return the nearest preset and what differs from it, as in "Royal Casino with partners"."""
    preset, changes = rules.as_preset()
    changes.pop("target", None)  # a page shows the target beside the headline
    if rules.spade_scoring:
        changes.pop("spades_points", None)
    if rules.royal:
        changes.pop("multi_face_capture", None)
    title = f"{preset.capitalize()} Casino"
    differences = " and ".join(_phrase(rules, option) for option in changes)
    return f"{title} with {differences}" if differences else title


def _phrase(rules: Rules, option: str) -> str:
    """Return an option's value in words for a headline, or else as `option=value`."""
    value = getattr(rules, option)
    if option in _SWITCH_PHRASES:
        when_on, when_off = _SWITCH_PHRASES[option]
        return when_on if value else when_off
    phrases = {
        "duty": _DUTY_PHRASES[rules.duty],
        "spades_points": f"{counted(rules.spades_points, 'point')} for most spades",
        "max_rounds": f"at most {counted(rules.max_rounds, 'round')}",
        "deck": f"a deck of {len(rules.deck.split())} cards",
        "hand_size": f"hands of {counted(rules.hand_size, 'card')}",
        "table_size": f"{counted(rules.table_size, 'card')} on the opening table",
        "deals": f"{counted(rules.deals, 'deal')} a round" if rules.deals else "every card dealt",
    }
    return phrases.get(option, f"{option}={_as_word(value)}")


def topics(rules: Rules) -> dict[str, list[str]]:
    """Return every rule in force as a sentence, by topic."""
    unless = "" if rules.duty == "none" else ", unless you own a build"
    return {
        "Cards": _card_sentences(rules),
        "Deal": _deal_sentences(rules),
        "Turn": ["You play one card from your hand, to trail, capture or build."],
        "Trail": [
            '"7H trails" leaves the card loose on the table.',
            f"You may trail even when you could capture{unless}.",
        ],
        "Capture": _capture_sentences(rules),
        "Build": _build_sentences(rules),
        "Duty": _duty_sentences(rules),
        "Scoring": _scoring_sentences(rules),
        "Match": [
            "A match ends after a round in which one side is ahead of all others, and has at least "
            f"{counted(rules.target, 'point')}.",
            f"If it is undecided after {counted(rules.max_rounds, 'round')}, nobody wins.",
        ],
    }


def counted(number: int, thing: str) -> str:
    """Return a number with its noun, as in "1 card" or "2 cards"."""
    return f"1 {thing}" if number == 1 else f"{number:,} {thing}s"


def _card_sentences(rules: Rules) -> list[str]:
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


def _deal_sentences(rules: Rules) -> list[str]:
    hand, table = counted(rules.hand_size, "card"), counted(rules.table_size, "card")
    opening = f"gets {table} face up" if rules.table_size else "starts empty"
    sentences = [f"Each player gets {hand}, hidden from all others, and the table {opening}."]
    if rules.draw:
        sentences.append(
            "After each turn the player draws a card, while the stock has any. "
            "It doesn't count as held for that turn."
        )
    elif rules.deals != 1:
        sentences.append(
            f"When the hands run out, each player gets {hand} again, and the table gets none."
        )
    sentences += [
        f"A round has {counted(rules.deals, 'deal')}, and ends when those cards have been played. "
        "Any other cards stay undealt: nobody sees or scores them."
        if rules.deals
        else "A round ends when every card has been played.",
        "The seat numbered one above the dealer starts, or seat 0 if the last deals, and play goes "
        f"{'down' if rules.counterclockwise else 'up'} the seat numbers.",
    ]
    if rules.partnerships:
        sentences.append(
            "Seats 0 and 2 are partners against seats 1 and 3, and pool their piles and points. "
            "Each must hold the cards for their own builds."
        )
    return sentences


def _capture_sentences(rules: Rules) -> list[str]:
    sentences = [
        '"7H takes 3C 4D 7S" puts all those cards in your pile.',
        "A card takes loose cards that split into groups of its value, and whole builds of its "
        "value, whoever owns them.",
    ]
    if not rules.royal:
        taken = "any number of loose cards" if rules.multi_face_capture else "one loose card"
        sentences.append(f"A face card takes {taken} of its rank.")
    return [*sentences, "You may leave some of what you could take."]


def _build_sentences(rules: Rules) -> list[str]:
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
    unless = ", unless you build in stages" if rules.staged_builds else ""
    sentences = [
        '"4H builds 9 on 5C" makes one heap on the table, which you own until another player '
        "builds on it or it is captured.",
        f"You announce its value, from {'2 to 14' if rules.royal else '1 to 10'}, and must still "
        f"hold a card of that value after the move{unless}.",
        "A build of one group is single. A build of several is multiple, and can't be raised.",
        *(with_one_item if rules.two_item_builds else with_any_items),
    ]
    if not rules.extend_multiple:
        sentences.append("A multiple build can only be captured.")
    if rules.staged_builds:
        sentences.append(
            "To build in stages, announce a value that you don't hold, but that cards left in your "
            "hand can raise to one that you do. The build must stay single, and be new or your own."
        )
    return sentences


def _duty_sentences(rules: Rules) -> list[str]:
    if rules.duty == "none":
        return ["Owning a build obliges you to nothing."]
    if rules.duty == "keep":
        return ["While you own a build you may not trail, and you must keep a card that takes it."]
    sentences = [
        "If you own a build when your turn starts, you must capture it or build on it in that "
        "turn. You may not trail, or make any other move."
    ]
    if not rules.extend_multiple:
        sentences.append("If it is multiple, you must capture it.")
    return sentences


def _scoring_sentences(rules: Rules) -> list[str]:
    deck = rules.deck.split()
    points = ["3 for most cards"]
    if rules.spade_scoring:
        points += [f"2 for {card}" for card in ("JS", "2S") if card in deck]
        points.append("1 for each other spade")
    else:
        if rules.spades_points:
            points.append(f"{rules.spades_points} for most spades")
        if "2S" in deck:
            points.append("1 for 2S")
    if "TD" in deck:
        points.append("2 for TD")
    points.append("1 for each ace")
    if rules.sweeps:
        points.append("1 for each sweep, which is a capture that empties the table")
    sentences = [
        "When the round ends, the cards left on the table go to the player who captured last.",
        f"Each side then scores for its pile: {'; '.join(points)}.",
    ]
    if rules.spade_scoring and "AS" in deck:
        sentences.append("AS scores both as a spade and as an ace.")
    return [*sentences, "If sides tie for the most, none of them gets those points."]

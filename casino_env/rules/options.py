"""The options that tell one game of Casino from another, and the named presets."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal, get_args

from casino_env.errors import (
    CasinoError,
    require_choice,
    require_flag,
    require_integer,
    unknown,
)

Duty = Literal["resolve", "keep", "none"]
DUTIES: tuple[Duty, ...] = get_args(Duty)
RESOLVE, KEEP, NO_DUTY = range(3)

MIN_PLAYERS, MAX_PLAYERS = 2, 4
MAX_SPADES_POINTS = 10
MAX_TARGET = 10_000
MAX_ROUNDS = 10_000
_LIMITS = {
    "spades_points": (0, MAX_SPADES_POINTS),
    "target": (1, MAX_TARGET),
    "max_rounds": (1, MAX_ROUNDS),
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
        return count

    def __str__(self) -> str:
        name, changes = self.as_preset()
        return " ".join([name, *(f"{key}={str(value).lower()}" for key, value in changes.items())])

    def __repr__(self) -> str:
        name, changes = self.as_preset()
        arguments = [repr(name), *(f"{key}={value!r}" for key, value in changes.items())]
        return f"Rules.preset({', '.join(arguments)})"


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

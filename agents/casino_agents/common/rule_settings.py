"""The settings that choose a game, for every command. This module must stay quick to import."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from casino_env import Rules


@dataclass(frozen=True, kw_only=True)
class _Preset:
    rules: str = "classic"
    """The preset: classic, little, standard, royal, spade or draw; or a small game: micro, tiny or
    mini."""
    players: int = 2
    """From 2 to 4."""


@dataclass(frozen=True, kw_only=True)
class _LearnedPreset:
    rules: str | None = None
    """The preset: classic, little, standard, royal, spade or draw; or a small game: micro, tiny or
    mini. By default the rules that the named runs learned, or with no run classic."""
    players: int | None = None
    """From 2 to 4. By default as many as the named runs learned with, or with no run 2."""


@dataclass(frozen=True, kw_only=True)
class RuleOptions:
    """The rule options that differ from a preset's."""

    duty: Literal["resolve", "keep", "none"] | None = None
    """Rule: what the owner of a build must do. A rule left at None is the preset's."""
    staged_builds: bool | None = None
    """Rule: a single build may be made on the way to a value that is held."""
    extend_multiple: bool | None = None
    """Rule: a multiple build may go into a new pile."""
    two_item_builds: bool | None = None
    """Rule: a build uses exactly one table item."""
    counterclockwise: bool | None = None
    """Rule: play goes down the seat numbers."""
    spades_points: int | None = None
    """Rule: the points for most spades."""
    royal: bool | None = None
    """Rule: face cards count 11 to 13, and an ace in hand 14."""
    multi_face_capture: bool | None = None
    """Rule: a face card may take several of its rank."""
    sweeps: bool | None = None
    """Rule: emptying the table scores a point."""
    partnerships: bool | None = None
    """Rule: seats 0 and 2 play seats 1 and 3."""
    spade_scoring: bool | None = None
    """Rule: every spade scores."""
    draw: bool | None = None
    """Rule: players draw a card after each turn."""
    target: int | None = None
    """Rule: the score that ends a match."""
    max_rounds: int | None = None
    """Rule: an undecided match stops after this many rounds."""
    deck: str | None = None
    """Rule: the cards in play, as in "AH AS 2H 2S" or AHAS2H2S."""
    hand_size: int | None = None
    """Rule: the cards that each player gets in a deal, from 1 to 4."""
    table_size: int | None = None
    """Rule: the cards that go face up at the start of a round."""

    def changed_options(self) -> dict[str, Any]:
        """Return the options that were given, by name."""
        return {name: value for name in rule_flags() if (value := getattr(self, name)) is not None}


@dataclass(frozen=True, kw_only=True)
class RuleSettings(RuleOptions, _Preset):
    """A preset, a table size, and any rule options that differ from the preset's."""

    def game_rules(self) -> "Rules":
        """The rules, checked against each other and against the table size."""
        from casino_env import Rules

        rules = Rules.preset(self.rules, **self.changed_options())
        rules.check_players(self.players)
        return rules


@dataclass(frozen=True, kw_only=True)
class LearnedRuleSettings(RuleOptions, _LearnedPreset):
    """The same for a command that takes what is not given from the runs that it names."""

    def given_rules(self) -> "Rules | dict[str, Any] | None":
        """Return the whole rules if a preset was given, and otherwise any options alone."""
        from casino_env import Rules

        options = self.changed_options()
        return (options or None) if self.rules is None else Rules.preset(self.rules, **options)


def rule_flags() -> list[str]:
    return [field.name for field in fields(RuleOptions)]

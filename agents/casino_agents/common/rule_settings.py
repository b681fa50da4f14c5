"""The settings that choose a game, for every command. This module must stay quick to import."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from casino_env import Rules


@dataclass(frozen=True, kw_only=True)
class RuleSettings:
    """A preset, a table size, and any rule options that differ from the preset's."""

    rules: str = "classic"
    """The preset: classic, little, standard, royal, spade or draw; or a small game: micro, tiny or
    mini."""
    players: int = 2
    """From 2 to 4."""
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

    def game_rules(self) -> "Rules":
        """The rules, checked against each other and against the table size."""
        from casino_env import Rules

        changes = {
            name: value for name in rule_flags() if (value := getattr(self, name)) is not None
        }
        rules = Rules.preset(self.rules, **changes)
        rules.check_players(self.players)
        return rules


def rule_flags() -> list[str]:
    _preset, _players, *options = (field.name for field in fields(RuleSettings))
    return options

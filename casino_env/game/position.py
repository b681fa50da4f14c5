"""A position as one line of text, whose fields are the arguments of `Game.setup`."""

import re
from collections.abc import Callable
from typing import Any

from casino_env.errors import CasinoError, require_choice
from casino_env.game.fields import (
    check_heading,
    read_number,
    read_numbers,
    read_parts,
    read_rules,
    split_field,
    write_cards,
    write_parts,
)
from casino_env.game.move import Build
from casino_env.game.situation import Situation
from casino_env.rules.notation import spell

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

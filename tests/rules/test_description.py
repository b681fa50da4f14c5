"""The rules in words."""

from dataclasses import fields, replace

import pytest

from casino_env import Rules
from casino_env.rules.options import headline

BASE = Rules.preset("standard")
OTHERS = {
    "duty": "none",
    "deck": " ".join(BASE.deck.split()[8:]),
    "hand_size": 2,
    "table_size": 12,
}


@pytest.mark.parametrize("option", [option.name for option in fields(Rules)])
def test_every_option_shows(option):
    base = Rules() if option == "staged_builds" else BASE
    value = getattr(base, option)
    other = OTHERS.get(option) or (not value if isinstance(value, bool) else value + 1)
    changed = replace(base, **{option: other})
    assert changed.describe() != base.describe()
    assert (headline(changed) == headline(base)) == (option == "target")
    assert f"{option}=" not in headline(changed) or not isinstance(value, bool)


def test_a_headline_names_the_preset_and_what_differs():
    assert headline(Rules.preset("spade", spades_points=3)) == "Spade Casino"
    assert headline(Rules.preset("tiny")) == "Tiny Casino"
    assert headline(Rules(spades_points=0, partnerships=True)) == (
        "Classic Casino with 0 points for most spades and partners"
    )


@pytest.mark.parametrize(
    ("preset", "said", "unsaid"),
    [
        (
            "classic",
            ["1 for most spades; 1 for 2S; 2 for TD", "only be captured", "21 points"],
            "sweep",
        ),
        ("little", ["3 for most spades", "exactly one loose card", "down the seat"], "don't hold"),
        ("royal", ["from 2 to 14", "may not trail"], "face card takes"),
        ("spade", ["2 for JS; 2 for 2S", "61 points"], "most spades"),
        ("draw", ["draws a card"], "again"),
        ("micro", ["only AH AS 2H 2S 3H 3S", "gets 1 card,"], "TD"),
    ],
)
def test_it_says_what_holds_and_nothing_else(preset, said, unsaid):
    words = Rules.preset(preset).describe()
    assert [part for part in said if part not in words] == []
    assert unsaid not in words

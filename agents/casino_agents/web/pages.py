"""The templates that the play page and the replay page share."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

_CARD = re.compile(r"\b([2-9ATJQK])([CDHS])\b")
_SUITS = {"C": "♣", "D": "♦", "H": "♥", "S": "♠"}


def with_suits(words: object) -> Markup:
    """Escaped text, in which each card's name has its symbol and colour."""

    def styled(card: re.Match[str]) -> str:
        rank, suit = card.groups()
        # The variation selector asks phones for a letter, and not an emoji.
        return f'<b class="card {suit}">{rank.replace("T", "10")}{_SUITS[suit]}&#xfe0e;</b>'

    return Markup(_CARD.sub(styled, str(escape(str(words)))))


_TEMPLATES = Environment(
    loader=PackageLoader("casino_agents.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["with_suits"] = with_suits


def render(template: str, **facts: Any) -> str:
    return _TEMPLATES.get_template(template).render(facts)

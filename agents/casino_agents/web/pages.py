"""The templates that the play page and the replay page share."""

import re
import secrets
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from casino_agents.common.table import printable
from casino_agents.web.how_to_play import how_to_play
from casino_agents.web.mistakes import is_mistake
from casino_agents.web.rounds import with_builds
from casino_env.lowlevel import SeatNames, counted, headline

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
_TEMPLATES.filters |= {
    "with_suits": with_suits,
    "with_builds": with_builds,
    "printable": printable,
    "counted": counted,
}
_TEMPLATES.tests["mistake"] = is_mistake


def render(template: str, **facts: Any) -> str:
    return _TEMPLATES.get_template(template).render(facts)


def render_page(template: str, names: SeatNames, **facts: Any) -> str:
    """A whole page about `names.game`, with its header and its rules."""
    game, nonce = names.game, secrets.token_urlsafe()
    rules = {"headline": headline(game.rules), "lesson": how_to_play(game.rules)}
    return render(template, nonce=nonce, game=game, names=names, **rules, **facts)

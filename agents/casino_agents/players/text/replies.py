"""Finding the one move that a reply means, among whatever else it says."""

import re
from collections.abc import Iterator, Sequence

from casino_env import CasinoError, IllegalMoveError, Move

_LONGEST = 20_000  # of a longer reply, the end is read

_CARD = r"(?<!\w)(?:10|[2-9ATJQK])[CDHS♣♦♥♠][\ufe0e\ufe0f]?(?!\w)"
# In a list of cards, the word "as" is no ace.
_CARDS = rf"{_CARD}(?:(?:[ ,+&]| and(?= )){{1,4}}(?!(?-i:as)\b){_CARD}){{0,51}}"
_MOVE = rf"{_CARD} {{1,3}}(?:trails\b|(?:takes|builds [0-9]{{1,2}} on) {{1,3}}{_CARDS})"
_NUMBER = r"(?<![\w.-])[0-9]{1,6}(?![\w♣♦♥♠]|\.[0-9])"
_CHOICE = rf"(?:{_NUMBER}[.):]? {{1,3}}(?:[-(] ?)?)?(?P<move>{_MOVE})|(?P<number>{_NUMBER})"
_LEAD_IN = r"(?:[\s:=#\"'(\[{<>]|\b(?:is|be|move|option|number|no\.)(?!\w)){0,12}"

_REASONING = re.compile(r"(?s).*</think>")
_MARKUP = re.compile(r"[*_`$]")
_ANSWER = re.compile(rf"(?:\banswer\b|\\boxed){_LEAD_IN}(?:{_CHOICE})", re.I)
# From the plainest way to name a move to the vaguest.
_OTHER_WAYS = [
    re.compile(pattern, re.I | re.M)
    for pattern in (
        rf"^{_LEAD_IN}(?:{_CHOICE})[.)\]\"' ]{{0,4}}$",
        rf"\b(?:choose|choice|pick|play|select|go with){_LEAD_IN}(?:{_CHOICE})",
        rf"\b(?:move|option){_LEAD_IN}(?:{_CHOICE})",
        rf"(?P<move>{_MOVE})",
        rf"(?P<number>{_NUMBER})",
    )
]


def move_in(reply: str, numbered: Sequence[Move]) -> Move:
    """The move after the last "Answer:", or else the only one that is named in the plainest way.

    Raises `IllegalMoveError` for a number that is not on the list, and `CasinoError` if the reply
    names no move or several. Whether a move that is written out is legal is not checked.
    """
    text = _MARKUP.sub("", _REASONING.sub("", reply[-_LONGEST:], 1)).replace("\r", "")
    for found in _namings(text):
        if len(meant := {_meant(one, numbered) for one in found}) > 1:
            raise CasinoError("it names more than one move")
        if isinstance(move := meant.pop(), int):
            raise IllegalMoveError(f"there is no move {move}; choose from 1 to {len(numbered)}")
        return move
    raise CasinoError("it names no move")


def _namings(text: str) -> Iterator[list[re.Match[str]]]:
    ways = [list(_ANSWER.finditer(text))[-1:], *(list(way.finditer(text)) for way in _OTHER_WAYS)]
    return filter(None, ways)


def _meant(found: re.Match[str], numbered: Sequence[Move]) -> Move | int:
    if written := found.groupdict().get("move"):
        return Move.parse(re.sub(r"(?i)[,+&]|\band\b", " ", written))
    number = int(found["number"])
    return numbered[number - 1] if 1 <= number <= len(numbered) else number

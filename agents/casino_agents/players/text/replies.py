"""Finding the one move that a reply means, among whatever else it says."""

import re
from collections.abc import Sequence

from casino_env import CasinoError, IllegalMoveError, Move

_LONGEST = 20_000  # of a longer reply, the end is read

_CARD = r"(?<!\w)(?:10|[2-9ATJQK])[CDHS♣♦♥♠][\ufe0e\ufe0f]?(?!\w)"
_CARD_IN_WORDS = r"\bof (?:clubs|diamonds|hearts|spades)\b"
# In a list of cards, the word "as" is no ace.
_CARDS = rf"{_CARD}(?:(?:[ ,+&()]| and(?= )){{1,6}}(?!(?-i:as)\b){_CARD}){{0,51}}"
_MOVE = rf"{_CARD} {{1,3}}(?:trails\b|(?:takes|builds [0-9]{{1,2}} on)[ (]{{1,3}}{_CARDS})"
_NUMBER = rf"(?<![\w.-])[0-9]{{1,6}}(?![\w♣♦♥♠]|\.[0-9]|-\w| {_CARD_IN_WORDS})"
_CHOICE = (
    rf"(?:{_NUMBER}[.):]? {{1,3}}(?:[-(] ?)?)?(?P<move>{_MOVE})"
    rf"|(?P<number>{_NUMBER})(?! or [0-9])"
)
_LEAD_IN = r"(?:[\s:=#\"'(\[{<>]|\b(?:is|be|move|option|number|no\.)(?!\w)){0,12}"

_MARKUP = re.compile(r"[*_`$\r]")
_ANSWER = re.compile(r"(?<!/)\banswer(?=[\"' ]?[:=>]| is\b)|\\boxed", re.I)
_AFTER_ANSWER = re.compile(rf"{_LEAD_IN}(?:{_CHOICE})", re.I)
_ANY_CARD = re.compile(rf"(?!(?-i:[Aa]s|ah)\b){_CARD}|{_CARD_IN_WORDS}", re.I)
_ANY_NUMBER = re.compile(rf"(?P<number>{_NUMBER})", re.I)
# From the plainest way to name a move to the vaguest.
_WAYS = [
    re.compile(pattern, re.I | re.M)
    for pattern in (
        rf"^{_LEAD_IN}(?:{_CHOICE})[.)\]\"' ]{{0,4}}$",
        rf"\b(?:choose|choice|pick|play|select|go with){_LEAD_IN}(?:{_CHOICE})",
        rf"\b(?:move|option|number){_LEAD_IN}(?:{_CHOICE})",
        rf"(?P<move>{_MOVE})",
    )
]


def move_in(reply: str, numbered: Sequence[Move]) -> Move:
    """The move after the last "Answer:", or else the only one that is named in the plainest way.

    Raises `IllegalMoveError` for a number that is not on the list, and `CasinoError` if the reply
    names no move or several. Whether a move that is written out is legal is not checked.
    """
    text = reply.rpartition("</think>")[2]
    if "<think>" in text:
        raise CasinoError("it stops in the middle of its reasoning")
    meant = {_meant(found, numbered) for found in _namings(_MARKUP.sub("", text[-_LONGEST:]))}
    if len(meant) != 1:
        raise CasinoError("it names more than one move" if meant else "it names no move")
    if isinstance(move := meant.pop(), int):
        raise IllegalMoveError(f"there is no move {move}; choose from 1 to {len(numbered)}")
    return move


def _namings(text: str) -> list[re.Match[str]]:
    if answers := list(_ANSWER.finditer(text)):
        text = text[answers[-1].end() :]
        if found := _AFTER_ANSWER.match(text):
            return [found]
    for way in _WAYS:
        if namings := list(way.finditer(text)):
            return namings
    # Beside cards, a number is as likely a build's value or a count.
    return [] if _ANY_CARD.search(text) else list(_ANY_NUMBER.finditer(text))


def _meant(found: re.Match[str], numbered: Sequence[Move]) -> Move | int:
    if written := found.groupdict().get("move"):
        return Move.parse(re.sub(r"(?i)[,+&()]|\band\b", " ", written))
    number = int(found["number"])
    return numbered[number - 1] if 1 <= number <= len(numbered) else number

"""The move that a language model's reply means.

The parser reads only the move that a reply clearly means, and never guesses. A reply is first
reduced to plain text, in which a JSON key or a LaTeX box becomes an `<answer>` tag. Then each mark
of an answer is read, and the answers must agree. No pattern backtracks further than a fixed
distance, so the time is linear in the length of the reply.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Literal, NamedTuple

from casino_agents.players.base import games_of
from casino_agents.players.prompts import menu_of
from casino_agents.players.search.parts import checked_moves
from casino_env import CasinoError, IllegalMoveError, Move, View
from casino_env.errors import shown
from casino_env.game.move import as_move

Failure = Literal["unreadable", "illegal"]
"""The two ways in which a reply can fail."""

# What is stripped from a reply, or turned into a tag.
_THOUGHT = r"(?:think|thinking|thought|reasoning)"
_REASONING_BEGINS = re.compile(rf"<{_THOUGHT}>|\[think\]|<\|channel\|>analysis", re.I)
_REASONING_ENDS = re.compile(rf"</{_THOUGHT}>|\[/think\]|<\|channel\|>final|assistantfinal", re.I)
_JSON_BEGINS = re.compile(r'\{\s*+"')
_JSON_KEY = re.compile(
    r"(?:(?:final|best|chosen)[_ ]?)?(?:answer|move|choice|action)(?:[_ ]?number)?", re.I
)
_BOX = re.compile(r"\\boxed ?\{((?:[^{}]|\{[^{}]{0,200}+\}){0,200}+)\}")
_SPECIAL_TOKEN = re.compile(r"<\|\w{1,30}\|>|</s>|```\w{0,10}$", re.M)
_MARKUP = re.compile(r"(?:[*_`${}]|[^\S\n]|\\[()\[\], ]|\\(?:text|math)[a-z]{0,4}(?=\{))++")
_LINE_BREAKS = re.compile(r" ?\n\s*+")

# A choice: a number, a move, or both.
_CARD = r"(?:10|[2-9ATJQK])[CDHS♣♦♥♠][\ufe0e\ufe0f]?+(?!\w)"
_CARDS = rf"{_CARD}(?:(?:[ ,+&()]| and(?= )){{1,6}}{_CARD}){{0,51}}+"
_MOVE = rf"{_CARD} (?:trails\b|(?:takes|builds [0-9]{{1,2}} on)[ (]{{1,3}}{_CARDS})"
_CHOICE = re.compile(
    r"[\s\"'“(\[<#]{0,8}+(?:(?:move|option|number|no\.)[ :#]{0,4}+){0,2}+"
    rf"(?:(?P<move>{_MOVE})|(?P<number>[0-9]{{1,9}}+)(?![\w♣♦♥♠])"
    rf"(?:[ .):,=(\[\"'\u2013\u2014-]{{1,6}}(?P<move_beside>{_MOVE}))?+)"
    r"[ \"'”)\]>]{0,8}+",
    re.I,
)

# A mark that announces a choice, and what may lead up to it.
_MARK = re.compile(r"<answer>|answer ?(?:(?P<colon>[:\uff1a=])|is\b ?:?|(?=\n))", re.I)
_OPENS_A_SENTENCE = re.compile(
    r"(?:\A|[\n.!?>])[^\w\n]{0,8}"
    r"(?:(?:so|thus|therefore|hence|my|the|best|correct|final),? ){0,4}\Z",
    re.I,
)
_LOOK_BACK = 60  # characters, which is more than `_OPENS_A_SENTENCE` can match
_AFTER_FINAL_ANSWER = re.compile(r"final answer(?: is)?[\s:]*\Z", re.I)
_LIST_ITEM = re.compile(r"^([0-9]{1,9})[.)] ", re.M)

# What may follow a choice, and what may not.
_END_OF_REPLY = re.compile(r"[\s.!]{0,8}\Z")
_END_OF_LINE = re.compile(r"[ .!]{0,4}(?:\n|\Z|</answer>)", re.I)
_END_OF_TAG = re.compile(r"[\s.]{0,4}(?:</answer>|\Z)", re.I)
_END_OF_SENTENCE = re.compile(r"\n|\Z|[.!](?![0-9.])|</answer>|,? ?(?:because|since|which)\b", re.I)
_REMARK = re.compile(
    r"(?:[,;:(\u2013\u2014] ?|- )"
    r"(?!(?:and|but|however|then|if|unless|maybe|perhaps|possibly|clubs|diamonds|hearts|spades)\b)"
    r"[a-z]",
    re.I,
)
_SECOND_THOUGHT = re.compile(
    r"(?:</answer>)?+\W{0,8}+(?:(?:but|no) )?"
    r"(?:(?:or|alternatively|wait|actually|correction|sorry|oops|hmm|I meant?)\b|no[,.]"
    r"|[0-9]{1,9}+[ .)]{0,3}(?:\n|\Z))",
    re.I,
)


class _Emphasis(IntEnum):
    """How firmly a mark says that an answer follows it."""

    IN_PASSING = 0  # 'I doubt that the answer is 3'
    SENTENCE = 1  # 'The answer is 3'
    LABEL = 2  # 'Answer: 3', or a tag
    FINAL = 3  # 'Final answer: 3'


class _Answer(NamedTuple):
    """One mark of an answer in a reply."""

    emphasis: _Emphasis
    choice: re.Match[str] | None
    """The number or the move that follows the mark, unless it is missing or left in doubt."""


def parse_reply(reply: str, view: View, *, numbered: Iterable[Move | str] | None = None) -> Move:
    r"""Return the legal move that a reply clearly means, as `TextAgent` reads it.

    The reply must mark its answer, with `Answer:`, `\boxed{}`, `<answer>` or a JSON key such as
    "move", or else be nothing but the answer. An answer is a move's number, or a move such as
    "7H takes 3C 4D". A reasoning model's `<think>` block is skipped.

    Args:
        reply: The model's text.
        view: The view of the seat that is to move.
        numbered: The moves that your own prompt numbered, from 1. By default they are those that
            `TextAgent.prompt(view)` lists, in its full or its compact form.

    Returns:
        A move that is legal in `view`.

    Raises:
        IllegalMoveError: The reply means an illegal move, or a number that is not on the list.
        CasinoError: The reply does not clearly mean one move. Both messages suit a further prompt.

    Example:
        >>> from casino_agents import parse_reply
        >>> from casino_env import Game
        >>> view = Game.setup(["7H 9C", "2D 5S"], "3C 4D").view(0)
        >>> parse_reply("Move 1 would waste the seven. Answer: 7H takes 3C 4D", view)
        Move.parse('7H takes 3C 4D')
    """
    require_text(reply)
    games_of(view)  # refuses a view that has no move to make
    if isinstance(numbered, str) or not isinstance(numbered, Iterable | None):
        raise CasinoError(f"numbered must be a list of moves, not {shown(numbered)}")
    moves = menu_of(view).moves if numbered is None else [as_move(move) for move in numbered]
    move = move_meant_by(reply, moves)
    checked_moves(view, [move])
    return move


def require_text(reply: object) -> None:
    """Refuse a reply that is not text, which is a fault of the caller and not of the model."""
    if not isinstance(reply, str):
        raise CasinoError(f"a reply must be text, not {shown(reply)}")


def failure_of(error: CasinoError) -> Failure:
    """Return the kind of failure that an error of the parser stands for."""
    return "illegal" if isinstance(error, IllegalMoveError) else "unreadable"


def move_meant_by(reply: str, numbered: Sequence[Move]) -> Move:
    """Return the move that a reply means, without checking that it is legal."""
    meant: set[Move | int] = set()
    for choice in _choices_in(_plain_text(reply)):
        if choice["number"]:
            number = int(choice["number"])
            meant.add(numbered[number - 1] if 1 <= number <= len(numbered) else number)
        if written := choice["move"] or choice["move_beside"]:
            meant.add(Move.parse(re.sub(r"(?i)[,+&()]|\band\b", " ", written)))
    if len(meant) > 1:
        raise CasinoError("it names more than one move as its answer")
    move = meant.pop()
    if isinstance(move, int):
        raise IllegalMoveError(f"there is no move {move}; choose from 1 to {len(numbered)}")
    return move


def _plain_text(reply: str) -> str:
    """Return the reply without its reasoning and markup, with JSON keys and boxes as tags."""
    text = _REASONING_ENDS.split(reply)[-1]
    if _REASONING_BEGINS.search(text):
        raise CasinoError("it stops in the middle of its reasoning")
    text = _BOX.sub(r"<answer>\1</answer>", _json_as_tags(text))
    text = _MARKUP.sub(" ", _SPECIAL_TOKEN.sub("\n", text))
    return _LINE_BREAKS.sub("\n", text).strip()


def _json_as_tags(text: str) -> str:
    """Replace each JSON object by its own answers. Those of nested objects may be mere options."""
    decoder = json.JSONDecoder(object_pairs_hook=list)
    parts = []
    done = 0
    with suppress(ValueError, RecursionError):  # from broken JSON on, all is ordinary text
        while found := _JSON_BEGINS.search(text, done):
            pairs, end = decoder.raw_decode(text, found.start())
            parts.append(text[done : found.start()])
            for key, value in pairs:
                if _JSON_KEY.fullmatch(key):
                    answer = value if isinstance(value, int | str) else ""
                    parts.append(f"<answer>{answer}</answer>")
            done = end
    return "".join([*parts, text[done:]])


def _choices_in(text: str) -> list[re.Match[str]]:
    """Return the choices that count: those from the first of the most emphatic marks onwards."""
    if (bare := _CHOICE.match(text)) and _END_OF_REPLY.match(text, bare.end()):
        return [bare]
    answers = list(_answers_in(text))
    emphases = [answer.emphasis for answer in answers]
    if max(emphases, default=_Emphasis.IN_PASSING) == _Emphasis.IN_PASSING:
        raise CasinoError("it marks no move as its answer")
    counted = answers[emphases.index(max(emphases)) :]
    choices = [answer.choice for answer in counted if answer.choice]
    if len(choices) < len(counted):
        raise CasinoError("its answer is not just one number or one move")
    return choices


def _answers_in(text: str) -> Iterator[_Answer]:
    """Yield each mark of an answer, with its choice if that is clear."""
    last_items = {int(item[1]): item.start() for item in _LIST_ITEM.finditer(text)}
    marks = list(_MARK.finditer(text))
    for mark in marks:
        choice = _CHOICE.match(text, mark.end())
        emphasis = _emphasis_of(mark, choice)
        if choice:
            is_clear = _is_complete(mark, choice) and not _begins_a_list(choice, last_items)
            yield _Answer(emphasis, choice if is_clear else None)
        # An earlier mark with no choice only quotes the prompt, or leads up to the answer.
        elif mark is marks[-1] and emphasis >= _Emphasis.LABEL:
            yield _Answer(emphasis, None)


def _emphasis_of(mark: re.Match[str], choice: re.Match[str] | None) -> _Emphasis:
    """Judge a mark by its form, and by the words that lead up to it."""
    text, start = mark.string, mark.start()
    before = text[max(start - _LOOK_BACK, 0) : start]
    if before.lower().rstrip().endswith(("not", "n't")):
        return _Emphasis.IN_PASSING
    if mark[0].startswith("<"):
        return _Emphasis.FINAL if _AFTER_FINAL_ANSWER.search(before) else _Emphasis.LABEL
    is_label = mark["colon"] is not None
    is_glued = before[-1:].isalnum()  # as when a server strips the tokens between two channels
    ends_the_reply = choice is not None and _END_OF_REPLY.match(text, choice.end())
    is_as_asked = mark[0].startswith("A") and not before.endswith(("'", '"')) and ends_the_reply
    if not (_OPENS_A_SENTENCE.search(before) or (is_label and (is_glued or is_as_asked))):
        return _Emphasis.IN_PASSING
    if before.lower().rstrip().endswith("final") and (is_label or choice):
        return _Emphasis.FINAL
    return _Emphasis.LABEL if is_label else _Emphasis.SENTENCE


def _is_complete(mark: re.Match[str], choice: re.Match[str]) -> bool:
    """Return whether the choice is the whole answer, unlike the 3 of '3 cards' or of '3 or 4'."""
    text, end = choice.string, choice.end()
    if _SECOND_THOUGHT.match(text, end):
        return False
    if mark[0].startswith("<"):
        return bool(_END_OF_TAG.match(text, end))
    if "\n" in choice[0]:  # below a heading, "1. First look at the table" is no answer
        return bool(_END_OF_LINE.match(text, end))
    # After a move with no number, a remark might name more of its cards.
    return bool(
        _END_OF_SENTENCE.match(text, end) or (choice["number"] and _REMARK.match(text, end))
    )


def _begins_a_list(choice: re.Match[str], last_items: dict[int, int]) -> bool:
    """Return whether the choice is like '1. 7H trails', and a later line has the next number."""
    if not choice["number"] or _END_OF_LINE.match(choice.string, choice.end("number")):
        return False
    return last_items.get(int(choice["number"]) + 1, 0) > choice.start()

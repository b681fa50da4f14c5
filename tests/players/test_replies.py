"""Awkward replies, written and labelled by a model: each plays its move, or is refused."""

import pytest

from casino_agents import parse_reply
from casino_env import CasinoError, Game, IllegalMoveError, Move

GAME = Game.setup(["7H 9C TD AS", "2D 5S 8C KH"], "3C 4D 7S TC 2H 5C")
VIEW = GAME.view(0)
MEANT = Move.parse("7H takes 3C 4D")
# Every number up to 20 is a legal move, so a wrong reading would be played.
NUMBERED = [move for move in VIEW.legal_moves() if move != MEANT][:19]
NUMBERED.insert(15, MEANT)

BARE = [
    "16",
    " 16.\r\n",
    "(16)",
    "**16**",
    '"16"',
    "#16",
    "Move 16",
    "Option: 16",
    "```text\n16\n```",
    "16<|im_end|>",
    "7H takes 3C 4D",
    "`7h TAKES 4♦ and 3♣`",
    "7H takes (3C + 4D).",
    "16. 7H takes 3C 4D",
]
LABELLED = [
    "Answer: 16",
    "answer:16",
    "ANSWER = 16!",
    "Answer\uff1a16",
    "**Answer:** 16",
    "**Answer**: **16**.",
    "> _Answer:_ `16`",
    "- Answer: [16]",
    '"Answer: 16"',
    "Answer:\r\n\r\n16\r\n",
    "### Final Answer\n\n16",
    "Answer: move number 16",
    "The answer is move #16.",
    "Move 3 is weak. So, my answer is: 16",
    "Answer: 16. This answer is best because it captures 3 cards.",
    "Answer: 16. 3 cards are captured.",
    "Answer: 16 because 13 leaves a ten",
    "Answer: 16, as 13 leaves a ten",
    "Answer: 16 (captures 3 cards)",
    "Answer: 16 \u2014 better than 13",
    "Answer: 16\n\nReasons:\n1. It takes 2 cards.\n2. Move 3 does not.",
    "Answer: 16. The answer is clear, and that is my answer: it takes the most.",
    r"Answer: \(16\). Move 3 would be worse.",
    "Answer: 16 (7H takes 3C 4D)",
    "Answer: 16. 7H takes 3C 4D, which wins two cards",
    "Answer: 7H takes 3C, 4D because 9C trails is weak",
    "I could play 13 or 3, and I'll keep my 9 Answer: 16",
    "Move 13 is tempting but I pick the captureAnswer: 16. It beats 3.",
    'I must end with "Answer:" and a number. Not 13.\nAnswer: 16',
    'The form is like "Answer: 3". I doubt that the answer is 13.\nAnswer: 16',
    "Answer: Let me look at move 3 first.\nAnswer: 16",
    "Answer: 16</s>",
]
BOXED_OR_TAGGED = [
    r"$\boxed{16}$",
    r"\boxed{\text{16}}. Move 3 would be worse.",
    r"Of 3 options, \[ \boxed{\textbf{Move } 16} \] beats 13.",
    r"\boxed{7H \text{ takes } 3C\ 4D}",
    r"The final answer is $\boxed{16}$",
    r"Answer: \boxed{16}",
    "<answer>16</answer> rather than 13",
    "13 is weak.\n<ANSWER>\n7H takes 3C 4D\n</ANSWER>",
    "<answer>Answer: 16</answer>",
    "13 is weak. <answer>16",
]
JSON = [
    '{"reasoning": "I could play 13 but it is worse", "move": 16}',
    '{"move": "16", "reasoning": "At first I thought: Answer: 13."}',
    'Here are my 2 cents:\n```json\n{\n  "answer": "7H takes 3C 4D"\n}\n```',
    '{"options": [{"move": 13}, {"move": 3}], "best_move": 16, "confidence": 9}',
    '{"move_number": 16, "move": "7H takes 3C 4D"}',
]
AFTER_REASONING = [
    "<think>Answer: 13, or 9C trails?</think>\n16",
    "Answer: 13. Hmm, no.</think>Answer: 16",
    "<reasoning>\\boxed{3}</reasoning><answer>16</answer>",
    "[THINK]Answer: 13[/THINK]16",
    "<|channel|>analysis<|message|>Answer: 3<|end|><|channel|>final<|message|>16<|return|>",
    "analysisMove 13 takes 2. Answer: 13? No.assistantfinalAnswer: 16",
]
SEVERAL_THAT_SETTLE = [
    "Answer: 16\n\\boxed{16}\nAnswer: 7H takes 3C 4D",
    "Answer: 13. No, wait. Final answer: 16",
    "\\boxed{13} looked good, but it leaves a ten.\n**Final Answer**\n\\boxed{16}",
    "So the answer is 13. Let me check that.\nAnswer: 16",
]

UNMARKED = [
    "",
    "-2",
    "2.5",
    "13?",
    "13 16",
    "2*3",
    "I won't play 13. Move 16 is better.",
    "I'd capture with my 9.",
    "I choose 16.",
    "7H takes 3C 4D would be a mistake",
    "13\nis what a beginner would play",
    "1. 7H trails\n2. 7H takes 3C 4D",
    "I don't think the answer is 13.",
    r"Not \boxed{13}. I prefer 16.",
    "The wrong answer: 13",
    'Should I write "Answer: 13"',
    "Wrong Answer: 13. I prefer 16.",
    "Error 1: rate limit exceeded",
    "Try again in 5 seconds.",
    "<html><h1>502 Bad Gateway</h1>2</html>",
    '{"error": {"code": 4, "message": "retry in 2"}}',
    '{"options": [{"move": 13}], "pick": 16}',
    '{"options": [{"answer": 13}, {"answer": 1',
    '{"reasoning": "13 is',
]
UNCLEAR = [
    "Answer:",
    "Move 3 is bad. Answer: none of them",
    "Answer: not 13",
    "Answer: -2",
    "Answer: 1.5",
    "Answer: 13?",
    "Answer: 13 or 16",
    "Answer: 13 (or 16)",
    "Answer: 13, maybe 16",
    "Answer: 13. Or 16.",
    "Answer: 13, 16",
    "Answer: 13/16",
    "Answer: 13-16",
    "Answer: 13 and 16",
    "Answer: 13\n16",
    "Answer: 13. No, wait, 16 is better.",
    "Answer: 13 - no wait, 16",
    "Answer: 13. Sorry, I meant 16.",
    "Answer: 13; however, 16 is better",
    "Answer: 13 is wrong",
    "Answer: 2-card capture",
    "Answer: 7 (hearts)",
    "Answer: 3 cards are taken by move 16",
    "Answer: 9 of clubs",
    "Answer: 9♣",
    "Answer: 7 takes 3 and 4",
    "Answer: 2H builds 4 with 2C",
    "Answer: 7H takes 7S and the 3C 4D",
    "Answer: 7H takes 7S, plus 3C 4D",
    "Answer: 7H trails or 9C trails",
    "Answer: 1. Look at the table.\n2. Count the spades.",
    "Answer:\n1. First I look at",
    "Answer: 1. 7H trails\n2. 9C trails",
    "~~Answer: 13~~",
    "Answer: 13\nFinal answer: I can't decide",
    r"\boxed{13} or \boxed{16}",
    r"\boxed{13} or 16",
    r"\boxed{13 \text{ or } 16}",
    r"\boxed{\frac{1}{2}}",
    "<answer>13, 16</answer>",
    '{"move": [13, 16]}',
    '{"move": null}',
    '{"move": true}',
    '{"move": 1.5}',
]
CONFLICTING = [
    "Answer: 13\nAnswer: 16",
    "Answer: 16\nAlternative answer: 13",
    "Answer: 13. On reflection I change my answer: 16",
    "Final answer: 13\nAnswer: 16",
    "Answer: 13 (7H takes 3C 4D)",
    "13. 7H takes 3C 4D",
    "Answer: 13\n\\boxed{16}",
    '{"move": 13, "move": 16}',
    '{"move": 13}\n{"move": 16}',
    '{"move": 13}\nAnswer: 16',
]
CUT_SHORT = [
    "<think>Answer: 13",
    "<think>a</think><think>\\boxed{13}",
    "<|channel|>analysis<|message|>Answer: 13",
]


def read(reply):
    return parse_reply(reply, VIEW, numbered=NUMBERED)


@pytest.mark.parametrize(
    "reply", BARE + LABELLED + BOXED_OR_TAGGED + JSON + AFTER_REASONING + SEVERAL_THAT_SETTLE
)
def test_a_clear_reply_is_played(reply):
    assert read(reply) == MEANT


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        *((reply, "marks no move") for reply in UNMARKED),
        *((reply, "not just one number or one move") for reply in UNCLEAR),
        *((reply, "more than one move") for reply in CONFLICTING),
        *((reply, "in the middle of its reasoning") for reply in CUT_SHORT),
        ("7H takes 3C 3C", "given twice"),
    ],
)
def test_any_other_reply_is_unreadable(reply, cause):
    with pytest.raises(CasinoError, match=cause) as refusal:
        read(reply)
    assert not isinstance(refusal.value, IllegalMoveError)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("Answer: 0", "no move 0; choose from 1 to 20"),
        ("429", "no move 429"),
        ("Answer: 7H takes 3C", "7H takes 3C is illegal"),
    ],
)
def test_a_clear_reply_may_be_illegal(reply, cause):
    with pytest.raises(IllegalMoveError, match=cause):
        read(reply)


@pytest.mark.parametrize(
    "filler",
    [
        "x",
        " ",
        "\n",
        "*",
        "1",
        "move 3 ",
        "7H takes 3C ",
        "The answer is x. ",
        "\\boxed{",
        "{",
        '{"a":',
        "{ ",
    ],
)
def test_an_answer_is_found_at_either_end_of_a_very_long_reply(filler):
    """At this length, reading in quadratic time would not end."""
    middle = filler * (300_000 // len(filler))
    assert read(f"Answer: 16. Here is why.\n{middle}\nmove 3") == MEANT
    assert read(f"{middle}\nAnswer: 16") == MEANT


def test_numbers_are_those_of_the_prompt_unless_others_are_given():
    assert parse_reply("Answer: 2", VIEW) == VIEW.legal_moves()[1]
    assert parse_reply("Answer: 2", VIEW, numbered=["9C trails", "7H takes 3C 4D"]) == MEANT


def test_wrong_arguments_are_refused():
    for attempt, cause in (
        (lambda: parse_reply(None, VIEW), "a reply must be text"),
        (lambda: parse_reply("1", GAME.view(1)), "no move to choose"),
        (lambda: parse_reply("1", NUMBERED), "[Vv]iew"),
        (lambda: parse_reply("1", VIEW, numbered="7H trails"), "must be a list of moves"),
    ):
        with pytest.raises(CasinoError, match=cause):
            attempt()

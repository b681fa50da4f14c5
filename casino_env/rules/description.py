"""The rules in force, in words. Each function takes the options of a `Rules` as attributes."""

from typing import Any

from casino_env.rules.cards import DECK_SIZE

_NOTATION = (
    "A card is written as its rank (A, 2 to 9, T for ten, J, Q, K) and its suit (C, D, H, S)."
)

# How a rule that is a switch reads when it is on, and when it is off.
_SWITCHES = {
    "staged_builds": ("builds in stages", "no builds in stages"),
    "extend_multiple": ("multiple builds that may be added to", "no adding to multiple builds"),
    "two_item_builds": ("builds on one card or build at a time", "builds on many cards at once"),
    "counterclockwise": ("counterclockwise play", "clockwise play"),
    "royal": ("face cards that count", "face cards that don't count"),
    "multi_face_capture": ("face cards that take several", "face cards that take one"),
    "sweeps": ("a point for each sweep", "no points for sweeps"),
    "partnerships": ("partners", "no partners"),
    "spade_scoring": ("points for every spade", "no points for single spades"),
    "draw": ("a card drawn after each turn", "no drawing"),
}
_DUTY_NAMES = {
    "resolve": "a duty to resolve builds at once",
    "keep": "a duty to keep a card for each build",
    "none": "no duty for a build's owner",
}


def headline(rules: Any) -> str:
    """The nearest preset and how the rules differ from it, as in "Royal Casino with partners"."""
    preset, changes = rules.as_preset()
    phrases = {name: words[not getattr(rules, name)] for name, words in _SWITCHES.items()} | {
        "duty": _DUTY_NAMES[rules.duty],
        "spades_points": f"{counted(rules.spades_points, 'point')} for most spades",
        "max_rounds": f"at most {counted(rules.max_rounds, 'round')}",
        "deck": f"a deck of {len(rules.deck.split())} cards",
        "hand_size": f"hands of {counted(rules.hand_size, 'card')}",
        "table_size": f"{counted(rules.table_size, 'card')} on the opening table",
    }
    unsaid = {"target", "spades_points" * rules.spade_scoring, "multi_face_capture" * rules.royal}
    differences = " and ".join(phrases[option] for option in changes if option not in unsaid)
    return f"{preset.capitalize()} Casino{' with ' * bool(differences)}{differences}"


def in_words(rules: Any) -> str:
    parts = topics(rules)
    parts["Cards"].insert(1, _NOTATION)
    return "\n".join(f"{topic}. {' '.join(sentences)}" for topic, sentences in parts.items())


def topics(rules: Any) -> dict[str, list[str]]:
    """Every rule in force as a sentence, by topic."""
    has_duty = rules.duty != "none"
    return {
        "Cards": _cards(rules),
        "Deal": _deal(rules),
        "Turn": ["You play one card from your hand, to trail, capture or build."],
        "Trail": [
            '"7H trails" leaves the card loose on the table.',
            f"You may trail even when you could capture{', unless you own a build' * has_duty}.",
        ],
        "Capture": _capture(rules),
        "Build": _build(rules),
        "Duty": _duty(rules),
        "Scoring": _scoring(rules),
        "Match": [
            "A match ends after a round in which one side is ahead of all others, and has at least "
            f"{counted(rules.target, 'point')}.",
            f"If it is undecided after {counted(rules.max_rounds, 'round')}, nobody wins.",
        ],
    }


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def _cards(rules: Any) -> list[str]:
    is_full = len(rules.deck.split()) == DECK_SIZE
    royal = [
        "A jack counts 11, a queen 12 and a king 13.",
        "An ace that you capture with counts 14, and one that you keep in hand lets you announce a "
        "build of 14. Anywhere else an ace is 1 in a sum, and by itself also a group of 14.",
    ]
    plain = ["Jacks, queens and kings are face cards. They have no number, and are in no sum."]
    return [
        f"The deck has {'all 52 cards' if is_full else f'only {rules.deck}'}.",
        "In a sum an ace counts 1, and a two to ten counts its number.",
        *(royal if rules.royal else plain),
        "A group of 9 is one or more cards that add up to 9, and so for other values.",
    ]


def _deal(rules: Any) -> list[str]:
    hand, table = counted(rules.hand_size, "card"), counted(rules.table_size, "card")
    opening = f"gets {table} face up" if rules.table_size else "starts empty"
    partners = (
        "Seats 0 and 2 are partners against seats 1 and 3, and pool their piles and points. Each "
        "must hold the cards for their own builds."
    )
    return [
        f"Each player gets {hand}, hidden from all others, and the table {opening}.",
        "After each turn the player draws a card, while the stock has any. "
        "It doesn't count as held for that turn."
        if rules.draw
        else f"When the hands run out, each player gets {hand} again, and the table gets none.",
        "A round ends when every card has been played.",
        "The seat numbered one above the dealer starts, or seat 0 if the last deals, and play goes "
        f"{'down' if rules.counterclockwise else 'up'} the seat numbers.",
        *[partners] * rules.partnerships,
    ]


def _capture(rules: Any) -> list[str]:
    taken = "any number of loose cards" if rules.multi_face_capture else "one loose card"
    return [
        '"7H takes 3C 4D 7S" puts all those cards in your pile.',
        "A card takes loose cards that split into groups of its value, and whole builds of its "
        "value, whoever owns them.",
        *[f"A face card takes {taken} of its rank."] * (not rules.royal),
        "You may leave some of what you could take.",
    ]


def _build(rules: Any) -> list[str]:
    if rules.hand_size == 1:
        return [
            "A build needs a card left in hand to take it. With hands of one, nobody can build."
        ]
    growing = "build" if rules.extend_multiple else "single build"
    with_one_item = [
        "To start a build, put your card on exactly one loose card. The two are added up, even if "
        "they are equal.",
        "To raise a single build, anyone's, put your card alone on it.",
        f"To add to a {growing}, anyone's, put a card of its value on it. It is then multiple.",
    ]
    with_any_items = [
        "To start a build, put your card with loose cards, so that together they make one or more "
        "groups of the value.",
        "To raise a single build, anyone's, put your card on it. Loose cards can't help to reach "
        "the new value, but whole groups of that value may go in too.",
        f"To add to a {growing}, anyone's, put a hand card of its value on it, or cards that would "
        "start or raise a build of that value. It is then multiple.",
    ]
    staged = (
        "To build in stages, announce a value that you don't hold, but that cards left in your "
        "hand can raise to one that you do. The build must stay single, and be new or your own."
    )
    return [
        '"4H builds 9 on 5C" makes one heap on the table, which you own until another player '
        "builds on it or it is captured.",
        f"You announce its value, from {'2 to 14' if rules.royal else '1 to 10'}, and must still "
        "hold a card of that value after the move"
        f"{', unless you build in stages' * rules.staged_builds}.",
        "A build of one group is single. A build of several is multiple, and can't be raised.",
        *(with_one_item if rules.two_item_builds else with_any_items),
        *["A multiple build can only be captured."] * (not rules.extend_multiple),
        *[staged] * rules.staged_builds,
    ]


def _duty(rules: Any) -> list[str]:
    if rules.duty == "none":
        return ["Owning a build obliges you to nothing."]
    if rules.duty == "keep":
        return ["While you own a build you may not trail, and you must keep a card that takes it."]
    return [
        "If you own a build when your turn starts, you must capture it or build on it in that "
        "turn. You may not trail, or make any other move.",
        *["If it is multiple, you must capture it."] * (not rules.extend_multiple),
    ]


def _scoring(rules: Any) -> list[str]:
    deck = rules.deck.split()
    spades = (
        [f"2 for {card}" for card in ("JS", "2S") if card in deck] + ["1 for each other spade"]
        if rules.spade_scoring
        else [f"{rules.spades_points} for most spades"] * (rules.spades_points > 0)
        + ["1 for 2S"] * ("2S" in deck)
    )
    points = ["3 for most cards", *spades, *["2 for TD"] * ("TD" in deck), "1 for each ace"]
    points += ["1 for each sweep, which is a capture that empties the table"] * rules.sweeps
    return [
        "When the round ends, the cards left on the table go to the player who captured last.",
        f"Each side then scores for its pile: {'; '.join(points)}.",
        *["AS scores both as a spade and as an ace."] * (rules.spade_scoring and "AS" in deck),
        "If sides tie for the most, none of them gets those points.",
    ]

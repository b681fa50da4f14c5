"""What an observation shows, and what it hides."""

import pickle
import random
import re
from itertools import combinations

import numpy as np
import pytest

from casino_env import FULL_STATE, OBSERVATION, Build, Game, Rules, encode, env
from casino_env.rules.cards import card_number, card_set
from tests.support.brute_force import DECK
from tests.support.checks import OPENINGS, PICK
from tests.support.games import (
    OTHER_DEALS,
    TABLES,
    actions_of,
    arrange,
    env_at,
    round_length,
    stock_of,
    turns_of,
)

# The rule options that have a field of the same name, and what each is divided by there.
OPTION_SCALES = {
    **dict.fromkeys(["staged_builds", "extend_multiple", "two_item_builds", "counterclockwise"], 1),
    **dict.fromkeys(["royal", "multi_face_capture", "partnerships", "spade_scoring", "draw"], 1),
    **{"spades_points": 4, "target": 100, "max_rounds": 100},
}


def marked(plane):
    return {DECK[card]: float(plane[card]) for card in np.flatnonzero(plane)}


def expected_observation(view):
    """The layout of docs/environment.md, for a seat with no move under way."""
    seen, rules, players = np.zeros((), OBSERVATION), view.rules, view.players
    step = -1 if rules.counterclockwise else 1
    seats = [(view.seat + step * place) % players for place in range(players)]

    def mark(plane, cards, level=1):
        plane[[DECK.index(card) for card in cards]] = level

    for name in "hand", "loose", "unseen":
        mark(seen[name], getattr(view, name))
    for build in view.builds:
        mark(seen["build_value"], build.cards, build.value / 14)
        mark(seen["build_owner"], build.cards, (seats.index(build.owner) + 1) / 4)
        mark(seen["build_multiple"], build.cards, build.multiple)
        mark(seen["build_lowest"], build.cards, (min(map(DECK.index, build.cards)) + 1) / 52)
    in_deal = len(view.history) % (round_length(view) if rules.draw else rules.hand_size * players)
    this_deal = view.history[len(view.history) - in_deal :]
    for place, seat in enumerate(seats):
        played = [move.card for mover, move in this_deal if mover == seat]
        mark(seen["played_by"], played, (place + 1) / 4)
        mark(seen["played_last"], played[-1:])
        mark(seen["piles"][place], view.piles[seat])
        seen["seated"][place] = 1
        for name in "turn", "dealer", "last_capturer":
            seen[name][place] = getattr(view, name) == seat
        for name, scale in ("hand_sizes", 4), ("sweeps", 4), ("scores", rules.target):
            seen[name][place] = getattr(view, name)[seat] / scale
    seen["stock_size"], seen["rounds_played"] = view.stock_size / 52, view.rounds_played / 100
    seen["single_round"], seen["sweeps_score"] = view.episode == "round", rules.sweeps
    seen["duty"][["resolve", "keep", "none"].index(rules.duty)] = 1
    for name, scale in OPTION_SCALES.items():
        seen[name] = getattr(rules, name) / scale
    return seen


EVERYTHING = Rules(sweeps=True, partnerships=True, multi_face_capture=True, counterclockwise=True)


@pytest.mark.parametrize(("rules", "players"), [*TABLES, *OTHER_DEALS, (EVERYTHING, 4)], ids=str)
def test_observations_have_the_documented_layout(rules, players):
    game = Game(rules, players, seed=1)
    table = env_at(game)
    for number, move in zip(range(64), turns_of(game), strict=False):
        view, agent = game.view(number // 3 % players), f"player_{number // 3 % players}"
        observed = table.observe(agent)
        assert observed["observation"].view(OBSERVATION)[0] == expected_observation(view)
        assert table.observation_space(agent).contains(observed)
        assert all(np.array_equal(array, observed[name]) for name, array in encode(view).items())
        table.step(move)


def test_the_manual_lists_every_field_where_it_starts(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "environment.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\d+) \| `(\w+)` \|", page, re.MULTILINE)
    assert rows == [(str(start // 4), name) for name, (_, start) in FULL_STATE.fields.items()]


def test_sizes_and_types():
    observed = encode(Game(seed=0).view(0))
    assert (observed["observation"].shape, observed["observation"].dtype) == ((790,), np.float32)
    assert (observed["action_mask"].shape, observed["action_mask"].dtype) == ((574,), np.int8)


@pytest.mark.parametrize(("kind", "card", "value"), [("capture", "7H", 0), ("build", "7H", 7)])
def test_only_the_mover_sees_a_move_under_way(kind, card, value):
    table = env_at(arrange(["7H 7S", "KS"], "3C 3D 4S 7C"))
    before = table.observe("player_1")
    table.step(OPENINGS.index((kind, card, value)))
    table.step(PICK["3C"])
    seen = table.observe("player_0")["observation"].view(OBSERVATION)[0]
    assert marked(seen["move_cards"]) == {"3C": 1, "4S": 1, "7H": 1}
    assert seen["move_captures"] == (kind == "capture")
    assert seen["move_builds"].tolist() == [announced == value for announced in range(1, 15)]
    assert np.array_equal(table.observe("player_1")["observation"], before["observation"])


def test_the_state_is_the_movers_observation_and_all_that_it_hides():
    table = env("little", 3)
    table.reset(seed=0)
    for _ in actions_of(table):
        game, state, seen = table.game, table.state(), table.last()[0]["observation"]
        hidden = state.view(FULL_STATE)[0]
        assert np.array_equal(state[: len(seen)], seen)
        assert np.flatnonzero(hidden["mover"]).tolist() == [game.turn]
        others = [game.hands[(game.turn - place) % 3] for place in (1, 2)]
        assert [tuple(marked(plane)) for plane in hidden["other_hands"]] == [*others, ()]
        order = marked(hidden["stock_order"])
        assert sorted(order, key=order.get) == stock_of(game)


def with_other_hidden_cards(game, seat, rng):
    """A copy in which every card that `seat` can't see is shuffled, and the seed is another."""
    other, cards = game.copy(), list(game.view(seat).unseen)
    rng.shuffle(cards)
    states = other.core.states
    for holder, size in enumerate(game.hand_sizes):
        if holder != seat:
            states["hands"][0, holder], cards = card_set(cards[:size]), cards[size:]
    deck, moves = states["deck"][0], game.history[game.rounds_played * round_length(game) :]
    own = {*game.hands[seat], *(move.card for mover, move in moves if mover == seat)}
    recalled = own if game.rules.draw else ()  # a seat knows when it drew each card
    places = [at for at, card in enumerate(deck) if DECK[card] not in recalled]
    deck[places] = rng.sample(deck[places].tolist(), len(places))
    deck[52 - len(cards) :] = list(map(card_number, cards))
    states["seed"] = rng.getrandbits(60)
    return other


@pytest.mark.parametrize(("rules", "players"), TABLES + OTHER_DEALS, ids=str)
def test_hidden_cards_change_nothing_that_a_seat_is_given(rules, players):
    game, rng = Game(rules, players, seed=6), random.Random(0)
    table = env(rules, players, history=True)

    def given_to(seat, game):
        table.reset(options={"game": game})
        agent, view = f"player_{seat}", game.view(seat)
        arrays = [array.tobytes() for array in table.observe(agent).values()]
        return arrays, table.infos[agent], view, repr(view), view.legal_moves()

    for _ in zip(range(56), turns_of(game), strict=False):
        seat = rng.randrange(players)
        other = with_other_hidden_cards(game, seat, rng)
        assert given_to(seat, other) == given_to(seat, game)
        # Nor is anything else left inside the view.
        assert pickle.dumps(other.view(seat)) == pickle.dumps(game.view(seat))


def test_every_public_fact_changes_the_observation():
    nine, other_nine = Build(9, "2C 7C", 1), Build(9, "3C 6C", 1)
    start = {
        "hands": ["9S KS", "QS QH", "JS JH"],
        "loose": "5D",
        "builds": [nine, other_nine],
        "piles": ["8C", "8D", ""],
        "played": ["", "", "2C 7C"],
        "played_last": card_set("2C"),
        "stock": ["TC", "TH"],
    }
    changes = [
        {},
        {"hands": ["9H KS", "QS QH", "JS JH"]},
        {"hands": ["9S KS", "QS", "JS JH QH"]},
        {"hands": ["9S KS", "QS QH", "JS JH", ""]},
        {"loose": "5H"},
        {"builds": [nine, Build(9, "3C 6C", 2)]},
        {"builds": [Build(9, "2C 3C 6C 7C", 1)]},
        {"builds": [Build(8, "4C 4D", 1)]},
        {"builds": [Build(4, "4C 4D", 1)]},
        {"builds": [Build(8, "4C 4D", 1), Build(8, "4H 4S", 1)]},
        {"builds": [Build(8, "4C 4H", 1), Build(8, "4D 4S", 1)]},
        {"piles": ["8D", "8C", ""]},
        {"piles": ["8C", "", "8D"]},
        {"played": ["", "2C 7C", ""]},
        {"played_last": card_set("7C")},
        {"stock": ["TC"]},
        {"episode": "match"},
        {"rounds_played": 1},
        *({"turn": seat} for seat in (1, 2)),
        *({"dealer": seat} for seat in (0, 1)),
        *({"last_capturer": seat} for seat in range(3)),
        *({name: np.eye(3)[seat]} for name in ("scores", "sweeps") for seat in range(3)),
        *({"rules": Rules(duty=duty, staged_builds=False)} for duty in ("keep", "none")),
        *(
            {"rules": Rules(**{name: not value if isinstance(value, bool) else value + 1})}
            for name, value in vars(Rules()).items()
            if name in {*OPTION_SCALES, "sweeps"} - {"partnerships"}
        ),
        {"hands": ["9S KS", "QS QH", "JS JH", ""], "rules": Rules(partnerships=True)},
    ]
    seen = [env_at(arrange(**start | change)).observe("player_0") for change in changes]
    for one, other in combinations(range(len(changes)), 2):
        same = np.array_equal(seen[one]["observation"], seen[other]["observation"])
        assert not same, (changes[one], changes[other])

"""Games to test on: played from a seed, or laid out by hand."""

import random

import numpy as np
from hypothesis import strategies as st

from casino_env import Game, Rules, env
from casino_env.game.move import lay_table
from casino_env.rules.cards import card_number, card_set
from tests.support.brute_force import DECK, cards_for_hands

PRESETS = ("classic", "little", "standard", "royal", "spade", "draw")
TABLES = [(preset, players) for preset in PRESETS for players in (2, 3, 4)]
SMALL_PRESETS = ("micro", "tiny", "mini")
ONE_DEAL = Rules(deck="AC 4D 4H 5S 6D", hand_size=2, table_size=0, deals=1)
SHORT_ROUNDS = [
    (ONE_DEAL, 2),
    (Rules(deals=2), 2),
    (Rules.preset("little", deck=DECK[:25], hand_size=3, table_size=2, deals=2), 3),
    (Rules.preset("royal", partnerships=True, sweeps=True, deals=1), 4),
]
"""Tables that leave some cards undealt."""
OTHER_DEALS = [
    *((preset, 2) for preset in SMALL_PRESETS),
    (Rules.preset("draw", deck=DECK[:19], hand_size=3, table_size=1), 3),
    (Rules.preset("little", deck=DECK[:40:2], hand_size=2), 4),
    (Rules.preset("royal", hand_size=3, table_size=10), 2),
    *SHORT_ROUNDS,
]
"""Tables whose deck, hands, opening table or number of deals are not the usual ones."""

_WEIGHT_BY_KIND = {"build": 12, "capture": 2, "trail": 1}


@st.composite
def deals(draw, players, by_draw):
    """Generate `deck`, `hand_size`, `table_size` and `deals`: the usual, or any that fit."""
    if draw(st.booleans()):
        return {}
    hand_size, table_size = draw(st.integers(1, 4)), draw(st.integers(0, 6))
    deal = hand_size * players
    lengths = range(deal, min(48, 52 - table_size) + 1, players if by_draw else deal)
    length = draw(st.sampled_from(lengths))
    options, cards = {"hand_size": hand_size, "table_size": table_size}, table_size + length
    if not by_draw and draw(st.booleans()):
        options["deals"], cards = length // deal, draw(st.integers(cards, 52))
    return options | {"deck": " ".join(draw(st.permutations(DECK))[:cards])}


def round_length(game):
    """Return the number of moves in a round of a game."""
    return cards_for_hands(game.rules, game.players)


def building_move(game, rng):
    """Return a random legal move, with builds much the likeliest."""
    moves = game.legal_moves()
    return rng.choices(moves, [_WEIGHT_BY_KIND[move.kind] for move in moves])[0]


def turns_of(game, seed=0):
    """Play `game` to its end, yielding each move just before it is made."""
    rng = random.Random(seed)
    while not game.over:
        move = building_move(game, rng)
        yield move
        game.play(move)


def played_out(game, seed=0):
    """Play `game` to its end, and return it."""
    for _ in turns_of(game, seed):
        pass
    return game


def stock_of(game):
    """Return the names of the cards that are still to be dealt, in that order."""
    return [DECK[card] for card in game.core.states["deck"][0, 52 - game.stock_size :]]


def undealt_of(game):
    """Return the names of the cards that the round in play never deals."""
    number = len(game.rules.deck.split()) - game.rules.table_size - round_length(game)
    return [DECK[card] for card in game.core.states["deck"][0, :number]]


def arrange(hands, loose="", builds=(), *, rules="classic", episode="round", stock=None, **facts):
    """Return a game with seat 0 to move, and by default every card not named in the stock.

    `facts` are fields of the engine's state. Nothing checks that play could lead here, so that a
    test can change one fact at a time.
    """
    game = Game(rules, len(hands), seed=0, episode=episode)
    states = game.core.states
    placed = lay_table(states, game.rules, loose, builds)
    facts = {"turn": 0, "dealer": len(hands) - 1, "hands": hands} | facts
    for name in {"hands", "piles", "played"} & facts.keys():
        facts[name] = [card_set(cards) for cards in facts[name]]
        placed |= sum(facts[name])
    for name, value in facts.items():
        if np.ndim(value):
            states[name][0, : len(value)] = value
        else:
            states[name] = value
    if stock is None:
        stock = [card for card in DECK if not placed & card_set(card)]
    states["dealt"] = 52 - len(stock)
    states["deck"][0, 52 - len(stock) :] = [card_number(card) for card in stock]
    return game


def env_at(game, **settings):
    """Return an environment that goes on from `game`."""
    table = env(game.rules, game.players, game.episode, **settings)
    table.reset(seed=0, options={"game": game})
    return table


def offered(mask):
    """Return the action ids that a mask allows."""
    return np.flatnonzero(mask).tolist()


def on_offer(table):
    """Return the action ids that an environment's mover may take."""
    return offered(table.observe(table.agent_selection)["action_mask"])


def has_ended(table):
    """Return whether an environment's episode is over."""
    return any(table.terminations.values()) or any(table.truncations.values())


def actions_of(table, seed=0):
    """Step an environment at random to the episode's end, yielding each action just before."""
    rng = random.Random(seed)
    while not has_ended(table):
        choices = on_offer(table)
        # Of the generator's methods, only `random` is promised to stay the same in every Python.
        action = choices[int(rng.random() * len(choices))]
        yield action
        table.step(action)


def random_actions(masks, rng):
    """Return a random legal action for each game of a batch, `[games]`."""
    return (masks * (1 + rng.random(masks.shape, np.float32))).argmax(axis=1)

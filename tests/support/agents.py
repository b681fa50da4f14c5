"""Making agents play in batches. Tests reach the batched interface of agents through here."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from casino_agents.players.base import Games
from casino_agents.players.seating import seat as seat_agent
from casino_env import BatchEnv, Game
from casino_env.encoding.draft import begin
from casino_env.encoding.turn import TURN
from casino_env.game.move import decode_move
from tests.support.games import turns_of


def true_games(*games):
    """Games in their first round as a batch hands them to an agent, hidden cards and all."""
    states = np.concatenate([game.core.states for game in games], dtype=games[0].core.states.dtype)
    journals = np.array([game.core.journal[:2] for game in games])
    turns = np.zeros(len(games), TURN)
    for row in range(len(games)):
        begin(states[row : row + 1], turns[row : row + 1])
    return Games(states, journals, turns)


def decoded(moves):
    """A batch of moves as a list of `Move`s."""
    return list(map(decode_move, moves.openings.tolist(), moves.tables.tolist()))


def positions(rules="classic", players=2, seed=0):
    """Every position of a round that is played with many builds."""
    game = Game(rules, players, seed, "round")
    return [game.copy() for _ in turns_of(game, seed)]


def after_trails(trails, rules="classic", players=2, seed=0):
    """A round in which so many cards have been trailed, and nothing else has happened."""
    game = Game(rules, players, seed, "round")
    for _ in range(trails):
        game.play(f"{game.hands[game.turn][0]} trails")
    return game


def play_batch(agents, seeds, **settings):
    """The finished games of these seeds, with one agent for each seat. Seat s is seeded with s."""
    batch = BatchEnv(len(seeds), seed=0, players=len(agents), restart=False, **settings)
    batch.reset(seeds=seeds)
    rows = np.arange(len(seeds))
    agents = [seat_agent(agent, "agent", batch) for agent in agents]
    for seat, agent in enumerate(agents):
        seats = np.full_like(rows, seat)
        agent.start_episodes(rows, seats, seeds=seats, side_seeds=seats)
    openings, tables = np.zeros((2, len(seeds)), np.int64)
    while (active := ~batch.over).any():
        for seat, agent in enumerate(agents):
            own = np.flatnonzero(active & (batch.core.states["turn"] == seat))
            openings[own], tables[own] = agent.moves(own)
        batch.step(openings, tables=tables, active=active, observe=False)
    return [batch.game(row) for row in rows]


def mean_margin(agent, opponent, deals):
    """Points a round over `opponent`, with each deal played from both seats."""
    first = play_batch([agent, opponent], range(deals), episode="round")
    second = play_batch([opponent, agent], range(deals), episode="round")
    scores = [game.scores for game in first] + [game.scores[::-1] for game in second]
    own, others = np.mean(scores, axis=0)
    return own - others


SAMPLES = 3000


def assert_foretold(agent, game):
    """Check that the agent samples as its probabilities say, and return whether it mixes."""
    probabilities = agent.probabilities(game.view(game.turn))
    moves = agent.moves(true_games(game), np.zeros(SAMPLES, np.int64), np.arange(SAMPLES))
    counts = Counter(decoded(moves))
    assert sum(probabilities.values()) == pytest.approx(1)
    assert set(counts) <= set(probabilities) <= set(game.legal_moves())
    if len(common := [move for move in probabilities if probabilities[move] * SAMPLES > 5]) > 1:
        seen, expected = np.array([(counts[move], probabilities[move]) for move in common]).T
        assert chisquare(seen, expected * seen.sum() / expected.sum()).pvalue > 1e-4
    return len(probabilities) > 1

"""An agent plays its seats of a batch as it would play single games."""

import random

import pytest

from casino_agents import make_agent
from casino_env import Game
from tests.support.agents import play_batch


class Stateful:
    """A user's agent with randomness and a memory, which fails if it is shown two games."""

    def reset(self, seed):
        self.rng, self.seat, self.history = random.Random(seed), None, ()

    def choose(self, view):
        assert self.seat in (None, view.seat)
        assert view.history[: len(self.history)] == self.history
        self.seat, self.history = view.seat, view.history
        return str(self.rng.choice(view.legal_moves()))


@pytest.mark.parametrize(
    "make", [Stateful, lambda: make_agent("random"), lambda: make_agent("search:worlds=2")]
)
def test_each_seat_of_a_batch_plays_as_an_agent_of_its_own_would(make):
    in_batch = play_batch([make()] * 2, [5, 6], rules="classic", episode="round")
    for seed, expected in zip([5, 6], in_batch, strict=True):
        game, agents = Game(seed=seed, episode="round"), [make(), make()]
        for seat, agent in enumerate(agents):
            agent.reset(seat)
        while not game.over:
            game.play(agents[game.turn].choose(game.view(game.turn)))
        assert game.history == expected.history


def test_a_seat_keeps_its_random_stream_from_round_to_round():
    (expected,) = play_batch([make_agent("search:worlds=2")] * 2, [1])
    game, agents = Game(seed=1), [make_agent("search:worlds=2", seed) for seed in range(2)]
    while not game.over:
        game.play(agents[game.turn].choose(game.view(game.turn)))
    assert game.rounds_played > 1
    assert game.history == expected.history

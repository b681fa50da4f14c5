"""Other libraries' card games under random play, with observation and mask. None has Casino."""

import random
from importlib import import_module

from benchmarks.speed.timing import pettingzoo_rate, steps_per_second


def pettingzoo(game: str) -> float:
    return pettingzoo_rate(import_module(f"pettingzoo.classic.{game}").env())


def openspiel(name: str) -> float:
    """The legal actions stand for the mask, as a list. Chance moves are not counted as steps."""
    import pyspiel

    game, generator = pyspiel.load_game(name), random.Random(0)

    def episode() -> int:
        state, steps = game.new_initial_state(), 0
        while not state.is_terminal():
            if not state.is_chance_node():
                state.observation_tensor()
                steps += 1
            state.apply_action(generator.choice(state.legal_actions()))
        return steps

    return steps_per_second(episode)


def pgx(name: str, games: int) -> float:
    """One compiled call chooses the actions, steps, and restarts the finished games."""
    import jax
    import jax.numpy as jnp
    import pgx
    from pgx.experimental import auto_reset

    env = pgx.make(name)
    step_all = jax.vmap(auto_reset(env.step, env.init))

    @jax.jit
    def advance(state, key):
        key, choosing, stepping = jax.random.split(key, 3)
        actions = jax.random.categorical(choosing, jnp.where(state.legal_action_mask, 0, -jnp.inf))
        return step_all(state, actions, jax.random.split(stepping, games)), key

    key = jax.random.PRNGKey(0)
    state = jax.jit(jax.vmap(env.init))(jax.random.split(key, games))

    def play() -> int:
        nonlocal state, key
        for _ in range(8):
            state, key = advance(state, key)
        state.observation.block_until_ready()
        return 8 * games

    return steps_per_second(play)

"""A language model as an agent: `TextAgent` sends prompts, reads the replies and counts them."""

import copy
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

from casino_agents.players.base import reset_agent
from casino_agents.players.prompts import prompt_for, request_to_retry
from casino_agents.players.replies import failure_of, parse_reply
from casino_agents.players.spec import AgentSpec, Entry
from casino_env import CasinoError, Move, View
from casino_env.errors import require_flag, require_integer, shown

MAX_TRIES = 100

_QUOTED_LENGTH = 200  # of a reply, in an error
_COUNTS_LOCK = threading.Lock()


class Replies(NamedTuple):
    """Counts of a `TextAgent`'s prompts, and of the replies that it couldn't play.

    Args:
        prompts: All the prompts that it sent.
        unreadable: Replies that did not clearly mean one move.
        illegal: Replies that named an illegal move, or a number that was not on the list.
        given_up: Moves for which every try failed.
    """

    prompts: int
    unreadable: int
    illegal: int
    given_up: int

    @property
    def failures(self) -> int:
        """The number of replies that were unreadable or illegal."""
        return self.unreadable + self.illegal


class TextAgent:
    """An agent that plays by asking a function from a prompt to a reply, such as a language model.

    A prompt has the rules, the view and the numbered legal moves. The agent plays only what a reply
    clearly means, as `parse_reply` reads it. After any other reply it asks again, and counts the
    failure in `replies`.

    Args:
        ask: From a prompt to a reply. Each prompt is complete, so it need remember nothing. Copies
            of this agent share it.
        tries: The most prompts for one move. Each further one says why the last reply was refused.
        fallback: An agent, or its name, to move if all tries fail. Without one that is an error.
        version: Your name for the model and its settings, such as "my-model-2, temperature 0".
            Nothing else can tell which model is behind `ask`, so a tournament's folder reuses its
            stored matches only for an agent with the same version.
        compact: Send the compact prompt, which has under 200 tokens and leaves out the rules.

    Example:
        >>> from casino_agents import TextAgent
        >>> from casino_env import Game
        >>> agent = TextAgent(lambda prompt: "Two cards for one. Answer: 7H takes 3C 4D")
        >>> agent.choose(Game.setup(["7H 9C", "2D 5S"], "3C 4D").view(0))
        Move.parse('7H takes 3C 4D')
        >>> agent.replies.prompts, agent.replies.failures
        (1, 0)
    """

    def __init__(
        self,
        ask: Callable[[str], str],
        *,
        tries: int = 3,
        fallback: Entry | None = None,
        version: str | None = None,
        compact: bool = False,
    ) -> None:
        if not callable(ask):
            raise CasinoError(f"ask must be a function from a prompt to a reply, not {shown(ask)}")
        if version is not None and not (isinstance(version, str) and version.strip()):
            raise CasinoError(f"version must be text that names the model, not {shown(version)}")
        require_flag("compact", compact)
        self.version = version
        self.compact = compact
        self.ask = ask
        self.tries = require_integer("tries", tries, 1, MAX_TRIES)
        self.fallback = None if fallback is None else AgentSpec.parse(fallback).build()
        # The last counter is this agent's own. Before it come those that it was copied from.
        self._counts = [Counter[str]()]

    @property
    def replies(self) -> Replies:
        """The counts of this agent, together with the copies made of it in this process."""
        return Replies(*(self._counts[-1][name] for name in Replies._fields))

    def reset(self, seed: int) -> None:
        """Seed the fallback agent, if there is one.

        Args:
            seed: The seed of the next match.
        """
        if self.fallback is not None:
            reset_agent(self.fallback, seed)

    def prompt(self, view: View) -> str:
        """Write the first prompt for a move. A subclass may word its own around it.

        Args:
            view: The view of the seat to move.

        Returns:
            The position and the legal moves, numbered from 1. The full prompt also has the rules
            and the round's moves so far.
        """
        return prompt_for(view, self.compact)

    def choose(self, view: View) -> Move:
        """Ask for a move, up to `tries` times.

        Args:
            view: The view of the seat to move.

        Returns:
            The first legal move that a reply clearly means, or else the fallback agent's move.

        Raises:
            CasinoError: Every try failed, and there is no fallback.
        """
        prompt = self.prompt(view)
        for _ in range(self.tries):
            self._count("prompts")
            reply = self.ask(prompt)
            if not isinstance(reply, str):
                raise CasinoError(f"ask must return text, not {type(reply).__name__}")
            try:
                return parse_reply(reply, view)
            except CasinoError as error:
                self._count(failure_of(error))
                reason = str(error)
                prompt += f"\n\n{request_to_retry(reason)}"
        self._count("given_up")
        if self.fallback is None:
            quoted = reply[-_QUOTED_LENGTH:]
            raise CasinoError(
                f"no legal move in {self.tries} tries; the last reply, {quoted!r}, was "
                f"refused: {reason}"
            )
        return self.fallback.choose(view)

    def _count(self, name: str) -> None:
        with _COUNTS_LOCK:
            for counts in self._counts:
                counts[name] += 1

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copy all but `ask`, which may hold a model or a connection, and the counters."""
        twin = memo[id(self)] = copy.copy(self)
        memo[id(self.ask)] = self.ask
        memo[id(self._counts)] = [*self._counts, Counter()]
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


def replies_of(agents: Iterable[object]) -> Counter[str]:
    """Add up each field of `Replies` over the `TextAgent`s among `agents`."""
    total = Counter[str]()
    for agent in agents:
        if isinstance(agent, TextAgent):
            total.update(agent.replies._asdict())
    return total

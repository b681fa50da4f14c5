"""An agent made from any function from a prompt to a reply."""

import copy
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

from casino_agents.players.contracts import games_of, reset_agent
from casino_agents.players.registry import Entry, as_agent
from casino_agents.players.text.prompts import first_prompt, menu_of, with_refusal
from casino_agents.players.text.replies import parse_reply
from casino_env import CasinoError, IllegalMoveError, Move, View
from casino_env.lowlevel import require_integer, shown

_MOST_TRIES = 100
_QUOTED = 200  # characters of a reply, in an error
_COUNTING = threading.Lock()


class Replies(NamedTuple):
    """How a `TextAgent` has fared with its prompts."""

    prompts: int
    unreadable: int
    """Replies that did not clearly mean one move."""
    illegal: int
    """Replies that named an illegal move, or a number that was not on the list."""
    given_up: int
    """Moves for which every try failed."""

    @property
    def failures(self) -> int:
        return self.unreadable + self.illegal


class TextAgent:
    """Plays by asking `ask`, which gets the rules, the view and the numbered legal moves.

    It plays only what a reply clearly means, as `parse_reply` reads it. After any other reply it
    asks again, and counts the failure in `replies`.

    Args:
        ask: From a prompt to a reply. Each prompt is complete, so it need remember nothing. Copies
            of this agent share it.
        tries: The most prompts for one move. Each further one says why the last reply was refused.
        fallback: An agent, or its name, to move if all tries fail. Without one that is an error.
        version: Your name for the model and its settings, such as "my-model-2, temperature 0".
            Nothing else can tell which model is behind `ask`, so a tournament's folder reuses its
            stored matches only for an agent with the same version.
    """

    def __init__(
        self,
        ask: Callable[[str], str],
        *,
        tries: int = 3,
        fallback: Entry | None = None,
        version: str | None = None,
    ) -> None:
        if not callable(ask):
            raise CasinoError(f"ask must be a function from a prompt to a reply, not {shown(ask)}")
        if version is not None and not (isinstance(version, str) and version.strip()):
            raise CasinoError(f"version must be text that names the model, not {shown(version)}")
        self.version = version
        self.ask, self.tries = ask, require_integer("tries", tries, 1, _MOST_TRIES)
        self.fallback = None if fallback is None else as_agent(fallback)
        self._counts = [Counter[str]()]  # those of the agents that it was copied from come first

    @property
    def replies(self) -> Replies:
        """Of this agent, and of the copies that were made of it in this process."""
        return Replies(*(self._counts[-1][name] for name in Replies._fields))

    def reset(self, seed: int) -> None:
        if self.fallback is not None:
            reset_agent(self.fallback, seed)

    def prompt(self, view: View) -> str:
        """The first prompt for a move. A subclass may word its own around it."""
        games_of(view)  # refuses a view that has no move to make
        return first_prompt(view, menu_of(view))

    def choose(self, view: View) -> Move:
        prompt = self.prompt(view)
        for _ in range(self.tries):
            self._count("prompts")
            if not isinstance(reply := self.ask(prompt), str):
                raise CasinoError(f"ask must return text, not {type(reply).__name__}")
            try:
                return parse_reply(reply, view)
            except CasinoError as error:
                self._count("illegal" if isinstance(error, IllegalMoveError) else "unreadable")
                prompt = with_refusal(prompt, reason := str(error))
        self._count("given_up")
        if self.fallback is None:
            raise CasinoError(
                f"no legal move in {self.tries} tries; the last reply, {reply[-_QUOTED:]!r}, was "
                f"refused: {reason}"
            )
        return self.fallback.choose(view)

    def _count(self, name: str) -> None:
        with _COUNTING:
            for counts in self._counts:
                counts[name] += 1

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy shares `ask`, which may hold a model or a connection."""
        twin = memo[id(self)] = copy.copy(self)
        memo[id(self.ask)], memo[id(self._counts)] = self.ask, [*self._counts, Counter()]
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


def replies_of(agents: Iterable[object]) -> Counter[str]:
    """The sum of each count, over those that are text agents."""
    total = Counter[str]()
    for agent in agents:
        if isinstance(agent, TextAgent):
            total.update(agent.replies._asdict())
    return total

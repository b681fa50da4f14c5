"""Calls to agents that may be slow: several at once, and each within a time limit.

Python can't stop a thread, so a call that runs out of time is abandoned. Each call therefore has a
daemon thread of its own. In a `ThreadPoolExecutor`, an agent that hangs would hold one of the
workers for ever, and keep the program from ending.
"""

import math
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent import futures
from contextlib import closing, contextmanager
from typing import Any, TypeAlias

from casino_agents.players.base import Moves
from casino_env._jit import seconds_since_compiling

_POLL_SECONDS = 0.25  # Windows notices Ctrl-C only between waits
_GRACE_SECONDS = 1.0

_Outcome: TypeAlias = tuple[Any, BaseException | None, float]
"""The `moves`, `error` and `seconds` of a call that has ended."""


class MoveTimeoutError(TimeoutError):
    """An agent gave no move in time."""


class Call:
    """A request to an agent for moves.

    Attributes:
        moves: The agent's answer, once the call has ended without an error.
        error: What the agent raised, or a `MoveTimeoutError`.
        seconds: How long the call took.
    """

    moves: Moves

    def __init__(self, time_limit: float) -> None:
        self.error: BaseException | None = None
        self.seconds = 0.0
        self._time_limit = time_limit
        self._started = time.perf_counter()

    def elapsed(self) -> float:
        """Return the seconds since the call began."""
        return time.perf_counter() - self._started

    def time_left(self) -> float:
        """Return the seconds until the time limit, which are negative once it has passed.

        Compiling holds up every thread and is no agent's fault, so the time starts anew after it.
        """
        return self._time_limit - min(self.elapsed(), seconds_since_compiling())


class Asker:
    """Makes calls to agents, up to `concurrency` at once and with `move_timeout` seconds a move.

    With a concurrency of 1 and no time limit, every call runs in the caller's own thread.
    """

    def __init__(self, concurrency: int, move_timeout: float | None) -> None:
        self._concurrency = concurrency
        self._move_timeout = move_timeout
        self._pending: dict[Call, futures.Future[_Outcome]] = {}
        self._abandoned: list[futures.Future[_Outcome]] = []

    @property
    def has_room(self) -> bool:
        """Whether another call may start."""
        return len(self._pending) < self._concurrency

    def start(self, question: Callable[[], Moves]) -> Call:
        """Ask for one move. The call takes up room until `collect` has found that it ended."""
        if self._concurrency == 1:
            return self.ask(question, moves=1)
        return self._start_thread(question, moves=1)

    def ask(self, question: Callable[[], Moves], moves: int) -> Call:
        """Ask for a number of moves, whose time limits add up, and wait for the call to end."""
        if self._move_timeout is None:
            call = Call(math.inf)
            call.moves, call.error, call.seconds = _answer(question, call)
            return call
        call = self._start_thread(question, moves)
        while not self.collect(call):
            self._wait_for([call])
        return call

    def collect(self, call: Call) -> bool:
        """Return whether `call` has ended, and if so fill in its moves or its error."""
        future = self._pending.get(call)
        if future is None:
            return True
        if future.done():
            call.moves, call.error, call.seconds = future.result()
        elif call.time_left() < 0:
            call.error, call.seconds = self._timeout_error(), call.elapsed()
            self._abandoned.append(future)
        else:
            return False
        del self._pending[call]
        return True

    def wait(self) -> None:
        """Wait until a pending call may have ended, which `collect` then tells."""
        self._wait_for(self._pending)

    def close(self) -> None:
        """Abandon the pending calls, after a moment in which all calls may still return.

        A thread that is inside a library's code when Python exits can crash it.
        """
        futures.wait([*self._pending.values(), *self._abandoned], _GRACE_SECONDS)

    def _start_thread(self, question: Callable[[], Moves], moves: int) -> Call:
        call = Call(math.inf if self._move_timeout is None else self._move_timeout * moves)
        future = self._pending[call] = futures.Future[_Outcome]()

        def run() -> None:
            try:
                answer, error, seconds = _answer(question, call)
            except BaseException as interruption:  # `collect` raises it in the caller's thread
                future.set_exception(interruption)
                return
            if call.time_left() < 0:  # a late answer is late even if nobody was waiting for it
                error = self._timeout_error()
            future.set_result((answer, error, seconds))

        threading.Thread(target=run, daemon=True).start()
        return call

    def _wait_for(self, calls: Collection[Call]) -> None:
        timeout = min([_POLL_SECONDS, *(call.time_left() for call in calls)])
        pending = [self._pending[call] for call in calls]
        futures.wait(pending, max(timeout, 0), futures.FIRST_COMPLETED)

    def _timeout_error(self) -> MoveTimeoutError:
        return MoveTimeoutError(f"it gave no move within {self._move_timeout} s")


@contextmanager
def open_asker(concurrency: int, move_timeout: float | None) -> Iterator[Asker]:
    """Make an `Asker` for a `with` block, at whose end the pending calls are abandoned."""
    with closing(Asker(concurrency, move_timeout)) as asker:
        yield asker


def _answer(question: Callable[[], Moves], call: Call) -> _Outcome:
    try:
        return question(), None, call.elapsed()
    except (Exception, SystemExit) as error:
        return None, error, call.elapsed()

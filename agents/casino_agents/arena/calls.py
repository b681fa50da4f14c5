"""Calls to agents that may be slow: several at once, and each within a time limit."""

import ctypes
import queue
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from numba.core import event

from casino_agents.players.base import Moves

_LOOK_SECONDS = 0.25  # Windows notices Ctrl-C only between waits
_GRACE_SECONDS = 1.0


class MoveTimeoutError(TimeoutError):
    """An agent gave no move in time."""


class Call:
    """A question to an agent, and then what came of it: `moves` or an `error`."""

    moves: Moves

    def __init__(self, question: Callable[[], Moves], limit: float | None) -> None:
        self._question, self.limit = question, limit
        self.started, self.seconds = time.perf_counter(), 0.0
        self.error: BaseException | None = None
        self.has_returned = self.has_ended = False

    def run(self, caught: tuple[type[BaseException], ...]) -> BaseException | None:
        try:
            self.moves = self._question()
        except caught as error:
            return error
        finally:
            self.seconds, self.has_returned = time.perf_counter() - self.started, True
        return None

    def end(self, error: BaseException | None) -> None:
        self.error, self.has_ended = error, True
        self.seconds = self.seconds or time.perf_counter() - self.started

    def result(self) -> Moves:
        if self.error:
            raise self.error
        return self.moves


class _Compiling(event.Listener):  # type: ignore[misc]
    """Compiling, or loading compiled code, stops everyone, and is no agent's fault."""

    def __init__(self) -> None:
        self._under_way, self._ended = list[None](), 0.0

    def on_start(self, _event: object) -> None:
        self._under_way.append(None)

    def on_end(self, _event: object) -> None:
        self._ended = time.perf_counter()
        del self._under_way[-1:]

    def seconds_since(self, start: float) -> float:
        """Counted anew after each compilation."""
        return 0.0 if self._under_way else time.perf_counter() - max(start, self._ended)


class Asker:
    """With one call at a time and no time limit, it makes each at once in the caller's thread."""

    def __init__(self, concurrency: int, move_timeout: float | None, clock: _Compiling) -> None:
        self._concurrency, self._move_timeout, self._clock = concurrency, move_timeout, clock
        self._open, self._dropped = dict[Call, threading.Thread](), list[threading.Thread]()
        # All that the threads touch. One that is made to leave could never let go of a lock.
        self._returns = queue.SimpleQueue[tuple[Call, BaseException | None]]()

    @property
    def has_room(self) -> bool:
        return len(self._open) < self._concurrency

    def start(self, question: Callable[[], Moves]) -> Call:
        """Ask for one move. The call takes up room until `collect` has found it ended."""
        return self.ask(question, 1) if self._concurrency == 1 else self._in_a_thread(question, 1)

    def ask(self, question: Callable[[], Moves], moves: int) -> Call:
        """Ask for so many moves, which have their time together, and wait for the end."""
        if self._move_timeout is None:
            call = Call(question, None)
            call.end(call.run((Exception, SystemExit)))
            return call
        return self._await(self._in_a_thread(question, moves))

    def ask_each(self, questions: Sequence[Callable[[], Moves]]) -> list[Moves]:
        """For one move each. The first error is raised."""
        answers = []
        for first in range(0, len(questions), self._concurrency):
            calls = list(map(self.start, questions[first : first + self._concurrency]))
            answers += [self._await(call).result() for call in calls]
        return answers

    def collect(self, call: Call) -> bool:
        """Whether the call has ended."""
        while not self._returns.empty():
            self._receive(0)
        if not call.has_ended:
            return False
        self._open.pop(call, None)
        if call.error and not isinstance(call.error, Exception | SystemExit):
            raise call.error
        return True

    def wait(self) -> None:
        """Until an open call has ended, if there is any."""
        self._wait_for(self._open)

    def close(self) -> None:
        """A thread that is still in a library's code when Python exits can crash it."""
        for call in self._open:
            self._drop(call)
        deadline = time.perf_counter() + _GRACE_SECONDS
        for thread in self._dropped:
            thread.join(max(0, deadline - time.perf_counter()))

    def _in_a_thread(self, question: Callable[[], Moves], moves: int) -> Call:
        call = Call(question, self._move_timeout and self._move_timeout * moves)
        self._open[call] = threading.Thread(target=self._work, args=(call,), daemon=True)
        self._open[call].start()
        return call

    def _work(self, call: Call) -> None:
        error = call.run((BaseException,))
        self._returns.put((call, self._timeout() if self._time_left(call) < 0 else error))

    def _receive(self, seconds: float) -> None:
        with suppress(queue.Empty):
            call, error = self._returns.get(timeout=max(seconds, 0))
            if not call.has_ended:
                call.end(error)

    def _await(self, call: Call) -> Call:
        while not self.collect(call):
            self._wait_for({call})
        return call

    def _wait_for(self, calls: Collection[Call]) -> None:
        while calls and not any(call.has_ended for call in calls):
            self._receive(min(_LOOK_SECONDS, *map(self._time_left, calls)))
            for call in self._open:
                if self._time_left(call) < 0:
                    self._drop(call)

    def _time_left(self, call: Call) -> float:
        if call.limit is None:
            return _LOOK_SECONDS
        return call.limit - self._clock.seconds_since(call.started)

    def _timeout(self) -> MoveTimeoutError:
        return MoveTimeoutError(f"it gave no move within {self._move_timeout} s")

    def _drop(self, call: Call) -> None:
        """No thread can be killed, but one that loops in Python can be made to leave."""
        if not (call.has_ended or call.has_returned) and (thread := self._open[call]).ident:
            call.end(self._timeout())
            ident = ctypes.c_ulong(thread.ident)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(SystemExit))
            self._dropped.append(thread)


@contextmanager
def open_asker(concurrency: int, move_timeout: float | None) -> Iterator[Asker]:
    """Leaving the block drops the calls that are still under way."""
    asker = Asker(concurrency, move_timeout, clock := _Compiling())
    with event.install_listener("numba:compiler_lock", clock):
        try:
            yield asker
        finally:
            asker.close()

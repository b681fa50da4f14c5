"""One thread at a time in a game or a batch: compiled code trusts a state not to change."""

import threading
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


class _Lock(type(threading.RLock())):  # type: ignore[misc]
    def __reduce__(self) -> tuple[Any, ...]:
        """A deep copy or a pickle of its owner gets a lock of its own."""
        return _Lock, ()


class Guarded:
    """Gives an object a re-entrant lock, which is made at its first use."""

    @cached_property
    def _lock(self) -> _Lock:
        lock: _Lock = vars(self).setdefault("_lock", _Lock())  # two threads may come at once
        return lock


def exclusive(method: Method) -> Method:
    """Run a method of a `Guarded` object under its lock."""

    @wraps(method)
    def locked(self: Guarded, /, *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **keywords)

    return cast(Method, locked)

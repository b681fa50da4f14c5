"""The user's function that `train` calls after each update."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from casino_env import CasinoError
from casino_env.errors import shown

MetricsFunction = Callable[[dict[str, float]], object]


class Callback:
    """A user's function, with any error that it has raised.

    The error is kept, so that the run can be saved and its workers ended as usual. Raised at once,
    it would also be reworded by the code that explains the run's own errors.
    """

    def __init__(self, function: MetricsFunction | None = None) -> None:
        if function is not None and not callable(function):
            raise CasinoError(f"callback must be a function of the metrics, not {shown(function)}")
        self._function = function
        self.error: BaseException | None = None

    def asks_to_finish(self, metrics: dict[str, float]) -> bool:
        """Call the function, if there is one, and return whether it returned False."""
        try:
            return self._function is not None and _is_false(self._function(metrics))
        except BaseException as error:
            self.error = error
            return False


def _is_false(answer: Any) -> bool:
    """Return whether `answer` is False, be it Python's, NumPy's or torch's. None and 0 are not."""
    with suppress(AttributeError, TypeError, ValueError, RuntimeError):
        answer = answer.item()
    return answer is False

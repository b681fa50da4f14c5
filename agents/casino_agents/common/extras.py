"""Libraries that are installed only on request."""

from importlib.util import find_spec

from casino_env import CasinoError


class MissingExtraError(CasinoError, ImportError):
    """An optional library is not installed."""


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise MissingExtraError(
            f"this needs {module}, which is not installed; "
            f"in a clone of casino-env, run: pip install '.[{extra}]'"
        )

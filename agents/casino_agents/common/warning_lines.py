"""The package's warnings, shown without a source line. This module must stay quick to import."""

import sys
import warnings
from typing import Any


def print_warning(message: object) -> None:
    """Print `message` as a warning of one line on standard error."""
    print(f"casino: warning: {message}", file=sys.stderr)


def show_warnings_in_one_line() -> None:
    """Have this process print each distinct `CasinoWarning` once, as one line on standard error."""
    usual: Any = warnings.showwarning
    said: set[str] = set()

    def show(message: object, category: type[Warning], *where: Any, **more: Any) -> None:
        from casino_env.lowlevel import CasinoWarning

        if not issubclass(category, CasinoWarning):
            usual(message, category, *where, **more)
        elif str(message) not in said:
            said.add(str(message))
            print_warning(message)

    warnings.showwarning = show

"""A bar on standard error that counts pieces of work."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


def progress_bar(wanted: bool) -> Progress:
    console = Console(stderr=True)
    shown = wanted and (console.is_terminal or console.is_jupyter)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(
        *columns,
        console=console if shown else Console(quiet=True),
        transient=True,
        disable=not shown,
    )

"""Plain text as LaTeX that typesets as that text, and runs no command of its own."""

import re
from collections.abc import Sequence

from casino_agents.common.storage import SIGNATURE

TABLES_FILE = "tables.tex"

_COMMANDS = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # after \\ or \midrule they would be an argument
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "µ": r"$\mu$",
}
_MINUS = re.compile(r"(?<![^\s(])-(?=\d)")
_DASH = re.compile("-(?=-)")  # two would join into one


def escape(text: str) -> str:
    escaped = "".join(_COMMANDS.get(char, char) for char in text)
    return _DASH.sub("-{}", _MINUS.sub("$-$", escaped))


def table(caption: str, rows: Sequence[Sequence[Sequence[str]]]) -> str:
    """A float, from a header and then rows, with the lines of each cell."""
    header, *body = (" & ".join(map(_cell, row)) + r" \\" for row in rows)
    lines = [
        f"% {SIGNATURE}. It needs the package booktabs.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape(caption)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _cell(lines: Sequence[str]) -> str:
    if len(lines) == 1:
        return escape(lines[0])
    return r"\begin{tabular}{@{}r@{}}" + r" \\ ".join(map(escape, lines)) + r"\end{tabular}"

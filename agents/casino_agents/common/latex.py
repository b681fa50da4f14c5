"""Plain text as LaTeX that typesets as that text, and runs no command of its own."""

import re
from collections.abc import Sequence

from casino_agents.common.storage import SIGNATURE
from casino_env import CasinoError
from casino_env.lowlevel import shown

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
_LABEL = re.compile("[A-Za-z0-9:._-]+")
_DASH = re.compile("-(?=-)")  # two would join into one


def escape(text: str) -> str:
    escaped = "".join(_COMMANDS.get(char, char) for char in text)
    return _DASH.sub("-{}", _MINUS.sub("$-$", escaped))


def table(caption: str, rows: Sequence[Sequence[Sequence[str]]], label: str | None) -> str:
    """A float, from a header and then rows, with the lines of each cell. It shrinks to fit."""
    if label is not None and not (isinstance(label, str) and _LABEL.fullmatch(label)):
        raise CasinoError(f"a label has only letters, digits and :._-, unlike {shown(label)}")
    header, *body = (" & ".join(map(_cell, row)) + r" \\" for row in rows)
    is_tall = any(len(cell) > 1 for row in rows for cell in row)
    lines = [
        f"% {SIGNATURE}. It needs the packages booktabs and graphicx.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape(caption)}}}" + (rf"\label{{{label}}}" if label else ""),
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
        r"\toprule",
        header,
        r"\midrule",
        ("\n\\addlinespace\n" if is_tall else "\n").join(body),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _cell(lines: Sequence[str]) -> str:
    if len(lines) == 1:
        return escape(lines[0])
    return r"\begin{tabular}{@{}r@{}}" + r" \\ ".join(map(escape, lines)) + r"\end{tabular}"

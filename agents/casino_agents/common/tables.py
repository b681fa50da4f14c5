"""A table of plain text, which stays that in a terminal, in HTML, Markdown, LaTeX and CSV."""

import csv
import html
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rich import box
from rich.console import Console, Group
from rich.table import Table as RichTable
from rich.text import Text

from casino_agents.common.storage import SIGNATURE
from casino_env import CasinoError
from casino_env.errors import shown

# Plain text as LaTeX that typesets as that text, and runs no command of its own.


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


# A table of plain text, which stays that in a terminal, in HTML, Markdown, LaTeX and CSV.


Row = Sequence[str | tuple[str, ...]]
"""A name and then cells. A cell of several lines is a tuple."""

_MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]<>|&$~!]")
_NO_FOLDING = 100_000


def printable(name: str) -> str:
    """`name` with line ends, terminal escapes and the like spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in name)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[Row]
    note: str = ""

    def with_note(self, *sentences: str) -> "Table":
        """Return the same table, with these sentences after its note."""
        return replace(self, note=" ".join(filter(None, (self.note, *sentences))))

    def _lines(self) -> list[list[list[str]]]:
        """The header and then each row, as the printable lines of each cell."""
        return [
            [list(map(printable, [cell] if isinstance(cell, str) else cell)) for cell in row]
            for row in (self.header, *self.rows)
        ]

    def __rich__(self) -> Group:
        header, *rows = [[Text("\n".join(cell)) for cell in row] for row in self._lines()]
        tall = any("\n" in cell.plain for row in rows for cell in row)
        table = RichTable(box=box.SQUARE, show_lines=tall)
        for index, heading in enumerate(header):
            table.add_column(heading, justify="right" if index else "left", overflow="fold")
        for row in rows:
            table.add_row(*row)
        note = [Text(printable(self.note), "dim")] if self.note else []
        return Group(Text(printable(self.title), "bold"), table, *note)

    def text(self) -> str:
        """Return it as plain text, with ASCII rules unless standard output takes Unicode."""
        console = Console(
            width=_NO_FOLDING, color_system=None, force_terminal=False, force_jupyter=False
        )
        with console.capture() as page:
            console.print(self)
        return page.get().rstrip()

    def html(self) -> str:
        header, *rows = [["<br>".join(map(_escape, cell)) for cell in row] for row in self._lines()]
        head = "".join(f'<th scope="col">{cell}</th>' for cell in header)
        body = "".join(
            f'<tr><th scope="row">{name}</th>{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'
            for name, *cells in rows
        )
        # The classes keep a notebook from reading names such as $x$ as mathematics.
        return (
            '<div class="sheet tex2jax_ignore mathjax_ignore">'
            f"<p><b>{_escape(self.title)}</b></p>"
            f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
            f"<p><small>{_escape(self.note)}</small></p></div>"
        )

    def markdown(self) -> str:
        cells = [[_quote(" ".join(cell)) for cell in row] for row in self._lines()]
        first, *widths = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
        header, *rows = [[row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in cells]
        rule = ["-" * first, *(":".rjust(width, "-") for width in widths)]
        table = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
        return "\n\n".join([_quote(self.title), table, _quote(self.note)]).strip()

    def to_latex(self, *, caption: str | None = None, label: str | None = None) -> str:
        """A `table` float, by default with the title and the note as its caption, which is text."""
        words = f"{self.title}. {self.note}".strip() if caption is None else str(caption)
        return table(printable(words), self._lines(), label)


class Tabular(ABC):
    """A result that shows itself as tables: in a terminal, in a notebook and in a paper."""

    @abstractmethod
    def tables(self) -> list[Table]: ...

    def to_latex(self) -> str:
        """A `table` float for each of `tables()`. They need the packages booktabs and graphicx."""
        return "\n".join(table.to_latex() for table in self.tables())

    def _shown(self) -> list[Table]:
        """Those that it prints as."""
        return self.tables()

    def __rich__(self) -> Group:
        return Group(*self._shown())

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in self._shown())

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self._shown())


def _escape(text: str) -> str:
    # An element of its own keeps a dollar sign from pairing with another in any notebook.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def _quote(text: str) -> str:
    return _MARKDOWN_MARKS.sub(r"\\\g<0>", printable(text))


def to_csv(rows: Sequence[Mapping[str, object]]) -> str:
    page = io.StringIO()
    writer = csv.writer(page, lineterminator="\n")
    writer.writerows(list(row) for row in rows[:1])
    for row in rows:
        writer.writerow(_inert(cell) if isinstance(cell, str) else cell for cell in row.values())
    return page.getvalue()


def with_split_intervals(row: Mapping[str, Any]) -> dict[str, object]:
    """A column for each end of those whose names end in _ci."""
    split: dict[str, object] = {}
    for name, value in row.items():
        if name.endswith("_ci"):
            split[f"{name}_low"], split[f"{name}_high"] = value or (None, None)
        else:
            split[name] = value
    return split


def _inert(name: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    return "'" * name.lstrip().startswith(("=", "+", "-", "@")) + printable(name)

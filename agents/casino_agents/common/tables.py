"""Tables of results, for a terminal, HTML, Markdown, LaTeX and CSV.

Cells hold names that users choose, so each format escapes them: a name always shows as plain text,
and never becomes markup, a command or a formula.
"""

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

TABLES_FILE = "tables.tex"

Row = Sequence[str | tuple[str, ...]]
"""A row's name and then its cells. A cell of several lines is a tuple."""

_UNLIMITED_WIDTH = 100_000
_MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]<>|&$~!]")
_FORMULA_STARTS = ("=", "+", "-", "@")
_LATEX_ESCAPES = {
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
_LATEX_LABEL = re.compile("[A-Za-z0-9:._-]+")
_MINUS_SIGN = re.compile(r"(?<![^\s(])-(?=\d)")
_DOUBLED_HYPHEN = re.compile("-(?=-)")  # LaTeX would join the two into a dash


@dataclass(frozen=True)
class Table:
    """A table of plain text.

    Args:
        title: The line above the table.
        header: The heading of each column.
        rows: For each row, its name and then its cells. A cell of several lines is a tuple.
        note: The sentences under the table.
    """

    title: str
    header: list[str]
    rows: list[Row]
    note: str = ""

    def with_note(self, *sentences: str) -> "Table":
        """Return a copy of the table with these sentences added to its note."""
        return replace(self, note=" ".join(filter(None, (self.note, *sentences))))

    def __rich__(self) -> Group:
        header, *rows = [[Text("\n".join(cell)) for cell in row] for row in self._cells()]
        is_tall = any("\n" in cell.plain for row in rows for cell in row)
        table = RichTable(box=box.SQUARE, show_lines=is_tall)
        for index, heading in enumerate(header):
            table.add_column(heading, justify="right" if index else "left", overflow="fold")
        for row in rows:
            table.add_row(*row)
        note = [Text(printable(self.note), "dim")] if self.note else []
        return Group(Text(printable(self.title), "bold"), table, *note)

    def text(self) -> str:
        """Return the table as plain text. Its borders are ASCII unless stdout takes Unicode."""
        console = Console(
            width=_UNLIMITED_WIDTH, color_system=None, force_terminal=False, force_jupyter=False
        )
        with console.capture() as page:
            console.print(self)
        return page.get().rstrip()

    def html(self) -> str:
        """Return the table as an HTML element, with its title and its note."""
        header, *rows = [
            ["<br>".join(map(_escape_html, cell)) for cell in row] for row in self._cells()
        ]
        head = "".join(f'<th scope="col">{cell}</th>' for cell in header)
        body = ""
        for name, *cells in rows:
            data = "".join(f"<td>{cell}</td>" for cell in cells)
            body += f'<tr><th scope="row">{name}</th>{data}</tr>'
        # The classes keep a notebook from reading names such as $x$ as mathematics.
        return (
            '<div class="sheet tex2jax_ignore mathjax_ignore">'
            f"<p><b>{_escape_html(self.title)}</b></p>"
            f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
            f"<p><small>{_escape_html(self.note)}</small></p></div>"
        )

    def markdown(self) -> str:
        """Return the table as Markdown, with its title and its note."""
        cells = [[_escape_markdown(" ".join(cell)) for cell in row] for row in self._cells()]
        first, *widths = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
        header, *rows = [[row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in cells]
        rule = ["-" * first, *(":".rjust(width, "-") for width in widths)]
        table = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
        paragraphs = _escape_markdown(self.title), table, _escape_markdown(self.note)
        return "\n\n".join(paragraphs).strip()

    def to_latex(self, *, caption: str | None = None, label: str | None = None) -> str:
        r"""Return the table as a LaTeX float, which shrinks to the width of the line.

        Args:
            caption: Plain text, which is escaped. By default the table's title and note.
            label: The key for `\ref`, such as "tab:ladder".

        Returns:
            A `table` environment. It needs the packages booktabs and graphicx.

        Raises:
            CasinoError: If the label has anything but letters, digits and `:._-`.
        """
        if label is not None and not (isinstance(label, str) and _LATEX_LABEL.fullmatch(label)):
            raise CasinoError(f"a label has only letters, digits and :._-, unlike {shown(label)}")
        caption = f"{self.title}. {self.note}".strip() if caption is None else str(caption)
        cells = self._cells()
        header, *rows = (" & ".join(map(_latex_cell, row)) + r" \\" for row in cells)
        is_tall = any(len(cell) > 1 for row in cells for cell in row)
        lines = [
            f"% {SIGNATURE}. It needs the packages booktabs and graphicx.",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_escape_latex(caption)}}}" + (rf"\label{{{label}}}" if label else ""),
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
            r"\toprule",
            header,
            r"\midrule",
            ("\n\\addlinespace\n" if is_tall else "\n").join(rows),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def _cells(self) -> list[list[list[str]]]:
        """Return the printable lines of every cell, as [rows, columns, lines], header first."""
        return [
            [list(map(printable, [cell] if isinstance(cell, str) else cell)) for cell in row]
            for row in (self.header, *self.rows)
        ]


class Tabular(ABC):
    """A result that shows itself as tables: in a terminal, in a notebook and in a paper."""

    @abstractmethod
    def tables(self) -> list[Table]:
        """Return the result's figures as tables.

        Returns:
            The tables, with the main one first. Each has a `to_latex()` of its own.
        """

    def to_latex(self) -> str:
        """Return all of the result's tables as LaTeX.

        Returns:
            A `table` float for each of `tables()`. They need the packages booktabs and graphicx.
        """
        return "\n".join(table.to_latex() for table in self.tables())

    def _shown(self) -> list[Table]:
        """Return the tables that `print` and a notebook show, which by default is all of them."""
        return self.tables()

    def __rich__(self) -> Group:
        return Group(*self._shown())

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in self._shown())

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self._shown())


def to_csv(rows: Sequence[Mapping[str, object]]) -> str:
    """Return rows that all have the same keys as CSV, with the keys as its header."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if rows:
        writer.writerow(rows[0])
    for row in rows:
        writer.writerow(_escape_csv(one) if isinstance(one, str) else one for one in row.values())
    return text.getvalue()


def with_split_intervals(row: Mapping[str, Any]) -> dict[str, object]:
    """Return a row with each interval `x_ci` split into two columns, `x_ci_low` and `x_ci_high`."""
    split: dict[str, object] = {}
    for name, value in row.items():
        if name.endswith("_ci"):
            split[f"{name}_low"], split[f"{name}_high"] = value or (None, None)
        else:
            split[name] = value
    return split


# Escaping text for each format.


def printable(name: str) -> str:
    """Return a name with its line ends, terminal escapes and the like spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in name)


def _escape_html(text: str) -> str:
    # An element of its own keeps a dollar sign from pairing with another in any notebook.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_MARKS.sub(r"\\\g<0>", printable(text))


def _escape_csv(text: str) -> str:
    # A leading apostrophe keeps a spreadsheet from running a name as a formula.
    prefix = "'" if text.lstrip().startswith(_FORMULA_STARTS) else ""
    return prefix + printable(text)


def _escape_latex(text: str) -> str:
    escaped = "".join(_LATEX_ESCAPES.get(char, char) for char in printable(text))
    return _DOUBLED_HYPHEN.sub("-{}", _MINUS_SIGN.sub("$-$", escaped))


def _latex_cell(lines: Sequence[str]) -> str:
    content = r" \\ ".join(map(_escape_latex, lines))
    return (
        content if len(lines) == 1 else rf"\begin{{tabular}}{{@{{}}r@{{}}}}{content}\end{{tabular}}"
    )

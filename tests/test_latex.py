"""Results as LaTeX tables, in which a name is always plain text."""

import re
import string

import pytest

from casino_agents import evaluate, exploit, solve
from casino_agents.arena.benchmark import benchmark
from casino_agents.common.tables import Table
from casino_env import CasinoError


def test_a_table_is_a_float_with_booktabs():
    table = Table("Wins", ["", "a_b"], [["[x]", ("50% (49.0-51.0)", "-0.25 ±0.10")]], "R&D.")
    assert table.to_latex(label="tab:x").splitlines()[1:] == [
        r"\begin{table}",
        r"\centering",
        r"\caption{Wins. R\&D.}\label{tab:x}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r" & a\_b \\",
        r"\midrule",
        r"{[}x{]} & \begin{tabular}{@{}r@{}}50\% (49.0-51.0) \\ $-$0.25 $\pm$0.10\end{tabular} \\",
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    assert r"\caption{50\%}" in table.to_latex(caption="50%")
    with pytest.raises(CasinoError, match="a label has only"):
        table.to_latex(label="x}")


def test_a_name_can_bring_in_no_command_and_no_line():
    latex = Table("t", [""], [["\\input{/x}\n\\end ^^5c" + string.punctuation]]).to_latex()
    row = latex.splitlines()[-4]
    assert all(word.startswith(("text", "char")) for word in re.findall(r"\\([a-z]+)", row))
    assert not re.search(r"(?<!\\)[#$%&_^~]", row)
    assert "a-{}-b" in Table("a--b", [""], []).to_latex()


@pytest.mark.parametrize(
    "result",
    [
        lambda: evaluate("greedy", "random", matches=2),
        lambda: solve("micro"),
        lambda: exploit("greedy", rules="micro", method="exact"),
        benchmark,
    ],
    ids=["evaluate", "solve", "exploit", "benchmark"],
)
def test_every_result_has_its_tables_as_latex(result):
    found = result()
    assert found.to_latex().count(r"\begin{table}") == len(found.tables()) > 0

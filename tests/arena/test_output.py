"""The forms in which a tournament's results come, and what `casino eval` prints and writes."""

import base64
import csv
import io
import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from rich.console import Console

from casino_agents import evaluate
from casino_agents.arena.results import all_tables
from casino_agents.cli import main
from casino_env import Game

NAMES = ["<script>", "[bold]", "=cmd()", "$x$", "$\\oops{$", ":smile:", "a|b", "牌"]


@pytest.fixture(scope="module")
def results():
    agents = dict.fromkeys([*NAMES, "\x1b[2J\n"], "random")
    return evaluate(agents, matches=2, episode="round", one_against_rest=True)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_names_stay_plain_text_in_a_terminal(results):
    console = Console(file=io.StringIO(), width=300)
    console.print(results)
    for text in (console.file.getvalue(), repr(results)):
        assert all(text.count(name) == 2 for name in [*NAMES, r"\x1b[2J\n"])
        assert "\x1b" not in text


def test_names_stay_plain_text_in_the_report_and_its_pictures(results):
    report, cell = Page(results.to_html()), Page(results._repr_html_())
    for page in (report, cell):
        assert all(name in page.text for name in NAMES)
        assert "script" not in page.tags
    assert len(report.links) == 2
    for link in report.links:
        svg = base64.b64decode(link.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert set(NAMES) <= set(ElementTree.fromstring(svg).itertext())


def test_names_stay_plain_text_in_csv_and_markdown(results):
    rows = list(csv.DictReader(io.StringIO(results.to_csv())))
    assert [row["b"] for row in rows[:3]] == ["[bold]", "'=cmd()", "$x$"]
    assert [float(row["margin"]) for row in rows] == [pair.margin for pair in results.pairs]
    assert float(rows[0]["win_rate_ci_high"]) == results.pairs[0].win_rate_ci.high
    markdown = results.tables()[1].markdown()
    assert all(name in markdown for name in [r"\<script\>", r"\[bold\]", r"\$x\$", r"a\|b"])


def test_a_narrow_terminal_gets_a_row_for_each_pairing(results):
    console = Console(file=io.StringIO(), width=80)
    console.print(all_tables(results, console.width)[0])
    rows = [line for line in console.file.getvalue().splitlines() if "<script>" in line]
    for row, pair in zip(rows, results.pairs, strict=True):
        assert f" {pair.win_rate:.1%} (" in row


def run(*arguments, status=0):
    assert main(["eval", *arguments]) == status


def test_json_is_alone_on_standard_output(capfd):
    chatty = "tests.support.arena_agents:Chatty"
    run(chatty, "greedy", "--matches", "2", "--json", "--rules", "little", "--target", "5")
    data = json.loads(capfd.readouterr().out)
    assert (data["rules"], data["rule_options"]) == ("little", {"target": 5})
    assert data["agents"] == [chatty, "greedy"]


def test_the_command_prints_every_table_and_writes_the_reports(capsys, tmp_path):
    run("greedy", "random", "--matches", "20", "--out", str(tmp_path))
    pair = json.loads((tmp_path / "results.json").read_text())["pairs"][0]
    shown = rf"(?s){pair['win_rate']:.1%}.*Ratings.*dealer's edge.*steals.*µs"
    assert re.search(shown, capsys.readouterr().out)
    names = {file.name for file in tmp_path.glob("[!.]*")}
    assert names == {
        "finished.jsonl",
        "results.json",
        "pairs.csv",
        "report.html",
        "tables.tex",
        "win_rates.svg",
        "ratings.svg",
    }


def test_the_command_saves_the_record_of_a_fault(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = ["tests.support.arena_agents:Fragile", "greedy", "--matches", "2"]
    run(*arguments, status=2)
    message = capsys.readouterr().err
    (file,) = tmp_path.iterdir()
    assert "--on-error forfeit" in message
    assert file.name in message
    assert 'raise KeyError("big casino")' in file.read_text()
    assert f"in seat {Game.load(file).turn} " in message
    run(*arguments, "--on-error", "forfeit")
    assert file.name in capsys.readouterr().err


def test_imports_stay_light():
    script = """
import sys
import casino_agents.cli.commands
from casino_agents import evaluate
evaluate("greedy", "random", matches=2).to_json()
assert not {"torch", "matplotlib", "scipy.stats"} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=600).returncode == 0

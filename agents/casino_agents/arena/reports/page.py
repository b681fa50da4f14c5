"""A tournament as one HTML page that needs no other file."""

import base64
import html
from collections.abc import Iterable

from casino_agents.arena.faults import Fault
from casino_agents.arena.reports.charts import Chart
from casino_agents.arena.reports.tables import all_tables
from casino_agents.arena.stats.standings import Standings
from casino_agents.common.table import printable

_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Casino tournament</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; color: #222; background: white;
       max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100%; vertical-align: top; margin: 0 1.5rem 1rem 0 }
.sheet, pre { overflow-x: auto; margin: 1.5rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .35rem .8rem; border-bottom: 1px solid #ddd; text-align: right }
td { white-space: nowrap }
th[scope=row] { text-align: left }
small { color: #666 }
</style>
<h1>Casino tournament</h1>"""


def report(results: Standings, charts: Iterable[Chart]) -> str:
    parts = [
        _HEAD,
        f"<p>{html.escape(str(results.provenance))}</p>",
        *(_image(chart.caption, chart.svg) for chart in charts),
        *(table.html() for table in all_tables(results)),
        *map(_fault, results.faults),
        "</html>\n",
    ]
    return "\n".join(parts)


def _image(caption: str, svg: bytes) -> str:
    return f'<img alt="{caption}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'


def _fault(fault: Fault) -> str:
    lines = f"{fault.traceback}\n{fault.record}".split("\n")
    details = html.escape("\n".join(map(printable, lines)))
    summary = html.escape(printable(str(fault)))
    return f"<details><summary>{summary}</summary><pre>{details}</pre></details>"

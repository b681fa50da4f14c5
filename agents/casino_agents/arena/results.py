"""What `evaluate` returns: a tournament's figures, and the forms in which they are shown."""

import json
from functools import cached_property
from typing import TYPE_CHECKING, Any

from casino_agents.arena import standings
from casino_agents.arena.standings import Standings
from casino_agents.common.tables import Table, Tabular

if TYPE_CHECKING:
    from casino_agents.arena.report import Chart

RESULTS_VERSION = 2
RESULTS_FILE = "results.json"


class Results(Standings, Tabular):
    """The outcome of `evaluate`. It shows itself as a cross-table. See docs/arena.md."""

    def to_dict(self) -> dict[str, Any]:
        """What `to_json` writes."""
        edge, edge_ci = self.dealer_edge
        return {
            "version": RESULTS_VERSION,
            **self.provenance.as_dict(),
            **self.conditions.as_dict(),
            "agents": list(self.agents),
            "names": self.names,
            **self.provenance.lineup._asdict(),
            "changes": list(self.changes),
            "pairs": [pair._asdict() for pair in self.pairs],
            "anchors": self.anchors,
            "ratings": [rating._asdict() for rating in self.ratings],
            "margins": None if (margins := self.margins) is None else margins.tolist(),
            "nash_mixture": self.nash_mixture,
            "habits": [habits._asdict() for habits in self.habits],
            "dealer_edge": edge,
            "dealer_edge_ci": edge_ci,
            "faults": [fault._asdict() for fault in self.faults],
            "replies": {agent: counts._asdict() for agent, counts in self.replies.items()},
            "seconds_per_move": self.seconds_per_move,
            "fingerprints": self.provenance.fingerprints,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_csv(self) -> str:
        """A row for each of `pairs`."""
        return standings.pairs_csv(self)

    def to_html(self) -> str:
        """A self-contained page with every table and picture."""
        from casino_agents.arena.report import report

        return report(self, self._charts)

    def figures(self) -> dict[str, str]:
        """The page's pictures as SVG, by the name of their file."""
        return {chart.file_name: chart.svg.decode() for chart in self._charts}

    @cached_property
    def _charts(self) -> list["Chart"]:
        from casino_agents.arena.report import charts_of  # loads matplotlib

        return charts_of(self)

    def tables(self) -> list[Table]:
        """The cross-table, the ratings, and what each agent does in a round."""
        return standings.all_tables(self)

    def _shown(self) -> list[Table]:
        return [standings.cross_table(self)]

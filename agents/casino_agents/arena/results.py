"""What `evaluate` returns: a tournament's figures, and the forms in which they are shown."""

import json
from typing import Any

from rich.console import RenderableType

from casino_agents.arena.reports import tables
from casino_agents.arena.stats.standings import Standings

RESULTS_VERSION = 1


class Results(Standings):
    """The outcome of `evaluate`. It shows itself as a cross-table. See docs/arena.md."""

    def to_dict(self) -> dict[str, Any]:
        """What `to_json` writes."""
        edge, edge_ci = self.dealer_edge
        return {
            "version": RESULTS_VERSION,
            **self.provenance._asdict(),
            **self.conditions.as_dict(),
            "agents": list(self.agents),
            "pairs": [pair._asdict() for pair in self.pairs],
            "anchors": self.anchors,
            "ratings": [rating._asdict() for rating in self.ratings],
            "habits": [habits._asdict() for habits in self.habits],
            "dealer_edge": edge,
            "dealer_edge_ci": edge_ci,
            "faults": [fault._asdict() for fault in self.faults],
            "seconds_per_move": self.seconds_per_move,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_csv(self) -> str:
        """A row for each of `pairs`."""
        return tables.pairs_csv(self.pairs)

    def to_html(self) -> str:
        """A self-contained page with every table, a heat map and a ratings plot."""
        from casino_agents.arena.reports.page import report  # loads matplotlib

        return report(self)

    def __rich__(self) -> RenderableType:
        return tables.cross_table(self).__rich__()

    def _repr_html_(self) -> str:
        return tables.cross_table(self).html()

    def __repr__(self) -> str:
        return tables.cross_table(self).text()

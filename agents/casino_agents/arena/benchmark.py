"""The fixed benchmark: any agent against a frozen ladder, on fixed shuffles.

The ladder's own round robin is played once for each version and kept in `ladder.json`. Its
ratings are the scale: an entrant's rating is fitted with them held fixed.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from casino_agents.arena.entrants import Conditions, Entries, OnError, enter
from casino_agents.arena.folder import Storage, checksum, pins_in
from casino_agents.arena.matches import Unit, play_unit
from casino_agents.arena.results import Results, rating_cells
from casino_agents.arena.statistics import Interval, Rating
from casino_agents.arena.tournament import evaluate, play_tournament
from casino_agents.common import package_version
from casino_agents.common.names import UNPINNED
from casino_agents.common.tables import Row, Table, Tabular
from casino_agents.players.learned import Lineup
from casino_env.files import FilePath
from casino_env.rules.options import as_rules

BENCHMARK_VERSION = 1
"""Goes up with any change to the conditions, to the ladder or to how its agents play."""
CONDITIONS = Conditions(as_rules("classic"), players=2, episode="match", seed=2718, matches=1000)
LADDER = {
    "random": "random",
    "greedy": "greedy",
    "heuristic": "heuristic",
    "search": "search:worlds=160",
}
"""The name of each rung's agent, by its label."""
_MEASURED = Path(__file__).with_name("ladder.json")


@dataclass(frozen=True, repr=False)
class Leaderboard(Tabular):
    """The ladder and the entrants on one scale. It prints as Markdown."""

    ladder: dict[str, Any]
    """What `measure_ladder` found."""
    results: Results | None
    """The entrants' matches against the ladder, if there are entrants."""

    @property
    def official(self) -> bool:
        """Whether every pairing was played at the benchmark's full size."""
        return {pair["matches"] for pair in self._pairs()} == {CONDITIONS.matches}

    @property
    def ratings(self) -> list[Rating]:
        """The ratings of the rungs and of the entrants, the best first."""
        rungs = self.ladder["ratings"]
        ratings = [Rating(rung["agent"], rung["elo"], Interval(*rung["elo_ci"])) for rung in rungs]
        if self.results:
            ratings += [rating for rating in self.results.ratings if rating.agent not in LADDER]
        return sorted(ratings, key=lambda rating: -rating.elo)

    def _pairs(self) -> list[dict[str, Any]]:
        played = self.results.pairs if self.results else []
        return [*(pair._asdict() for pair in played), *self.ladder["pairs"]]

    def tables(self) -> list[Table]:
        cells = {}
        for pair in self._pairs():
            losses = (pair["matches"] - pair["wins"] - pair["draws"]) / pair["matches"]
            cells[pair["a"], pair["b"]] = _cell(pair["win_rate"], pair["margin"], 1)
            cells[pair["b"], pair["a"]] = _cell(losses, pair["margin"], -1)
        rows: list[Row] = [
            [*rating_cells(rating), *(cells.get((rating.agent, rung), "") for rung in LADDER)]
            for rating in self.ratings
        ]
        size = f"{CONDITIONS.matches:,} matches a pairing"
        table = Table(
            f"Casino benchmark, version {BENCHMARK_VERSION}: "
            + (size if self.official else f"unofficial, as the benchmark has {size}"),
            ["agent", "Elo", "95% interval", *(f"v {rung}" for rung in LADDER)],
            rows,
            "A cell has the row's win rate, and in brackets its points margin a round. "
            f"The game is {CONDITIONS.game}.",
        )
        return [table.with_note(self.results.provenance.note() if self.results else "")]

    def to_json(self) -> str:
        """Return the leaderboard as `casino benchmark --json` prints it."""
        summary = {
            "version": BENCHMARK_VERSION,
            "official": self.official,
            "package_version": package_version(),
            **(self.results.provenance.pins if self.results else UNPINNED).as_dict(),
            "rules": str(CONDITIONS.rules),
            "players": CONDITIONS.players,
            **(self.results.provenance.lineup if self.results else Lineup())._asdict(),
            "changes": self.results.changes if self.results else (),
            "ladder": LADDER,
            "ratings": [rating._asdict() for rating in self.ratings],
            "pairs": self._pairs(),
        }
        return json.dumps(summary, indent=2, allow_nan=False)

    def __repr__(self) -> str:
        return self.tables()[0].markdown()


def _cell(win_rate: float, margin: float | None, sign: int) -> str:
    """Return text such as "61.0% (+0.75)". A `sign` of -1 gives the opponent's margin."""
    return f"{win_rate:.1%}" + ("" if margin is None else f" ({sign * margin:+z.2f})")


def benchmark(
    *agents: Entries,
    matches: int = CONDITIONS.matches,
    workers: int = 1,
    ray: str | None = None,
    on_error: OnError = "stop",
    move_timeout: float | None = None,
    concurrency: int = 1,
    out: FilePath | None = None,
    allow_changes: bool = False,
    replay_forfeits: bool = False,
    progress: bool = False,
) -> Leaderboard:
    """Rate each agent against the ladder. The options are those of `evaluate`.

    Any other number of `matches` gives an unofficial rating.
    """
    conditions = replace(
        CONDITIONS,
        matches=matches,
        on_error=on_error,
        move_timeout=move_timeout,
        concurrency=concurrency,
    )
    ladder = json.loads(_MEASURED.read_text(encoding="utf-8"))
    pins = pins_in(out)
    entrants = enter(agents, taken=LADDER, pins=pins)
    if not entrants:
        return Leaderboard(ladder, None)
    rungs = enter([LADDER])
    mark = {"version": BENCHMARK_VERSION, "official": conditions.matches == CONDITIONS.matches}
    results = play_tournament(
        conditions,
        [*entrants, *rungs],
        [(entrant, rung) for entrant in entrants for rung in rungs],
        {rung["agent"]: rung["elo"] for rung in ladder["ratings"]},
        pins,
        Storage(out, allow_changes=allow_changes, replay_forfeits=replay_forfeits),
        benchmark=mark,
        workers=workers,
        ray=ray,
        progress=progress,
    )
    return Leaderboard(ladder, results)


def measure_ladder(matches: int = CONDITIONS.matches, **options: Any) -> dict[str, Any]:
    """Play the ladder's round robin, and return the content of `ladder.json`."""
    results = evaluate(
        LADDER,
        matches=matches,
        rules=CONDITIONS.rules,
        players=CONDITIONS.players,
        seed=CONDITIONS.seed,
        **options,
    ).to_dict()
    return {
        "version": BENCHMARK_VERSION,
        "styles": ladder_styles(),
        "ratings": results["ratings"],
        "pairs": results["pairs"],
    }


def ladder_styles() -> dict[str, str]:
    """Return a hash of a few rounds of each rung's self-play, by which a test notices a change."""
    styles = {}
    for rung in enter([LADDER]):
        outcome = play_unit(Unit(replace(CONDITIONS, episode="round"), rung, rung, range(4)))
        habits = [(tally["captures"], tally["builds"], tally["aces"]) for tally in outcome.tallies]
        styles[rung.label] = checksum([outcome.by_shuffle, habits])
    return styles

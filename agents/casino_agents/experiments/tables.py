"""The tables in which an experiment's findings are shown."""

from casino_agents.common.fingerprints import note_on
from casino_agents.common.table import Row, Table
from casino_agents.experiments.estimates import Estimate, Figures, Measurements, means_of
from casino_agents.training.curve import policy_note

_NOTE = "Means over seeds, with 95% intervals."


def yardstick_table(measured: Measurements, yardstick: str) -> Table:
    rows, differences = list[Row](), measured.differences(yardstick)
    for name, figures in measured.against(yardstick).items():
        seeds = len(measured.runs[name])
        costs = (f"{cost:,.0f}" for cost in measured.mean_costs(name).values())
        own = _cells(differences.get(name, {}), "+z") if differences else ()
        rows.append([name, str(seeds), *costs, *_cells(figures), *own])
    header, note = ["", "seeds", "steps", "seconds", "% won", "margin"], _NOTE
    if differences:
        header, note = (
            [*header, "difference in % won", "in margin"],
            note + _baseline_note(measured),
        )
    of_yardstick = dict.fromkeys(measured.lineup(name, yardstick).note() for name in measured.runs)
    return Table(f"Against {yardstick}", header, rows, note).with_note(
        caption(measured), *of_yardstick
    )


def exploitability_table(measured: Measurements, yardstick: str) -> Table:
    """The figures against any yardstick have it."""
    exact = _exploitabilities(measured.against(yardstick))
    rows = {name: [name, one.show("z.4f")] for name, one in exact.items()}
    header = ["", "points a round"]
    note = f"At the end of training. {_NOTE}"
    if differences := _exploitabilities(measured.differences(yardstick)):
        header, note = [*header, "difference"], note + _baseline_note(measured)
        for name, row in rows.items():
            row.append(differences[name].show("+z.4f") if name in differences else "")
    return Table("Exploitability", header, list(rows.values()), note).with_note(caption(measured))


def cross_play_table(measured: Measurements) -> Table:
    names = measured.runs
    rows: list[Row] = [[a, *(_cells(measured.between(a, b)) for b in names)] for a in names]
    have_met = any(measured.between(a, b) for a in names for b in names)
    note = f"The row's % of matches won, and margin a round, against the column. {_NOTE}"
    return Table("Cross-play", ["", *names], rows if have_met else [], note).with_note(
        caption(measured)
    )


def caption(measured: Measurements) -> str:
    """Return the sentences that name the conditions' games and policies, and any changes."""
    games, policies = dict[str, list[str]](), dict[str, list[str]]()
    for name in measured.runs:
        settings = measured.settings(name)
        game = f"The game is {settings.game_rules()}, {settings.players} players."
        games.setdefault(game, []).append(name)
        policies.setdefault(policy_note(settings), []).append(name)
    sentences = [
        sentence if len(kind) == 1 else f"Under {', '.join(names)}: {sentence}"
        for kind in (games, policies)
        for sentence, names in kind.items()
    ]
    return " ".join([*sentences, note_on(measured.changes)]).strip()


def _exploitabilities(by_condition: dict[str, Figures]) -> dict[str, Estimate]:
    means = {name: means_of(one).get("exploitability") for name, one in by_condition.items()}
    return {name: mean for name, mean in means.items() if mean}


def _baseline_note(measured: Measurements) -> str:
    return f" Differences are from {measured.baseline}, paired by seed."


def _cells(figures: Figures, sign: str = "") -> tuple[str, str]:
    if not (means := means_of(figures)):
        return "", ""
    return means["win_rate"].show(f"{sign}.1f", 100), means["margin"].show("+z.2f")

"""The learning curve: how the network does against its yardsticks, and against a best response."""

import io
import sys
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from casino_agents.arena.entrants import enter_one
from casino_agents.arena.tournament import evaluate
from casino_agents.common.tables import printable
from casino_agents.players.base import Agent, require_can_play
from casino_agents.players.extraction import extract_policy, why_unmeasurable
from casino_agents.players.learned import policy_in_words
from casino_agents.players.neural import agent_for
from casino_agents.players.spec import AgentSpec, Team
from casino_agents.solving.tree import MAX_CARDS, why_unsolvable
from casino_agents.training.config import TrainSettings
from casino_env.rules.options import deck_of

if TYPE_CHECKING:
    from casino_agents.networks.base import Network

_CURVE_SEED = 1  # the closing cross-table has seed 0, and so other shuffles


def is_due(settings: TrainSettings, point: int, progress: float) -> bool:
    """Points count from 0, and lie closer together at the start, where most is learned."""
    return settings.evaluations > 0 and progress >= (point / settings.evaluations) ** 2


def yardsticks_of(settings: TrainSettings) -> dict[str, Agent]:
    """By name. One that can't play is refused before anything is learned."""
    entrants = (enter_one(name, settings.pins) for name in settings.against)
    agents = {entrant.label: entrant.agent for entrant in entrants}
    for agent in agents.values():
        require_can_play(agent, settings.game_rules(), settings.players)
    return agents


def measure(
    network: "Network", yardsticks: Mapping[str, Agent], settings: TrainSettings
) -> list[dict[str, Any]]:
    """A point against each yardstick."""
    agent: Agent = agent_for(network, settings.evaluated_policy)
    if settings.partner:
        agent = Team(agent, AgentSpec.parse(settings.partner, settings.pins))
    points = []
    for name, yardstick in yardsticks.items():
        results = evaluate(
            {"learner": agent},
            {name: yardstick},
            matches=settings.curve_matches,
            rules=settings.game_rules(),
            players=settings.players,
            seed=_CURVE_SEED,
        )
        pair = results.pairs[0]._asdict()
        figures = {key: pair[key] for key in ("win_rate", "win_rate_ci", "margin", "margin_ci")}
        points.append({"opponent": name, **figures})
    return points


def measure_exploitability(
    network: "Network", settings: TrainSettings, explain: bool
) -> float | None:
    """Return the exploitability of the policy that the run evaluates, where it can be computed.

    With `explain`, a line says why a small game has none, or how long a slow one will take.
    """
    agent, rules = agent_for(network, settings.exploited_policy), settings.game_rules()
    if reason := why_unmeasurable(rules, settings.players, agent.observation_only):
        if explain and deck_of(rules).bit_count() <= MAX_CARDS:
            print(f"casino: the curve has no exploitability: {reason}", file=sys.stderr)
        return None
    policy = extract_policy(agent, settings.network, rules, progress=explain)
    return fmean(policy.best_response_margins())


def has_two_policies(settings: TrainSettings) -> bool:
    """Return whether the curve's exploitability is of another policy, as in an earlier release."""
    differ = settings.exploited_policy != settings.evaluated_policy
    return differ and why_unsolvable(settings.game_rules(), settings.players) is None


def policy_note(settings: TrainSettings) -> str:
    """Return the sentence that says which policy a run's figures are of."""
    note = f"The network plays {policy_in_words(settings.evaluated_policy)}"
    if has_two_policies(settings):
        note += f", and the exploitability is that of {policy_in_words(settings.exploited_policy)}"
    return f"{note}."


def draw_curve(curve: Sequence[Mapping[str, Any]], settings: TrainSettings) -> bytes:
    """A PNG picture, with 95% intervals as bands."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, PercentFormatter

    measured = {
        point["steps"]: point["exploitability"] for point in curve if "exploitability" in point
    }
    figure = Figure(figsize=(12 if measured else 9, 3.4), layout="constrained")
    rates, margins, *exact = figure.subplots(1, 3 if measured else 2)
    for axes in exact:
        axes.plot(*zip(*measured.items(), strict=True), ".-", color="C3")
        axes.set(title="Exploitability, points a round", xlabel="Steps", ylim=(0, None))
    titles = {"win_rate": "Matches won", "margin": "Margin, points a round"}
    for axes, (key, title) in zip((rates, margins), titles.items(), strict=True):
        for name in dict.fromkeys(point["opponent"] for point in curve):
            points = [point for point in curve if point["opponent"] == name]
            steps = [point["steps"] for point in points]
            lows, highs = zip(*(point[f"{key}_ci"] for point in points), strict=True)
            label = f"against {printable(name)}"
            axes.plot(steps, [point[key] for point in points], ".-", label=label)
            axes.fill_between(steps, lows, highs, alpha=0.2)
        axes.set(title=title, xlabel="Steps")
    for axes in figure.axes:
        axes.xaxis.set_major_formatter(EngFormatter())
        axes.grid(alpha=0.3)
    rates.set_ylim(0, 1.02)
    rates.yaxis.set_major_formatter(PercentFormatter(1))
    for text in rates.legend(loc="lower right").get_texts():
        text.set_parse_math(False)
    game = f"The game is {settings.game_rules()}, {settings.players} players."
    figure.supxlabel(f"{game} {policy_note(settings)}", fontsize=9, wrap=True)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()

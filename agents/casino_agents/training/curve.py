"""The learning curve: results against the evaluation opponents, and any exact exploitability."""

import io
import sys
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from casino_agents.arena.entrants import Entrant, agents_of
from casino_agents.arena.tournament import evaluate
from casino_agents.common.tables import printable
from casino_agents.config import EvaluationConfig, RunSettings, TrainConfig
from casino_agents.players.base import Agent, require_can_play
from casino_agents.players.extraction import extract_policy, why_unmeasurable
from casino_agents.players.learned import policy_in_words
from casino_agents.players.neural import agent_for
from casino_agents.players.spec import Team
from casino_agents.solving.tree import MAX_CARDS, why_unsolvable
from casino_env.rules.options import deck_of

if TYPE_CHECKING:
    from casino_agents.networks.base import Network

_CURVE_SEED = 1  # the closing cross-table has seed 0, and so other shuffles


def is_due(evaluation: EvaluationConfig, point: int, progress: float) -> bool:
    """Return whether a run has reached this point of its curve, counting from 0.

    The points lie closer together at the start, where most is learned.
    """
    return evaluation.evaluations > 0 and progress >= (point / evaluation.evaluations) ** 2


def evaluation_opponents(config: TrainConfig) -> dict[str, Agent]:
    """Build the evaluation opponents, by label, and refuse any that can't play the run's game."""
    agents = agents_of(map(Entrant.of, config.evaluation.against))
    for agent in agents.values():
        require_can_play(agent, config.game.rules, config.game.players)
    return agents


def measure_strength(
    network: "Network", opponents: Mapping[str, Agent], config: TrainConfig
) -> list[dict[str, Any]]:
    """Play the network against each opponent, and return a point of the curve for each."""
    agent: Agent = agent_for(network, config.evaluation.evaluated_policy)
    if config.opponents.partner:
        agent = Team(agent, config.opponents.partner)
    points = []
    for label, opponent in opponents.items():
        results = evaluate(
            {"learner": agent},
            {label: opponent},
            matches=config.evaluation.curve_matches,
            rules=config.game.rules,
            players=config.game.players,
            seed=_CURVE_SEED,
        )
        pair = results.pairs[0]._asdict()
        figures = {key: pair[key] for key in ("win_rate", "win_rate_ci", "margin", "margin_ci")}
        points.append({"opponent": label, **figures})
    return points


def measure_exploitability(network: "Network", config: TrainConfig, explain: bool) -> float | None:
    """Return the exploitability of the policy that the run evaluates, where it can be computed.

    With `explain`, a line says why a small game has none, or how long a slow one will take.
    """
    agent, rules = agent_for(network, config.settings.exploited_policy), config.game.rules
    if reason := why_unmeasurable(rules, config.game.players, agent.observation_only):
        if explain and deck_of(rules).bit_count() <= MAX_CARDS:
            print(f"casino: the curve has no exploitability: {reason}", file=sys.stderr)
        return None
    policy = extract_policy(agent, config.settings.network, rules, progress=explain)
    return fmean(policy.best_response_margins())


def has_two_policies(settings: RunSettings) -> bool:
    """Return whether a run's exploitability is of another policy than its other figures.

    That is so only in a folder that keeps version 1 of the defaults.
    """
    differ = settings.exploited_policy != settings.evaluated_policy
    return differ and why_unsolvable(settings.game_rules(), settings.players) is None


def policy_note(settings: RunSettings) -> str:
    """Return the sentence that says which policy a run's figures are of."""
    note = f"The network plays {policy_in_words(settings.evaluated_policy)}"
    if settings.face_down:
        note += ", with the piles face down"
    if has_two_policies(settings):
        note += f", and the exploitability is that of {policy_in_words(settings.exploited_policy)}"
    return f"{note}."


def plot_curve(curve: Sequence[Mapping[str, Any]], config: TrainConfig) -> bytes:
    """Return the curve as a PNG picture, with its 95% intervals as bands."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, PercentFormatter

    measured = {
        point["steps"]: point["exploitability"] for point in curve if "exploitability" in point
    }
    figure = Figure(figsize=(12 if measured else 9, 3.4), layout="constrained")
    rates, margins, *exact = figure.subplots(1, 3 if measured else 2)
    for axes in exact:
        axes.plot(list(measured), list(measured.values()), ".-", color="C3")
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
    game = f"The game is {config.game.rules}, {config.game.players} players."
    figure.supxlabel(f"{game} {policy_note(config.settings)}", fontsize=9, wrap=True)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()

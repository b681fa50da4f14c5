"""What share of the exact exploitability a search finds: python benchmarks/search_share.py

On a small game the search of `casino exploit` would solve the whole tree. That stage is turned off
here, so that it plays as it must in the early deals of the full deck.

Its margin is not taken from the rounds' results, whose luck would hide it. The exact best response
knows what every move is worth against the agent, and so the regret of each that the search makes.
The search's expected margin is the exploitability less the expected sum of those regrets, and only
its mistakes add noise to that. The margin of the same rounds as they fell is printed as a check.

`pretrained` guides the search, and has learned neither game. So each network that is trained here
also guides a search against itself, as `pretrained` does on the full deck.
"""

from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tyro

from casino_agents import train
from casino_agents.arena.entrants import Conditions, Entrant, enter_one
from casino_agents.arena.matches import Unit, play_unit
from casino_agents.arena.statistics import mean_per_round
from casino_agents.exploitability.search import Exploiter, ExploiterSpec, guide_under
from casino_agents.parallel import open_executor
from casino_agents.players.extraction import ExtractedPolicy, extract_policy
from casino_agents.players.search.guide import Guide
from casino_agents.solving.tree import lines_of
from casino_agents.solving.values import best_response_values
from casino_env import Rules
from casino_env.rules.play import max_round_points

SHUFFLES_OF_A_UNIT = 64
AGENTS = "random", "greedy", "heuristic", "pretrained-v2", "pretrained-v3", "nash"
NEGLIGIBLE = 1e-3  # an exploitability of which no share is given


class SelfGuided(Exploiter):
    """A search that the exploited network guides, with a measured value for its logits."""

    def _new_guide(self, weights, network):
        return Guide(self._spec.opponent.build(seed=0))


class SelfGuidedSpec(ExploiterSpec):
    def _construct(self):
        return SelfGuided(self)


class Lines:
    """The `Measure` that gives each round as the searcher's player, and then its line in a tree."""

    def __init__(self, tree):
        self.acts = [level.act for level in tree.levels]

    def __call__(self, unit, played):
        histories = np.ascontiguousarray(played.journals[:, 0])
        first_seats = histories["dealer"] ^ 1
        searchers = np.arange(len(histories)) % 2 ^ first_seats
        lines = lines_of(played.states, histories, self.acts, first_seats)
        return np.column_stack([searchers, lines]).reshape(len(unit.shuffles), -1).tolist()


def regrets(policy: ExtractedPolicy, searchers: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Return, for each round, by how much the searcher's moves fall short of a best response's."""
    tree, totals = policy.tree, np.zeros(len(lines))
    if len(policy.profiles) > 1:
        raise SystemExit("this needs an agent that plays alike in both seats")
    for player in (0, 1):
        own = lines[searchers == player]
        for depth, values in best_response_values(tree, policy.profiles[0], player).items():
            level = tree.levels[depth]
            information_sets = level.information_sets[tree.nodes_at(own[:, :depth])]
            made = level.find(information_sets, np.ascontiguousarray(own[:, depth]))
            best = np.maximum.reduceat(values.margins, level.bounds[:-1])[information_sets]
            totals[searchers == player] += best - values.margins[made]
    return totals


def cells(
    agent: Entrant, policy: ExtractedPolicy, searcher: Entrant, conditions: Conditions, executor
) -> list[str]:
    """Return the exploitability, the search's margin and share, and the margin as it fell."""
    exact = np.mean(policy.best_response_margins())
    shuffles, pairing = range(conditions.shuffles), (searcher.packed(), agent.packed())
    parts = (shuffles[at : at + SHUFFLES_OF_A_UNIT] for at in shuffles[::SHUFFLES_OF_A_UNIT])
    units = [Unit(conditions, *pairing, part, measure=Lines(policy.tree)) for part in parts]
    played = list(executor.map(play_unit, units))
    rounds = np.concatenate([one.measured for one in played]).reshape(conditions.matches, -1)
    by_shuffle = regrets(policy, rounds[:, 0], rounds[:, 1:]).reshape(-1, 2).sum(axis=1)
    twos, limit = np.full(len(shuffles), 2), max_round_points(conditions.rules)
    regret, (least, most) = mean_per_round(by_shuffle, twos, 2 * limit)
    found = exact - np.array([regret, most, max(least, 0)])
    leads = np.concatenate([one.by_shuffle["lead"] for one in played])
    margin, interval = mean_per_round(leads.astype(float), twos, limit)
    points = "{:+z.3f} ({:+z.3f} to {:+z.3f})"
    share = "{:.1%} ({:.1%} to {:.1%})".format(*found / exact) if exact > NEGLIGIBLE else ""
    return [f"{exact:z.3f}", points.format(*found), share, points.format(margin, *interval)]


def trained(algorithm: str, game: str, steps: int, folder: Path) -> Entrant:
    """Return the network that an algorithm trains on a game."""
    quiet = {"evaluations": 0, "final_matches": 0, "progress": False}
    run = train(algorithm=algorithm, rules=game, steps=steps, out=folder / algorithm, **quiet)
    return enter_one(run)._replace(label=algorithm)


def main(
    games: tuple[str, ...] = ("bluff", "mini"),
    agents: tuple[str, ...] = AGENTS,
    algorithms: tuple[str, ...] = ("ppo", "mmd"),
    steps: int = 2_000_000,
    rounds: int = 4000,
    worlds: int = 48,
    whole_tree: bool = False,
    seed: int = 0,
    workers: int = 1,
) -> None:
    """Print what the search finds against each agent in each game, with 95% intervals.

    Args:
        games: Presets that can be solved.
        agents: Names of agents whose exploitability can be computed.
        algorithms: Each of these first trains a network on each game, which is then an agent too.
        steps: How long those train.
        rounds: How many the search plays against each agent.
        worlds: The search's budget.
        whole_tree: Leave the search's last stage on, as `casino exploit` does by default.
        seed: Decides the shuffles.
        workers: The processes that search.
    """
    guide = guide_under()
    print(f"{rounds:,} rounds a row, {worlds} worlds\n")
    print("| game | agent | guide | exploitability | search's margin | share | as rounds fell |")
    print("|---" * 7 + "|")
    with TemporaryDirectory() as folder, open_executor(workers) as executor:
        for game in games:
            conditions = Conditions(Rules.preset(game), 2, "round", seed, rounds)
            networks = (trained(one, game, steps, Path(folder, game)) for one in algorithms)
            for agent in chain(map(enter_one, agents), networks):
                policy = extract_policy(agent.agent, agent.label, conditions.rules)
                specs = {f"`{guide}`": ExploiterSpec(agent.spec, worlds, guide, whole_tree)}
                if agent.label in algorithms:
                    specs["itself"] = SelfGuidedSpec(agent.spec, worlds, agent.label, whole_tree)
                for name, spec in specs.items():
                    row = cells(agent, policy, Entrant.of(spec, "search"), conditions, executor)
                    row = [f"`{game}`", f"`{agent.label}`", name, *row]
                    print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)

"""`casino solve`."""

from dataclasses import dataclass

from casino_agents.cli.flags import Flags
from casino_agents.common.rule_settings import RuleSettings


@dataclass(frozen=True, kw_only=True)
class Command(Flags, RuleSettings):
    """Find an equilibrium of one two-player round of a small game, played for the margin."""

    rules: str = "tiny"
    """The preset: micro, tiny or mini, or any other with a small deck."""
    json: bool = False
    """Print one JSON object and nothing else."""

    def run(self) -> None:
        from casino_agents.solving.solution import solve

        solution = solve(self.game_rules(), self.players)
        print(solution.to_json() if self.json else solution)

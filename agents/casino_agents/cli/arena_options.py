"""What `casino eval` and `casino benchmark` share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from casino_agents.cli.flags import Flags
from casino_agents.cli.output import output_to_stderr

if TYPE_CHECKING:
    from casino_agents.arena.results import Results


@dataclass(frozen=True, kw_only=True)
class ArenaOptions(Flags):
    workers: int = 1
    """The processes that play. The results don't depend on it."""
    ray: str | None = None
    """A Ray cluster to play on instead: auto, or its head's HOST:PORT."""
    on_error: Literal["stop", "forfeit"] = "stop"
    """What happens when an agent raises an error or plays an illegal move."""
    move_timeout: float | None = None
    """The seconds that an agent has for a move. Taking longer counts as its error."""
    concurrency: int = 1
    """For agents that wait, as for a server: the matches that are played at once, in threads."""
    out: Path | None = None
    """A folder for the results as JSON, CSV, HTML, LaTeX and SVG. It keeps finished matches too, so
    the same command goes on from them after an interruption."""
    allow_changes: bool = False
    """Go on from those matches even if an agent has changed since. The results then say so."""
    replay_forfeits: bool = False
    """Play again those of them that were forfeited."""
    json: bool = False
    """Print one JSON object and nothing else."""

    @contextmanager
    def playing(self) -> Iterator[None]:
        """Keep what agents print off standard output, and save the record of a fault."""
        from casino_agents.arena.faults import AgentError

        try:
            with output_to_stderr():
                yield
        except AgentError as error:
            saved = error.fault.save(self.out or Path())
            raise AgentError(error.fault, f"{saved}; --on-error forfeit plays on") from error
        except KeyboardInterrupt:
            kept = "the same command goes on from the finished matches"
            raise KeyboardInterrupt(
                kept if self.out else "--out FOLDER would keep finished matches"
            ) from None

    def warn_of_forfeits(self, results: "Results") -> None:
        for agent in results.agents:
            if fault := next((fault for fault in results.faults if fault.agent == agent), None):
                saved = fault.save(self.out or Path())
                print(f"casino: first forfeit: {fault}; {saved}", file=sys.stderr)

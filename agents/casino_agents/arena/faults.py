"""What is kept when an agent raises an error or makes an illegal move."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from casino_agents.common.table import printable
from casino_env import CasinoError
from casino_env.lowlevel import write_atomically


class Fault(NamedTuple):
    agent: str
    cause: str
    deal_seed: int
    """The `Game` seed of its shuffle."""
    seat: int
    agent_seed: int
    """What the agent's `reset` was given for this match."""
    record: str
    """The match up to the position in which the agent failed."""
    traceback: str
    """Empty for an illegal move."""

    def __str__(self) -> str:
        return printable(
            f"agent {self.agent!r} failed in seat {self.seat} of the shuffle with seed "
            f"{self.deal_seed}, after reset({self.agent_seed}): {self.cause}"
        )

    def save(self, folder: Path) -> str:
        """Write the record, with the traceback in comments, and say in words how that went."""
        notes = [str(self), *self.traceback.splitlines()]
        content = self.record + "".join(f"# {printable(line)}\n" for line in notes)
        path = folder / f"casino-fault-{hashlib.sha256(content.encode()).hexdigest()[:8]}.txt"
        try:
            if not path.exists():  # one of this name has the same match, and perhaps notes
                write_atomically(path, content)
        except (CasinoError, OSError) as error:  # the fault itself must still be told
            return str(error)
        return f"the match so far is in {str(path)!r}"


class AgentError(CasinoError):
    """An agent's fault stopped a tournament."""

    def __init__(self, fault: Fault, advice: str = "") -> None:
        super().__init__(fault, advice)
        self.fault, self._advice = fault, advice

    def __str__(self) -> str:
        return f"{self.fault}; {self._advice}" if self._advice else str(self.fault)

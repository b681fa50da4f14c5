"""What is kept when an agent raises an error or makes an illegal move."""

from typing import NamedTuple

from casino_env.errors import CasinoError


class Fault(NamedTuple):
    agent: str
    cause: str
    deal_seed: int
    seat: int
    agent_seed: int
    """What the agent's `reset` was given for this match."""
    record: str
    """The match up to the position in which the agent failed."""
    traceback: str
    """Empty for an illegal move."""

    def __str__(self) -> str:
        return (
            f"agent {self.agent!r} failed in seat {self.seat} of the deal with seed "
            f"{self.deal_seed}, after reset({self.agent_seed}): {self.cause}"
        )


class AgentError(CasinoError):
    """An agent's fault stopped a tournament."""

    def __init__(self, fault: Fault, advice: str = "") -> None:
        super().__init__(fault, advice)
        self.fault, self._advice = fault, advice

    def __str__(self) -> str:
        return f"{self.fault}; {self._advice}" if self._advice else str(self.fault)

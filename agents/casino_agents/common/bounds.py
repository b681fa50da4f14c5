"""Types for settings that carry their limits. This module must stay quick to import."""

import math
from dataclasses import dataclass
from typing import Annotated


@dataclass(frozen=True)
class Between:
    """The limits of a setting, as in `Annotated[int, Between(1, 32)]`. Infinity is never within."""

    low: float
    high: float = math.inf
    exclude_low: bool = False

    def __contains__(self, value: float) -> bool:
        is_above = value > self.low if self.exclude_low else value >= self.low
        return is_above and value <= self.high and abs(value) != math.inf

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"more than {self.low:,}" if self.exclude_low else f"{self.low:,} or more"
        return f"from {'above ' * self.exclude_low}{self.low:,} to {self.high:,}"


Positive = Annotated[float, Between(0, exclude_low=True)]
NonNegative = Annotated[float, Between(0)]
Share = Annotated[float, Between(0, 1)]
Count = Annotated[int, Between(1, 10**9)]

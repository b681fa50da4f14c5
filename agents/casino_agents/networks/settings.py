"""The settings that choose a network. This module must stay quick to import."""

from dataclasses import dataclass
from typing import Annotated, Literal

from casino_agents.common.bounds import Between, Share

PlayedPolicy = Literal["likeliest", "declared"]
"""A network plays its likeliest action, or as the algorithm that trained it declares."""

TRUNK_SIZES, SCORER_SIZES = ("width", "depth"), ("scorer_width", "scorer_depth")

_Width = Annotated[int, Between(1, 8192)]
_Depth = Annotated[int, Between(1, 32)]


def sizes_of(kind: str) -> tuple[str, ...]:
    """Return the names of the settings that shape a network of this kind. None shapes a user's."""
    if ":" in kind:
        return ()
    return TRUNK_SIZES if kind == "plain" else (*TRUNK_SIZES, *SCORER_SIZES)


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    network: str = "scoring"
    """scoring, ranks (stronger and slower), plain (one output for each action), or your own:
    module:Class or file.py:Class, with any options, as in my.py:Net:layers=3."""
    width: _Width = 128
    """Units in each layer of a built-in network's trunk."""
    depth: _Depth = 2
    """Layers in a built-in network's trunk."""
    scorer_width: _Width = 64
    """Units in each layer of the scorer of actions."""
    scorer_depth: _Depth = 1
    """Layers in the scorer."""
    start_from: str | None = None
    """A run folder, a snapshot, a weights file or pretrained, with a network of the same shape."""
    averaging: Share = 0.0
    """Save a moving average of the weights, which keeps this share of itself at each update."""

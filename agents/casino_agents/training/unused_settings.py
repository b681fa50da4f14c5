"""The settings that have an effect only beside certain others."""

from casino_agents.common.names import split_options
from casino_agents.networks.settings import SCORER_SIZES, TRUNK_SIZES, sizes_of
from casino_agents.rollouts.settings import POOL
from casino_agents.training.settings import TrainSettings

_POOL = ("pool_size", "pool_every", "pool_weighting")

CONDITIONAL = frozenset((*TRUNK_SIZES, *SCORER_SIZES, *_POOL, "card_bonus"))
"""Every name that `unused_settings` may return."""


def unused_settings(settings: TrainSettings) -> dict[str, str]:
    """Return the names of the settings that have no effect on this run, each with the reason."""
    unused: dict[str, str] = {}
    network, _ = split_options(settings.network)
    of_critic = TRUNK_SIZES if settings.algorithm_settings.get("critic_sees_hands") else ()
    for name in (*TRUNK_SIZES, *SCORER_SIZES):
        if name not in (*sizes_of(network), *of_critic):
            unused[name] = (
                "it shapes only the built-in networks. An option of your own network goes in its "
                f"name, as in {network}:{name}={getattr(settings, name)}"
                if ":" in network
                else f"the network {network} has no scorer"
            )
    if POOL not in settings.opponent:
        unused |= dict.fromkeys(_POOL, f"{POOL} is not among the opponents")
    if settings.reward != "dense":
        unused["card_bonus"] = f"it shapes only the reward dense, and not {settings.reward}"
    return unused

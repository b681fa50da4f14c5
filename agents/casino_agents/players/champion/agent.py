"""The champion, put together from its parts."""

from casino_agents.players.champion.inference import weigh_by_moves
from casino_agents.players.champion.proposals import propose
from casino_agents.players.champion.rollouts import roll_out
from casino_agents.players.pretrained import shipped_network
from casino_agents.players.search.agent import MAX_WORLDS, SearchAgent
from casino_agents.players.search.worlds import all_alike
from casino_env.lowlevel import require_flag, require_integer

_DRAWS_PER_WORLD = 3


class ChampionAgent(SearchAgent):
    """`search`, in which the `pretrained` network proposes moves, reads hands and plays on.

    Args:
        worlds: How many worlds each candidate is evaluated in.
        inference: Weigh hidden hands by how well they explain their holders' moves.
    """

    def __init__(self, worlds: int = 48, *, inference: bool = True) -> None:
        require_flag("inference", inference)
        worlds = require_integer("worlds", worlds, 1, MAX_WORLDS // _DRAWS_PER_WORLD)
        super().__init__(
            worlds,
            proposer=propose,
            evaluator=roll_out,
            weighting=weigh_by_moves if inference else all_alike,
            draws=worlds * _DRAWS_PER_WORLD if inference else worlds,
        )
        shipped_network(0)  # a missing torch is reported now, and not in the middle of a match

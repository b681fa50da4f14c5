"""Which game a trained network learned, and which policy it plays.

A command that is given no rules takes them from the runs that it names, and results say both.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from casino_agents.common.names import UNPINNED, Pins, warn_of_first_defaults
from casino_agents.players.adapters import PolicyAgent
from casino_agents.players.base import Agent, Player, leaves_of
from casino_agents.players.neural import NetworkAgent
from casino_agents.players.pretrained import PretrainedAgent
from casino_env import CasinoError, Game, Rules, View
from casino_env.errors import int_if_whole
from casino_env.game.records import read_rules
from casino_env.rules.options import as_rules

GivenRules = Rules | str | Mapping[str, Any] | None
"""Rules as a user may give them: whole, as a preset's name, as options that change the rules
which the runs learned, or not at all."""

_MOST_NAMED = 4  # agents in one sentence of a note
_POLICIES_IN_WORDS = {
    "declared": "the policy that its algorithm declares",
    "likeliest": "its likeliest action",
}


class LearnedGame(NamedTuple):
    """A game, as a network learns one: the rules and the number of players."""

    rules: Rules
    players: int

    def __str__(self) -> str:
        return f"{self.rules}, {self.players} players"


USUAL_GAME = LearnedGame(Rules(), 2)


def game_for(
    agents: Mapping[str, Agent], rules: GivenRules, players: int | None, pins: Pins = UNPINNED
) -> LearnedGame:
    """Return the game to play, in which whatever is not given is what the runs learned.

    Args:
        agents: By label. Runs count also as members of a mixture or a team, or as the weights or
            the belief of a champion. With no run among them, the game is `classic` for two.
        rules: The rules that the user gave, if any.
        players: The number of players that the user gave, if any.
        pins: Those of the output folder.

    Raises:
        CasinoError: If the runs disagree about something that is not given.
    """
    learned: dict[LearnedGame, str] = {}  # each with the first agent that learned it
    for label, agent in reversed(list(agents.items())):
        learned |= dict.fromkeys(_games_of(agent), label)
    if pins.has_first_defaults:
        if learned:
            warn_of_first_defaults(pins)
        learned = {}
    if isinstance(rules, Mapping) or rules is None:
        preset, options = _agreed(learned, "rules").as_preset()
        rules = Rules.preset(preset, **{**options, **(rules or {})})
    rules = as_rules(rules)
    count = _agreed(learned, "players") if players is None else int_if_whole(players)
    return LearnedGame(rules, rules.check_players(count))


def _agreed(learned: Mapping[LearnedGame, str], field: str) -> Any:
    """Return one field of `LearnedGame`, on which all these games must agree."""
    by_value = {getattr(game, field): game for game in learned}
    if len(by_value) > 1:
        one, other, *_ = reversed(by_value.values())
        raise CasinoError(
            f"{learned[one]!r} learned {one}, and {learned[other]!r} learned {other}; choose the "
            f"game with --{field} ({field}=...)"
        )
    return next(iter(by_value), getattr(USUAL_GAME, field))


def _games_of(agent: Agent) -> list[LearnedGame]:
    """Return the games that the runs within an agent learned. Shipped networks don't count."""
    networks = (_network_agent_in(leaf) for leaf in leaves_of(agent))
    of_runs = (one for one in networks if one and not isinstance(one, PretrainedAgent))
    played = [_as_game(*one.network.learned) for one in of_runs if one.network.learned]
    return played + _games_of_beliefs(agent)


def _games_of_beliefs(agent: Agent) -> list[LearnedGame]:
    """Return the game of a learned belief, or those of the beliefs that an agent searches with."""
    games = (getattr(getattr(leaf, "belief", leaf), "learned", None) for leaf in leaves_of(agent))
    return [game for game in games if isinstance(game, LearnedGame)]


def _network_agent_in(leaf: Agent) -> NetworkAgent | None:
    """Return the agent itself, the policy that it wraps, or the network that guides its search."""
    inner = leaf.policy if isinstance(leaf, PolicyAgent) else leaf
    inner = getattr(getattr(inner, "guide", None), "agent", inner)
    return inner if isinstance(inner, NetworkAgent) else None


def _as_game(rules: str, players: int) -> LearnedGame:
    return LearnedGame(read_rules(rules), players)


def other_games_learned(agent: Agent, view: View) -> list[LearnedGame]:
    """Return the games that an agent's networks learned in place of the one in `view`."""
    players = (_network_agent_in(leaf) or leaf for leaf in leaves_of(agent))
    networks = (one.network_at(view) for one in players if isinstance(one, Player))
    games = [_as_game(*one.learned) for one in networks if one and one.learned]
    games += _games_of_beliefs(agent)
    # Games that differ only in how long a match lasts count as the same.
    length = {"target": view.rules.target, "max_rounds": view.rules.max_rounds}
    return [
        game
        for game in dict.fromkeys(games)
        if (replace(game.rules, **length), game.players) != (view.rules, view.players)  # type: ignore[arg-type]
    ]


class Lineup(NamedTuple):
    """What results say of their agents' networks: the policies, and any other games learned."""

    policies: Mapping[str, str] = {}
    """By label: "declared", "likeliest" or a temperature, as in "temperature=0.5"."""
    other_games: Mapping[str, str] = {}
    """By label, for each agent that plays a game which it did not learn: the game that it did."""

    @classmethod
    def of(cls, agents: Mapping[str, Agent], rules: Rules, players: int) -> "Lineup":
        """Return the lineup of these agents, given by label, when they play this game."""
        game = Game(rules, players, seed=0)
        policies, other_games = {}, {}
        for label, agent in agents.items():
            inner = (getattr(leaf, "policy", leaf) for leaf in leaves_of(agent))
            played = [one.played_policy for one in inner if isinstance(one, NetworkAgent)]
            if played:
                policies[label] = " and ".join(dict.fromkeys(played))
            if others := other_games_learned(agent, game.view(game.turn)):
                other_games[label] = " and ".join(map(str, others))
        return cls(policies, other_games)

    def joined(self, other: "Lineup") -> "Lineup":
        """Return the lineup of this one's agents and the other's together."""
        return Lineup(*({**own, **more} for own, more in zip(self, other, strict=True)))

    def of_one(self) -> dict[str, str | None]:
        """Return the JSON keys `policy` and `other_game` for a lineup that has just one agent."""
        policy, other_game = (next(iter(part.values()), None) for part in self)
        return {"policy": policy, "other_game": other_game}

    def note(self) -> str:
        """Return the sentences that a table carries, which are none if no agent has a network."""
        policies = [
            f"{who} plays {policy_in_words(policy)}." for policy, who in _grouped(self.policies)
        ]
        games = [f"{who} learned another game: {game}." for game, who in _grouped(self.other_games)]
        return " ".join(policies + games)


def policy_in_words(policy: str) -> str:
    """Return what follows "plays" in a sentence about a network with this policy."""
    return _POLICIES_IN_WORDS.get(policy, f"by the policy {policy}")


def _grouped(by_label: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return each value, with the agents that have it as the subject of a sentence."""
    groups = []
    for value in dict.fromkeys(by_label.values()):
        *others, last = (label for label in by_label if by_label[label] == value)
        if len(others) >= _MOST_NAMED:
            others, last = others[:2], f"{len(others) - 1} more"
        groups.append((value, f"Each of {', '.join(others)} and {last}" if others else last))
    return groups

"""Who plays in a tournament, and under which conditions: the game, the shuffles and the seeds."""

import copy
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args

import cloudpickle
import numpy as np

from casino_agents.common.fingerprints import Fingerprint
from casino_agents.common.names import UNPINNED, Pins
from casino_agents.common.settings import Positive, typed
from casino_agents.common.user_code import one_line
from casino_agents.parallel.bundle import with_relative_paths
from casino_agents.players.base import Agent, leaves_of, moves_in_batches
from casino_agents.players.spec import AgentSpec, Entry
from casino_env import CasinoError, Rules
from casino_env.arrays import IntArray
from casino_env.envs.stepping import ENVIRONMENT_VERSION
from casino_env.errors import int_if_whole, require_choice, require_integer, shown
from casino_env.game.game import check_seed
from casino_env.game.situation import EPISODES, Episode

Entries = Entry | Iterable[Entry] | Mapping[str, Entry]
"""One agent, several, or a mapping from labels to agents."""
OnError = Literal["stop", "forfeit"]
MAX_MATCHES = 10_000_000
MAX_CONCURRENCY = 1024
_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # its multiples lie as far from each other as can be
_WITHOUT_PICKLE = "enter it by name, or use one worker"


@dataclass(frozen=True)
class Conditions:
    """What every pairing of a tournament shares. Making one checks every value."""

    rules: Rules
    players: int
    episode: Episode
    seed: int
    matches: int
    """The matches of each pairing, rounded up so that every shuffle is played from every side."""
    on_error: OnError = "stop"
    move_timeout: float | None = None
    concurrency: int = 1
    """How many calls to slow agents are under way at once, which changes no result."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "players", self.rules.check_players(int_if_whole(self.players)))
        object.__setattr__(self, "seed", check_seed(int_if_whole(self.seed)))
        matches = require_integer("matches", int_if_whole(self.matches), 1, MAX_MATCHES)
        object.__setattr__(self, "matches", matches + -matches % self.sides)
        require_choice("episode", self.episode, EPISODES)
        require_choice("way to treat an agent's error", self.on_error, get_args(OnError))
        concurrency = int_if_whole(self.concurrency)
        concurrency = require_integer("concurrency", concurrency, 1, MAX_CONCURRENCY)
        object.__setattr__(self, "concurrency", concurrency)
        if self.move_timeout is not None:  # checking it imports pydantic, which takes 0.1 s
            timeout = typed("move_timeout", self.move_timeout, Positive)
            object.__setattr__(self, "move_timeout", timeout)

    @property
    def sides(self) -> int:
        """How many sides play. Seat s belongs to side s % sides."""
        return self.rules.sides(self.players)

    @property
    def shuffles(self) -> int:
        """How many shuffles each pairing plays, each once from every side."""
        return self.matches // self.sides

    def shuffle_seeds(self, shuffles: range) -> IntArray:
        """Return the `Game` seed of each shuffle: consecutive numbers below 2**32."""
        first = self.seed * _GOLDEN_RATIO % 2**64 >> 32
        return (first + np.array(shuffles, np.int64)) % 2**32

    def agent_seeds(self, shuffles: range) -> IntArray:
        """Return the seed of the agent in each seat of each match, as [matches, players].

        An agent that knows the tournament's seed can tell the shuffle from its own seed, as it can
        from its first view. Only a secret seed keeps the cards hidden from such an agent.
        """
        size = 4 * self.sides * self.players
        hashes = (
            hashlib.shake_128(b"%d %d" % (self.seed, shuffle)).digest(size) for shuffle in shuffles
        )
        return np.frombuffer(b"".join(hashes), "<u4").astype(np.int64).reshape(-1, self.players)

    def as_dict(self) -> dict[str, Any]:
        """Return the conditions that decide results, under the keys that files store them with."""
        preset, options = self.rules.as_preset()
        return {
            "environment_version": ENVIRONMENT_VERSION,
            "rules": preset,
            "rule_options": options,
            "players": self.players,
            "episode": self.episode,
            "seed": self.seed,
            "matches": self.matches,
            "move_timeout": self.move_timeout,
        }

    @property
    def game(self) -> str:
        """The rules and the number of players, in words."""
        return f"{self.rules}, {self.players} players"

    def __str__(self) -> str:
        played = "matches" if self.episode == "match" else "single rounds"
        return f"{self.game}, {self.matches:,} {played} a pairing, seed {self.seed}"


class Entrant(NamedTuple):
    """An agent in a tournament."""

    label: str
    """What the results call it, which no other entrant is called."""
    spec: AgentSpec
    agent: Agent

    @classmethod
    def of(cls, spec: AgentSpec, label: str | None = None) -> "Entrant":
        """Build the agent of a spec, and refuse one that can't be copied for each of its seats."""
        label, agent = label or spec.label, spec.build(seed=0)
        for leaf in leaves_of(agent):
            try:
                if not moves_in_batches(leaf):
                    copy.deepcopy(leaf)
            except (Exception, SystemExit) as error:
                raise CasinoError(
                    f"each seat needs its own copy of {label!r}, but copying fails "
                    f"({one_line(error)}); give it a __deepcopy__ that shares what can't be copied"
                ) from error
        return cls(label, spec, agent)

    def fingerprint(self) -> Fingerprint:
        """Return what a folder knows the agent by."""
        return self.spec.fingerprint(self.agent)

    def packed(self, *, for_cluster: bool = False) -> "PackedEntrant":
        """Return the entrant as plain data. Lambdas and a notebook's classes can be packed too."""
        spec = self.spec.with_paths(with_relative_paths) if for_cluster else self.spec
        try:
            # Without the text that the user wrote, so that no worker repeats a warning about it.
            return PackedEntrant(self.label, cloudpickle.dumps(replace(spec, text="")))
        except (Exception, SystemExit) as error:
            raise CasinoError(
                f"can't send {self.label!r} to a worker ({one_line(error)}); {_WITHOUT_PICKLE}"
            ) from error


class PackedEntrant(NamedTuple):
    """An entrant on its way to another process, which builds the agent once for all its units."""

    label: str
    pickled_spec: bytes

    @property
    def agent(self) -> Agent:
        """The agent, as this process has built it."""
        return _unpack(self.pickled_spec)


def enter(
    groups: Iterable[Entries], taken: Iterable[str] = (), pins: Pins = UNPINNED
) -> list[Entrant]:
    """Return an entrant for each agent that a user gave, and for each snapshot of `@all`.

    Args:
        groups: The user's arguments.
        taken: Labels that are in use. A label that repeats gets a number, as in `greedy #2`.
        pins: What names mean in the tournament's folder.
    """
    entrants, labels = [], set(taken)
    for group in groups:
        for wanted, spec in _labelled_specs(group, pins):
            if not isinstance(wanted, str) or not wanted:
                raise CasinoError(
                    f"an agent's label or name must be some text, not {shown(wanted)}"
                )
            label, number = wanted, 1
            while label in labels:
                number += 1
                label = f"{wanted} #{number}"
            labels.add(label)
            entrants.append(Entrant.of(spec, label))
    return entrants


def enter_one(entry: Entry, pins: Pins = UNPINNED) -> Entrant:
    """Return the entrant for one agent that a user gave."""
    return Entrant.of(AgentSpec.parse(entry, pins))


def agents_of(entrants: Iterable[Entrant]) -> dict[str, Agent]:
    """Return the entrants' agents, by label."""
    return {entrant.label: entrant.agent for entrant in entrants}


def is_group(given: object) -> bool:
    """Return whether an argument holds several agents, and is not one itself."""
    is_one = hasattr(given, "choose") or isinstance(given, str | bytes)
    return isinstance(given, Iterable) and not is_one


def _labelled_specs(group: Any, pins: Pins) -> Iterator[tuple[Any, AgentSpec]]:
    """Yield the wanted label and the spec of each agent in one of the user's arguments."""
    if not is_group(group):
        group = [group]
    if not isinstance(group, Mapping):
        for entry in group:
            yield from ((spec.label, spec) for spec in AgentSpec.parse(entry, pins).expanded())
        return
    for label, entry in group.items():
        whole = AgentSpec.parse(entry, pins)
        for spec in whole.expanded():
            stage = None if spec is whole else spec.stage
            yield (f"{label}@{stage.steps}" if stage else label), spec


@lru_cache(maxsize=16)
def _unpack(pickled_spec: bytes) -> Agent:
    try:
        spec: AgentSpec = cloudpickle.loads(pickled_spec)
    except (Exception, SystemExit) as error:
        raise CasinoError(
            f"a worker can't rebuild an agent ({one_line(error)}); {_WITHOUT_PICKLE}"
        ) from error
    return spec.build(seed=0)

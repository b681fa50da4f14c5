"""Who plays in a tournament, and under which conditions."""

import copy
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, cast, get_args

import cloudpickle
import numpy as np

from casino_agents.common.fingerprints import Fingerprint
from casino_agents.common.settings import Between, Positive, typed_values
from casino_agents.common.user_code import one_line
from casino_agents.common.versions import UNPINNED, Pins
from casino_agents.players.base import Agent, leaves_of, moves_in_batches
from casino_agents.players.fingerprints import fingerprint_of
from casino_agents.players.naming import as_sent, expanded, pinned, stage_of
from casino_agents.players.pinning import make_pinned, with_pinned_policy
from casino_agents.players.registry import Entry, as_agent, label_of, name_of
from casino_env import CasinoError, Rules
from casino_env.arrays import Array
from casino_env.envs.stepping import ENVIRONMENT_VERSION
from casino_env.errors import int_if_whole, require_choice, require_integer, shown
from casino_env.game.game import check_seed
from casino_env.game.situation import EPISODES, Episode

# What every pairing of a tournament shares: the game, the shuffles and the agents' seeds.


OnError = Literal["stop", "forfeit"]

MAX_MATCHES = 10_000_000
_TIMING = {"move_timeout": Positive | None, "concurrency": Annotated[int, Between(1, 1024)]}
_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # its multiples lie as far from each other as can be


@dataclass(frozen=True)
class Conditions:
    rules: Rules
    players: int
    episode: Episode
    seed: int
    matches: int
    """For each pairing, rounded up so that every shuffle is played from every side."""
    on_error: OnError = "stop"
    move_timeout: float | None = None
    concurrency: int = 1
    """It changes no result."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "players", self.rules.check_players(int_if_whole(self.players)))
        object.__setattr__(self, "seed", check_seed(int_if_whole(self.seed)))
        matches = require_integer("matches", int_if_whole(self.matches), 1, MAX_MATCHES)
        object.__setattr__(self, "matches", matches + -matches % self.sides)
        require_choice("episode", self.episode, EPISODES)
        require_choice("way to treat an agent's error", self.on_error, get_args(OnError))
        timing = {name: getattr(self, name) for name in _TIMING}
        for name, value in typed_values(timing, _TIMING).items():
            object.__setattr__(self, name, value)

    @property
    def sides(self) -> int:
        """Seat s belongs to side s % sides."""
        return 2 if self.rules.partnerships else self.players

    @property
    def shuffles(self) -> int:
        return self.matches // self.sides

    def shuffle_seeds(self, shuffles: range) -> Array:
        """The `Game` seed of each shuffle: consecutive numbers below 2**32, from 0 under seed 0."""
        first = self.seed * _GOLDEN_RATIO % 2**64 >> 32
        return (first + np.array(shuffles, np.int64)) % 2**32

    def agent_seeds(self, shuffles: range) -> Array:
        """A seed for each match and seat. It identifies the shuffle to whoever knows `seed`.

        So does the first view, whatever these are. Only a secret `seed` stands in the way.
        """
        size = 4 * self.sides * self.players
        hashes = (
            hashlib.shake_128(b"%d %d" % (self.seed, shuffle)).digest(size) for shuffle in shuffles
        )
        return np.frombuffer(b"".join(hashes), "<u4").astype(np.int64).reshape(-1, self.players)

    def as_dict(self) -> dict[str, Any]:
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


# The agents in a tournament: their labels, and how they reach another process.


Entries = Entry | Iterable[Entry] | Mapping[str, Entry]

_WITHOUT_PICKLE = "enter it by name, or use one worker"


class Entrant(NamedTuple):
    label: str
    name: str | None
    """The lasting name that `make_agent` made it from, or None if it came as an object."""
    source: Agent | str | bytes
    """The agent itself, or once packed its name or its pickle."""
    pins: Pins = UNPINNED

    @property
    def agent(self) -> Agent:
        source = self.source
        return _unpack(source, self.pins) if isinstance(source, str | bytes) else source

    def fingerprint(self) -> Fingerprint:
        return fingerprint_of(self.name, self.agent)

    def packed(self, *, for_cluster: bool = False) -> "Entrant":
        """The same entrant as plain data. Lambdas and a notebook's classes travel too."""
        if self.name:
            return self._replace(source=as_sent(self.name) if for_cluster else self.name)
        try:
            return self._replace(source=cloudpickle.dumps(self.source))
        except (Exception, SystemExit) as error:
            raise CasinoError(
                f"can't send {self.label!r} to a worker ({one_line(error)}); {_WITHOUT_PICKLE}"
            ) from error


def agents_of(entrants: Iterable[Entrant]) -> dict[str, Agent]:
    """Return their agents, by label."""
    return {entrant.label: entrant.agent for entrant in entrants}


def is_rating_anchor(entrant: Entrant) -> bool:
    return moves_in_batches(agent := entrant.agent) and agent.is_rating_anchor


@lru_cache(maxsize=16)
def _unpack(source: str | bytes, pins: Pins) -> Agent:
    if isinstance(source, str):
        return make_pinned(source, pins)
    try:
        return cast(Agent, cloudpickle.loads(source))
    except (Exception, SystemExit) as error:
        raise CasinoError(
            f"a worker can't rebuild an agent ({one_line(error)}); {_WITHOUT_PICKLE}"
        ) from error


def enter(
    groups: Iterable[Entries], taken: Iterable[str] = (), pins: Pins = UNPINNED
) -> list[Entrant]:
    """An entrant for each agent, with a label that differs from the others and from `taken`."""
    entrants, labels = [], set(taken)
    for group in groups:
        for wish, entry in _labelled(group):
            if not isinstance(wish, str) or not wish:
                raise CasinoError(f"an agent's label or name must be some text, not {shown(wish)}")
            label, number = wish, 1
            while label in labels:
                number += 1
                label = f"{wish} #{number}"
            labels.add(label)
            entrants.append(_entrant(label, entry, pins))
    return entrants


def enter_one(entry: Entry, pins: Pins = UNPINNED) -> Entrant:
    return _entrant(label_of(entry), entry, pins)


def is_group(given: object) -> bool:
    """Whether it holds entries, and is not one itself."""
    is_one = hasattr(given, "choose") or isinstance(given, str | bytes)
    return isinstance(given, Iterable) and not is_one


def _labelled(group: Any) -> Iterable[tuple[Any, Any]]:
    group = group if is_group(group) else [group]
    if not isinstance(group, Mapping):
        return [(label_of(one), one) for entry in group for one in _snapshots(entry) or [entry]]
    labelled: list[tuple[Any, Any]] = []
    for label, entry in group.items():
        labelled += [
            (f"{label}@{stage.steps}", name)
            for name in _snapshots(entry)
            if (stage := stage_of(name))
        ] or [(label, entry)]
    return labelled


def _snapshots(entry: Any) -> list[str]:
    """The names that it stands for, if it has "@all"."""
    name = name_of(entry)
    return names if name and (names := expanded(name)) != [name] else []


def _entrant(label: str, entry: Any, pins: Pins) -> Entrant:
    if name := name_of(entry):
        agent = make_pinned(name := pinned(name, pins.agents), pins)
    else:
        agent = with_pinned_policy(as_agent(entry, label), pins)
    for leaf in leaves_of(agent):
        try:
            if not moves_in_batches(leaf):
                copy.deepcopy(leaf)
        except (Exception, SystemExit) as error:
            raise CasinoError(
                f"each seat needs its own copy of {label!r}, but copying fails "
                f"({one_line(error)}); give it a __deepcopy__ that shares what can't be copied"
            ) from error
    return Entrant(label, name, agent, pins)

"""An agent's name, parsed once into an `AgentSpec` that builds the agent and identifies it.

The grammar reads only the text, and never the disk:

    name    = agent ["+" agent]                      two partners
    agent   = source [":" key=value {"," key=value}]
    source  = built-in name                          search
            | module:Class | file.py:Class           my_bot.py:Bot
            | path ["@" (steps | "all")]             runs/a@500000

A `+`, an `@` or a `:key=` between quotes is plain text. An `os.PathLike` is always one path.
"""

import copy
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from pkgutil import resolve_name
from pprint import pformat
from typing import Any, NamedTuple, Self, cast

from casino_agents.common.fingerprints import (
    NAME,
    OPTIONS,
    VERSION,
    WEIGHTS,
    Fingerprint,
    fingerprint_of_code,
    fingerprint_of_object,
    team_fingerprint,
)
from casino_agents.common.names import (
    NEWEST,
    UNPINNED,
    Pins,
    Steps,
    check_options,
    join_options,
    mask_quoted,
    quote,
    require_snapshots,
    snapshot_file,
    split_options,
    split_snapshot,
    unquote,
    warn_of_first_defaults,
)
from casino_agents.common.settings import SETTINGS_FILE
from casino_agents.common.user_code import load_object, reference_to, users_code
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.players.base import Agent, Composite, fresh_agent_seed, reset_agent
from casino_agents.players.neural import NetworkAgent, agent_for, default_agent, load_agent
from casino_env import CasinoError, Rules
from casino_env.arrays import IntArray
from casino_env.errors import shown, unknown, warn
from casino_env.files import as_path, with_home
from casino_env.game.game import check_seed


class BuiltIn(NamedTuple):
    """An agent that comes with the package."""

    reference: str
    """Its class, as `module:Class`. The module is imported only when the agent is built."""
    version: int
    """The version of how it plays. It goes up if mending a bug changes a move, so that folders
    notice."""
    weights: Path | None = None
    """The folder of the networks that it plays with."""


_V1, _V2, _V3 = (Path(__file__).with_name("weights") / folder for folder in ("v1", "v2", "v3"))
BUILT_IN = {
    "random": BuiltIn("casino_agents.players.baselines:RandomAgent", 1),
    "greedy": BuiltIn("casino_agents.players.baselines:GreedyAgent", 1),
    "heuristic": BuiltIn("casino_agents.players.heuristic:HeuristicAgent", 1),
    "search": BuiltIn("casino_agents.players.search:SearchAgent", 1),
    "pretrained-v1": BuiltIn("casino_agents.players.pretrained:PretrainedV1", 1, _V1),
    "pretrained-v2": BuiltIn("casino_agents.players.pretrained:PretrainedV2", 1, _V2),
    "pretrained-v3": BuiltIn("casino_agents.players.pretrained:PretrainedAgent", 1, _V3),
    "champion-v1": BuiltIn("casino_agents.players.search.champion:ChampionV1", 1, _V1),
    "champion-v2": BuiltIn("casino_agents.players.search.champion:ChampionV2", 1, _V2),
    "champion-v3": BuiltIn("casino_agents.players.search.champion:ChampionAgent", 1, _V3),
    "nash": BuiltIn("casino_agents.players.nash:NashAgent", 1),
    "ismcts": BuiltIn("casino_agents.integrations.ismcts:ISMCTSAgent", 1),
}
_NETWORK_AGENT_VERSION = 1
"""The version of how a run's network is played, as for a built-in agent."""


# A plus sign separates partners, unless it is the sign of a value or of an exponent.
_PARTNER_SIGN = re.compile(r"(?<!=)(?<![\d.][eE](?=\+\d))\+")
_QUOTE_ADVICE = "if the + is part of a path or of an option, put that in quotes"


class Stage(NamedTuple):
    """The run that a snapshot belongs to, and the steps after which it was taken."""

    run: str
    """The snapshot's name without its steps."""
    steps: int


@dataclass(frozen=True, kw_only=True)
class AgentSpec(ABC):
    """A description of one agent: enough to build it, identify it and send it to a worker.

    `AgentSpec.parse` makes one of whatever a user gave, and from there on only the spec travels.
    `str(spec)` is text that parses back into it under the same pins.
    """

    text: str = field(default="", compare=False)
    """The name as the user wrote it, if it came as text."""
    given_label: str = field(default="", compare=False)
    """The user's text without the quotes around a path, or else the path or the object's class."""
    likeliest_by_default: bool = False
    """Whether a network that is given no policy plays its likeliest action, as it does in a
    folder that keeps version 1 of the defaults."""

    @staticmethod
    def parse(entry: "Entry", pins: Pins = UNPINNED) -> "AgentSpec":
        """Return the spec of a name, a path, a run, a network or an agent. A spec stays as it is.

        Args:
            entry: What the user gave.
            pins: What `pretrained`, `champion` and an omitted policy mean in the folder at hand.
        """
        spec: AgentSpec
        if isinstance(entry, AgentSpec):
            return entry
        if isinstance(entry, str):
            spec = _parse_name(entry, pins)
        elif isinstance(entry, os.PathLike):
            # A `Run` and a snapshot have a spec of their own, which knows a user's network class.
            spec = getattr(entry, "agent_spec", None) or WeightsSpec.of_path(entry)
            spec = replace(spec, given_label=os.fspath(entry))
        else:
            spec = ObjectSpec(_checked_object(entry), given_label=type(entry).__name__)
        return replace(spec, likeliest_by_default=pins.has_first_defaults)

    @property
    @abstractmethod
    def name(self) -> str | None:
        """The name in standard spelling and with lasting versions, or None for an object."""

    @property
    def label(self) -> str:
        """What tables and errors call the agent, which is what the user gave."""
        return self.given_label or str(self)

    def __str__(self) -> str:
        return self.text or self.name or self.given_label

    def build(self, seed: int | None = None) -> Agent:
        """Return a new agent that was reset with `seed`, or by default with a fresh seed."""
        seed = fresh_agent_seed() if seed is None else check_seed(seed)
        self._warn_if_it_hides_a_run()
        agent = self._with_default_policy(self._construct())
        if not callable(getattr(agent, "choose", None)):
            raise CasinoError(f"{self.label!r} is no agent: it has no method choose(view)")
        with users_code(f"reset(seed) of {self.label!r} failed"):
            reset_agent(agent, seed)
        return agent

    @abstractmethod
    def fingerprint(self, agent: Agent | None = None) -> Fingerprint:
        """Return digests of the agent's code, options and weights. Pass `agent` if it is built."""

    def files(self) -> list[str]:
        """Return the paths and class references that another machine needs to build the agent."""
        return []

    def with_paths(self, change: Callable[[str], str]) -> Self:
        """Return the spec with `change` applied to all text that may be a path or a reference."""
        return self

    def expanded(self) -> list["AgentSpec"]:
        """Return a spec for each snapshot that `@all` stands for, or else just this spec."""
        return [self]

    @property
    def stage(self) -> Stage | None:
        """The run and the steps if the agent is a snapshot, and otherwise None."""
        return None

    @abstractmethod
    def _construct(self) -> Any:
        """Return the agent, not yet checked or seeded."""

    def _changed(self, **changes: Any) -> Self:
        """Return a copy with other fields, which the user's text no longer describes."""
        return replace(self, text="", given_label="", **changes)

    def _with_default_policy(self, agent: Agent) -> Agent:
        return _playing_likeliest(agent) if self.likeliest_by_default else agent

    def _warn_if_it_hides_a_run(self) -> None:
        """Warn if the name, such as `greedy`, is also the path of a run that it doesn't mean."""
        is_that_run = isinstance(self, WeightsSpec) and self.steps is None
        if self.text and not is_that_run and _exists(f"{self.text}/{WEIGHTS_FILE}"):
            meant = "the built-in agent" if isinstance(self, BuiltInSpec) else "not read as a path"
            run = WeightsSpec.of_path(Path(self.text)).name
            warn(f"{self.text!r} is {meant}; the run of that name is {run!r}")


Entry = str | os.PathLike[str] | Agent | AgentSpec
"""Whatever a user may give for an agent: a name, a path, a `Run`, a network or an agent."""


@dataclass(frozen=True)
class _SpecWithOptions(AgentSpec):
    """One agent that a factory makes from keyword options."""

    source: str
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def name(self) -> str:
        return join_options(self._spelled_source(), self.options)

    def with_options(self, **options: Any) -> Self:
        """Return the spec with these options added. A path becomes text, which a name can hold."""
        for key, value in options.items():
            if isinstance(value, os.PathLike):
                # A built-in agent reads a run as a name, in which `a@5` would be a snapshot.
                is_name = isinstance(self, BuiltInSpec)
                options[key] = AgentSpec.parse(value).name if is_name else os.fsdecode(value)
        return self._changed(options={**self.options, **options})

    def files(self) -> list[str]:
        words = []
        for value in self.options.values():
            listed = value if isinstance(value, list | tuple | dict) else [value]
            words += [word for word in listed if isinstance(word, str)]
        return [file for word in words for file in _weights_files(*split_snapshot(word))]

    def with_paths(self, change: Callable[[str], str]) -> Self:
        options = {
            key: change(value) if isinstance(value, str) else value
            for key, value in self.options.items()
        }
        source = self.source if isinstance(self, BuiltInSpec) else change(self.source)
        if (source, options) == (self.source, self.options):
            return self
        return self._changed(source=source, options=options)

    def _spelled_source(self) -> str:
        return quote(self.source)

    def _call(self, factory: Callable[..., Any]) -> Any:
        """Call `factory` with the options, and refuse any that it doesn't take."""
        with users_code(f"can't make the agent {self.source!r}", passing=CasinoError):
            if self.options:
                check_options(self.source, factory, self.options)
            return factory(**self.options)

    def _fingerprint_with(self, parts: Fingerprint) -> Fingerprint:
        """Return `parts` with those of the options, and of any network class among the options."""
        code: Fingerprint = {}
        networks = map(self.options.get, ("network", "belief_network"))
        for network in (one for one in networks if isinstance(one, str)):
            for part, digest in fingerprint_of_code(network).items():
                code[part] = f"{code[part]} {digest}" if part in code else digest
        return {OPTIONS: pformat(self.options)} | parts | code


@dataclass(frozen=True)
class BuiltInSpec(_SpecWithOptions):
    """A built-in agent. Its `source` is a key of `BUILT_IN`, such as `champion-v2`."""

    def fingerprint(self, agent: Agent | None = None) -> Fingerprint:
        weights = self.weights_digest()
        if self.options.get("belief") is not None:
            weights += " " + weights_spec(str(self.options["belief"])).weights_digest()
        version = str(BUILT_IN[self.source].version)
        return self._fingerprint_with({NAME: self.source, VERSION: version, WEIGHTS: weights})

    def weights_digest(self) -> str:
        """Return the digests of the weights that it plays with, which are "" if it has none."""
        if self.options.get("weights") is not None:
            return weights_spec(str(self.options["weights"])).weights_digest()
        folder = BUILT_IN[self.source].weights
        return _digests(sorted(folder.glob("*.safetensors"))) if folder else ""

    def _construct(self) -> Any:
        written = self.text.partition(":")[0].strip()
        if NEWEST.get(written, self.source) != self.source:
            warn(f"{written!r} is pinned to {self.source} here; the newest is {NEWEST[written]}")
        return self._call(resolve_name(BUILT_IN[self.source].reference))


@dataclass(frozen=True)
class WeightsSpec(_SpecWithOptions):
    """A trained network. Its `source` is the path of a run folder or of a weights file."""

    steps: Steps | None = None
    """Which snapshot of the run is meant, or None for its final weights."""

    @classmethod
    def of_path(cls, path: os.PathLike[str], steps: int | None = None) -> Self:
        """Return the spec of a run folder or a weights file, whatever characters its path has."""
        text = os.fsdecode(path)
        # A bare word could be read back as a built-in agent, a class, `self` or `pool`.
        if len(Path(text).parts) == 1 and not (Path(text).anchor or text.startswith(("./", "~"))):
            text = f"./{text}"
        if re.search(r"\.py(:[^/:]+)?\Z", text):  # it would be read back as a user's file
            text += "/"
        return cls(text, steps=steps)

    def weights_path(self) -> Path:
        """Return the snapshot's file, or else the run folder or the weights file itself."""
        path = as_path(self.source, "run or weights file")
        return path if self.steps is None else snapshot_file(path, self.steps)

    def weights_digest(self) -> str:
        """Return the digest of the weights as they are now on disk."""
        return _digests([self.weights_path()])

    def fingerprint(self, agent: Agent | None = None) -> Fingerprint:
        self._require_exists()
        version = str(_NETWORK_AGENT_VERSION)
        return self._fingerprint_with({VERSION: version, WEIGHTS: self.weights_digest()})

    def files(self) -> list[str]:
        return _weights_files(self.source, self.steps) + super().files()

    def expanded(self) -> list[AgentSpec]:
        if self.steps != "all":
            return [self]
        self._require_exists()
        snapshots = require_snapshots(as_path(self.source, "run"))
        return [self._changed(steps=snapshot.last) for snapshot in snapshots]

    @property
    def stage(self) -> Stage | None:
        if not isinstance(self.steps, int):
            return None
        return Stage(self._changed(steps=None).name, self.steps)

    def _spelled_source(self) -> str:
        return quote(self.source) + ("" if self.steps is None else f"@{self.steps}")

    def _construct(self) -> Any:
        self._require_exists()
        return self._call(partial(load_agent, self.weights_path()))

    def _require_exists(self) -> None:
        if _exists(self.source):
            return
        as_path(self.source, "agent")  # refuses a path that backslashes have spoilt
        if self.source in BUILT_IN or self.source in NEWEST:
            raise CasinoError(f"{self.source!r} is built in, and only a run has snapshots")
        run, _, tag = self.source.rpartition("@")
        if run and _exists(f"{run}/{SETTINGS_FILE}"):
            raise CasinoError(f"{run!r} has no snapshot {shown(tag)}; give its steps, or all")
        others = ("a run folder", "a weights file", "module:Class", "file.py:Class")
        raise unknown("agent", self.source, (*BUILT_IN, *NEWEST, *others))


@dataclass(frozen=True)
class CodeSpec(_SpecWithOptions):
    """A user's class, function or agent. Its `source` is `module:Name` or `file.py:Name`."""

    def fingerprint(self, agent: Agent | None = None) -> Fingerprint:
        agent = self.build(seed=0) if agent is None else agent
        names = {OPTIONS: pformat(self.options), NAME: self.source.rpartition(":")[2]}
        return names | fingerprint_of_object(agent, self.source)

    def files(self) -> list[str]:
        return [self.source, *super().files()]

    def _construct(self) -> Any:
        found = load_object(self.source)
        if hasattr(found, "choose") and not isinstance(found, type):
            return self._call(lambda: found)
        if not callable(found):
            raise CasinoError(
                f"{self.source!r} is neither an agent nor a class or function that makes one"
            )
        return self._call(found)


@dataclass(frozen=True)
class TeamSpec(AgentSpec):
    """Two partners, written `a+b`."""

    first: AgentSpec
    second: AgentSpec

    @property
    def name(self) -> str | None:
        first, second = self.first.name, self.second.name
        if first is None or second is None:
            return None
        return f"{first} + {second}" if "=" in first + second else f"{first}+{second}"

    def fingerprint(self, agent: Agent | None = None) -> Fingerprint:
        first, second = agent.members if isinstance(agent, Composite) else (None, None)
        return team_fingerprint(self.first.fingerprint(first), self.second.fingerprint(second))

    def files(self) -> list[str]:
        return self.first.files() + self.second.files()

    def with_paths(self, change: Callable[[str], str]) -> Self:
        first, second = self.first.with_paths(change), self.second.with_paths(change)
        if (first, second) == (self.first, self.second):
            return self
        return self._changed(first=first, second=second)

    def expanded(self) -> list[AgentSpec]:
        pairs = list(product(self.first.expanded(), self.second.expanded()))
        if pairs == [(self.first, self.second)]:
            return [self]
        return [self._changed(first=first, second=second) for first, second in pairs]

    @property
    def stage(self) -> Stage | None:
        """The stage of the first partner that is a snapshot, if either is."""
        for role, member in (("first", self.first), ("second", self.second)):
            if member.stage:
                whole_run = self._changed(**{role: member._changed(steps=None)})
                return Stage(str(whole_run), member.stage.steps)
        return None

    def _construct(self) -> Any:
        try:
            return Team(self.first, self.second)
        except CasinoError as error:
            if "unknown agent" not in str(error):
                raise
            raise CasinoError(f"{error}; {_QUOTE_ADVICE}") from None


@dataclass(frozen=True, eq=False)
class ObjectSpec(AgentSpec):
    """An agent that the user gave as an object, and which therefore has no name."""

    agent: Agent

    # The base's comparison leaves `agent` out, and the agent's own `==` is the user's code.
    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def name(self) -> None:
        return None

    def build(self, seed: int | None = None) -> Agent:
        """Return the object itself, which is not reset."""
        return self._with_default_policy(self._construct())

    def fingerprint(self, agent: Agent | None = None) -> Fingerprint:
        return fingerprint_of_object(self.build() if agent is None else agent)

    def _construct(self) -> Any:
        return self.agent


class Team(Composite):
    """A side of two different agents, under partnerships. The name `a+b` makes one too.

    Args:
        first: The agent for seat 0 or 1, or its name.
        second: The agent for seat 2 or 3, or its name.

    Example:
        >>> from casino_agents import Team, evaluate
        >>> from casino_env import Rules
        >>> teams = {"mixed": Team("heuristic", "greedy"), "random": "random"}
        >>> results = evaluate(teams, rules=Rules(partnerships=True), players=4, matches=20)
        >>> results.pair("mixed", "random").win_rate > 0.5
        True
    """

    def __init__(self, first: Entry, second: Entry) -> None:
        super().__init__(AgentSpec.parse(entry).build() for entry in (first, second))
        if any(isinstance(member, Team) for member in self.members):
            raise CasinoError("a side has two agents, so neither of them can be a pair itself")

    def assign(self, seats: IntArray, seeds: IntArray) -> IntArray:
        return seats // 2

    def check_game(self, rules: Rules, players: int) -> None:
        require_partnerships(rules)
        super().check_game(rules, players)


def make_agent(name: str | os.PathLike[str], seed: int | None = None) -> Agent:
    """Return the agent of this name, ready to play.

    Args:
        name: A built-in agent, a run folder, a weights file, `module:Class` or `file.py:Class`.
            Options follow a colon, as in `search:worlds=64`. `runs/a@STEPS` is a run's snapshot,
            and `a+b` is two partners. A `Path` or a `Run` is always that one path.
        seed: What the agent's `reset` is called with. By default a fresh seed, which a built-in
            agent keeps as `agent.seed`.

    Returns:
        An object whose `choose(view)` gives a move.

    Raises:
        CasinoError: If there is no such agent, or it can't be made with these options.

    Example:
        >>> from casino_agents import make_agent
        >>> from casino_env import Game
        >>> game = Game(seed=7)
        >>> move = make_agent("search:worlds=16", seed=0).choose(game.view(game.turn))
        >>> move in game.legal_moves()
        True
    """
    if not isinstance(name, str | os.PathLike):
        raise CasinoError(f"an agent's name is text or a path, not {shown(name)}")
    return AgentSpec.parse(name).build(seed)


def weights_spec(source: Any, pins: Pins = UNPINNED) -> BuiltInSpec | WeightsSpec:
    """Return the spec of a run, a snapshot, a weights file or a shipped network, or refuse."""
    spec = None
    if isinstance(source, str):  # weights have no partner, so a plus sign needs no quotes
        spec = replace(_parse_agent(source, pins), text=source, given_label=unquote(source))
    elif isinstance(source, os.PathLike | AgentSpec):
        spec = AgentSpec.parse(source, pins)
    if isinstance(spec, BuiltInSpec | WeightsSpec):
        return spec
    raise CasinoError(f"{shown(source)} is no run, weights file or pretrained network")


def network_agent(source: Any, network: str | type | None = None) -> NetworkAgent:
    """Return the agent that plays these weights. `network` is a user's class for them."""
    spec = weights_spec(source)
    if isinstance(spec, WeightsSpec) and not _exists(spec.source):
        raise CasinoError(f"there is no run or weights file {shown(spec.source)}")
    if network is not None:
        reference = reference_to(network) if isinstance(network, type) else network
        spec = spec.with_options(network=reference)
    agent = spec.build()
    if not isinstance(agent, NetworkAgent):
        raise CasinoError(f"{spec.label!r} is no run, weights file or pretrained network")
    return agent


def require_partnerships(rules: Rules) -> None:
    """Refuse rules under which nobody has a partner."""
    if not rules.partnerships:
        raise CasinoError("a partner needs the rule partnerships: add --partnerships --players 4")


def _parse_name(text: str, pins: Pins) -> AgentSpec:
    """Parse a `name` of the grammar: one agent, or two partners."""
    signs = [found.start() for found in _PARTNER_SIGN.finditer(mask_quoted(text))]
    if text.startswith(("'", '"')) and unquote(text) == text:
        raise CasinoError(f"the quote in {shown(text)} is never closed")
    if not signs:
        return replace(_parse_agent(text, pins), text=text, given_label=unquote(text))
    if len(signs) > 1:
        raise CasinoError(f"a side has two agents, and {shown(text)} names more; {_QUOTE_ADVICE}")
    halves = text[: signs[0]], text[signs[0] + 1 :]
    if not all(half.strip() for half in halves):
        raise CasinoError(f"a + needs an agent on each side, unlike {shown(text)}; {_QUOTE_ADVICE}")
    first, second = (AgentSpec.parse(half.strip(), pins) for half in halves)
    label = text.replace(first.text, first.label, 1).replace(second.text, second.label, 1)
    return TeamSpec(first, second, text=text, given_label=label)


def _parse_agent(text: str, pins: Pins) -> AgentSpec:
    """Parse an `agent` of the grammar: a source and its options."""
    written, options = split_options(text)
    path, steps = split_snapshot(written)
    source = unquote(path)
    if steps is not None:
        return WeightsSpec(source, options, steps)
    if source in BUILT_IN or source in NEWEST:
        return BuiltInSpec(pins.lasting_name(source), options)
    if source.endswith(".py"):
        raise CasinoError(f"name the agent's class too, as in {source + ':MyAgent'!r}")
    head = source.partition(":")[0]
    if head in BUILT_IN or head in NEWEST:
        raise CasinoError(f"can't read the options in {source!r}; write them as {head}:key=value")
    place, _, member = source.rpartition(":")
    is_module = all(part.isidentifier() for part in place.split("."))
    if member.isidentifier() and (is_module or place.endswith(".py")):
        return CodeSpec(source, options)
    return WeightsSpec(source, options)


def _checked_object(agent: Any) -> Agent:
    """Return an agent as it is, or the agent that plays a network. Refuse any other object."""
    if isinstance(agent, type):
        raise CasinoError(f"{agent.__name__} is a class; enter an instance, {agent.__name__}()")
    if hasattr(agent, "declared_policy"):  # a `Network`, whose class would load torch
        return default_agent(agent.frozen_copy())
    if not callable(getattr(agent, "choose", None)):
        advice = "wrap a policy in PolicyAgent" if callable(agent) else "give a name or an agent"
        raise CasinoError(
            f"{type(agent).__name__!r} is no agent: it has no method choose(view); {advice}"
        )
    return cast(Agent, agent)


def _playing_likeliest(agent: Agent) -> Agent:
    """Return the agent, or a copy whose networks take their likeliest action by default."""
    if isinstance(agent, NetworkAgent) and agent.has_default_policy:
        warn_of_first_defaults(Pins(defaults=1))
        return agent_for(agent.network, "likeliest")
    if isinstance(agent, Composite):
        agent = copy.copy(agent)
        agent.members = tuple(map(_playing_likeliest, agent.members))
    return agent


def _weights_files(path: str, steps: Steps | None) -> list[str]:
    """Return the few files of a run folder that its agent needs, or else `path` itself."""
    if steps is not None and _exists(path):
        return [str(snapshot_file(as_path(path, "run"), steps)), f"{path}/{SETTINGS_FILE}"]
    weights = f"{path}/{WEIGHTS_FILE}"
    return [weights if _exists(weights) else path]


def _exists(path: str) -> bool:
    # Path drops a last slash, but its own `exists` raises on an overlong name.
    return bool(path) and os.path.exists(Path(with_home(path)))  # noqa: PTH110


def _digests(files: list[Path]) -> str:
    from casino_agents.networks.weights import weights_digest  # loads torch

    return " ".join(map(weights_digest, files))

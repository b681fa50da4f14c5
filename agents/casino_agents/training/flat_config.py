"""The flat view of a `TrainConfig`: the flags, the keywords and the keys of a settings file.

    flags, keywords, files --resolve--> RunSettings --config_of--> TrainConfig

With `start_from`, a setting of the network that is not given is None after `resolve`, and gets its
value in `training/start.py`, once the run's folder is known.

A key is the run's if it has a setting of that name, and otherwise the algorithm's. The qualified
key `algorithm_settings.NAME` is always the algorithm's. A key that could be either, or that would
have no effect, is refused.
"""

import math
import os
from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, TypeVar

from casino_agents.algorithms import ALGORITHMS
from casino_agents.arena.entrants import MAX_MATCHES
from casino_agents.common.names import (
    DEFAULTS_VERSION,
    FIRST_NETWORK,
    NEWEST,
    Pins,
    join_options,
    split_options,
    unquote,
)
from casino_agents.common.settings import (
    RULE_OPTIONS,
    SETTINGS_FILE,
    Between,
    Layer,
    Schema,
    given_rule_options,
    overlay,
    plain_keys,
    read_toml,
    schema_of,
    to_toml,
    typed,
)
from casino_agents.common.user_code import load_object, reference_to
from casino_agents.config import (
    DEFAULT_SECONDS,
    POOL,
    SELF,
    Architecture,
    EvaluationConfig,
    FolderOptions,
    GameConfig,
    HardwareConfig,
    NetworkConfig,
    OpponentConfig,
    RunSettings,
    TrainConfig,
)
from casino_agents.migrations import LAST_SETTINGS_OF_PPO_ALONE, migrate_settings
from casino_agents.networks.config import SCORER_SIZES, TRUNK_SIZES, sizes_of
from casino_agents.players.spec import (
    BUILT_IN,
    AgentSpec,
    TeamSpec,
    require_partnerships,
    weights_spec,
)
from casino_agents.training.algorithm_loading import (
    algorithm_config,
    belief_agent,
    built_ins_with,
    data_file,
    declared_by,
    defaults_of,
    load_algorithm,
    name_of_algorithm,
)
from casino_env import CasinoError, Rules
from casino_env.errors import require_integer, shown, unknown, warn
from casino_env.files import FilePath
from casino_env.rules.rng import MAX_SEED

Part = TypeVar("Part")

TABLE = "algorithm_settings"
"""The key under which the algorithm's own settings stand."""
QUALIFIER = f"{TABLE}."
MAX_ROLLOUT_STEPS = 1 << 22


class _Names:
    """The settings that name an object of the config. `config_of` turns each into its object."""

    algorithm: str = "ppo"
    """ppo, mmd, rnad, deep-cfr, dmc, nfsp, rpi, bc (which clones a data set), belief (which
    predicts a hand), or your own: file.py:Class or module:Class. Give it with --help to list its
    own flags, which come last."""
    rules: str = "classic"
    """The preset: classic, little, standard, royal, spade or draw; or a small game: duel, bluff,
    micro, tiny or mini. A run on a data set takes the rules of its data, and a belief about a run
    those which that run learned."""
    network: str = "endgame"
    """endgame (ranks, with a solver's values for the last deal), ranks (features that look ahead),
    scoring (simpler features), plain (the raw observation), gru (plain with a memory), belief
    (which predicts a hand), or your own: module:Class or file.py:Class, with any options, as in
    my.py:Net:layers=3. The default is belief for the algorithm belief, gru with face_down, scoring
    on a smaller deck, and otherwise endgame."""
    start_from: str | None = None
    """The first weights: a run folder, a snapshot, a weights file or pretrained. They decide the
    network and its shape, and the defaults of picks and face_down. Only a class of your own must
    still be named."""
    opponent: tuple[str, ...] = (SELF,)
    """Each episode is against one of these: self, pool (past snapshots), or any agent."""
    partner: str | None = None
    """Under partnerships: any agent, to sit opposite the learner in place of a copy of it."""
    against: tuple[str, ...] = ("greedy", "random")
    """The evaluation opponents of the learning curve and of the closing cross-table."""


class _Pins:
    """The settings that a run stores by itself, so that its names keep their meaning."""

    pinned_agents: tuple[str, ...] = ()
    """What pretrained and champion stand for, as in champion-v1. A new run stores the newest."""
    pinned_defaults: Annotated[int, Between(1, DEFAULTS_VERSION)] = DEFAULTS_VERSION
    """The version of the defaults that the run keeps. A new run stores the newest."""


PIN_SETTINGS = schema_of(_Pins)
RUN_SETTINGS = {
    **schema_of(_Names),
    **schema_of(TrainConfig),
    **RULE_OPTIONS,
    **schema_of(GameConfig),
    **schema_of(NetworkConfig),
    **schema_of(OpponentConfig),
    **schema_of(EvaluationConfig),
    **schema_of(HardwareConfig),
    **PIN_SETTINGS,
}
"""The run's own settings, as against its algorithm's."""
TRAIN_SETTINGS = RUN_SETTINGS | schema_of(FolderOptions)
"""What `casino train` takes, besides the algorithm's settings."""

_POOL_SETTINGS = ("pool_size", "pool_every", "pool_weighting")
CONDITIONAL = frozenset((*TRUNK_SIZES, *SCORER_SIZES, *_POOL_SETTINGS, "card_bonus"))
"""The settings that have an effect only beside certain others. See `_unused_settings`."""

_FROM_START = ("network", *TRUNK_SIZES, *SCORER_SIZES, "picks", "face_down")
"""The settings that a run takes from the weights of `start_from`, unless they are given."""

_OF_PLAYERS = (
    *("reward", "card_bonus", "win_bonus", "picks", "rollout"),
    *("opponent", "opponent_weights", "partner", *_POOL_SETTINGS),
    *("against", "final_matches", "evaluated_policy"),
)
"""The settings that have no effect on a run that learns a belief."""

_OF_DATA_SETS = {"episode": "round", "reward": "margin", "win_bonus": 0.0, "face_down": False}
"""The settings under which a run's own games are like those of a data set."""

_LENGTHS = ("seconds", "steps")
_MAY_CHANGE_ON_RESUMING = (
    *("device", "threads", "worker_timeout", "precision", "checkpoint_seconds"),
    *("against", "final_matches"),
    *PIN_SETTINGS,  # the folder's own pins are used in any case
)
_MOST_ALGORITHM_SETTINGS = 1000


# From flat settings to the config.


def config_of(settings: RunSettings) -> TrainConfig:
    """Build the config from flat settings: import its classes, and parse its agents' names."""
    values, pins = vars(settings), settings.pins
    parse = partial(AgentSpec.parse, pins=pins)
    kind, options = split_options(settings.network)
    factory = load_object(kind) if ":" in kind else None
    start_from = None if settings.start_from is None else weights_spec(settings.start_from, pins)
    opponents = tuple(name if name in (SELF, POOL) else parse(name) for name in settings.opponent)
    partner = None if settings.partner is None else parse(settings.partner)
    agent = belief_agent(settings.algorithm, settings.algorithm_settings)
    against = tuple(map(parse, settings.against)) if agent is None else ()
    return part_of(
        TrainConfig,
        values,
        belief_agent=None if agent is None else parse(agent),
        algorithm=algorithm_config(settings.algorithm, settings.algorithm_settings),
        game=part_of(GameConfig, values, rules=settings.game_rules()),
        network=part_of(
            NetworkConfig,
            values,
            architecture=Architecture(kind, factory, options),
            start_from=start_from,
        ),
        opponents=part_of(OpponentConfig, values, opponent=opponents, partner=partner),
        evaluation=part_of(EvaluationConfig, values, against=against),
        hardware=part_of(HardwareConfig, values),
        settings=settings,
    )


def part_of(part: type[Part], values: Mapping[str, Any], **objects: Any) -> Part:
    """Make a dataclass, with its plain fields from the flat `values` and the rest as keywords."""
    return part(**{name: values[name] for name in schema_of(part)}, **objects)


def checked_settings(values: Mapping[str, Any]) -> RunSettings:
    """Return the run's settings among resolved `values`, or refuse them if they don't agree."""
    settings = RunSettings(**{name: values[name] for name in (*RUN_SETTINGS, TABLE)})
    rules = settings.game_rules()
    require_integer("seed", settings.seed, 0, MAX_SEED)
    require_integer("final_matches", settings.final_matches, 0, MAX_MATCHES)
    if settings.seconds is not None and settings.steps is not None:
        raise CasinoError("give either seconds or steps, not both")
    if settings.games * settings.rollout > MAX_ROLLOUT_STEPS:
        raise CasinoError(f"games times rollout must be at most {MAX_ROLLOUT_STEPS:,}")
    for pin in settings.pinned_agents:
        if pin not in BUILT_IN or pin.rpartition("-v")[0] not in NEWEST:
            raise CasinoError(
                f"pinned_agents names {pin!r}, which this release lacks; upgrade casino-env, "
                f"or name a version such as {NEWEST['champion']}"
            )
    _check_opponents(settings.opponent, settings.opponent_weights)
    if (partner := settings.partner) is not None:
        require_partnerships(rules)
        if partner in (SELF, POOL, "") or isinstance(AgentSpec.parse(partner), TeamSpec):
            raise CasinoError(f"the partner must be one fixed agent, not {partner!r}")
    if settings.face_down and belief_agent(settings.algorithm, settings.algorithm_settings):
        raise CasinoError(
            "a belief network starts from counting the cards, which face_down forbids"
        )
    has_data = data_file(settings.algorithm, settings.algorithm_settings) is not None
    if has_data:
        _require_games_like_data(settings)
    seating = settings.setting_against_self_play()
    if seating and load_algorithm(settings.algorithm).self_play_only:
        plays = "learns from its data set" if has_data else "plays itself"
        raise CasinoError(f"{seating} has no effect here: {settings.algorithm} only {plays}")
    check_evaluation_opponents(settings.against)
    has_length = settings.steps is not None or settings.seconds is not None
    return settings if has_length else settings.replace(seconds=DEFAULT_SECONDS)


def _require_games_like_data(settings: RunSettings) -> None:
    for name, value in _OF_DATA_SETS.items():
        if getattr(settings, name) not in (value, None):  # None is left to `start_from`
            raise CasinoError(
                "a data set has single rounds that are played face up and pay the margin, so "
                f"{name} must be {value!r}, not {getattr(settings, name)!r}"
            )


def _check_opponents(opponents: Sequence[str], weights: Sequence[float]) -> None:
    if not opponents:
        raise CasinoError("name at least one opponent: self, pool, or any agent")
    are_shares = all(weight >= 0 for weight in weights) and 0 < sum(weights) < math.inf
    if weights and not (are_shares and len(weights) == len(opponents)):
        raise CasinoError(
            f"opponent_weights must have a positive number for each of the "
            f"{len(opponents)} opponents, or 0 for some, not {list(weights)}"
        )


def check_evaluation_opponents(against: Sequence[str]) -> None:
    """Refuse a list of evaluation opponents that is empty, or that has a name twice."""
    if not against or len(set(against)) < len(against):
        raise CasinoError(f"against must name one agent or more, once each, not {list(against)}")


# From what the user gives to flat settings.


class _NotGiven:
    def __repr__(self) -> str:
        return "NOT_GIVEN"


NOT_GIVEN: Any = _NotGiven()
"""The default of a keyword, which leaves its value to a settings file or a resumed run."""
# These keywords have plain defaults instead, which also count as not given.
_NEUTRAL_DEFAULTS = {"out": None, "resume": False, "matches": None}


def given_keywords(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that the caller gave, from the `locals()` of `train` or `exploit`.

    Rules, classes and paths that are given as objects are spelt as a settings file has them.
    """
    given = {
        name: value
        for name, value in arguments.items()
        if name not in ("agent", "config", "progress", "callback", "more")
        and value is not _NEUTRAL_DEFAULTS.get(name, NOT_GIVEN)
    }
    given |= arguments["more"]
    if isinstance(given.get("rules"), Rules):
        given = rules_as_settings(given.pop("rules")) | given
    if isinstance(given.get("algorithm"), type):
        given["algorithm"] = name_of_algorithm(given["algorithm"])
    if callable(given.get("network")):
        given["network"] = _name_of_network(given["network"])
    is_from_a_run = hasattr(given.get("start_from"), "folder")
    if is_from_a_run and "network" in given_names(layers_of(arguments.get("config"), given)):
        # A `Run` would bring along its own network's class, but the given network prevails.
        given["start_from"] = given["start_from"].folder
    for name in given.keys() & {"start_from", "opponent", "partner", "against"}:
        given[name] = with_paths_as_names(given[name])
    if not isinstance(given.get("agent", ""), str):  # the setting of an algorithm, such as belief
        given["agent"] = with_paths_as_names(given["agent"])
    if isinstance(given.get("data"), os.PathLike):  # likewise, of one that learns from data
        given["data"] = os.fspath(given["data"])
    return given


def given_names(layers: Sequence[Layer]) -> set[str]:
    """Return the names of the settings to which `layers` give a value, even if the default."""
    merged = ChainMap(*(with_qualified_keys(layer.values) for layer in reversed(layers)))
    return {key.removeprefix(QUALIFIER) for key, value in merged.items() if value is not None}


def layers_of(config: FilePath | None, given: Mapping[str, Any]) -> list[Layer]:
    """Return the settings file `config`, if there is one, and then the keywords or the flags."""
    return [Layer(given)] if config is None else [read_settings(config), Layer(given)]


def rules_as_settings(rules: Rules) -> dict[str, Any]:
    """Return the preset and every rule option, so that they hide any in the layers beneath."""
    preset, options = rules.as_preset()
    return {"rules": preset} | dict.fromkeys(RULE_OPTIONS) | options


def _name_of_network(network: Any) -> str:
    """Return a class, or a `partial` of one, as `module:Class` with any options."""
    if isinstance(network, type):
        return reference_to(network)
    if isinstance(network, partial) and isinstance(network.func, type) and not network.args:
        return join_options(reference_to(network.func), network.keywords)
    raise CasinoError("give the network as a class, or as a partial of one with keywords")


def with_paths_as_names(agents: Any) -> Any:
    """Return an agent, or a list of them, with each path or `Run` as its unambiguous name."""
    if isinstance(agents, list | tuple):
        return list(map(with_paths_as_names, agents))
    if hasattr(agents, "choose"):
        raise CasinoError("a run stores its agents by name, so give yours as 'file.py:Class'")
    if not isinstance(agents, os.PathLike):
        return agents
    text, name = os.fsdecode(agents), AgentSpec.parse(agents).name
    # The path's own spelling is kept, unless only a leading ./ shows that it is a path.
    is_reserved = text in (SELF, POOL, *BUILT_IN, *NEWEST)
    needs_no_dot = not is_reserved and ":" not in text and text == unquote(text.strip())
    return text if name == f"./{text}" and needs_no_dot else name


def resolve(schema: Schema, layers: Sequence[Layer]) -> dict[str, Any]:
    """Lay settings over one another, and refuse any that is unknown, ambiguous or of no effect.

    Args:
        schema: The command's own settings, with its defaults.
        layers: What the user asks for, with the last on top. If they resume a run, its stored
            settings lie beneath. Those were accepted when it began, and `layers` may repeat them.

    Returns:
        A value for each setting of `schema`, and under `TABLE` for each of the algorithm's.
    """
    resumed = resumed_layers(schema, layers)
    values = _all_values(schema, [*resumed, *layers])
    stored = own_values(schema, resumed) if resumed else {}
    repeated = {name for name in stored if values[name] == stored[name]}
    for name in values[TABLE]:
        if name in schema and name not in repeated:
            _refuse_if_ambiguous(name, values["algorithm"], layers)
    for name, reason in _unused_settings(values).items():
        giving = [layer for layer in layers if name in layer.values]
        if giving and name not in repeated:
            _refuse_unused(name, reason, giving[-1])
            values[name] = schema[name].default
    return values


def resumed_layers(schema: Schema, layers: Sequence[Layer]) -> list[Layer]:
    """Return the stored settings of the run that `layers` ask to resume, if there is one."""
    wanted = own_values({name: schema[name] for name in schema.keys() & {"out", "resume"}}, layers)
    if wanted.get("resume") and wanted["out"]:
        file = wanted["out"] / SETTINGS_FILE
        if os.path.exists(file):  # noqa: PTH110 (Path.exists raises on an overlong name)
            return [read_settings(file)]
    return []


def own_values(schema: Schema, layers: Sequence[Layer]) -> dict[str, Any]:
    """Return the values of the settings in `schema` alone, which imports no algorithm."""
    parts = []
    for layer in layers:
        own = {name: value for name, value in layer.values.items() if name in schema}
        if any(own.get(name) is not None for name in _LENGTHS):
            own = dict.fromkeys(_LENGTHS) | own  # either length replaces both of those beneath
        parts.append(replace(layer, values=own))
    return overlay(schema, parts)


def _all_values(schema: Schema, layers: Sequence[Layer]) -> dict[str, Any]:
    """Return the values of the settings in `schema`, and under `TABLE` the algorithm's."""
    values = own_values(schema, layers)
    algorithm = values["algorithm"]
    declared = declared_by(algorithm)
    pins = Pins(defaults=values["pinned_defaults"])
    table = defaults_of(algorithm, pins)
    for layer in layers:
        with layer.blamed():
            for name, value in _algorithm_values(layer, schema).items():
                if name in declared:
                    table[name] = typed(name, value, declared[name].kind)
                elif not _is_for_another_algorithm(name, layer, algorithm):
                    raise _unknown_setting(name, algorithm, [*schema, *declared])
    if data := data_file(algorithm, table):
        values = own_values(schema, [_defaults_from_data(data, layers), *layers])
    if "network" in schema and not any("network" in layer.values for layer in layers):
        values["network"] = _default_network(values, table, pins)
    if values.get("start_from") is not None and not pins.has_first_defaults:
        given = {name for layer in layers for name in layer.values}
        values |= {name: None for name in _FROM_START if name not in given}
    return values | {TABLE: table}


def _defaults_from_data(data: str, layers: Sequence[Layer]) -> Layer:
    """Return the game and the reward of a data set, to lie beneath what the user gives."""
    from casino_agents.datasets.reading import game_of_dataset  # which loads pyarrow

    game = game_of_dataset(data)
    rules = {} if "rules" in given_names(layers) else rules_as_settings(game.rules)
    return Layer(rules | {"players": game.players, "reward": _OF_DATA_SETS["reward"]})


def _default_network(values: Mapping[str, Any], table: Mapping[str, Any], pins: Pins) -> str:
    """Return the network of a run that names none. `table` has the algorithm's settings."""
    if belief_agent(values["algorithm"], table) is not None:
        return "belief"
    if values["face_down"]:
        return "gru"
    if pins.has_first_defaults:
        return FIRST_NETWORK
    # The last deal is much of a small game, so there a solver would stand in for the algorithm.
    rules = Rules.preset(values["rules"], **given_rule_options(values))
    return "endgame" if rules.deck == Rules().deck else "scoring"


def inheriting(settings: RunSettings, source: Mapping[str, Any]) -> RunSettings:
    """Return `settings` with what they leave to `start_from` taken from the settings `source`.

    That is each one that is None, and the options of a user's class that has the name of the
    source's, in whichever file it is now.
    """
    if settings.start_from is None or settings.pins.has_first_defaults:
        return settings
    values = {name: source[name] for name in _FROM_START if getattr(settings, name) is None}
    if settings.network is not None:
        kind, options = split_options(settings.network)
        stored_kind, stored = split_options(source["network"])
        if stored.keys() - options and kind.split(":")[-1] == stored_kind.split(":")[-1]:
            values["network"] = join_options(kind, stored | options)
    return settings.replace(**values)


def _algorithm_values(layer: Layer, schema: Schema) -> dict[str, Any]:
    """Return a layer's values that are not for `schema`, by their names without the qualifier."""
    given: dict[str, Any] = {}
    for key, value in with_qualified_keys(layer.values).items():
        if key not in schema:
            name = key.removeprefix(QUALIFIER)
            value = None if isinstance(value, dict) and not value else value  # TOML has no None
            if name in given and given[name] != value:
                raise CasinoError(f"{name} is set twice, once as {QUALIFIER}{name}")
            given[name] = value
    return given


def with_qualified_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` with a qualified key in place of each entry of the algorithm's table."""
    table = values.get(TABLE, {})
    if not isinstance(table, Mapping):
        raise CasinoError(f"{TABLE} must be a table of names and values, not {shown(table)}")
    qualified = plain_keys({f"{QUALIFIER}{name}": value for name, value in table.items()})
    return {key: value for key, value in values.items() if key != TABLE} | qualified


# Refusing settings that are unknown, ambiguous or of no effect.


def _is_for_another_algorithm(name: str, layer: Layer, algorithm: str) -> bool:
    """Return whether a key is in a file that was written for another algorithm, which has it."""
    if layer.file is None:
        return False
    if layer.version <= LAST_SETTINGS_OF_PPO_ALONE and name in declared_by("ppo"):
        return True
    written_for = own_values(RUN_SETTINGS, [layer])["algorithm"]
    if written_for in ALGORITHMS or written_for == algorithm:
        return name in declared_by(written_for)
    # Only importing the user's code could tell, and it may be gone.
    warn(f"{layer.file} sets {name} for {written_for}, and {algorithm} passes over it")
    return True


def _unknown_setting(name: str, algorithm: str, known: Collection[str]) -> CasinoError:
    if name in TRAIN_SETTINGS:
        return CasinoError(f"{name} is a setting of the run's own, so it can't be in {TABLE}")
    if others := built_ins_with(name):
        return CasinoError(f"{name} is a setting of {' and '.join(others)}, and not of {algorithm}")
    return unknown("setting", name, sorted(known))


def _refuse_if_ambiguous(name: str, algorithm: str, layers: Sequence[Layer]) -> None:
    """Raise if a name that the run and the algorithm share is given only in its short spelling."""
    qualified = QUALIFIER + name
    clear = [layer.file for layer in layers if qualified in with_qualified_keys(layer.values)]
    for layer in layers:
        if name in layer.values and layer.file not in clear and not _lists_all_settings(layer):
            with layer.blamed():
                raise CasinoError(
                    f"{name} is a setting both of the run and of {algorithm}. For the algorithm's, "
                    f"write {qualified}. For the run's, give both {name} and {qualified}"
                )


def _unused_settings(values: Mapping[str, Any]) -> dict[str, str]:
    """Return the names of the settings that have no effect on a run, each with the reason."""
    unused: dict[str, str] = {}
    # A network that is left to `start_from` may turn out to have every size.
    network, _ = split_options(values["network"] or "endgame")
    critic_sizes = TRUNK_SIZES if values[TABLE].get("critic_sees_hands") else ()
    for name in (*TRUNK_SIZES, *SCORER_SIZES):
        if name not in (*sizes_of(network), *critic_sizes):
            unused[name] = (
                "it shapes only the built-in networks. An option of your own network goes in its "
                f"name, as in {network}:{name}={values[name]}"
                if ":" in network
                else f"the network {network} has no scorer"
            )
    if POOL not in values["opponent"]:
        unused |= dict.fromkeys(_POOL_SETTINGS, f"{POOL} is not among the opponents")
    if values["reward"] != "dense":
        unused["card_bonus"] = f"it shapes only the reward dense, and not {values['reward']}"
    if belief_agent(values["algorithm"], values[TABLE]) is not None:
        reason = "a belief network learns from whole episodes of its agent, and plays no moves"
        unused |= dict.fromkeys(_OF_PLAYERS, reason)
        if not values["final_matches"]:  # which asks for no closing table, and gets none
            del unused["final_matches"]
    return unused


def unused_under(layers: Sequence[Layer]) -> Collection[str]:
    """Return the names of the settings that would have no effect on a run with these layers."""
    return _unused_settings(_all_values(RUN_SETTINGS, layers)).keys()


def _refuse_unused(name: str, reason: str, layer: Layer) -> None:
    """Refuse an unused setting, unless it is a whole set's default, or its own file uses it."""
    if _lists_all_settings(layer) and _tupled(layer.values[name]) == RUN_SETTINGS[name].default:
        return
    if layer.file is not None and name not in _unused_settings(vars(stored_settings(layer))):
        return
    with layer.blamed():
        raise CasinoError(f"{name} has no effect here: {reason}")


def _lists_all_settings(layer: Layer) -> bool:
    """Return whether a layer is a whole set, as a run stores it, and not a few changes."""
    return layer.values.keys() >= CONDITIONAL


# A run's settings as its folder and its checkpoint store them.


def read_settings(path: FilePath) -> Layer:
    """Read a settings file of any version as a layer in today's form."""
    layer = read_toml(path)
    return replace(layer, values=migrate_settings(layer.values, layer.version))


def stored_settings(layer: Layer) -> RunSettings:
    """Return the settings that a run stored. The algorithm's stay unchecked: it isn't imported."""
    values = own_values(RUN_SETTINGS, [layer])
    with layer.blamed():
        table = _algorithm_values(layer, RUN_SETTINGS)
        if len(table) > _MOST_ALGORITHM_SETTINGS:
            raise CasinoError(f"an algorithm has at most {_MOST_ALGORITHM_SETTINGS:,} settings")
    return RunSettings(**values, algorithm_settings={key: _tupled(table[key]) for key in table})


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value


def settings_text(settings: RunSettings) -> str:
    """Return the text of a run's settings.toml."""
    table = settings.algorithm_settings
    spelt: dict[str, Any] = {name: {} if value is None else value for name, value in table.items()}
    return to_toml(vars(settings) | {TABLE: spelt})


def differences(saved: RunSettings, wanted: RunSettings) -> list[str]:
    """Return, in words, the settings that make `wanted` another run than the `saved` one."""
    wanted = inheriting(wanted, vars(saved))
    ignored = {TABLE, *_MAY_CHANGE_ON_RESUMING, *_unused_settings(vars(saved))}
    if saved.game_rules() == wanted.game_rules():
        ignored |= {"rules", *RULE_OPTIONS}
    own = {name: value for name, value in vars(saved).items() if name not in ignored}
    found = _differences(own, vars(wanted))
    if saved.algorithm == wanted.algorithm:
        # A setting that the algorithm has gained since counts as having had its default.
        table = defaults_of(wanted.algorithm, saved.pins) | saved.algorithm_settings
        data = data_file(wanted.algorithm, table)
        if data and not os.path.exists(data):  # noqa: PTH110 (Path's may raise)
            del table["data"]  # it has been moved, and its fingerprint tells whether it is the same
        found += _differences(table, wanted.algorithm_settings)
    return found


def _differences(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    changed = [name for name in saved if saved[name] != wanted.get(name)]
    return [f"{name} {saved[name]!r}, not {wanted.get(name)!r}" for name in changed]


def require_same_run(saved: RunSettings, wanted: RunSettings, source: str) -> None:
    """Refuse to go on from `source`, a folder or a checkpoint, under other settings than its."""
    if found := differences(saved, wanted):
        raise CasinoError(
            f"{source} is of a run with {'; '.join(found)}. To train on under other settings, "
            "begin a new run with start_from"
        )

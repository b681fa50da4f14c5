"""Every migration of stored data: a function from what an earlier release wrote to today's form.

Each reader applies its migration first, so the rest of the package knows only the newest formats.
docs/compatibility.md lists the formats and their versions.
"""

import json
import os
import re
from collections.abc import Collection, Mapping
from typing import Any

from casino_agents.common.fingerprints import (
    NAME,
    OPTIONS,
    VERSION,
    WEIGHTS,
    Fingerprint,
    team_fingerprint,
)
from casino_agents.common.names import (
    FIRST_DEFAULTS,
    FIRST_PINS,
    join_options,
    quote,
    split_options,
)
from casino_env import CasinoError

LAST_SETTINGS_OF_PPO_ALONE = 2
"""A settings file up to this version was written for PPO, whichever algorithm it names now."""
LAST_OLD_SETTINGS = 3
"""The version of the settings files and the experiment files of release 0.2."""

_AGENT_SETTINGS = ("opponent", "partner", "against", "start_from")
_OLD_BUILT_IN = re.compile(
    "random|greedy|heuristic|search|nash|ismcts|(pretrained|champion)(-v[12])?"
)
_OLD_CLASS = re.compile(r"(?P<place>.+\.py|[\w.]+):\w+")
_MOST_PLUS_SIGNS = 64  # each is tried as the place between two partners


# Settings files and experiment files.


def migrate_settings(values: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Return the values of a settings file, with what its version meant without saying it."""
    if version > LAST_OLD_SETTINGS:
        return dict(values)
    implied = FIRST_DEFAULTS | ({"pinned_agents": FIRST_PINS} if version == 1 else {})
    return migrate_start_from(implied | migrate_agent_names(values))


def migrate_start_from(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return an old run's settings with `start_from` naming the version that it began from.

    Release 0.2 took `pretrained` for version 1 if the network was `scoring`, as that version's is.
    """
    pins = values.get("pinned_agents")
    means_version_1 = isinstance(pins, list | tuple) and "pretrained-v1" in pins
    fell_back = (
        values.get("start_from") == "pretrained"
        and values.get("network", "scoring") == "scoring"
        and not means_version_1
    )
    return dict(values) | ({"start_from": "pretrained-v1"} if fell_back else {})


def migrate_agent_names(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return an old table of settings with its agents' names in today's spelling."""

    def respelt(name: Any) -> Any:
        return migrate_agent_name(name) if isinstance(name, str) else name  # refused later

    migrated = dict(table)
    for key, value in table.items():
        if key in _AGENT_SETTINGS:
            migrated[key] = list(map(respelt, value)) if isinstance(value, list) else respelt(value)
    return migrated


# Checkpoints.


def migrate_checkpoint(facts: Mapping[str, Any], array_names: Collection[str]) -> dict[str, Any]:
    """Return the facts of a checkpoint of any version in today's form, for the same arrays."""
    migrated = dict(facts)
    if "pinned_defaults" not in facts["settings"]:  # a checkpoint's settings have no version
        migrated["settings"] = migrate_settings(facts["settings"], LAST_OLD_SETTINGS)
    if "state" not in facts:
        migrated["state"] = _state_of_version_1(facts, array_names)
    return migrated


def _state_of_version_1(facts: Mapping[str, Any], names: Collection[str]) -> list[Any]:
    """Return the `state` that a checkpoint of version 1 implied by its arrays' fixed names."""

    def node(**contents: Any) -> dict[str, Any]:
        return {"path": "", "original": None} | contents

    def table(items: Mapping[Any, Any]) -> dict[str, Any]:
        return node(dict=list(items.values()), keys=list(items))

    def array(name: str) -> dict[str, Any]:
        return node(array=name, is_scalar=False)

    def under(prefix: str) -> dict[str, str]:
        return {name.removeprefix(prefix): name for name in names if name.startswith(prefix)}

    def tensors(prefix: str) -> dict[str, Any]:
        found = under(prefix).items()
        return table({key: node(tensor=name, on_device=False) for key, name in found})

    def numbers(prefix: str) -> list[int]:
        return sorted({int(key.replace("/", ".").partition(".")[0]) for key in under(prefix)})

    settings = facts["settings"]
    streams = [array(f"tables/streams.{number}") for number in numbers("tables/streams.")]
    env = {
        "batch": table({key: array(name) for key, name in under("tables/batch.").items()}),
        "steps": facts["updates"] * settings["rollout"] * settings["games"],
        "streams": array("streams"),
        "returns": array("tables/returns"),
        "seat_owners": array("tables/sitters"),
        "opponents_streams": node(list=streams),
    }
    opponents = {
        "pool": node(list=[tensors(f"modules/pool.{at}.") for at in numbers("modules/pool.")]),
        "strengths": array("strengths"),
        "snapshots": facts["snapshots"],
    }
    moments = {index: tensors(f"adam.{index}/") for index in numbers("adam.")}
    states = {
        "self.network": tensors("modules/trained.network."),
        "self.critic": tensors("modules/trained.critic."),
        "trainer.average": tensors("modules/average."),
        "self.optimizer": table({"state": table(moments)}),
        "trainer.env": table(env),
        "trainer.opponents": table(opponents),
    }
    present = {path: state for path, state in states.items() if state["keys"]}
    outlines = [(*path.split("."), node(original=path, state=present[path])) for path in present]
    return [*outlines, ("trainer", "updates", facts["updates"])]


# Weights.


def migrate_weights(facts: dict[str, Any]) -> dict[str, Any]:
    """Return the facts of a weights file of any version as version 2 has them."""
    if "blueprint" not in facts:
        return facts
    # Version 1 called the network's spec its blueprint, and all its networks came from PPO.
    return facts | {"network": facts["blueprint"], "policy": "draw", "points": None}


# A tournament's log.


def migrate_log_header(saved: dict[str, Any]) -> dict[str, Any]:
    """Return the first line of a tournament's log as version 3 has it."""
    if saved["version"] >= 3:
        return saved
    agents = saved["agents"]
    if saved["version"] == 1:  # its digests of agents cover source text that has since changed
        agents = {label: {"facts": None, "replay": True} for label in agents}
    return (
        {"pinned_agents": FIRST_PINS, "move_timeout": None}
        | saved
        | {"pinned_defaults": 1, "changes": []}
        | {"agents": {label: _parts_in(agents[label]["facts"] or {}) for label in agents}}
        | {"unverified": [label for label in agents if agents[label]["replay"]]}
    )


def _parts_in(facts: dict[str, Any]) -> Fingerprint:
    """Return the parts of a fingerprint that are among the facts which version 2 kept."""
    if "team" in facts:
        return team_fingerprint(*map(_parts_in, facts["team"]))
    names = {"agent": NAME, "options": OPTIONS, "version": VERSION}
    parts = {part: str(facts[key]) for key, part in names.items() if key in facts}
    parts |= {WEIGHTS: " ".join(facts["weights"])} if "weights" in facts else {}
    return parts | {"its code" + "'" * n: one for n, one in enumerate(facts.get("code", ()))}


# An experiment's findings.


def migrate_findings(findings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the content of `findings.json` as version 2, in which `*_reach` is `*_half_width`."""
    if findings.get("version") != 1:
        return dict(findings)
    renamed = {
        f"{key}_reach": f"{key}_half_width" for key in ("win_rate", "margin", "exploitability")
    }

    def with_new_keys(row: dict[str, Any]) -> dict[str, Any]:
        return {renamed.get(key, key): value for key, value in row.items()}

    migrated: dict[str, Any] = json.loads(json.dumps(findings), object_hook=with_new_keys)
    return migrated | {"version": 2}


# Names of agents.


def migrate_agent_name(name: str) -> str:
    """Return today's spelling of a name that release 0.1 or 0.2 stored.

    Those releases looked on disk to tell whether a `+` or an `@` was part of a path. Such a path
    now needs quotes.
    """
    members = _old_members(name)
    respelt = [_respelt(member) for member in members]
    return name if respelt == members else " + ".join(respelt)


def _old_members(name: str) -> list[str]:
    """Return the names of both partners, or else the one name."""
    for sign in list(re.finditer(r"\+", name))[:_MOST_PLUS_SIGNS]:
        halves = [name[: sign.start()].strip(), name[sign.end() :].strip()]
        if all(map(_was_an_agent, halves)) and not _was_within_one_agent(name, sign.start()):
            return halves
    return [name]


def _was_within_one_agent(name: str, sign: int) -> bool:
    """Return whether the `+` at the index `sign` was read as part of a path or of an option."""
    if not _was_an_agent(name):
        return False
    source, options = _old_split(name)
    if sign < len(source):
        return True
    if _OLD_CLASS.fullmatch(source):  # only spaces set a partner off from the text of an option
        return not (name[sign - 1].isspace() and name[sign + 1].isspace())
    return any("+" in str(value) and _exists(str(value)) for value in options.values())


def _was_an_agent(name: str) -> bool:
    source, _ = _old_split(name)
    if found := _OLD_CLASS.fullmatch(source):
        return not found["place"].endswith(".py") or _exists(found["place"])
    run, _, tag = source.rpartition("@")
    is_snapshot = _exists(run) and "+" not in tag.replace("e+", "")
    return bool(_OLD_BUILT_IN.fullmatch(source)) or _exists(source) or is_snapshot


def _respelt(name: str) -> str:
    """Return one agent's name, with quotes around any path or option that now needs them."""
    source, options = _old_split(name)
    run, at, tag = source.rpartition("@")
    if _exists(source) or _OLD_CLASS.fullmatch(source):
        spelt = quote(source)
    else:
        spelt = quote(run) + at + tag if _exists(run) else source
    has_plus = any(isinstance(value, str) and "+" in value for value in options.values())
    return join_options(spelt, options) if has_plus or spelt != source else name


def _old_split(name: str) -> tuple[str, dict[str, object]]:
    try:
        return (name, {}) if _exists(name) else split_options(name)
    except CasinoError:  # parsing the name will say what is wrong with it
        return name, {}


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path.replace("\0", "")))  # noqa: PTH110, PTH111

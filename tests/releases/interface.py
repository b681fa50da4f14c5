"""The public interface as a set of facts: names, signatures, flags, keys of output, and routes."""

import csv
import io
import json
import os
import pkgutil
import re
from contextlib import redirect_stdout, suppress
from pathlib import Path
from unittest.mock import patch

import gymnasium
import numpy as np
from werkzeug.serving import BaseWSGIServer

import casino_env
from casino_agents import PolicyAgent, Run, evaluate, experiment, exploit, make_agent
from casino_agents.cli import main
from casino_env import BatchEnv, CasinoError, Game, Rules
from tests.releases.samples import EXPERIMENT, TINY
from tests.releases.signatures import facts_of, facts_of_result, lost, parameters_of

_IMPORT = "import "
_NEED_EXTRAS = ("openspiel", "sb3", "ismcts")

_FLAG = re.compile(
    r"^\W*?(--\w[\w-]*)(?:, (--[\w-]+))?(?: (\S+))?(.*?)(?=^\W*?--\w|\Z)", re.M | re.S
)


def imports_of_the_manual(root):
    """Every dotted path that the manual, the examples and the notebooks import or name."""
    patterns = ("README.md", "docs/*.md", "examples/*.py", "notebooks/*.ipynb")
    text = "\n".join(file.read_text("utf-8") for one in patterns for file in root.glob(one))
    paths = set(re.findall(r"\bcasino_(?:env|agents)(?:\.\w+)+", text))
    for module, names in re.findall(r"from (casino_[\w.]+) import ([\w, ]+)", text):
        paths |= {f"{module}.{name.strip()}" for name in names.split(",")}
    return paths


def facts(paths, extras=True):
    """`paths` are importable beside what the packages export. This writes in the working folder."""
    found = {*_rules(), *_commands(), *_outputs(), *_results(), *_routes()}
    for path in _within_reach({"casino_env", "casino_agents", *paths}, extras):
        found.update(_importable(path))
    for name in _within_reach(_choices(make_agent), extras):
        found.update(_agent(name))
    return found


def lost_since(releases, extras):
    """The stored facts that no longer hold. Without `extras`, other libraries' are left out."""
    files = (release / "interface.txt" for release in releases)
    stored = _within_reach(
        {fact for file in files for fact in file.read_text().splitlines()}, extras
    )
    assert stored
    paths = {fact.removeprefix(_IMPORT) for fact in stored if fact.startswith(_IMPORT)}
    return lost(stored, facts(paths, extras))


def _within_reach(texts, extras):
    return {text for text in texts if extras or not any(one in text for one in _NEED_EXTRAS)}


def _importable(path):
    try:
        thing = pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        return
    yield _IMPORT + path
    yield from facts_of(path, thing)
    if isinstance(thing, type(casino_env)):
        for name in getattr(thing, "__all__", ()):
            yield from _importable(f"{path}.{name}")


def _choices(maker):
    """The names that the refusal of an unknown one offers."""
    try:
        maker("?")
    except CasinoError as error:
        offered = str(error).rpartition("choose from ")[2].split(", ")
    return [name for name in offered if re.fullmatch(r"[\w-]+", name)]


def _agent(name):
    agent = make_agent(name)
    yield from parameters_of(f"agent {name}", type(agent))
    yield from facts_of_result(f"agent {name}", agent)


def _rules():
    """How rules are spelt matters too, since records and results store the spelling."""
    for name in _choices(Rules.preset):
        preset = Rules.preset(name)
        for option, value in vars(preset).items():
            yield f"preset {name} has {option}={value}"
            if isinstance(value, bool):
                with suppress(CasinoError):
                    changed = Rules.preset(name, **{option: not value})
                    yield f"preset {name} with {option}={not value} is spelt {changed}"


def _casino(*words):
    with redirect_stdout(io.StringIO()) as printed, patch.dict(os.environ, COLUMNS="1000"):
        assert main(list(map(str, words))) == 0
    return printed.getvalue()


def _commands():
    _casino("--version")
    for command in re.findall(r"^  (\w+) ", _casino("--help"), re.M):
        yield f"casino {command}"
        arguments, _, options = _casino(command, "--help").partition(" options ")
        for default in re.findall(r"\(default: (.*?)\) ", arguments):
            yield f"casino {command} takes an argument, by default {default}"
        for flag, negation, form, words in _FLAG.findall(options):
            yield from (f"casino {command} {one}" for one in (flag, negation) if one)
            for choice in re.findall(r"\w+", "".join(re.findall(r"\{(.*?)\}", form))):
                yield f"casino {command} {flag} may be {choice}"
            for default in re.findall(r"\(default: (.*?)\) ", words)[-1:]:
                yield f"casino {command} {flag} is by default {default}"


def _keys(name, value):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _keys(f"{name}.{key}", inner)
    elif isinstance(value, list):
        yield f"{name} is a list"
        for inner in value:
            yield from _keys(f"{name}[]", inner)
    elif isinstance(value, bool | str):
        yield f"{name} is a {type(value).__name__}"
    else:
        yield f"{name} is a number" if isinstance(value, int | float) else f"{name} is there"


def _outputs():
    tiny = [word for key, value in TINY.items() for word in (f"--{key}", value)]
    Path("plan.toml").write_text(EXPERIMENT)
    Path("failing.py").write_text("class Bot:\n    choose = print\n")
    faulty = ("greedy", "random", "failing.py:Bot", "--on-error", "forfeit", "--episode", "round")
    commands = {
        "eval": ("heuristic", "greedy", "--matches", 4, "--sweeps", "--out", "eval"),
        "benchmark": ("greedy", "--matches", 2, "--out", "benchmark"),
        "experiment": ("plan.toml", "--out", "experiment"),
        "exploit": ("greedy", *tiny, "--evaluations", 1, "--matches", 4, "--out", "exploit"),
    }
    for command, words in commands.items():
        yield from _keys(f"casino {command} --json", json.loads(_casino(command, *words, "--json")))
    faults = json.loads(_casino("eval", *faulty, "--matches", 2, "--json"))["faults"]
    yield from _keys("casino eval --json.faults", faults)
    _casino("train", *tiny, "--final-matches", 2, "--out", "train")
    for file in (file for out in (*commands, "train") for file in Path(out).glob("[!.]*.*")):
        name = f"the file {file.as_posix()}"
        yield name
        if file.suffix == ".json":
            yield from _keys(name, json.loads(file.read_text()))
        elif file.suffix == ".csv":
            columns = next(csv.reader(file.read_text().splitlines()))
            yield from (f"{name} has the column {column}" for column in columns)


def _results():
    """What the public functions return. The folders of `_outputs` spare the training."""
    results, batch = evaluate("greedy", "random", matches=2), BatchEnv(1)
    batch.reset()
    run, game = Run("train"), Game(episode="round")
    while not game.over:
        game.play(game.legal_moves()[-1])
    try:
        evaluate(PolicyAgent(lambda observations, masks: np.full(len(masks), -1)), "random")
    except CasinoError as error:
        fault = error.fault
    single = gymnasium.make("casino_agents:Casino-v0")
    vector = gymnasium.make_vec("casino_agents:Casino-v0", 2)
    (table := casino_env.env()).reset(seed=0)
    returned = {
        "evaluate()": results,
        "evaluate().pair()": results.pairs[0],
        "evaluate().pair().margin_ci": results.pairs[0].margin_ci,
        "evaluate().ratings[]": results.ratings[0],
        "evaluate().habits[]": results.habits[0],
        "error.fault": fault,
        "experiment()": experiment("plan.toml", out="experiment", progress=False),
        "exploit()": exploit("greedy", out="exploit", resume=True, matches=2, progress=False),
        "train()": run,
        "train().settings": run.settings,
        "train().agent()": run.agent(),
        "BatchEnv()": batch,
        "BatchEnv().settings": batch.settings,
        "BatchEnv().finished()": batch.finished(),
        "Game().rounds[]": game.rounds[0],
        "Game().rounds[].points[]": game.rounds[0].points[0],
        "env()": table,
        "Casino-v0": single,
        "Casino-v0 as a vector": vector,
    }
    for name, result in returned.items():
        yield from facts_of_result(name, result)
    infos = {"env()": table.last()[4], "Casino-v0": single.reset(seed=0)[1]}
    for name, info in (infos | {"Casino-v0 as a vector": vector.reset(seed=0)[1]}).items():
        yield from (f"{name} has the info {key}" for key in info)
    yield from parameters_of("Casino-v0", type(single))
    yield from parameters_of("Casino-v0 as a vector", type(vector))
    yield from parameters_of("casino_agents.cli.main", main)
    yield f"env() is named {table.metadata['name']}"


def _routes():
    """`casino play` is asked, in place of serving, what it would answer."""
    found = []

    def ask(server, *_):
        for rule in server.app.url_map.iter_rules():
            choice = re.search(r"<any\((.*?)\):\w+>", rule.rule)
            paths = (
                [rule.rule.replace(choice[0], one) for one in choice[1].split(", ")]
                if choice
                else [rule.rule]
            )
            found.extend(f"route {method} {path}" for method in rule.methods for path in paths)
        token = re.search(r"\d/([\w-]+)/", printed.getvalue())[1]

        def post(wish, **form):
            origin = {"Origin": "http://localhost"}
            reply = server.app.test_client().post(f"/{token}/{wish}", data=form, headers=origin)
            found.extend(_keys(f"route {wish} given {', '.join(form)} answers ", reply.json))

        post("advance", step=0)
        post("hint", step=1)
        post("move", step=1, kind="capture", card="3C", table="JC", value=0)
        post("move", step=1, kind="trail", card="3C", table="")
        post("advance", step=0)

    with (
        patch.object(BaseWSGIServer, "serve_forever", ask),
        redirect_stdout(io.StringIO()) as printed,
    ):
        assert main(["play", "greedy", "--coach", "greedy", "--seed", "0", "--no-browser"]) == 0
    return found

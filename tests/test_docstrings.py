"""Every public name says what it takes and gives, and the examples in docstrings run."""

import doctest
import inspect
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import docstring_parser
import pytest

INTERFACE = (Path(__file__).parents[1] / "docs" / "interface.md").read_text("utf-8")
LIBRARIES = {
    "sb3": "stable_baselines3",
    "openspiel": "pyspiel",
    "textarena": "textarena",
    "trl": "datasets",
}
MODULES = [
    import_module(name)
    for name in re.findall(r"^(?:##|\|) `(casino_[\w.]+)`", INTERFACE, re.MULTILINE)
    if find_spec(LIBRARIES.get(name.rpartition(".")[2], "numpy"))
]
# Each of these must have an example.
MAIN_NAMES = [
    *("Game", "View", "Move", "Rules", "BatchEnv", "CasinoEnv", "legal_moves", "encode"),
    *("describe", "make_agent", "PolicyAgent", "AgentPolicy", "Mixture", "Team", "TextAgent"),
    *("parse_reply", "evaluate", "review", "train", "Run", "load_network", "solve", "exploit"),
    *("experiment", "Algorithm", "advantages_by_seat", "TransitionBuffer", "EpisodeBuffer"),
    *("ReplayBuffer", "LegalCategorical", "SearchAgent", "TextEnv", "write_dataset"),
    "OfflineDataset",
]


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("casino_")


def public_names():
    """By qualified name: each export and its own methods and properties, and if it is called."""
    found = {}
    for module in MODULES:
        for export in (getattr(module, name) for name in getattr(module, "__all__", ["main"])):
            if not (is_ours(export) and (inspect.isclass(export) or inspect.isfunction(export))):
                continue
            found[export.__qualname__] = export
            for name, member in inspect.getmembers_static(export if inspect.isclass(export) else 0):
                function = getattr(member, "fget", None) or getattr(member, "func", member)
                function = inspect.unwrap(function)
                if not name.startswith("_") and inspect.isfunction(function) and is_ours(function):
                    found[function.__qualname__] = function, member is function or callable(member)
    return {name: one if isinstance(one, tuple) else (one, True) for name, one in found.items()}


PUBLIC = public_names()


def arguments_of(thing):
    if inspect.isclass(thing):
        constructor = thing.__new__ if issubclass(thing, tuple) else thing.__init__
        if not (is_ours(constructor) or issubclass(thing, tuple)):
            return set()
    return set(inspect.signature(thing).parameters) - {"self", "cls"}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_a_summary_and_describes_its_arguments_and_its_result(name):
    thing, is_called = PUBLIC[name]
    parsed = docstring_parser.parse(inspect.getdoc(thing) or "", docstring_parser.Style.GOOGLE)
    assert re.fullmatch(r"[A-Z].*\.", parsed.short_description or ""), "a summary of one line"
    described = {one.arg_name.lstrip("*") for one in parsed.params if one.args[0] == "param"}
    assert described == arguments_of(thing)
    if inspect.isfunction(thing) and is_called:
        gives_something = inspect.signature(thing).return_annotation not in (None, "None")
        assert bool(parsed.returns) == gives_something


@pytest.mark.parametrize("name", MAIN_NAMES)
def test_a_main_name_has_an_example(name):
    assert ">>> " in PUBLIC[name][0].__doc__


@pytest.mark.parametrize(
    "name", [one for one in PUBLIC if ">>> " in (PUBLIC[one][0].__doc__ or "")]
)
def test_an_example_runs_and_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(PUBLIC[name][0].__doc__, {}, name, None, None)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed == 0

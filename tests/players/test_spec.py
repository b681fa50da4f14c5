"""Agents' names: their grammar, the agents that they make, and paths as agents."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from casino_agents import Mixture, Run, Team, evaluate, make_agent, nash_mixture, train
from casino_agents.common.names import Pins
from casino_agents.players.spec import AgentSpec
from casino_env import CasinoError, Game, Rules
from casino_env.errors import CasinoWarning
from tests.support.tournaments import skip_figures, stored_units
from tests.support.training import SAMPLES, same_weights, stopped_run, tiny_run

parse = AgentSpec.parse

RUN = SAMPLES / "run-v1"
PARTNERS = {"rules": Rules(partnerships=True), "players": 4}
BOT = """
from dataclasses import dataclass

@dataclass
class Bot:
    place: int = 0
    label: str = ""

    def reset(self, seed):
        self.seed = seed

    def choose(self, view):
        return view.legal_moves()[self.place]

class Broken:
    def __init__(self):
        raise RuntimeError("no\\nweights")

class Seedless(Bot):
    def reset(self):
        pass

def last_bot():
    return Bot(-1)

ready = Bot(1)
number = 3
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_bot.py").write_text(BOT)
    (tmp_path / "typo.py").write_text("def (")
    (tmp_path / "quits.py").write_text("raise SystemExit(2)")
    yield tmp_path
    sys.modules.pop("my_bot", None)


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("my_bot:Bot", 0),
        ("my_bot.py:Bot", 0),
        ("my_bot:Bot:place=2", 2),
        ("./my_bot.py:Bot:label=a b, place=2", 2),
        ("my_bot.py:last_bot", -1),
        ("my_bot.py:ready", 1),
    ],
)
def test_makes_and_seeds_a_users_agent(name, place):
    agent, game = make_agent(name, seed=9), Game(seed=0)
    assert agent.seed == 9
    assert agent.choose(game.view(game.turn)) == game.legal_moves()[place]


def test_a_file_may_import_its_neighbours_and_is_read_again_when_it_changes(folder):
    (folder / "bots").mkdir()
    (folder / "bots" / "bot_neighbour.py").write_text(BOT)
    path = list(sys.path)
    for place in (1, 2):
        source = f"from bot_neighbour import Bot\nmine = Bot({place})"
        (folder / "bots" / "random.py").write_text(source)
        assert make_agent("bots/random.py:mine").place == place
    assert sys.path == path
    assert hasattr(sys.modules["random"], "shuffle")


def test_two_versions_of_a_bot_each_get_their_own_neighbours(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    (folder / "old").mkdir()
    for place, home in enumerate([folder, folder / "old"]):
        (home / "bot_brain.py").write_text(f"{BOT}\nmine = Bot({place})")
        (home / "entry.py").write_text("from bot_brain import mine")
    assert [make_agent(f"{home}/entry.py:mine").place for home in (".", "old")] == [0, 1]


@pytest.mark.parametrize("name", ["greedy", "my_bot:Bot", "my_bot.py:Bot"])
def test_the_import_path_keeps_its_order(name, folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    path = list(sys.path)
    make_agent(name)
    assert sys.path == path


@pytest.mark.parametrize(
    ("name", "source", "options"),
    [
        (" greedy ", "greedy", {}),
        ("search: worlds = 64", "search", {"worlds": 64}),
        (
            "a:B:x=0.5,y=TRUE,z=text,w=(1, 2)",
            "a:B",
            {"x": 0.5, "y": True, "z": "text", "w": (1, 2)},
        ),
        (r"C:\runs\a:temperature=1", r"C:\runs\a", {"temperature": 1}),
        ("runs/lr=1,seed=2:x=1", "runs/lr=1,seed=2", {"x": 1}),
        ("a:x={[]: 1}", "a", {"x": "{[]: 1}"}),
    ],
)
def test_splits_options_from_a_name(name, source, options):
    spec = parse(name)
    assert (spec.source, spec.options) == (source, options)


def test_options_and_the_seed_reach_a_built_in_agent():
    assert make_agent("search:worlds=7").worlds == 7
    game = Game(seed=0)
    moves = [make_agent("random", seed % 20).choose(game.view(game.turn)) for seed in range(40)]
    assert moves[:20] == moves[20:]
    assert len(set(moves)) > 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gredy", "did you mean 'greedy'.*random, .*heuristic, .*search"),
        ("greedy@5", "only a run has snapshots"),
        ("greedy+", "an agent on each side"),
        ("'runs/a+b", "never closed"),
        ("", "unknown agent ''"),
        ("runs/missing", "unknown agent 'runs/missing'"),
        (7, "text or a path, not 7"),
        ("greedy:depth=2", "no options.*'depth'"),
        ("search:world=2", "did you mean 'worlds'"),
        ("search:64", "search:key=value"),
        ("search:worlds=many", "worlds .* whole number"),
        ("search:worlds=1,worlds=2", "option twice"),
        ("my_bot.py", "my_bot.py:MyAgent"),
        ("my_bot.py:bot", "did you mean 'Bot'"),
        ("my_bot.py:number", "neither an agent nor a class"),
        ("my_bot.py:Broken", "'my_bot.py:Broken'.*RuntimeError: no weights"),
        ("my_bot.py:Seedless", r"reset\(seed\) of .* failed: TypeError"),
        pytest.param("x" * 5000 + ":Bot", "can't import", id="overlong"),
        (Game(seed=0), "text or a path, not this Game"),
        ("absent.py:Bot", "'absent.py' does not exist"),
        ("absent:Bot", "'absent'.*ModuleNotFoundError"),
        ("typo.py:Bot", "'typo.py'.*SyntaxError"),
        ("quits.py:Bot", "'quits.py'.*SystemExit"),
        ("collections:Counter", "no method choose"),
        ("builtins:dict:size=1", "no method choose"),
    ],
)
def test_a_bad_name_gets_one_clear_line(name, message):
    with pytest.raises(CasinoError, match=message) as refusal:
        make_agent(name)
    assert "\n" not in str(refusal.value)


def test_refuses_a_bad_seed():
    with pytest.raises(CasinoError, match="seed must be a whole number"):
        make_agent("greedy", seed=-1)


def test_agents_without_a_network_do_not_import_torch():
    script = (
        "import sys; from casino_agents import make_agent; "
        "[make_agent(name) for name in ('greedy', 'search')]; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize(
    "name",
    [
        "~\0/a",
        "a\ud800",
        "search:worlds=" + "-" * 9000 + "1",
        "search:worlds=0x" + "f" * 9000,
        "a" * 10_001,
    ],
    ids=len,
)
def test_a_name_that_upsets_pythons_own_parsers_is_refused_like_any_other(name):
    with pytest.raises(CasinoError):
        make_agent(name)


# Partners and quotes.


@pytest.fixture
def files_with_plus_signs():
    for folder in ("run", "greedy+random", "x+y"):
        Path(folder).symlink_to(RUN)
    for file in ("bot.py", "greedy+bot.py"):
        Path(file).write_text(BOT)


@pytest.mark.parametrize(
    ("name", "members"),
    [
        ("random+greedy", ["random", "greedy"]),
        (" run + run ", ["run", "run"]),
        ("'x+y'+greedy", ["'x+y'", "greedy"]),
        ("'greedy+bot.py':Bot + greedy", ["'greedy+bot.py':Bot", "greedy"]),
        ("bot.py:Bot:label=x + greedy", ["bot.py:Bot:label=x", "greedy"]),
        ("bot.py:Bot:label='x+y'+greedy", ["bot.py:Bot:label='x+y'", "greedy"]),
        ("bot.py:Bot+bot.py:Bot", ["bot.py:Bot"] * 2),
        ("bot.py:Bot+greedy", ["bot.py:Bot", "greedy"]),
        ("bot.py:Bot + search:worlds=4", ["bot.py:Bot", "search:worlds=4"]),
        ("my_bot:Bot+greedy", ["my_bot:Bot", "greedy"]),
        ("search:worlds=8 + greedy", ["search:worlds=8", "greedy"]),
        (
            "run:policy=declared + run:temperature=1e+0",
            ["run:policy=declared", "run:temperature=1e+0"],
        ),
        ("bot.py:Bot:place=2 + greedy", ["bot.py:Bot:place=2", "greedy"]),
        ("bot.py:Bot:label='x' + greedy", ["bot.py:Bot:label='x'", "greedy"]),
        ("bot.py:Bot:label=x + search:worlds=8", ["bot.py:Bot:label=x", "search:worlds=8"]),
        ("bot.py:Bot:label=x + bot.py:Bot:label=y", ["bot.py:Bot:label=x", "bot.py:Bot:label=y"]),
    ],
)
@pytest.mark.usefixtures("files_with_plus_signs")
def test_a_plus_sign_joins_two_agents(name, members):
    spec = parse(name)
    assert [str(spec.first), str(spec.second)] == members
    assert parse(spec.name) == spec
    assert isinstance(make_agent(name), Team)


@pytest.mark.parametrize(
    "name",
    [
        Path("greedy+random"),
        "'greedy+random'",
        '"greedy+random":temperature=1e+0',
        "'greedy+bot.py:Bot'",
        "bot.py:Bot:label='x + greedy'",
        "bot.py:Bot:label='a,place=1'",
        "bot.py:Bot:place=+1",
        "champion:weights='greedy+random'",
    ],
)
@pytest.mark.usefixtures("files_with_plus_signs")
def test_a_path_or_a_quoted_name_is_one_agent(name):
    assert not isinstance(make_agent(name), Team)
    assert parse(parse(name).name) == parse(name)


def test_both_partners_are_pinned_and_name_their_files():
    assert parse("greedy+pretrained", Pins(("pretrained-v1",))).name == "greedy+pretrained-v1"
    Path("run").symlink_to(RUN)
    assert parse("run+my_bot.py:Bot").files() == ["run/weights.safetensors", "my_bot.py:Bot"]


# A name's meaning is in its text alone.

# Names that mean something else than the folder that is called so.
SPECIAL_NAMES = [
    "greedy",
    "pretrained",
    "greedy+random",
    "run@64",
    "run@all",
    "search:worlds=2",
    "run:temperature=1",
    "my_bot:Bot",
    "my_bot.py:Bot",
    "my_bot.py:Bot:label=x+greedy",
    "'greedy'",
    " greedy",
]


@pytest.mark.parametrize("name", [*SPECIAL_NAMES, "run", "a/b+c@1"])
def test_a_name_means_the_same_whatever_is_on_disk(name):
    without = parse(name)
    for path in {name, name.partition("@")[0], *name.split("+")}:
        Path(path).mkdir(parents=True, exist_ok=True)
        shutil.copy(RUN / "weights.safetensors", path)
    assert parse(name) == without
    assert (str(parse(name)), parse(name).name) == (name, without.name)


@pytest.mark.parametrize(
    ("name", "like"),
    [("greedy", "greedy"), ("greedy+random", "random+random"), ("my_bot:Bot", "my_bot:ready")],
)
def test_a_name_that_hides_a_run_keeps_its_meaning_and_says_how_to_name_the_run(name, like):
    Path(name).symlink_to(RUN)
    with pytest.warns(CasinoWarning, match="the run of that name") as caught:
        assert type(make_agent(name)).__name__ == type(make_agent(like)).__name__
    assert repr(parse(Path(name)).name) in str(caught[0].message)


@pytest.mark.parametrize(
    "name",
    [
        "loud:Bot",
        "loud.py:Bot",
        "loud.py:Bot:x=1+loud:Bot",
        "run:network=loud.py:Net",
        "loud:Bot@5",
    ],
)
def test_parsing_runs_none_of_the_users_code(name):
    Path("loud.py").write_text("open('imported', 'w').close()")
    spec = parse(name)
    assert parse(spec.name) == parse(str(spec)) == spec
    assert spec.label == name
    assert not Path("imported").exists()


# Any spec can be written down and read back.

PIECES = [
    *"+@:,='\" \\/.~-_[({#\t\né1e",
    "all",
    "greedy",
    "self",
    ".py",
    ":Bot",
    ":x=",
    ",y=",
    "''",
]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text(max_size=8)
paths = texts.map(Path)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts
values = scalars | st.lists(scalars, max_size=3) | st.dictionaries(texts, scalars, max_size=2)
options = st.dictionaries(st.sampled_from(["x", "y", "e", "network"]), values, max_size=3)
sources = paths | st.sampled_from(
    ["search", "champion", "a.b:Bot", "'a+b.py':Bot", "run@5", "r@all"]
)
specs = st.builds(lambda source, options: parse(source).with_options(**options), sources, options)
# The fixture only provides a working folder, which no example changes.
thoroughly = settings(max_examples=300, suppress_health_check=list(HealthCheck))


def assert_parses_back(spec):
    assert parse(str(spec)) == spec
    assert parse(spec.name) == spec
    assert parse(spec.name).name == spec.name


@thoroughly
@given(paths)
@example(Path("/"))
@example(Path("a.py"))
@example(Path("a.py:Bot"))
def test_any_path_has_a_name_that_means_just_that_path(path):
    spec = parse(path)
    assert (Path(spec.source), spec.steps, spec.options) == (path, None, {})
    assert_parses_back(spec)


@thoroughly
@given(paths, st.integers(0, 10**15))
@example(Path("/"), 0)
def test_a_snapshot_of_any_path_parses_back(path, steps):
    spec = parse(f"{parse(path).name}@{steps}")
    assert (Path(spec.source), spec.steps) == (path, steps)
    assert_parses_back(spec)


@thoroughly
@given(specs)
@example(parse("search").with_options(x="'\"+", y=float("inf")))
@example(parse("search").with_options(x=[-float("inf"), "an inf", "'\\"]))
def test_any_options_parse_back_with_their_types(spec):
    assert_parses_back(spec)
    assert repr(parse(spec.name).options) == repr(spec.options)


@pytest.mark.parametrize("name", ["run", "greedy", "run@64", "a+b", "a.py"])
def test_a_path_as_an_option_parses_back_and_means_that_path(name):
    path = run_at(name)
    champion = parse("champion").with_options(weights=path)
    assert_parses_back(champion)
    assert champion.weights_digest() == parse(RUN).weights_digest()
    bot = parse("my_bot.py:Bot").with_options(label=path)
    assert_parses_back(bot)
    assert Path(bot.build().label) == path


def test_a_champion_whose_weights_are_none_has_the_shipped_ones():
    assert parse("champion:weights=None").weights_digest() == parse("champion").weights_digest()


def test_the_specs_of_two_objects_differ():
    assert len({parse(make_agent("greedy")), parse(make_agent("random"))}) == 2


@thoroughly
@given(specs, specs)
@example(parse(Path("a.py")), parse("search").with_options(x="'\"+"))
def test_any_two_partners_parse_back(first, second):
    team = parse(f"{first} + {second}")
    assert (team.first, team.second) == (first, second)
    assert_parses_back(team)


@thoroughly
@given(texts)
def test_any_text_is_refused_or_has_a_standard_spelling(text):
    try:
        spec = parse(text)
    except CasinoError:
        return
    assert str(spec) == text or not text
    assert_parses_back(spec)


# A path is always one agent.

ODD_PATHS = [*SPECIAL_NAMES, "self", "pool", "bot.py", "Run", 'it\'s a, "b"=c\\d ', "a+b/c@1"]
PLAY = {"rules": "classic", "matches": 4, "episode": "round"}


def run_at(name):
    return shutil.copytree(RUN, Path(name))


def figures(results):
    return [(pair.wins, pair.margin) for pair in results.pairs]


@pytest.mark.parametrize("name", ODD_PATHS)
def test_a_path_is_one_agent_alone_in_a_mixture_and_in_a_team(name):
    path, view = run_at(name), Game(seed=0).view(1)
    expected = make_agent(RUN).probabilities(view)
    for agent in make_agent(path), make_agent(Run(path)), Mixture([path]), Mixture({path: 2}):
        assert agent.probabilities(view) == pytest.approx(expected)
    found, plain = (
        evaluate({"team": Team(one, one)}, "random", **PLAY | PARTNERS) for one in (path, RUN)
    )
    assert figures(found) == figures(plain)


@pytest.mark.parametrize("name", ODD_PATHS)
def test_a_path_is_one_agent_in_a_tournament_and_in_its_folder(name, monkeypatch):
    skip_figures(monkeypatch)
    path, expected = run_at(name), evaluate(RUN, "random", **PLAY)
    results = evaluate(path, "random", **PLAY, out="out", records=True)
    assert (results.agents, figures(results)) == ((name, "random"), figures(expected))
    before = stored_units("out")
    assert evaluate(path, "random", **PLAY, out="out", records=True).pairs == results.pairs
    assert stored_units("out") == before
    assert parse(results.to_dict()["names"][name]) == parse(path)


@pytest.mark.slow
def test_paths_reach_workers_and_come_back_from_a_tournaments_folder():
    paths = list(map(run_at, ODD_PATHS))
    options = PLAY | {"matches": 2, "one_against_rest": True}
    results = evaluate("random", paths, **options, workers=2, out="out")
    assert results.agents == ("random", *ODD_PATHS)
    assert figures(results) == len(paths) * figures(evaluate("random", RUN, **options))
    evaluate(paths[:3], **PLAY, out="table")
    assert set(map(parse, nash_mixture("table").labels)) <= set(map(parse, paths[:3]))


@pytest.fixture(scope="module")
def against_a_plain_path(tmp_path_factory):
    return tiny_run(tmp_path_factory.mktemp("plain"), 2, opponent=RUN, against="random")


@pytest.mark.parametrize("name", ODD_PATHS)
def test_a_path_is_one_opponent_in_training_and_after_resuming(name, against_a_plain_path):
    settings = {"opponent": run_at(name), "against": "random"}
    stopped_run("stopped", 1, 2, **settings)
    resumed = train(out="stopped", resume=True, progress=False)  # from the stored name alone
    assert same_weights(resumed, against_a_plain_path)
    assert tiny_run("stopped", 2, resume=True, **settings).summary["finished"]


def test_training_asks_for_the_name_of_an_agent_that_is_given_as_an_object():
    with pytest.raises(CasinoError, match="by name"):
        tiny_run("a", opponent=[make_agent("greedy")])

"""Many matches at once, and the time limit. benchmarks/waiting.py has the speed."""

import itertools
import json
import os
import random
import subprocess
import threading
import time

import pytest
from numba.core.compiler_lock import global_compiler_lock

from casino_agents import PolicyAgent, evaluate
from casino_agents.arena.matches import AgentError
from casino_env import CasinoError
from tests.support.arena_agents import Dice, Fragile, Trailer
from tests.support.commands import CASINO, PATIENCE

SHORT = {"rules": "tiny", "episode": "round"}
AMPLE = 60
BRIEF = 1.5  # seconds, which a prompt move stays within even on a busy machine


class Dawdler(Dice):
    """Its answers come in another order each time."""

    def choose(self, view):
        time.sleep(random.random() / 2000)
        return super().choose(view)


def timeless(results):
    return json.loads(results.to_json()) | {"seconds_per_move": None, "move_timeout": None}


@pytest.mark.slow
@pytest.mark.parametrize("players", [2, 3])
def test_the_results_are_the_same_however_many_play_at_once(players):
    agents = Dawdler(), Fragile(), Fragile("cheat"), "random"
    settings = {"matches": 18, "episode": "round", "players": players, "on_error": "forfeit"}
    one, *others = (
        timeless(evaluate(agents, one_against_rest=True, **settings, **more))
        for more in ({}, {"concurrency": 5}, {"concurrency": 40, "move_timeout": AMPLE})
    )
    assert one["faults"]
    assert others == [one, one]


@pytest.mark.parametrize(("concurrency", "matches"), [(4, 16), (16, 16), (48, 48)])
def test_so_many_moves_are_awaited_at_once_and_no_more(concurrency, matches):
    together, room = threading.Barrier(concurrency), threading.Semaphore(concurrency)
    calls = itertools.count()

    class Sociable(Trailer):
        """Its first moves come only when that many of its copies have been asked."""

        def choose(self, view):
            assert room.acquire(blocking=False)
            if next(calls) < concurrency:
                together.wait(AMPLE)
            time.sleep(0.001)
            room.release()
            return super().choose(view)

    settings = {"rules": "micro", "episode": "round", "matches": matches}
    assert evaluate(Sociable(), "greedy", concurrency=concurrency, **settings).faults == []


@pytest.fixture
def never():
    yield (event := threading.Event()).wait
    event.set()


@pytest.mark.slow
@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_move_that_never_comes_forfeits_its_match_or_stops_all(never, concurrency):
    class Stuck(Trailer):
        def choose(self, view):
            return never() if "AS" in view.hand else super().choose(view)

    class Failing(Trailer):
        def choose(self, view):
            return None if "AS" in view.hand else super().choose(view)

    settings = {"matches": 4, "move_timeout": BRIEF, "concurrency": concurrency, **SHORT}
    late, wrong = (
        evaluate({"a": one}, "greedy", on_error="forfeit", **settings)
        for one in (Stuck(), Failing())
    )
    assert late.pairs == wrong.pairs
    assert 0 < late.pairs[0].forfeits < 4
    with pytest.raises(AgentError, match=r"'Stuck' failed .* no move within 1\.5 s"):
        evaluate(Stuck(), "greedy", **settings)


def test_a_policy_has_the_limit_too(never):
    policy = PolicyAgent(lambda observations, masks: never())
    results = evaluate(policy, Trailer(), matches=2, move_timeout=0.5, on_error="forfeit", **SHORT)
    assert results.pair("Trailer", "PolicyAgent").wins == 2


def test_an_agent_that_loops_for_ever_runs_out_of_time():
    test_is_over = threading.Event()

    class Spinner:
        def choose(self, view):
            while not test_is_over.is_set():
                pass

    try:
        with pytest.raises(AgentError, match="no move within"):
            evaluate(Spinner(), "greedy", matches=2, move_timeout=BRIEF, **SHORT)
    finally:
        test_is_over.set()


def test_an_interruption_in_an_agents_thread_stops_the_tournament():
    class Interrupted:
        def choose(self, view):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evaluate(Interrupted(), "greedy", matches=2, concurrency=2, on_error="forfeit", **SHORT)


def test_compiling_does_not_count():
    compilations = [None]

    class Unprepared(Trailer):
        def choose(self, view):
            with global_compiler_lock:
                time.sleep(2 * BRIEF * len(compilations))
                compilations.clear()
            return super().choose(view)

    assert evaluate(Unprepared(), Trailer(), matches=2, move_timeout=BRIEF, **SHORT).faults == []


@pytest.mark.slow
@pytest.mark.parametrize("hang", ["threading.Event().wait()", "while True: pass"])
def test_the_command_ends_though_the_agent_never_does(tmp_path, hang):
    code = f"import threading\nclass A:\n    def choose(self, view):\n        {hang}"
    (tmp_path / "bot.py").write_text(code)
    flags = "--matches 4 --move-timeout 0.5 --concurrency 4 --on-error forfeit --out x --json"
    command = [*CASINO, "eval", "bot.py:A", "greedy", *flags.split()]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=PATIENCE, check=True)
    assert json.loads(ran.stdout)["pairs"][0]["forfeits"] == 4


def test_a_longer_limit_plays_again_only_where_time_ran_out(tmp_path, never, monkeypatch):
    class Moody(Trailer):
        version = "moody"

        def choose(self, view):
            return (
                never()
                if os.environ["MOOD"] == "late" and len(view.history) > 3
                else super().choose(view)
            )

    def play(limit, **more):
        settings = {"matches": 4, "on_error": "forfeit", "concurrency": 4, "out": tmp_path}
        agents = {"moody": Moody(), "fragile": Fragile()}
        return evaluate(
            "greedy",
            agents,
            one_against_rest=True,
            move_timeout=limit,
            episode="round",
            **settings | more,
        )

    monkeypatch.setenv("MOOD", "late")
    late, fragile = play(BRIEF).pairs
    assert late.forfeits == 4 > fragile.forfeits > 0
    log = (tmp_path / "finished.jsonl").read_text()
    with pytest.raises(CasinoError, match="with seed 0, not 1"):
        play(None, seed=1)
    assert (tmp_path / "finished.jsonl").read_text() == log
    monkeypatch.setenv("MOOD", "prompt")
    assert [pair.forfeits for pair in play(AMPLE).pairs] == [0, fragile.forfeits]
    assert len((tmp_path / "finished.jsonl").read_text().splitlines()) == 1 + 3
    with pytest.raises(CasinoError, match=r"with move_timeout 60\.0, not 1\.0"):
        play(1)


@pytest.mark.slow
def test_answers_that_come_just_as_time_runs_out_hold_nothing_up():
    class Borderline(Trailer):
        def choose(self, view):
            end = time.perf_counter() + random.uniform(0.002, 0.006)
            while time.perf_counter() < end:
                pass
            return super().choose(view)

    settings = {"matches": 320, "move_timeout": 0.01, "concurrency": 16, "on_error": "forfeit"}
    assert evaluate(Borderline(), Trailer(), **settings, **SHORT).pairs[0].forfeits


@pytest.mark.parametrize(
    "wrong",
    [{"concurrency": 0}, {"concurrency": 1.5}, {"concurrency": 5000}]
    + [{"move_timeout": one} for one in (0, -1, "1", float("nan"), float("inf"))],
)
def test_a_wrong_setting_is_refused(wrong):
    with pytest.raises(CasinoError, match=f"{next(iter(wrong))} must be"):
        evaluate("greedy", "random", **wrong)

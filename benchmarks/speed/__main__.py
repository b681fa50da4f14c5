"""Measure this project and its peers in one run, and print the tables of docs/performance.md.

Linux only. Each measurement has a fresh process, held to one core or two. Name sections to run
only those: python -m benchmarks.speed loop batch. The section gpu runs only if it is named.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed import ladder
from benchmarks.speed.commands import CASINO, FIRST_STEP
from benchmarks.speed.isolation import in_turns, measure
from benchmarks.speed.sources import HERE, RELEASE, RELEASE_OF_V2, release
from benchmarks.speed.tables import print_table

GAMES = 1024
SEEDS = range(3)


def print_rates(title, rates, baseline):
    rows = [(name, f"{rate:,.0f}", f"{rate / rates[baseline]:.2f}") for name, rate in rates.items()]
    print_table((title, "steps a second", f"relative to {baseline}"), rows)


def loop():
    loops = {
        "Casino, PettingZoo loop": (1, "environments.pettingzoo"),
        "PettingZoo Leduc": (1, "peers.pettingzoo", "leduc_holdem_v4"),
        "PettingZoo Texas hold'em": (1, "peers.pettingzoo", "texas_holdem_v4"),
        "OpenSpiel gin rummy": (1, "peers.openspiel", "gin_rummy"),
    }
    print_rates("one game, one core", in_turns(loops, max), "PettingZoo Leduc")


def batch():
    loops = {
        "Casino, fresh arrays": (1, "environments.batch", GAMES, False),
        "Casino, reused arrays": (1, "environments.batch", GAMES, True),
        "Pgx Leduc": (1, "peers.pgx", "leduc_holdem", GAMES),
        "Pgx sparrow mahjong": (1, "peers.pgx", "sparrow_mahjong", GAMES),
        "the limit: only writing Casino's bytes": (1, "environments.bare_writes", GAMES),
    }
    print_rates(f"{GAMES:,} games, one core", in_turns(loops, max), "Pgx Leduc")


def scaling():
    sizes, rows = (GAMES, 10_000, 100_000), []
    loops = {(size, n): (n, "environments.batch", size, True, n) for size in sizes for n in (1, 2)}
    rates = in_turns(loops, max)
    for games in sizes:
        one, two = rates[games, 1], rates[games, 2]
        memory = measure("environments.batch_memory", games)
        figures = f"{1e9 / one:.0f}", f"{1e9 / two:.0f}", f"{two / one:.2f}", f"{memory:.1f}"
        rows.append((f"{games:,}", *figures))
    print_table(("games", "ns a step, one core", "two cores", "speed-up", "kB a game"), rows)


def commands():
    lines = ("--help", "train --help", "eval greedy random --matches 100000")
    calls = {f"`casino {one}`": (2, "commands.seconds", (*CASINO, *one.split())) for one in lines}
    rows = [(name, f"{seconds:.2f}") for name, seconds in in_turns(calls, min).items()]
    print_table(("command", "seconds"), rows)


def compiling():
    train, rows = (*CASINO, "train", "--steps", "1"), []
    with release() as released:
        for name, command in ("import and a step", FIRST_STEP), ("`casino train --steps 1`", train):
            for state, compiled in ("compiled", True), ("nothing compiled", False):
                calls = {
                    one: (2, "commands.seconds", command, one, compiled) for one in (HERE, released)
                }
                now, then = in_turns(calls, min).values()
                rows.append((f"{name}, {state}", f"{now:.1f}", f"{then:.1f}", f"{now / then:.2f}"))
    print_table(("command", "seconds", f"at {RELEASE}", "ratio"), rows)


def training():
    networks = "endgame", "ranks", "scoring", "plain", "gru"
    runs = {f"`{name}`": (1, "commands.training_rate", f"--network {name}") for name in networks}
    print_rates("PPO's network, one core", in_turns(runs, max), "`endgame`")


def rungs():
    ladder.main()


def workers():
    runs = {
        "one worker": (2, "commands.training_rate", ""),
        "two separate runs, added up": (2, "commands.rate_of_two_runs"),
        "`--workers 2`": (2, "commands.training_rate", "--workers 2"),
    }
    print_rates("PPO, two cores", in_turns(runs, max), "two separate runs, added up")
    rows = []
    for name, size in (
        ("one number", 1),
        ("PPO's gradient", measure("workers.gradient_size")),
        ("a million weights", 10**6),
    ):
        seconds = measure("workers.exchange", size, cores=2)
        rows.append((name, f"{4 * size:,}", f"{1e6 * seconds:,.0f}"))
    print_table(("two workers all-reduce", "bytes from each", "µs"), rows)


def strength():
    rows = []
    for seconds, seed in ((seconds, seed) for seconds in (10, 60) for seed in SEEDS):
        with TemporaryDirectory() as folder:
            outs = {count: Path(folder, str(count)) for count in (2, 1)}
            for count, out in outs.items():
                flags = f"--seconds {seconds} --seed {seed} --workers {count}"
                measure("commands.training", flags, out, cores=2)
            rows.append((str(seconds), str(seed), *measure("workers.lead", *outs.values())))
    print_table(("seconds of PPO", "seed", "two workers' wins v one", "margin a round"), rows)


def memory():
    sizes, rows = ((1, 1), (2, 1), (4, 1), (8, 1), (1, 10), (2, 10)), []
    for count, millions in sizes:
        peaks = []
        for algorithm in ("ppo", "dmc"):
            flags = f"--algorithm {algorithm} --workers {count} --steps {count * millions * 10**6}"
            run = measure("commands.training", flags, cores=2)
            peaks.append(f"{run.megabytes:.0f}")
        rows.append((str(count), str(millions), *peaks))
    print_table(("workers", "million steps each", "peak MB of any, PPO", "DMC"), rows)


def searching():
    rows = []
    with release(RELEASE_OF_V2) as released:
        calls = {one: (1, "commands.search_times", one) for one in (HERE, released)}
        now, then = in_turns(calls, list).values()
    for work in now[0]:
        new, old = (min(turn[work] for turn in turns) for turns in (now, then))
        rows.append((work, f"{1000 * new:,.1f}", f"{1000 * old:,.1f}", f"{new / old:.2f}"))
    print_table(("one core", "milliseconds", f"at {RELEASE_OF_V2}", "ratio"), rows)


def solving():
    games = "bluff", "tiny", "mini"
    rows = []
    for work in ("equilibrium", "exploitability"):
        calls = {rules: (1, f"solving.{work}", rules) for rules in games}
        for rules, runs in in_turns(calls, list).items():
            seconds, megabytes = (min(run[key] for run in runs) for key in ("seconds", "megabytes"))
            rows.append((work, f"`{rules}`", f"{seconds:.2f}", f"{megabytes:,.0f}"))
    print_table(("one core", "game", "seconds", "peak MB"), rows)


def gpu():
    if status := subprocess.call((sys.executable, "-m", "benchmarks.gpu"), cwd=HERE):
        sys.exit(status)


SECTIONS = {
    one.__name__: one
    for one in (
        loop,
        batch,
        scaling,
        commands,
        compiling,
        training,
        rungs,
        workers,
        strength,
        memory,
        searching,
        solving,
        gpu,
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"unknown section {min(unknown)!r}; choose from {', '.join(SECTIONS)}")
    for name in sys.argv[1:] or [one for one in SECTIONS if one != "gpu"]:
        SECTIONS[name]()

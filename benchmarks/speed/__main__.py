"""Measure this project and its peers in one run, and print the tables of docs/performance.md.

Linux only. Each measurement has a fresh process, held to one core or two. Name sections to run
only those: python -m benchmarks.speed loop batch
"""

import sys

from benchmarks.speed.isolation import measure

GAMES = 1024


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)


def print_rates(title, rates, baseline):
    rows = [(name, f"{rate:,.0f}", f"{rate / rates[baseline]:.2f}") for name, rate in rates.items()]
    print_table((title, "steps a second", f"relative to {baseline}"), rows)


def loop():
    rates = {
        "Casino, PettingZoo loop": measure("environments.pettingzoo"),
        "PettingZoo Leduc": measure("peers.pettingzoo", "leduc_holdem_v4"),
        "PettingZoo Texas hold'em": measure("peers.pettingzoo", "texas_holdem_v4"),
        "OpenSpiel gin rummy": measure("peers.openspiel", "gin_rummy"),
    }
    print_rates("one game, one core", rates, "PettingZoo Leduc")


def batch():
    rates = {
        "Casino, fresh arrays": measure("environments.batch", GAMES, False),
        "Casino, reused arrays": measure("environments.batch", GAMES, True),
        "Pgx Leduc": measure("peers.pgx", "leduc_holdem", GAMES),
        "Pgx sparrow mahjong": measure("peers.pgx", "sparrow_mahjong", GAMES),
        "the limit: only writing Casino's bytes": measure("environments.bare_writes", GAMES),
    }
    print_rates(f"{GAMES:,} games, one core", rates, "Pgx Leduc")


def scaling():
    rows = []
    for games in (GAMES, 10_000, 100_000):
        one, two = (measure("environments.batch", games, True, n, cores=n) for n in (1, 2))
        memory = measure("environments.batch_memory", games)
        figures = f"{1e9 / one:.0f}", f"{1e9 / two:.0f}", f"{two / one:.2f}", f"{memory:.1f}"
        rows.append((f"{games:,}", *figures))
    print_table(("games", "ns a step, one core", "two cores", "speed-up", "kB a game"), rows)


def commands():
    tournament = ("eval", "greedy", "random", "--matches", "100000")
    seconds = {
        "import and a first step, never compiled": measure("commands.first_step", False, cores=2),
        "import and a first step, compiled": measure("commands.first_step", True, cores=2),
        "`casino --help`": measure("commands.casino", "--help", cores=2),
        "`casino train --help`": measure("commands.casino", "train", "--help", cores=2),
        f"`casino {' '.join(tournament)}`": measure("commands.casino", *tournament, cores=2),
    }
    print_table(("command", "seconds"), [(name, f"{time:.2f}") for name, time in seconds.items()])


def training():
    rows = []
    for seconds in (2, 15):
        run = measure("commands.training", seconds, cores=2)
        figures = f"{run['rate']:,.0f}", f"{run['win_rate']:.1%}", f"{run['megabytes']:.0f}"
        rows.append((str(seconds), *figures))
    print_table(("seconds of PPO, two cores", "steps a second", "wins v greedy", "peak MB"), rows)


SECTIONS = {section.__name__: section for section in (loop, batch, scaling, commands, training)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"unknown section {min(unknown)!r}; choose from {', '.join(SECTIONS)}")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()

"""Measure this project and its peers in one run, and print the tables of docs/performance.md.

Linux only. Each measurement has a fresh process, held to one core or two. Name sections to run
only those: python -m benchmarks.speed loop batch
"""

import sys

from benchmarks.speed.isolation import measure

GAMES = 1024
TURNS = 3


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)


def print_rates(title, rates, baseline):
    rows = [(name, f"{rate:,.0f}", f"{rate / rates[baseline]:.2f}") for name, rate in rates.items()]
    print_table((title, "steps a second", f"relative to {baseline}"), rows)


def best_rates(loops):
    """The loops take turns, so that a busy spell of the machine can't fall on only one of them."""
    rates = dict.fromkeys(loops, 0.0)
    for _ in range(TURNS):
        for key, (cores, *call) in loops.items():
            rates[key] = max(rates[key], measure(*call, cores=cores))
    return rates


def loop():
    loops = {
        "Casino, PettingZoo loop": (1, "environments.pettingzoo"),
        "PettingZoo Leduc": (1, "peers.pettingzoo", "leduc_holdem_v4"),
        "PettingZoo Texas hold'em": (1, "peers.pettingzoo", "texas_holdem_v4"),
        "OpenSpiel gin rummy": (1, "peers.openspiel", "gin_rummy"),
    }
    print_rates("one game, one core", best_rates(loops), "PettingZoo Leduc")


def batch():
    loops = {
        "Casino, fresh arrays": (1, "environments.batch", GAMES, False),
        "Casino, reused arrays": (1, "environments.batch", GAMES, True),
        "Pgx Leduc": (1, "peers.pgx", "leduc_holdem", GAMES),
        "Pgx sparrow mahjong": (1, "peers.pgx", "sparrow_mahjong", GAMES),
        "the limit: only writing Casino's bytes": (1, "environments.bare_writes", GAMES),
    }
    print_rates(f"{GAMES:,} games, one core", best_rates(loops), "Pgx Leduc")


def scaling():
    sizes, rows = (GAMES, 10_000, 100_000), []
    rates = best_rates(
        {(games, n): (n, "environments.batch", games, True, n) for games in sizes for n in (1, 2)}
    )
    for games in sizes:
        one, two = rates[games, 1], rates[games, 2]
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
    print_table(("seconds of PPO", "steps a second", "wins v greedy", "peak MB"), rows)


def solving():
    rows = []
    for work in ("equilibrium", "exploitability"):
        for rules in ("tiny", "mini"):
            runs = [measure(f"solving.{work}", rules) for _ in range(TURNS)]
            seconds, megabytes = (min(run[key] for run in runs) for key in ("seconds", "megabytes"))
            rows.append((work, f"`{rules}`", f"{seconds:.2f}", f"{megabytes:,.0f}"))
    print_table(("one core", "game", "seconds", "peak MB"), rows)


SECTIONS = {one.__name__: one for one in (loop, batch, scaling, commands, training, solving)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"unknown section {min(unknown)!r}; choose from {', '.join(SECTIONS)}")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()

"""The commands that don't train: all but `train`, `experiment` and `exploit`.

Each is a dataclass whose fields are its flags, and the docstring under a field is that flag's help.
A command imports what it needs only when it runs, so that the others start quickly.
"""

import json
import secrets
import shlex
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from casino_agents.cli.flags import Command, GameCommand, output_to_stderr
from casino_agents.common.settings import schema_of
from casino_agents.common.storage import has_mark, is_free_for, output_folder
from casino_agents.common.tables import printable
from casino_env import CasinoError, Game, Rules
from casino_env.files import as_path, with_home, write_atomically, write_text

if TYPE_CHECKING:
    from casino_agents.arena.benchmark import Leaderboard
    from casino_agents.arena.results import Results
    from casino_agents.web.series import Series


@dataclass(frozen=True, kw_only=True)
class ArenaCommand(Command):
    """The flags and the output that `casino eval` and `casino benchmark` share."""

    workers: int = 1
    """The processes that play. The results don't depend on it."""
    ray: str | None = None
    """A Ray cluster to play on instead: auto, or its head's HOST:PORT."""
    on_error: Literal["stop", "forfeit"] = "stop"
    """What happens when an agent raises an error or plays an illegal move."""
    move_timeout: float | None = None
    """The seconds that an agent has for a move. Taking longer counts as its error."""
    concurrency: int = 1
    """For agents that wait, as for a server: the matches that are played at once, in threads."""
    out: Path | None = None
    """A folder for the results as JSON, CSV, HTML, LaTeX and SVG. It keeps finished matches too, so
    the same command goes on from them after an interruption."""
    allow_changes: bool = False
    """Go on from the matches in --out even if an agent has changed. The results then say so."""
    replay_forfeits: bool = False
    """Play again the matches in --out that were forfeited."""
    json: bool = False
    """Print one JSON object and nothing else."""

    def arena_keywords(self) -> dict[str, Any]:
        """Return these flags as the keywords of `evaluate` and of `benchmark`."""
        names = schema_of(ArenaCommand).keys() - {"json"}
        return {name: getattr(self, name) for name in names} | {"progress": True}

    @contextmanager
    def playing(self) -> Iterator[None]:
        """Keep what agents print off standard output, and save the record of a fault."""
        from casino_agents.arena.matches import AgentError

        try:
            with output_to_stderr():
                yield
        except AgentError as error:
            saved = error.fault.save(self.out or Path())
            raise AgentError(error.fault, f"{saved}; --on-error forfeit plays on") from error
        except KeyboardInterrupt:
            kept = "the same command goes on from the finished matches"
            raise KeyboardInterrupt(
                kept if self.out else "--out FOLDER would keep finished matches"
            ) from None

    def warn_of_forfeits(self, results: "Results") -> None:
        """Save the record of each agent's first forfeit, and say where it is."""
        for agent in results.agents:
            if fault := next((fault for fault in results.faults if fault.agent == agent), None):
                saved = fault.save(self.out or Path())
                print(f"casino: first forfeit: {fault}; {saved}", file=sys.stderr)


@dataclass(frozen=True, kw_only=True)
class EvalCommand(GameCommand, ArenaCommand):
    """Play every pairing of the agents on the same shuffles, each shuffle from every seat."""

    positional = "agents"

    agents: tuple[str, ...] = ()
    """Two or more: random, greedy, heuristic, search, pretrained, champion, nash, a run folder, a
    weights file, module:Class or file.py:Class, each with any options, as in search:worlds=128.
    runs/a@STEPS is a snapshot, runs/a@all is all of them, and a+b is a side of two partners."""
    matches: int = 1000
    """The matches of each pairing, rounded up so that every shuffle is played from every side."""
    seed: int = 0
    """Chooses the shuffles and the agents' random numbers."""
    episode: Literal["match", "round"] = "match"
    """Play whole matches, or single rounds."""
    one_against_rest: bool = False
    """Play only the pairings of the first agent."""
    records: bool = False
    """Save every match as a record, in the folder given by --out."""

    def run(self) -> None:
        from rich.console import Console

        from casino_agents.arena.results import all_tables
        from casino_agents.arena.tournament import evaluate

        with self.playing():
            results = evaluate(
                self.agents,
                matches=self.matches,
                rules=self.given_rules(),
                players=self.players,
                seed=self.seed,
                episode=self.episode,
                one_against_rest=self.one_against_rest,
                records=self.records,
                **self.arena_keywords(),
            )
        self.warn_of_forfeits(results)
        if self.json:
            print(results.to_json())
            return
        console = Console()
        if console.is_terminal:
            for table in all_tables(results, console.width):
                console.print(table, "")
        else:
            print(*(table.text() for table in all_tables(results)), sep="\n\n")


@dataclass(frozen=True, kw_only=True)
class BenchmarkCommand(ArenaCommand):
    """Rate agents against the frozen ladder on fixed shuffles, and print a Markdown leaderboard."""

    positional = "agents"

    agents: tuple[str, ...] = ()
    """Agents, named as for `casino eval`. With none, the ladder alone is shown."""
    matches: int = 1000
    """The matches of each pairing. Any other number gives an unofficial rating."""
    measure_ladder: Path | None = None
    """For maintainers: play the ladder's own round robin, and write its ladder.json here."""

    def run(self) -> None:
        board = self._measure(self.measure_ladder) if self.measure_ladder else self._rate_agents()
        if board.results:
            self.warn_of_forfeits(board.results)
        print(board.to_json() if self.json else board)

    def _rate_agents(self) -> "Leaderboard":
        from casino_agents.arena.benchmark import benchmark

        with self.playing():
            return benchmark(self.agents, matches=self.matches, **self.arena_keywords())

    def _measure(self, file: Path) -> "Leaderboard":
        """Play the ladder's own round robin, and write its results to `file`."""
        from casino_agents.arena.benchmark import Leaderboard, measure_ladder

        if self.agents:
            raise CasinoError("--measure-ladder plays the ladder alone; leave out the agents")
        if file.is_dir() or not file.parent.is_dir():
            raise CasinoError(
                f"--measure-ladder needs a file in an existing folder, not {str(file)!r}"
            )
        if not is_free_for(file, has_mark('"styles"')):
            raise CasinoError(f"{str(file)!r} exists and is no ladder; name another file")
        with self.playing():
            ladder = measure_ladder(
                self.matches, workers=self.workers, ray=self.ray, out=self.out, progress=True
            )
        write_atomically(file, json.dumps(ladder, indent=2) + "\n")
        return Leaderboard(ladder, None)


@dataclass(frozen=True, kw_only=True)
class ReviewCommand(GameCommand):
    """Have a judge value every move, and show where each side loses its points."""

    positional = "subjects"

    subjects: tuple[str, ...] = ()
    """Records or folders of records; or else agents, named as for casino eval."""
    judge: str | None = None
    """By default nash on a small game, and otherwise champion, or without torch search."""
    against: str | None = None
    """The agents' opponent, whose moves are then reviewed too. By default the judge plays them."""
    rounds: int = 100
    """The single rounds that each agent plays."""
    seed: int = 0
    """Chooses the shuffles, and the random numbers of the agents and the judge."""
    samples: int = 4
    """How often the judge compares a move with the one that it preferred."""
    worst: int = 10
    """How many of the worst moves to list."""
    workers: int = 1
    """The processes that play and judge. The results don't depend on it."""
    out: Path | None = None
    """A folder for review.json, moves.csv, tables.tex, and the worst moves' replay pages."""
    json: bool = False
    """Print one JSON object and nothing else."""
    csv: bool = False
    """Print a row for each move and nothing else."""

    def run(self) -> None:
        from casino_agents.reviews.review import review
        from casino_agents.web.replay import REVIEW_FOLDER, write_review

        if self.json and self.csv:
            raise CasinoError("give either --json or --csv; --out FOLDER writes both")
        with ExitStack() as stack:
            if self.out:
                inputs = [Path(with_home(subject)) for subject in self.subjects]
                folder = stack.enter_context(output_folder(self.out, REVIEW_FOLDER, inputs))
            with output_to_stderr():
                found = review(
                    self.subjects,
                    judge=self.judge,
                    against=self.against,
                    rounds=self.rounds,
                    rules=self.given_rules(),
                    players=self.players,
                    seed=self.seed,
                    samples=self.samples,
                    worst=self.worst,
                    workers=self.workers,
                    progress=True,
                )
            if self.out:
                write_review(found, folder)
        if self.csv:
            print(found.to_csv().rstrip())
        else:
            print(found.to_json() if self.json else found)


@dataclass(frozen=True, kw_only=True)
class DatasetCommand(GameCommand):
    """Write every decision of some games to a Parquet file, for imitation or offline learning."""

    positional = "subjects"

    subjects: tuple[str, ...] = ()
    """Agents, named as for casino eval; or else records or folders of records. One agent plays
    every seat. Several are seated at random in each round."""
    out: Path | None = None
    """The file, such as games.parquet. It is written whole or not at all."""
    rounds: int | None = None
    """The single rounds that the agents play in all, by default 1000."""
    judge: str | None = None
    """Also write this agent's value of each legal move: nash, champion, search or your own."""
    hidden: bool = False
    """Also write the hidden cards and the shuffles' seeds, in columns of their own."""
    seed: int = 0
    """Chooses the shuffles, the seating, and the random numbers of the agents and the judge."""
    workers: int = 1
    """The processes that play and judge. The file doesn't depend on it."""
    overwrite: bool = False
    """Replace --out if it exists."""
    json: bool = False
    """Print one JSON object and nothing else."""

    def run(self) -> None:
        from casino_agents.datasets.writing import write_dataset

        if self.out is None:
            raise CasinoError("name the file, as in: casino dataset greedy --out games.parquet")
        with output_to_stderr():
            written = write_dataset(
                self.subjects,
                out=self.out,
                rounds=self.rounds,
                judge=self.judge,
                hidden=self.hidden,
                rules=self.given_rules(),
                players=self.players,
                seed=self.seed,
                workers=self.workers,
                overwrite=self.overwrite,
                progress=True,
            )
        print(written.to_json() if self.json else written)


@dataclass(frozen=True, kw_only=True)
class BeliefsCommand(GameCommand):
    """Score beliefs about an agent's hand in bits, between counting and the exact posterior."""

    positional = "subjects"

    subjects: tuple[str, ...] = ()
    """An agent that reports its probabilities, which plays itself, and any beliefs to score: runs
    that learned one, or champion. By default the agent is the runs' own, or else pretrained."""
    players: int = 2
    """Only a game for two has an exact posterior."""
    rounds: int = 20
    """The single rounds that the agent plays."""
    seed: int = 0
    """Chooses the shuffles and the agent's moves."""
    out: Path | None = None
    """A folder for beliefs.json, beliefs.csv and tables.tex."""
    json: bool = False
    """Print one JSON object and nothing else."""

    def run(self) -> None:
        from casino_agents.beliefs.report import BELIEFS_FOLDER
        from casino_agents.beliefs.scoring import score_beliefs
        from casino_agents.players.posterior import require_two_players

        require_two_players(self.players)
        with ExitStack() as stack:
            if self.out:
                folder = stack.enter_context(output_folder(self.out, BELIEFS_FOLDER))
            with output_to_stderr():
                scores = score_beliefs(
                    self.subjects,
                    rounds=self.rounds,
                    rules=self.given_rules(),
                    seed=self.seed,
                    progress=True,
                )
            if self.out:
                scores.write(folder)
        print(scores.to_json() if self.json else scores)


@dataclass(frozen=True, kw_only=True)
class SolveCommand(GameCommand):
    """Find an equilibrium of one two-player round of a small game, played for the margin."""

    rules: str = "tiny"
    """The preset: duel, bluff, micro, tiny or mini, or any other with a small deck."""
    players: int = 2
    """Only a game for two can be solved."""
    best_pure: bool = False
    """Also find how exploitable the least exploitable pure strategy is, by an integer program."""
    time_limit: float | None = None
    """The seconds for --best-pure, 60 by default. If they run out, it gives two bounds."""
    json: bool = False
    """Print one JSON object and nothing else."""

    def run(self) -> None:
        from casino_agents.solving.equilibrium import solve

        rules = Rules.preset(self.rules, **self.rule_options)
        solution = solve(rules, self.players, best_pure=self.best_pure, time_limit=self.time_limit)
        print(solution.to_json() if self.json else solution)


@dataclass(frozen=True, kw_only=True)
class PlayCommand(GameCommand):
    """Play against an agent, in the browser or the terminal."""

    positional = "agent"

    agent: str = "search"
    """Fills every other seat: any agent that casino eval takes."""
    partner: str | None = None
    """Under partnerships: another agent for the seat opposite yours."""
    seat: int = 0
    """The seat that you play, from 0."""
    seed: int | None = None
    """Chooses the first match's shuffle. By default a new one, which the record names."""
    coach: str = "search"
    """The agent that gives hints. It sees only what you see."""
    judge: str | None = None
    """The agent that reviews a match, in place of the usual one. In the terminal, giving it adds
    a review at the end."""
    out: str | None = None
    """A new file for the first record. By default runs/play-1.txt, runs/play-2.txt and so on."""
    terminal: bool = False
    """Play in the terminal, with numbered or typed moves."""
    port: int = 0
    """The page's port on 127.0.0.1, or 0 for any that is free."""
    browser: bool = True
    """Open the page in the default browser."""

    def run(self) -> None:
        from casino_agents.players.learned import game_for
        from casino_agents.players.spec import make_agent
        from casino_agents.web.series import Series
        from casino_agents.web.terminal import play_in_terminal, review_in_terminal

        if self.terminal and self.port:
            raise CasinoError("--terminal serves no page, so leave out --port")
        seed = secrets.randbits(63) if self.seed is None else self.seed
        names = filter(None, (self.agent, self.partner, self.coach, self.judge))
        agents = {name: make_agent(name, seed=0) for name in names}
        game = Game(*game_for(agents, self.given_rules(), self.players), seed)
        series = Series(game, self.seat, self.agent, self.coach, self.partner, self.judge)
        with ExitStack() as stack:
            if not self.terminal:
                from casino_agents.web.server import open_server

                server, address = open_server(series, self.port)
                stack.enter_context(server)
            series.start_record(self.out)
            try:
                if self.terminal:
                    play_in_terminal(series.match)
                    if self.judge is not None:
                        review_in_terminal(series)
                else:
                    self._announce(address)
                    server.serve_forever()
            finally:
                failures = _save_and_list_records(series)
        if failures:
            raise CasinoError("; ".join(failures))

    def _announce(self, address: str) -> None:
        print(f"Play at {address}\nCtrl-C ends the game.", flush=True)
        if self.browser:  # a text browser would not return until it had its page
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()


def _save_and_list_records(series: "Series") -> list[str]:
    """Save every match, say where each is, and return the causes of those that failed."""
    series.save_records()
    records, failures = [match.record for match in series.matches if match.record], []
    print()
    for number, record in enumerate(records, 1):
        match = f"Match {number}" if len(records) > 1 else "The match"
        if record.failure:
            print(f"{match} could not be saved. To keep it, copy this record to a file:\n")
            print(record.text)
            failures.append(record.failure)
        else:
            path = printable(shlex.quote(str(record.path)))
            print(f"{match} is saved. To watch it: casino replay {path}")
    return failures


@dataclass(frozen=True, kw_only=True)
class ReplayCommand(Command):
    """Write one self-contained HTML page that steps through a recorded game."""

    positional = "record"

    record: str = ""
    """A record from casino play, casino eval --records or Game.save."""
    agent: str | None = None
    """Show what this agent would do at each move, with a network's preferences and value."""
    review: bool = False
    """Mark the mistakes that casino review finds."""
    judge: str | None = None
    """The review's judge, in place of the usual one. Giving it implies --review."""
    out: str | None = None
    """The page. By default the record's name with .html. Only an older replay is replaced."""

    def run(self) -> None:
        from casino_agents.web.match import judges_warnings
        from casino_agents.web.replay import PAGE_MARK, replay_page, require_short

        if not self.record:
            raise CasinoError("name the record, as in: casino replay runs/play-1.txt")
        game, record = Game.load(self.record), as_path(self.record, "record")
        out = record.with_suffix(".html") if self.out is None else as_path(self.out, "page")
        if not is_free_for(out, has_mark(PAGE_MARK)):
            raise CasinoError(f"{str(out)!r} exists and is no replay; name another file with --out")
        require_short(game)
        with output_to_stderr():
            marks, judge, warnings = [], "", []
            if self.review or self.judge:
                from casino_agents.reviews.review import review  # loads the arena and SciPy

                found = review(game, judge=self.judge)
                marks, judge = found.moves, found.settings["judge"]
                warnings = judges_warnings(found)
            page = replay_page(
                game, printable(record.name), self.agent, marks, judge, warnings=warnings
            )
            write_text(out, page, "page")
        print(out.absolute().as_uri())

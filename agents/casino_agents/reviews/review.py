"""`review`: gather games, from records or by playing them, and have a judge value their moves."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from casino_agents.arena.entrants import (
    MAX_MATCHES,
    Conditions,
    Entrant,
    Entries,
    agents_of,
    enter,
    enter_one,
)
from casino_agents.arena.folder import is_record_name, sides_of
from casino_agents.arena.matches import Unit, play_unit
from casino_agents.arena.results import RESULTS_FILE, replies_in
from casino_agents.arena.tournament import shuffles_of_units
from casino_agents.common import package_version
from casino_agents.common.names import newest_pins
from casino_agents.common.process import progress_bar
from casino_agents.common.storage import json_object
from casino_agents.parallel import open_executor
from casino_agents.parallel.local import Executor
from casino_agents.players.base import require_can_play
from casino_agents.players.learned import GivenRules, Lineup, game_for
from casino_agents.players.spec import Entry
from casino_agents.players.text import Replies
from casino_agents.reviews.judging import DEFAULT_SAMPLES, Judge, ReviewedMove, judge_for
from casino_agents.reviews.report import AgentNotes, Review
from casino_agents.reviews.subjects import NamedGame, are_records, flattened, recorded_games
from casino_env import CasinoError, Game
from casino_env.errors import int_if_whole, require_integer, warn
from casino_env.files import read_text
from casino_env.game.game import check_seed

_DEFAULT_ROUNDS = 100
_MAX_SAMPLES = 1000
_MAX_WORST = 10_000


def review(
    subjects: Entries | Game | Iterable[Game],
    *more: Entries | Game,
    judge: Entry | None = None,
    against: Entry | None = None,
    rounds: int = _DEFAULT_ROUNDS,
    rules: GivenRules = None,
    players: int | None = None,
    seed: int = 0,
    samples: int = DEFAULT_SAMPLES,
    worst: int = 10,
    workers: int = 1,
    progress: bool = False,
) -> Review:
    """Have a judge value every move from what its mover could see, and add up the points lost.

    See docs/review.md.

    Args:
        subjects: Games, records or folders of records; or else agents, as `evaluate` takes them.
        *more: Further subjects, of the same sort as the first.
        judge: An agent with `values`. By default `nash` on a small game, and otherwise `champion`,
            or without torch `search`.
        against: The opponent of the agents, whose moves are then reviewed too. By default the judge
            plays them.
        rounds: The single rounds that each agent plays.
        rules: The rules that agents play under: by default those that the runs among them learned,
            or with no run `classic`. Records have their own.
        players: The number of players: by default what the runs learned, or with no run 2.
        seed: Chooses the shuffles, and the random numbers of the agents and the judge.
        samples: How often the judge compares a move with the one that it preferred.
        worst: How many of the worst moves to list.
        workers: The processes that play and judge. The results don't depend on it.
        progress: Show a progress bar on standard error.

    Returns:
        A `Review`, with each side's points lost a round, every move, and the worst moves.

    Raises:
        CasinoError: If records and agents are mixed, the records differ in their rules, or the
            judge can't judge the game.

    Example:
        >>> from casino_agents import review
        >>> found = review("random", rules="micro", rounds=20)
        >>> found.settings["judge"]
        'nash'
        >>> side = found.sides["random"]
        >>> side.rounds, side.loss.points > 0
        (20.0, True)
    """
    samples = require_integer("samples", int_if_whole(samples), 2, _MAX_SAMPLES)
    worst = require_integer("worst", int_if_whole(worst), 0, _MAX_WORST)
    rounds = require_integer("rounds", int_if_whole(rounds), 1, MAX_MATCHES)
    seed = check_seed(int_if_whole(seed))
    given = flattened((subjects, *more))

    games: list[NamedGame] = []
    agents: list[Entrant] = []
    opponent = None
    if are_records(given):
        games = _read_games(given)
        if (against, rounds, rules, players) != (None, _DEFAULT_ROUNDS, None, None):
            warn("records have their own games, so against, rounds, rules and players are ignored")
        rules, players = games[0].game.rules, games[0].game.players
    else:
        agents = enter(given)
        if against is not None:
            opponent = _as_opponent(enter_one(against), agents)

    # A run that is named as the opponent or as the judge also has a say in the default game.
    judging = None if judge is None else enter_one(judge)
    named = [entrant for entrant in (*agents, opponent, judging) if entrant]
    rules, players = game_for(agents_of(named), rules, players)
    conditions = Conditions(rules, players, "round", seed, rounds)
    judging = judge_for(judging, rules, players)

    with open_executor(workers) as executor:
        if games:
            notes = _notes_of_tournaments(games)
        else:
            opponent = opponent or _as_opponent(judging, agents)
            games, notes = _play_games(conditions, agents, opponent, against is not None, executor)
        sent = judging if executor.is_here else judging.packed()
        by_game = executor.map(Judge(sent, seed, samples).review_game, games)
        moves: list[ReviewedMove] = []
        with progress_bar(progress) as bar:
            for reviewed in bar.track(by_game, len(games), description="games"):
                moves += reviewed

    settings = {
        "judge": judging.label,
        "against": opponent.label if opponent else None,
        "rules": str(rules),
        "players": players,
        "seed": seed,
        "samples": samples,
        "package_version": package_version(),
        "pinned_agents": newest_pins(),
    }
    lineup = notes.lineup.joined(Lineup.of(agents_of([judging]), rules, players))
    return Review(games, moves, settings, worst, notes._replace(lineup=lineup))


def _read_games(subjects: Sequence[Any]) -> list[NamedGame]:
    """Return the games of some records, at least one of which must have a move."""
    games = list(recorded_games(subjects))
    if not any(named.game.history for named in games):
        raise CasinoError(f"{games[0].name!r} has no move to review")
    return games


def _notes_of_tournaments(games: Sequence[NamedGame]) -> AgentNotes:
    """Return what the results of the tournaments that recorded these games say of their agents."""
    files = [Path(named.name).absolute() for named in games]
    folders = {file.parent.parent for file in files if is_record_name(file.name)}
    reviewed = {side for named in games for side in named.sides}

    def of_reviewed(results: Mapping[str, Any], key: str) -> dict[str, Any]:
        return {label: value for label, value in results.get(key, {}).items() if label in reviewed}

    notes = AgentNotes(Lineup({}, {}), {})
    for folder in sorted(folders):
        with suppress(CasinoError, TypeError, AttributeError):  # missing or damaged results
            results = json_object(read_text(folder / RESULTS_FILE, "results"))
            lineup = Lineup(of_reviewed(results, "policies"), of_reviewed(results, "other_games"))
            replies = {key: Replies(**one) for key, one in of_reviewed(results, "replies").items()}
            changes = tuple(map(str, results.get("changes", ())))
            notes = AgentNotes(
                notes.lineup.joined(lineup), notes.replies | replies, notes.changes + changes
            )
    return notes


# Games that are played for the review.


def _as_opponent(entrant: Entrant, agents: Sequence[Entrant]) -> Entrant:
    """Return the entrant, with a label that none of the agents has."""
    is_taken = entrant.label in (agent.label for agent in agents)
    return entrant._replace(label=f"{entrant.label} (opponent)") if is_taken else entrant


def _play_games(
    conditions: Conditions,
    agents: Sequence[Entrant],
    opponent: Entrant,
    review_opponent: bool,
    executor: Executor,
) -> tuple[list[NamedGame], AgentNotes]:
    """Play each agent's rounds against the opponent, on the same shuffles and from every side."""
    entrants = [*agents, opponent]
    for entrant in entrants:
        require_can_play(entrant.agent, conditions.rules, conditions.players)
    sent = {one.label: one if executor.is_here else one.packed() for one in entrants}
    units = [
        Unit(conditions, sent[agent.label], sent[opponent.label], shuffles, keep_records=True)
        for agent in agents
        for shuffles in shuffles_of_units(conditions, agent, opponent)
    ]
    other_side = opponent.label if review_opponent else None
    games = []
    tallies = {label: Counter[str]() for label in sent}
    for unit, outcome in zip(units, executor.map(play_unit, units), strict=True):
        for label, tally in zip((unit.a.label, unit.b.label), outcome.tallies, strict=True):
            tallies[label].update(tally)
        for index, record in enumerate(outcome.records):
            game = Game.from_record(record)
            own_side = index % conditions.sides
            name = f"{unit.a.label} in seat {own_side} with seed {game.seed}"
            sides = sides_of(unit.a.label, other_side, own_side, conditions.sides)
            games.append(NamedGame(name, game, sides))
    lineup = Lineup.of(agents_of(entrants), conditions.rules, conditions.players)
    return games, AgentNotes(lineup, replies_in(tallies))

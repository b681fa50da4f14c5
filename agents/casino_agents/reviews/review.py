"""`review`: from records or agents to what their moves cost."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

from casino_agents.arena.entrants import (
    MAX_MATCHES,
    Conditions,
    Entrant,
    Entries,
    agents_of,
    enter,
    enter_one,
    is_group,
)
from casino_agents.common.process import progress_bar
from casino_agents.common.versions import newest_pins, package_version
from casino_agents.parallel import open_executor
from casino_agents.parallel.local import Executor
from casino_agents.players.base import require_can_play
from casino_agents.players.learned import GivenRules, Lineup, game_for
from casino_agents.players.spec import Entry
from casino_agents.reviews.judging import (
    Judged,
    NamedGame,
    is_recorded,
    judge_game,
    noted_of,
    play_games,
    read_games,
    require_can_judge,
    usual_judge,
)
from casino_agents.reviews.report import Review
from casino_env import CasinoError, Game, Rules
from casino_env.errors import int_if_whole, require_integer, warn
from casino_env.game.game import check_seed

USUAL_SAMPLES = 4
_MOST_SAMPLES, _MOST_LISTED = 1000, 10_000
_USUAL_ROUNDS = 100


def review(
    subjects: Entries | Game | Iterable[Game],
    *more: Entries | Game,
    judge: Entry | None = None,
    against: Entry | None = None,
    rounds: int = _USUAL_ROUNDS,
    rules: GivenRules = None,
    players: int | None = None,
    seed: int = 0,
    samples: int = USUAL_SAMPLES,
    worst: int = 10,
    workers: int = 1,
    progress: bool = False,
) -> Review:
    """Have a judge value every move, from what its mover could see. See docs/review.md.

    Args:
        subjects: Games, records or folders of records; or else agents, as `evaluate` takes them.
        judge: An agent with `values`. By default `nash` on a small game, and otherwise `champion`,
            or without torch `search`.
        against: The opponent of the agents, whose moves are then reviewed too. By default the judge
            plays them.
        rounds: For each agent to play.
        rules: As for `evaluate`: by default those that the runs among the agents learned, or with
            no run `classic`. Records have their own.
        players: Likewise.
        seed: Chooses the shuffles, and the random numbers of the agents and the judge.
        samples: How often the judge compares a move with the one that it preferred.
        worst: How many of the worst moves to list.
        workers: The processes that play and judge. The results don't depend on it.
        progress: Show a progress bar on standard error.
    """
    samples = require_integer("samples", int_if_whole(samples), 2, _MOST_SAMPLES)
    worst = require_integer("worst", int_if_whole(worst), 0, _MOST_LISTED)
    rounds = require_integer("rounds", int_if_whole(rounds), 1, MAX_MATCHES)
    given = [one for group in (subjects, *more) for one in _each_of(group)]
    games, seed = _recorded_games(given), check_seed(int_if_whole(seed))
    agents = [] if games else enter(given)
    named = [] if games or against is None else [_apart_from(agents, enter_one(against))]
    if games:
        if (against, rounds, rules, players) != (None, _USUAL_ROUNDS, None, None):
            warn("records have their own games, so against, rounds, rules and players are ignored")
        rules, players = games[0].game.rules, games[0].game.players
    judges = [] if judge is None else [enter_one(judge)]
    game = game_for(agents_of([*agents, *named, *judges]), rules, players)
    conditions, judging = (
        Conditions(*game, "round", seed, rounds),
        judge_for(next(iter(judges), None), *game),
    )
    opponent = None
    with open_executor(workers) as executor:
        if games:
            notes = noted_of(games)
        else:
            opponent = named[0] if named else _apart_from(agents, judging)
            for entrant in (*agents, opponent):
                require_can_play(entrant.agent, *game)
            games, notes = play_games(conditions, agents, opponent, bool(named), executor)
        judged = _judge_all(games, judging, samples, seed, executor, progress)
    settings = {
        "judge": judging.label,
        "against": opponent and opponent.label,
        "rules": str(conditions.rules),
        "players": conditions.players,
        "seed": seed,
        "samples": samples,
        "package_version": package_version(),
        "pinned_agents": newest_pins(),
    }
    lineup = notes.lineup.joined(Lineup.of(agents_of([judging]), *game))
    return Review(games, judged, settings, worst, notes._replace(lineup=lineup))


def _each_of(group: Any) -> list[Any]:
    """A mapping stays whole, for its labels."""
    return list(group) if is_group(group) and not isinstance(group, Mapping) else [group]


def _recorded_games(given: Sequence[Any]) -> list[NamedGame]:
    """No games if all are agents."""
    if not given:
        raise CasinoError("name a record, a folder of records or an agent to review")
    if len(kinds := set(map(is_recorded, given))) > 1:
        raise CasinoError("review either records or agents, and not both at once")
    return read_games(given) if kinds.pop() else []


def judge_for(judge: Entrant | Entry | None, rules: Rules, players: int) -> Entrant:
    """Return the judge, or the usual one for this game, once it is found able to judge it."""
    judge = usual_judge(rules, players) if judge is None else judge
    entrant = judge if isinstance(judge, Entrant) else enter_one(judge)
    require_can_judge(entrant.agent, entrant.label)
    require_can_play(entrant.agent, rules, players)
    return entrant


def _apart_from(agents: Sequence[Entrant], opponent: Entrant) -> Entrant:
    """Return the opponent, with a label that none of the agents has."""
    is_taken = opponent.label in (agent.label for agent in agents)
    return opponent._replace(label=f"{opponent.label} (opponent)") if is_taken else opponent


def _judge_all(
    games: Sequence[NamedGame],
    judge: Entrant,
    samples: int,
    seed: int,
    executor: Executor,
    progress: bool,
) -> list[Judged]:
    sent = judge if executor.is_here else judge.packed()
    by_game = executor.map(judge_game, games, repeat(sent), repeat(samples), repeat(seed))
    with progress_bar(progress) as bar:
        return [
            one for moves in bar.track(by_game, len(games), description="games") for one in moves
        ]

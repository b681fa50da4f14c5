"""The matches that a person plays in a row, each with a record and a review of its own."""

import time
from importlib.util import find_spec

from casino_agents.arena.entrants import Entrant
from casino_agents.common.tables import printable
from casino_agents.players.spec import AgentSpec, Entry
from casino_agents.reviews.judging import Judge, ReviewedMove, judge_for
from casino_agents.reviews.subjects import NamedGame
from casino_agents.solving.tree import why_unsolvable
from casino_agents.web.match import Match, RecordNames, other_game_warnings
from casino_agents.web.replay import replay_page, require_short
from casino_env import Game
from casino_env.errors import require_integer
from casino_env.files import FilePath
from casino_env.rules.rng import MAX_SEED

_SECONDS_BETWEEN_REPORTS = 0.5  # of a review's progress
_SIMPLE = ("random", "greedy", "heuristic")
# The built-in agents that each built-in judge is known to be stronger than.
_WEAKER_THAN = {
    "search": _SIMPLE,
    "champion": (*_SIMPLE, "search", "pretrained"),
    "nash": (*_SIMPLE, "search", "pretrained", "champion"),
}
# The opponents on offer for a next match, weakest first.
_WITHOUT_NETWORK = {
    "random": "plays at random",
    "greedy": "takes what it can",
    "heuristic": "plays by rules of thumb",
    "search": "looks ahead",
}
_WITH_NETWORK = {
    "pretrained": "a trained network",
    "champion": "a network that searches",
}


class Series:
    """The matches that a person plays in a row, in one seat and under the same rules.

    Args:
        game: The first match's game. Each later one takes the next seed.
        seat: The person's seat.
        opponent: The agent for every other seat of the first match.
        coach: The agent that gives hints.
        partner: Under partnerships, an agent for the seat opposite, in place of `opponent`.
        judge: The agent that reviews a match, in place of the usual one.

    Attributes:
        matches: Every match so far.
        reviews: The reviews that have begun, by the match's number, from 1.
    """

    def __init__(
        self,
        game: Game,
        seat: int,
        opponent: Entry,
        coach: Entry,
        partner: Entry | None = None,
        judge: Entry | None = None,
    ) -> None:
        opponent, coach = AgentSpec.parse(opponent), AgentSpec.parse(coach)
        partner = None if partner is None else AgentSpec.parse(partner)
        self.matches = [Match(game, seat, opponent, coach, partner)]
        self.reviews: dict[int, MatchReview] = {}
        self._first_seed = game.seed
        self._record_names = RecordNames(None)
        # A given judge is checked now. The usual one is slow to load, and may not be needed.
        self._judge = None if judge is None else self._new_judge(judge)

    @property
    def match(self) -> Match:
        """The match in play, or the last one."""
        return self.matches[-1]

    @property
    def opponents(self) -> dict[str, str]:
        """A description of each opponent on offer, by name: the first one, and built-in ones."""
        offered = _WITHOUT_NETWORK | (_WITH_NETWORK if find_spec("torch") else {})
        if why_unsolvable(self.match.view.rules, self.match.view.players) is None:
            offered["nash"] = "plays an equilibrium"
        first = self.matches[0].opponent.label
        return offered if first in offered else {first: "the one that you named"} | offered

    def start_record(self, out: FilePath | None) -> None:
        """Keep each match's record in a new file: the first in `out`, or by default in `runs`."""
        self._record_names = RecordNames(out)
        self.match.start_record(self._record_names)

    def save_records(self) -> None:
        """Write again each record that failed to save, or that is no longer in its file."""
        for match in self.matches:
            if match.record:
                match.record.save()

    def play_again(self, choice: object) -> None:
        """Begin the next match, with the next seed. If that fails, the last one stays.

        `choice` is an index into `opponents`, since a name from a browser could run any code.
        """
        last, names = self.match, list(self.opponents)
        ended = last.ended_game()
        name = names[require_integer("the opponent", choice, 0, len(names) - 1)]
        first = self.matches[0].opponent
        opponent = first if name == first.label else AgentSpec.parse(name)
        seed = (self._first_seed + len(self.matches)) % (MAX_SEED + 1)
        game = Game(ended.rules, ended.players, seed)
        match = Match(game, last.seat, opponent, last.coach, last.partner)
        match.start_record(self._record_names)
        self.matches.append(match)
        self.save_records()

    def review_further(self, number: int) -> "MatchReview":
        """Judge some more moves of a match that has ended. Matches count from 1."""
        match = self.matches[require_integer("the match", number, 1, len(self.matches)) - 1]
        match.ended_game()  # refuses a match in play before the judge is loaded
        self._judge = self._judge or self._new_judge(None)
        # The review is taken out meanwhile, so that it begins anew if the judge raises an error.
        review = self.reviews.pop(number, None) or MatchReview(match, self._judge)
        review.judge_further()
        self.reviews[number] = review
        return review

    def _new_judge(self, judge: Entry | None) -> Entrant:
        return judge_for(judge, self.match.view.rules, self.match.view.players)


class MatchReview:
    """The review of a match that has ended, which is what `casino review` makes of its record.

    The moves are judged a few at a time, so that the page can show the progress.

    Attributes:
        judge: The judge's name.
        warnings: Sentences that say if the judge's network learned another game.
        marks: The judge's verdict on each move that has been judged so far, of any seat.
        length: The number of moves in the match.
    """

    def __init__(self, match: Match, judge: Entrant) -> None:
        self._match = match
        self._game = match.ended_game()
        require_short(self._game)
        self.judge = judge.label
        self.warnings = other_game_warnings(judge.agent, f"The judge {self.judge}", self._game)
        every_seat = NamedGame("match", self._game, ["every seat"])
        self._remaining = Judge(judge, seed=0).review_moves(every_seat)
        self.marks: list[ReviewedMove] = []
        self.length = len(self._game.history)

    @property
    def is_done(self) -> bool:
        """Whether every move has been judged."""
        return len(self.marks) == self.length

    def judge_further(self) -> None:
        """Judge further moves for about half a second."""
        end = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        for mark in self._remaining:
            self.marks.append(mark)
            if time.monotonic() > end:
                return

    def hint_notes(self) -> dict[int, str]:
        """Return a note for each followed hint that the judge disputes, by the move's number."""
        coach = self._match.coach.label
        is_stronger = coach in _WEAKER_THAN.get(self.judge, ()) and not self.warnings
        reason = "is stronger than the coach" if is_stronger else "values every move afresh"
        note = printable(
            f"This was a hint from the coach, {coach}. "
            f"The judge {reason}, so it can find a better move."
        )
        hinted = self._match.hints_played
        return {mark.number: note for mark in self.marks if mark.kind and mark.number in hinted}

    def page(self, title: str) -> str:
        """Return the match's replay page, with the marks and the notes on hints."""
        return replay_page(
            self._game,
            title,
            marks=self.marks,
            judge=self.judge,
            you=self._match.seat,
            notes=self.hint_notes(),
            warnings=self.warnings,
        )

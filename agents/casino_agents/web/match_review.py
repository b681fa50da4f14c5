"""The review of a finished match, made in short stretches so that its progress can be shown."""

import time

from casino_agents.arena.entrants import Entrant
from casino_agents.common.table import printable
from casino_agents.reviews.games import NamedGame
from casino_agents.reviews.moves import ReviewedMove, judged_moves
from casino_agents.reviews.review import USUAL_SAMPLES
from casino_agents.web.match import Match
from casino_agents.web.other_games import other_game_warnings
from casino_agents.web.replay import replay_page, require_short

_STRETCH = 0.5  # seconds
_SIMPLE = ("random", "greedy", "heuristic")
# The built-in agents that each built-in judge is known to be stronger than.
_WEAKER_THAN = {
    "search": _SIMPLE,
    "champion": (*_SIMPLE, "search", "pretrained"),
    "nash": (*_SIMPLE, "search", "pretrained", "champion"),
}


class MatchReview:
    """The marks that `casino review` gives the record of a match that has ended.

    Attributes:
        judge: The judge's name.
        warnings: Sentences that say if the judge's network learned another game.
        marks: One for each move that has been judged so far, of any seat.
        length: The number of moves in the match.
    """

    def __init__(self, match: Match, judge: Entrant) -> None:
        self._match, self._game = match, match.ended_game()
        require_short(self._game)
        self.judge = judge.label
        self.warnings = other_game_warnings(judge.agent, f"The judge {self.judge}", self._game)
        every_seat = NamedGame("match", self._game, ["every seat"])
        self._coming = judged_moves(every_seat, judge, USUAL_SAMPLES, seed=0)
        self.marks: list[ReviewedMove] = []
        self.length = len(self._game.history)

    @property
    def is_done(self) -> bool:
        return len(self.marks) == self.length

    def go_on(self) -> None:
        """Judge further moves for about half a second."""
        end = time.monotonic() + _STRETCH
        for mark, _ in self._coming:
            self.marks.append(mark)
            if time.monotonic() > end:
                return

    def hint_notes(self) -> dict[int, str]:
        """Return a note for each hinted move that the judge faults, by the move's number."""
        coach = self._match.coach
        is_stronger = coach in _WEAKER_THAN.get(self.judge, ()) and not self.warnings
        reason = "is stronger than the coach" if is_stronger else "values every move afresh"
        note = printable(
            f"This was a hint from the coach, {coach}. "
            f"The judge {reason}, so it can find a better move."
        )
        hinted = self._match.hints_played
        return {mark.number: note for mark in self.marks if mark.kind and mark.number in hinted}

    def page(self, title: str) -> str:
        return replay_page(
            self._game,
            title,
            marks=self.marks,
            judge=self.judge,
            you=self._match.seat,
            notes=self.hint_notes(),
            warnings=self.warnings,
        )

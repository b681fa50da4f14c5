"""The review of a finished match, made in short stretches so that its page can show progress."""

import time

from casino_agents.arena.entrants import Entrant
from casino_agents.reviews.games import NamedGame
from casino_agents.reviews.moves import ReviewedMove, judged_moves
from casino_agents.reviews.review import USUAL_SAMPLES
from casino_agents.web.replay import replay_page, require_short
from casino_env import Game

_STRETCH = 0.5  # seconds


class MatchReview:
    """Its marks are those that `casino review` gives the match's record."""

    def __init__(self, game: Game, you: int, judge: Entrant) -> None:
        require_short(game)
        self._game, self._you, self._judge = game, you, judge.label
        every_seat = NamedGame("match", game, ["every seat"])
        self._coming = judged_moves(every_seat, judge, USUAL_SAMPLES, seed=0)
        self.marks: list[ReviewedMove] = []
        self.length = len(game.history)

    @property
    def is_done(self) -> bool:
        return len(self.marks) == self.length

    def go_on(self) -> None:
        end = time.monotonic() + _STRETCH
        for mark, _ in self._coming:
            self.marks.append(mark)
            if time.monotonic() > end:
                return

    def page(self, title: str) -> str:
        return replay_page(self._game, title, marks=self.marks, judge=self._judge, you=self._you)

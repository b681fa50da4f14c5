"""The play page without a browser."""

import html
import re

from casino_agents.web.series import Series
from casino_agents.web.server import make_app

ORIGIN = {"Origin": "http://localhost"}


class Page:
    """A play page, with the requests that its script would make."""

    def __init__(self, game, seat=0, opponent="greedy", judge=None, coach="greedy", partner=None):
        self.game, self.series = game, Series(game, seat, opponent, coach, partner, judge)
        self.client = make_app(self.series, "token").test_client()

    @property
    def match(self):
        return self.series.match

    def load(self, path=""):
        return re.sub(r'nonce(-|=")[\w-]+', "", self.client.get(f"/token/{path}").text)

    def send(self, endpoint, **fields):
        fields = {"step": len(self.match.view.history)} | fields
        return self.client.post(f"/token/{endpoint}", data=fields, headers=ORIGIN).json

    def move(self, kind, card, table="", **fields):
        return self.send("move", kind=kind, card=card, table=table, **fields)

    def play_to_the_end(self):
        while not self.match.view.over:
            if self.match.agent_to_move:
                self.match.advance()
            else:
                self.match.play(self.match.view.legal_moves()[0])


def plain(markup):
    return html.unescape(re.sub(r"<[^>]*>|&#xfe0e;", "", markup))

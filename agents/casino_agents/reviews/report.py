"""What `review` returns: the points that each side loses a round, and their reports."""

import html
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from rich.console import Group
from rich.text import Text

from casino_agents.arena.results import format_margin, replies_table
from casino_agents.arena.statistics import Interval, mean_interval, mean_per_round
from casino_agents.common.fingerprints import note_on
from casino_agents.common.tables import Row, Table, Tabular, printable, to_csv, with_split_intervals
from casino_agents.players.learned import Lineup
from casino_agents.players.text import Replies
from casino_agents.reviews.judging import KINDS, ReviewedMove
from casino_agents.reviews.subjects import NamedGame
from casino_env.arrays import Float64Array
from casino_env.rules.play import max_round_points

REVIEW_VERSION = 1


class Loss(NamedTuple):
    """The points that some moves lose, in a mean round.

    Args:
        points: The points lost a round. Noise can make them negative.
        points_ci: Their 95% interval.
    """

    points: float
    points_ci: Interval


class SideReview(NamedTuple):
    """What a review found of one agent, or of one seat.

    Args:
        side: The agent's label, or a name such as "seat 0".
        rounds: Its rounds, once for each side that it had. An unfinished round counts in part.
        moves: Its moves.
        agreed: Its moves to which the judge preferred no other.
        off_path: Its moves that the judge `nash` valued off the path of its equilibrium.
        loss: The points that it loses a round.
        by_deal: That loss by the deal of the round, from 1.
        by_kind: That loss by the kind of mistake, such as "missed build".
    """

    side: str
    rounds: float
    moves: int
    agreed: int
    off_path: int
    loss: Loss
    by_deal: dict[int, Loss]
    by_kind: dict[str, Loss]


class AgentNotes(NamedTuple):
    """What a review says of its agents, beside their moves."""

    lineup: Lineup
    replies: dict[str, Replies]
    """The counts of prompts and failed replies of each agent that is or holds a `TextAgent`."""
    changes: tuple[str, ...] = ()
    """The changes of agents across which a tournament has combined the games."""


class Review(Tabular):
    """The result of `review`, which prints as tables and the worst moves. See docs/review.md.

    Args:
        games: The games that were reviewed.
        moves: Their reviewed moves, in order.
        settings: All that decides the figures beside the games, such as the `judge` and the `seed`.
        worst: How many of the worst moves to list.
        notes: What to say of the agents' policies, replies and changes.

    Attributes:
        sides: A `SideReview` for each agent or seat, by its name.
        games: Each `Game`, by its name.
        worst: The moves that lost most, as `ReviewedMove`s, with the costliest first.
        policies: By label, the policy that each network played.
        other_games: By label, the game that a network learned, if that is another.
        replies: By label, the counts of each `TextAgent`'s prompts and failed replies.
        changes: The changes of agents across which a tournament has combined the games.
    """

    def __init__(
        self,
        games: Sequence[NamedGame],
        moves: Sequence[ReviewedMove],
        settings: Mapping[str, Any],
        worst: int,
        notes: AgentNotes,
    ) -> None:
        self.games = {named.name: named.game for named in games}
        self.moves = list(moves)
        self.settings = dict(settings)
        self.policies = notes.lineup.policies
        self.other_games = notes.lineup.other_games
        self.replies = notes.replies
        self.changes = notes.changes
        self._note = f"{notes.lineup.note()} {note_on(notes.changes)}".strip()

        estimator = _LossEstimator(games, settings["samples"])
        self._covers_the_cards = estimator.covers_the_cards
        sides = estimator.sides(moves)
        sides.sort(key=lambda one: one.side == settings["against"])  # the opponent comes last
        self.sides = {one.side: one for one in sides}

        # Picked by the first sample, so that the losses shown were not picked for being large.
        suspects = sorted(moves, key=lambda move: -move.first_loss)
        distinct = {(move.position, move.move): move for move in suspects if move.loss > 0}
        self.worst = sorted(list(distinct.values())[:worst], key=lambda move: -move.loss)

    def to_dict(self) -> dict[str, Any]:
        """Return the review as plain data.

        Returns:
            The settings, each side's losses, and the worst moves.
        """
        sides = [
            side._asdict()
            | {"loss": side.loss._asdict()}
            | {"by_deal": [{"deal": key, **loss._asdict()} for key, loss in side.by_deal.items()]}
            | {"by_kind": [{"kind": key, **loss._asdict()} for key, loss in side.by_kind.items()]}
            for side in self.sides.values()
        ]
        return {
            "version": REVIEW_VERSION,
            **self.settings,
            "policies": self.policies,
            "other_games": self.other_games,
            "replies": {agent: counts._asdict() for agent, counts in self.replies.items()},
            "changes": self.changes,
            "games": len(self.games),
            "intervals_cover_the_cards": self._covers_the_cards,
            "sides": sides,
            "worst": [move.as_dict() for move in self.worst],
        }

    def to_json(self) -> str:
        """Return the review as JSON.

        Returns:
            The text of `review.json`, which holds `to_dict()`.
        """
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_csv(self) -> str:
        """Return every reviewed move as CSV.

        Returns:
            The text of `moves.csv`: a row for each of `moves`, with the game and the policy.
        """
        game = {key: self.settings[key] for key in ("rules", "players")}
        rows = [
            with_split_intervals(move.as_dict()) | game | {"policy": self.policies.get(move.side)}
            for move in self.moves
        ]
        return to_csv(rows)

    def tables(self) -> list[Table]:
        """Return the review as tables.

        Returns:
            The points lost in all, by deal and by kind of mistake; any replies; the worst moves.
        """
        sides = self.sides.values()
        by_deal = [{f"deal {deal}": loss for deal, loss in one.by_deal.items()} for one in sides]
        others = [
            self._breakdown_table("by deal", by_deal),
            self._breakdown_table("by kind of mistake", [side.by_kind for side in sides]),
            replies_table(self.replies),
            self._worst_moves_table(),
        ]
        game = f"The game is {self.settings['rules']}, {self.settings['players']} players."
        others = [table.with_note(game, self._note) for table in others if table.rows]
        return [self._totals_table().with_note(self._note), *others]

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self._position_lines()])

    def __rich__(self) -> Group:
        return Group(super().__rich__(), *map(Text, self._position_lines()))

    def _repr_html_(self) -> str:
        positions = html.escape("\n".join(self._position_lines()))
        return f"{super()._repr_html_()}<pre>{positions}</pre>"

    def _totals_table(self) -> Table:
        settings = self.settings
        title = (
            f"Points lost a round, as {settings['judge']} judges: {settings['rules']}, "
            f"{settings['players']} players"
        )
        if settings["against"]:
            title += f", against {settings['against']}"
        header = ["", "rounds", "moves", "agreed", "points lost"]
        rows = [
            [
                name,
                f"{side.rounds:,.1f}".removesuffix(".0"),
                f"{side.moves:,}",
                f"{side.agreed / side.moves:.0%}",
                _format_loss(*side.loss),
            ]
            for name, side in self.sides.items()
        ]
        cards = "the cards and " if self._covers_the_cards else ""
        note = f"The 95% intervals cover {cards}the judge's sampling, and not its blind spots."
        if any(side.off_path for side in self.sides.values()):
            header.append("off path")
            note += " Off its path, nash takes all legal hands as alike."
            for row, side in zip(rows, self.sides.values(), strict=True):
                row.append(f"{side.off_path:,}")
        return Table(title, header, list(rows), note)

    def _breakdown_table(self, how: str, by_side: Sequence[Mapping[str, Loss]]) -> Table:
        rows: list[Row] = [
            [part, *(_format_loss(*losses[part]) for losses in by_side)] for part in by_side[0]
        ]
        return Table(f"Points lost a round, {how}", ["", *self.sides], rows)

    def _worst_moves_table(self) -> Table:
        rows: list[Row] = []
        for rank, worst in enumerate(self.worst, 1):
            kind = f"{worst.kind} (off path)" if worst.off_path else str(worst.kind)
            lost = _format_loss(worst.loss, worst.loss_ci)
            rows.append([str(rank), worst.side, str(worst.move), str(worst.best), kind, lost])
        return Table("The worst moves", ["", "side", "played", "better", "kind", "lost"], rows)

    def _position_lines(self) -> list[str]:
        """Return a line for the position of each of the worst moves. A table would fold them."""
        lines = ["", "Their positions, for Game.from_position:"] if self.worst else []
        for rank, move in enumerate(self.worst, 1):
            lines += [printable(f"# {rank}: move {move.number} of {move.game}"), move.position]
        return lines


class _LossEstimator:
    """Turns the losses of single moves into points lost a round, with intervals.

    Games that begin with the same shuffle share their luck, so together they are one observation.

    Attributes:
        covers_the_cards: Whether every side played several shuffles. Otherwise the intervals are
            over the judge's samples, and say nothing of other games.
    """

    def __init__(self, games: Sequence[NamedGame], samples: int) -> None:
        self._samples = samples
        self._limit = max_round_points(games[0].game.rules)
        starts = {named.name: next(named.game.replay()).position() for named in games}
        shuffles = {start: index for index, start in enumerate(dict.fromkeys(starts.values()))}
        self._shuffle_of = {name: shuffles[start] for name, start in starts.items()}
        self._rounds: dict[str, Float64Array] = {}  # for each side, [shuffles]
        for name, game, sides in games:
            round_length = game.rules.moves_per_round(game.players)
            rounds = max(1, len(game.history) / round_length) if game.history else 0
            for side in filter(None, sides):
                by_shuffle = self._rounds.setdefault(side, np.zeros(len(shuffles)))
                by_shuffle[self._shuffle_of[name]] += rounds
        self.covers_the_cards = all(np.count_nonzero(own) > 1 for own in self._rounds.values())

    def sides(self, moves: Sequence[ReviewedMove]) -> list[SideReview]:
        """Return the review of each side that made a move."""
        deals = sorted({move.deal for move in moves})
        by_side = {side: [move for move in moves if move.side == side] for side in self._rounds}
        return [self._side(side, own, deals) for side, own in by_side.items() if own]

    def _side(self, side: str, moves: Sequence[ReviewedMove], deals: Iterable[int]) -> SideReview:
        whole = self._loss(side, moves)

        def part(some: Iterable[ReviewedMove]) -> Loss:
            points, (low, high) = self._loss(side, some)
            # A part's interval ends no higher than that of the whole.
            most = max(whole.points_ci.high, points)
            return Loss(points, Interval(max(low, min(points, -most)), min(high, most)))

        return SideReview(
            side=side,
            rounds=float(self._rounds[side].sum()),
            moves=len(moves),
            agreed=sum(move.kind is None for move in moves),
            off_path=sum(move.off_path for move in moves),
            loss=whole,
            by_deal={deal: part(move for move in moves if move.deal == deal) for deal in deals},
            by_kind={kind: part(move for move in moves if move.kind == kind) for kind in KINDS},
        )

    def _loss(self, side: str, moves: Iterable[ReviewedMove]) -> Loss:
        """Return what these moves of a side lose, over all of that side's rounds."""
        rounds = self._rounds[side]
        points = np.zeros((len(rounds), self._samples))
        for move in moves:
            points[self._shuffle_of[move.game]] += move.sampled_losses
        if not self.covers_the_cards:
            by_sample = points.sum(axis=0) / rounds.sum()
            return Loss(float(by_sample.mean()), mean_interval(by_sample.tolist()))
        margin = mean_per_round(points.mean(axis=1), rounds, self._limit, clip=False)
        assert margin[0] is not None, "the side has rounds"
        return Loss(*margin)


def _format_loss(points: float, interval: Interval) -> str:
    return format_margin(points, interval).removeprefix("+")

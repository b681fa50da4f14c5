"""What a network adds to a search: candidates, values in points, and inference about hands."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from casino_agents.players.base import Games, Moves
from casino_agents.players.neural import NetworkAgent
from casino_agents.players.search.endgame import is_solvable
from casino_agents.players.search.playouts import (
    Leaves,
    Predictor,
    games_after,
    games_in,
    known_games,
    sample_determinizations,
)
from casino_env import BatchEnv
from casino_env._jit import entry, kernel
from casino_env.arrays import Array
from casino_env.encoding.packed import PackedViews, pack_views
from casino_env.encoding.turn import NO_OPENING
from casino_env.envs.stepping import RICHEST
from casino_env.game.setup import positions_of_round
from casino_env.rules.actions import (
    FIRST_BUILD,
    FIRST_CAPTURE,
    FIRST_PICK,
    announced_value,
    card_of,
    kind_of,
)
from casino_env.rules.cards import BIG_CASINO, DECK_SIZE, LITTLE_CASINO, SPADES, Cards
from casino_env.rules.groups import tally
from casino_env.rules.legality import richest_table
from casino_env.rules.options import moves_per_round
from casino_env.rules.state import States, copy_records, pick_records, rules_of

if TYPE_CHECKING:
    from casino_agents.networks.base import Network


# What a network's logits mean in points, measured on rounds that it plays against itself.
#
# Those of `rpi` and `dmc` are points already, but a policy gradient's have any scale at all.


_ROUNDS, _WORLDS, _OPENINGS = 256, 16, 3
_LEAST_SLOPE, _LEAST_ERROR = 1e-4, 0.1
_MOST_PRIOR_WORLDS = 30  # the measure is rough, and too much trust costs more than too little


class Calibration(NamedTuple):
    points_per_logit: float
    error: float
    """The standard deviation, in points, of what the logits miss of two moves' difference."""
    prior_worlds: float
    """The mean of so many worlds errs as much."""


AT_HOME = Calibration(points_per_logit=1, error=0.28, prior_worlds=25)
"""Of the shipped networks in the games that they learned. Measured in two-player `classic`."""
ELSEWHERE = Calibration(points_per_logit=1, error=0.45, prior_worlds=10)
"""A cautious guess, for where they don't know the game or the opponent."""


def calibrate(network: "Network", example: States) -> Calibration:
    """For the rules and the table of the one state `example`, of which nothing else is read."""
    predictor = Predictor(network, network.points)
    known, pages = _own_positions(predictor, example)
    policy = predictor.policy(games_in(known, pages), np.arange(len(known), dtype=np.int64))
    order = np.argsort(-policy.logits, kind="stable")[:, :_OPENINGS]
    openings, logits = (np.take_along_axis(one, order, 1) for one in policy[:2])
    margins = _margins(predictor, known, pages, openings.astype(np.int64))
    gaps = (logits[:, :1] - logits[:, 1:]).astype(np.float64)
    compared = np.isfinite(gaps) & ~is_solvable(known)[:, np.newaxis]
    if not compared.any():
        return Calibration(_LEAST_SLOPE, _LEAST_ERROR, 0)
    # Close choices are the ones that matter, and far ones would swamp them.
    compared &= gaps <= np.median(gaps[compared])
    gaps, losses = gaps[compared], (margins[:, :1] - margins[:, 1:])[compared]
    slope = max(losses.mean(axis=1).sum() / (gaps.sum() + 1e-12), _LEAST_SLOPE)
    scatter = losses.var(axis=1, ddof=1).mean()
    misses = ((losses.mean(axis=1) - slope * gaps) ** 2).mean() - scatter / _WORLDS
    error = max(misses, _LEAST_ERROR**2) ** 0.5
    prior_worlds = min(scatter / error**2, _MOST_PRIOR_WORLDS)
    # Rounded, so that a processor's own rounding changes no move.
    return Calibration(*(float(f"{figure:.2g}") for figure in (slope, error, prior_worlds)))


def _own_positions(predictor: Predictor, example: States) -> tuple[States, Array]:
    """One from each round, as its mover knows it, and evenly from the first move to the last."""
    rules, players = rules_of(example), example["players"].item()
    batch = BatchEnv(_ROUNDS, 0, rules=rules, players=players, episode="round", restart=False)
    batch.reset(observe=False)
    games, rows = Games(*batch.core[:3]), np.arange(_ROUNDS, dtype=np.int64)
    lengths = rows * moves_per_round(rules) // _ROUNDS
    for moves in range(lengths.max()):
        openings, tables = predictor.best_moves(games, rows)
        batch.step(openings, tables=tables, active=lengths > moves, observe=False)
    return known_games(games, rows)


def _margins(predictor: Predictor, known: States, pages: Array, openings: Array) -> Array:
    """[positions, openings, worlds]."""
    worlds = sample_determinizations(
        known, pages, _WORLDS, np.arange(len(known), dtype=np.int64)
    ).ravel()
    margins = np.zeros((*openings.shape, _WORLDS))
    for place, column in enumerate(openings.T):
        rows = np.flatnonzero(column.repeat(_WORLDS) != NO_OPENING)
        moves = Moves(column[rows // _WORLDS], np.full(len(rows), RICHEST, np.int64))
        after = games_after(worlds, pages.repeat(_WORLDS), rows, moves)
        found = predictor.roll_out(after, worlds["turn"][rows])
        margins[rows // _WORLDS, place, rows % _WORLDS] = found
    return margins


# The network that guides a search, made ready once for each game that it meets.


class Guidance(NamedTuple):
    predictor: Predictor
    calibration: Calibration


class Guide:
    """`stated` gives a game's calibration where it is known, and need not be measured."""

    def __init__(
        self,
        agent: NetworkAgent,
        stated: Callable[[PackedViews], Calibration] | None = None,
        leaves: Leaves = "solved",
    ) -> None:
        self.agent, self._stated, self._leaves = agent, stated, leaves
        self._by_game: dict[Any, Guidance] = {}

    def for_game(self, states: States) -> Guidance:
        """`states` share their rules."""
        first = states[0]
        key = first["rules"].item(), first["players"].item(), first["single_round"].item()
        if key not in self._by_game:
            games = games_in(copy_records(states[:1]))
            views = pack_views(games.states, games.turns, np.zeros(1, np.int64))
            network = self.agent.network_for(views)
            calibration = self._stated(views) if self._stated else calibrate(network, states[:1])
            predictor = Predictor(network, network.points, self._leaves)
            self._by_game[key] = Guidance(predictor, calibration)
        return self._by_game[key]


class NetworkRollouts:
    """A search's evaluator: the network plays out the deal for every seat, and values the next."""

    def __init__(self, guide: Guide) -> None:
        self._guide, self.reads_history = guide, guide.agent.reads_history

    def __call__(self, afterstates: States, seats: Array, pages: Array | None = None) -> Array:
        predictor, _ = self._guide.for_game(afterstates)
        return predictor.roll_out(games_in(afterstates, pages), seats)


# The champion's candidates, and what the network itself expects of each.


_WIDTH = 5
_REACH = 3.0  # in errors of the network


class NetworkProposer:
    """The network's own move, and then the richest of each opening that could well be better."""

    reads_history = True

    def __init__(self, guide: Guide) -> None:
        self._guide = guide

    def __call__(self, known: States, pages: Array | None = None) -> Moves:
        predictor, calibration = self._guide.for_game(known)
        games, rows = games_in(known.copy(), pages), np.arange(len(known), dtype=np.int64)
        openings, logits, _ = predictor.policy(games, rows)
        gaps = (logits.max(axis=1, keepdims=True) - logits) * calibration.points_per_logit
        openings = np.where(gaps <= _REACH * calibration.error, openings, NO_OPENING)
        openings = np.take_along_axis(openings, np.argsort(gaps, kind="stable"), axis=1)
        candidates = Moves(*np.full((2, len(known), _WIDTH), NO_OPENING, np.int64))
        own = self._guide.agent.moves(games, rows, np.zeros_like(rows))
        candidates.openings[:, 0], candidates.tables[:, 0] = own
        _add_distinct(known, openings.astype(np.int64), *candidates)
        return candidates


def network_advantages(guide: Guide, candidates: Moves, known: States, pages: Array) -> Array:
    """In points, over each game's first candidate. NaN for a move that isn't the richest."""
    predictor, calibration = guide.for_game(known)
    policy = predictor.policy(games_in(known.copy(), pages), np.arange(len(known), dtype=np.int64))
    places = (candidates.openings[:, :, None] == policy.openings[:, None, :]).argmax(axis=2)
    logits = np.take_along_axis(policy.logits, places, axis=1).astype(np.float64)
    advantages: Array = (logits - logits[:, :1]) * calibration.points_per_logit
    advantages[candidates.tables != richest_tables(known, candidates.openings)] = np.nan
    return advantages


def richest_tables(known: States, openings: Array) -> Array:
    tables = np.zeros(openings.shape, np.int64)
    _richest_tables(known, np.ascontiguousarray(openings), tables)
    return tables


@entry
def _richest_tables(known: States, openings: Array, tables: Array) -> None:
    for game in range(len(known)):
        for place, opening in enumerate(openings[game]):
            if opening != NO_OPENING:
                tables[game, place] = richest_table(known[game], opening)


@entry
def _add_distinct(known: States, wanted: Array, openings: Array, tables: Array) -> None:
    """Fill up each row, which has its first move, with the richest moves of `wanted` openings."""
    for game in range(len(known)):
        for opening in wanted[game]:
            if opening != NO_OPENING:
                _add(opening, richest_table(known[game], opening), openings[game], tables[game])


@kernel
def _add(opening: int, table: Cards, openings: Array, tables: Array) -> None:
    likeness = _likeness(opening, table)
    for place, other in enumerate(openings):
        if other == NO_OPENING:
            openings[place], tables[place] = opening, table
            return
        if _likeness(other, tables[place]) == likeness:
            # Only rounding has put twins in order, so the lowest stands for them.
            openings[place] = min(other, opening) if place else other
            return


@kernel
def _likeness(opening: int, table: Cards) -> tuple[int, int, int, int, Cards]:
    """Equal for moves that differ only in suits that score nothing."""
    card = 1 << card_of(opening)
    scoring = card & (SPADES | BIG_CASINO)
    return kind_of(opening), announced_value(opening), tally(card), scoring, table


# Reading hidden hands from the moves that their holders made.
#
# A player is taken to be one of a few kinds, such as one who moves as the network would, looser and
# greedier likenesses of it, and one who moves at random. The kind is inferred too, from the round's
# earlier deals, whose hands have all been played out. So no legal hand is ever ruled out, and a
# player who is like none of them soon stops being read at all.


class HandReader(ABC):
    """A search's weighting: Bayes' rule over the hands and the kinds of the other players."""

    prior: Array
    """For each kind."""

    @abstractmethod
    def probabilities(self, cases: Games, made: Array) -> Array:
        """[cases, kinds]: the chance of each case's move, which is an entry of the journal."""

    def likeness(self, hands: Array) -> Array:
        """Equal for hands that need only one question between them."""
        return hands

    def seats_to_read(self, world: States) -> set[int]:
        return set(range(world["players"])) - {int(world["turn"])}

    def __call__(self, worlds: States, pages: Array) -> Array:
        likelihoods = np.ones(worlds.shape)
        for game, own_worlds in enumerate(worlds):
            page = pages[game : game + 1]
            positions = positions_of_round(own_worlds[:1], page)
            for seat in sorted(self.seats_to_read(own_worlds[0])):
                likelihoods[game] *= self._weigh_hands(seat, own_worlds, positions, page)
        return likelihoods

    def _weigh_hands(
        self, seat: int, worlds: States, positions: States, page: Array
    ) -> Array | float:
        """How likely `seat`'s moves are with the hand that it has in each world."""
        moves = page["moves"][0, : len(positions)]
        hands, own = worlds["hands"][:, seat], np.flatnonzero(moves["seat"] == seat)
        deal = worlds["rules"]["hand_size"][0] * worlds["players"][0]
        this_deal = len(positions) - len(positions) % deal
        earlier, recent = own[own < this_deal], own[own >= this_deal]
        if len(self.prior) == 1:  # earlier deals only tell the kinds apart
            earlier = earlier[:0]
        if not len(recent) or not hands[0]:
            return 1.0
        _, examples, alike = np.unique(self.likeness(hands), return_index=True, return_inverse=True)
        asked = np.concatenate([earlier, np.tile(recent, len(examples))])
        states, pages = pick_records(positions, asked), pick_records(page, np.zeros_like(asked))
        # The positions were retraced with the first world's hand, in place of which go the others.
        states["hands"][len(earlier) :, seat] ^= hands[0] ^ hands[examples].repeat(len(recent))
        pages["move_count"] = asked
        chances = self.probabilities(games_in(states, pages), moves[asked])
        belief = self.prior * chances[: len(earlier)].prod(axis=0)
        by_hand = chances[len(earlier) :].reshape(len(examples), len(recent), -1).prod(axis=1)
        likelihoods: Array = (by_hand @ belief / belief.sum())[alike]
        return likelihoods


class Kind(NamedTuple):
    """A way of playing like the network."""

    temperature: float
    """In points."""
    random_share: float
    prior: float
    capture_bonus: float = 0
    """In points. Most players hold a capture or a build back less often than the network does."""
    build_bonus: float = 0

    def bonuses(self) -> Array:
        """For each opening."""
        bonuses = np.zeros(FIRST_PICK, np.float32)
        bonuses[FIRST_CAPTURE:FIRST_BUILD] = self.capture_bonus
        bonuses[FIRST_BUILD:] = self.build_bonus
        return bonuses


class NetworkReader(HandReader):
    def __init__(self, guide: Guide, kinds: Sequence[Kind]) -> None:
        self._guide, self._kinds = guide, kinds
        self.prior = np.array([kind.prior for kind in kinds])
        self._bonuses = [kind.bonuses() for kind in kinds]

    def likeness(self, hands: Array) -> Array:
        """Equal for hands of the same ranks and points."""
        casinos = (hands & BIG_CASINO != 0) + 2 * (hands & LITTLE_CASINO != 0)
        likeness: Array = tally(hands) | casinos << DECK_SIZE  # type: ignore[arg-type]
        return likeness

    def probabilities(self, cases: Games, made: Array) -> Array:
        predictor, calibration = self._guide.for_game(cases.states)
        policy = predictor.policy(cases, np.arange(len(made), dtype=np.int64))
        is_made = policy.openings == made["opening"][:, np.newaxis]
        at_random = 1 / (policy.openings != NO_OPENING).sum(axis=1)
        scale, chances = calibration.points_per_logit, []
        for kind, bonuses in zip(self._kinds, self._bonuses, strict=True):
            its_own = policy._replace(logits=policy.logits + bonuses[policy.openings] / scale)
            by_choice = (its_own.probabilities(kind.temperature / scale) * is_made).sum(axis=1)
            chances.append((1 - kind.random_share) * by_choice + kind.random_share * at_random)
        return np.stack(chances, axis=1)

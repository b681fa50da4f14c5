"""Moves that are made action by action, and their chances."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from casino_agents.networks.legal import LegalActions
from casino_agents.players.contracts import Games, Moves, Odds, Player
from casino_env import TooManyMovesError
from casino_env.lowlevel import (
    MAX_LISTED_MOVES,
    UNFINISHED,
    Array,
    Draft,
    PackedViews,
    States,
    entry,
    game_from_state,
    is_offered,
    pack_pasts,
    pack_views,
    pick_records,
    take_action,
)

_ALL_TAKEN = -1


class Stepwise(Player):
    """A player that makes its moves action by action, from what the mover may see."""

    picks = True
    reads_history = False

    @property
    def observation_only(self) -> bool:  # type: ignore[override]
        return not self.reads_history

    @abstractmethod
    def actions(self, views: PackedViews, streams: Array) -> Array:
        """An action id for each row. `streams` has each row's random stream."""

    def moves(self, games: Games, rows: Array, streams: Array) -> Moves:
        states, turns = pick_records(games.states, rows), pick_records(games.turns, rows)
        pasts = pack_pasts(games.states, games.journals, rows) if self.reads_history else None
        tables = np.full(len(rows), UNFINISHED, np.int64)
        waiting = np.arange(len(rows), dtype=np.int64)
        while len(waiting):
            own_streams = streams[waiting]
            views = pack_views(states, turns, waiting, None if pasts is None else pasts[waiting])
            actions = self.actions(views, own_streams)
            streams[waiting] = own_streams
            refused = _take_actions(states, turns, waiting, actions, self.picks, tables)
            if refused != _ALL_TAKEN:
                row = waiting[refused]
                draft = Draft(game_from_state(states[row : row + 1]), turns=turns[row : row + 1])
                raise draft.refusal(int(actions[refused]))
            waiting = np.flatnonzero(tables == UNFINISHED)
        return Moves(turns["opening"].copy(), tables)


def odds_by_actions(
    policy: Callable[[PackedViews], tuple[LegalActions, Array]],
    games: Games,
    rows: Array,
    *,
    picks: bool = True,
    history: bool = False,
) -> Odds:
    """Follow every list of actions to which `policy` gives a chance, to the move that it makes."""
    states, turns, drafts = games.states, games.turns, rows
    pasts = pack_pasts(states, games.journals, rows) if history else None
    askers, chances = np.arange(len(rows), dtype=np.int64), np.ones(len(rows))
    found, paths = list[Odds](), np.zeros(len(rows), np.int64)
    while len(askers):
        views = pack_views(states, turns, drafts, None if pasts is None else pasts[askers])
        legal, shares = policy(views)
        sources, actions = legal.games[shares > 0], legal.ids[shares > 0]
        askers, chances = askers[sources], chances[sources] * shares[shares > 0]
        paths += np.bincount(askers, minlength=len(rows))
        if paths.max() > MAX_LISTED_MOVES:
            raise TooManyMovesError(
                f"this table allows over {MAX_LISTED_MOVES:,} lists of actions, too many to give "
                "each move's chance; choose still works"
            )
        turns, tables = pick_records(turns, drafts[sources]), np.empty_like(askers)
        _branch(games.states, rows[askers], turns, actions, picks, tables)
        done = tables != UNFINISHED
        found.append(Odds(askers[done], turns["opening"][done], tables[done], chances[done]))
        askers, chances = askers[~done], chances[~done]
        states = pick_records(games.states, rows[askers])
        turns, drafts = pick_records(turns, ~done), np.arange(len(askers), dtype=np.int64)
    return Odds(*map(np.concatenate, zip(*found, strict=True)))


@entry
def _take_actions(
    states: States, turns: Array, rows: Array, actions: Array, picks: bool, tables: Array
) -> int:
    """Returns the index of the first action that is not on offer, or _ALL_TAKEN."""
    for index, row in enumerate(rows):
        if not is_offered(turns[row], actions[index]):
            return index
        tables[row] = take_action(states[row], turns[row], actions[index], picks)
    return _ALL_TAKEN


@entry
def _branch(
    states: States, rows: Array, turns: Array, actions: Array, picks: bool, tables: Array
) -> None:
    for index, row in enumerate(rows):
        tables[index] = take_action(states[row], turns[index], actions[index], picks)

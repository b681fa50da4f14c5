"""From games to the rows of a data set.

Every finished round is played again in one `BatchEnv`, action by action, and a row is taken before
each action. So the observations, masks and rewards are the environment's own, whoever made the
moves. Rows are then put in the order of their round, their seat and their step, so that each seat's
trajectory lies together.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from casino_agents.datasets.columns import DATASET_VERSION, schema_for
from casino_agents.datasets.sources import Unit
from casino_agents.players.base import Games
from casino_agents.reviews.judging import Judge
from casino_agents.reviews.subjects import NamedGame
from casino_env import BatchEnv, Move, View
from casino_env._jit import entry
from casino_env.arrays import AnyArray, IntArray, RecordArray
from casino_env.encoding.draft import Draft
from casino_env.encoding.observation import OBSERVATION_SIZE
from casino_env.encoding.turn import next_action
from casino_env.envs.stepping import begin_episode
from casino_env.game.move import decode_move
from casino_env.game.retrace import retrace
from casino_env.rules.actions import NO_OPENING
from casino_env.rules.cards import CARD_NAMES, card_names
from casino_env.rules.play import start_round_history
from casino_env.rules.state import STATE, States, pick_records

Columns = dict[str, Any]
"""Arrays or lists by the name of their column, each with an entry for every row."""


class UnitRows(NamedTuple):
    """The rows of one unit of games, in which rounds are numbered from 0."""

    table: pa.Table
    decks: list[bytes]
    """The order of the cards in each round."""
    unfinished_rounds: int
    """The rounds that were left out because their records stop before they end."""


class _Round(NamedTuple):
    """One finished round of a game."""

    named: NamedGame
    place: int
    """Its place in the game's history, from 0."""
    start: bytes
    """The state before its first move."""


def rows_of_unit(unit: Unit, judge: Judge | None, hidden: bool) -> UnitRows:
    """Return a row for each decision in a unit's finished rounds. This is a worker's job."""
    games = unit.games()
    rounds = [one for named in games for one in _finished_rounds(named)]
    unfinished = sum(not named.game.over and named.game.moves_this_round > 0 for named in games)
    schema = schema_for(judged=judge is not None, hidden=hidden)
    if not rounds:
        return UnitRows(schema.empty_table(), [], unfinished)

    columns = _replayed(rounds, hidden)
    if hidden:
        columns |= _hidden_cards(columns["states"], [rounds[one] for one in columns["round"]])
    if judge:
        # The judge goes through each round in the order of play, as `_replayed` does.
        judged = [row for named in games for row in _judged_decisions(named, judge)]
        columns |= {name: [row[name] for row in judged] for name in judged[0]}
    order = np.lexsort((columns["seat"], columns["round"]))
    arrays = [_as_arrow(columns[field.name], field.type).take(order) for field in schema]
    decks = [np.frombuffer(one.start, STATE)["deck"].tobytes() for one in rounds]
    return UnitRows(pa.table(arrays, schema), decks, unfinished)


def _finished_rounds(named: NamedGame) -> Iterator[_Round]:
    starts = (
        situation.core.states.tobytes()
        for situation, move in retrace(named.game)
        if move and not situation.moves_this_round
    )
    for place, start in enumerate(islice(starts, _count_finished(named))):
        yield _Round(named, place, start)


def _count_finished(named: NamedGame) -> int:
    """Return how many rounds of a game's history have ended."""
    return int(named.game.core.states["page"].item()) + named.game.over


def _replayed(rounds: Sequence[_Round], hidden: bool) -> Columns:
    """Play the rounds again, and return their rows round by round, in the order of play."""
    batch = _batch_at_starts(rounds)
    histories = np.array([one.named.game.core.journal[one.place] for one in rounds])
    moves_made = np.zeros(len(rounds), np.int64)
    steps = np.zeros((len(rounds), batch.settings.players), np.int64)
    margins = np.zeros(steps.shape, np.float32)
    parts = []
    while (is_active := moves_made < histories["move_count"]).any():
        rows, games = np.flatnonzero(is_active), Games(*batch.core[:3])
        moves = histories["moves"][rows, moves_made[rows]]
        seats, actions = games.states["turn"][rows], np.zeros(len(rounds), np.int64)
        _find_actions(games.states, games.turns, rows, moves, actions)
        part = {
            "round": rows,
            "seat": seats,
            "step": steps[rows, seats],
            "observation": batch.observe(games=rows),
            "action_mask": batch.action_mask(games=rows),
            "action": actions[rows],
            "move": moves,
            "move_number": moves_made[rows] + 1,
            "picking": games.turns["opening"][rows] != NO_OPENING,
            "view": games.views(rows, history=True).rows.view(np.int64),
        }
        if hidden:
            part["states"] = pick_records(games.states, rows)
            part["hidden_state"] = batch.state()[rows, OBSERVATION_SIZE:]
        parts.append(part)
        margins += batch.step(actions, active=is_active, observe=False).rewards
        steps[rows, seats] += 1
        moves_made[rows] += games.turns["opening"][rows] == NO_OPENING

    by_round = np.concatenate([part["round"] for part in parts]).argsort(kind="stable")
    columns = {name: np.concatenate([part[name] for part in parts])[by_round] for name in parts[0]}
    mover = columns["round"], columns["seat"]
    is_last = columns["step"] == steps[mover] - 1
    openings, tables = columns["move"]["opening"].tolist(), columns["move"]["table"].tolist()
    sides = np.array([one.named.sides for one in rounds], object)
    return columns | {
        "shuffle": columns["round"],  # which the writer numbers across all units
        "agent": sides[columns["round"], columns["seat"] % sides.shape[1]],
        "move": list(map(str, map(decode_move, openings, tables))),
        "reward": np.where(is_last, margins[mover], np.float32(0)),
        "return": margins[mover],
        "terminated": is_last,
        "rules": [str(batch.settings.rules)] * len(is_last),
        "players": np.full(len(is_last), batch.settings.players),
        "version": np.full(len(is_last), DATASET_VERSION),
    }


def _batch_at_starts(rounds: Sequence[_Round]) -> BatchEnv:
    """Return a batch with each round before its first move. A match's round keeps its score."""
    game = rounds[0].named.game
    batch = BatchEnv(
        len(rounds), seed=0, rules=game.rules, players=game.players, reward="margin", restart=False
    )
    batch.reset(observe=False)
    core = batch.core
    core.states[:] = np.frombuffer(b"".join(one.start for one in rounds), STATE)
    core.states["page"] = 0
    _begin_episodes(core.states, core.journals, core.turns, core.ledgers)
    return batch


@entry
def _begin_episodes(
    states: States, journals: RecordArray, turns: RecordArray, ledgers: RecordArray
) -> None:
    for game in range(len(states)):
        start_round_history(states[game], journals[game])
        begin_episode(states[game], turns[game], ledgers[game])


@entry
def _find_actions(
    states: States, turns: RecordArray, rows: IntArray, moves: RecordArray, actions: IntArray
) -> None:
    """Write into `actions` [games] the next action towards each of `moves` [rows]."""
    for index, game in enumerate(rows):
        opening, table = int(np.int64(moves[index].opening)), moves[index].table
        actions[game] = next_action(states[game], turns[game], opening, table)


def _hidden_cards(states: States, rounds: Sequence[_Round]) -> Columns:
    """Return the hidden columns that are not arrays, from each row's state and round."""
    hands = states["hands"][:, : states["players"][0]].tolist()
    decks = zip(states["deck"].tolist(), states["dealt"].tolist(), strict=True)
    return {
        "hidden_hands": [[" ".join(card_names(hand)) for hand in own] for own in hands],
        "hidden_stock": [" ".join(CARD_NAMES[card] for card in deck[top:]) for deck, top in decks],
        "hidden_seed": np.array(states["seed"]),
        "hidden_record": [one.named.name or None for one in rounds],
    }


def _judged_decisions(named: NamedGame, judge: Judge) -> Iterator[dict[str, Any]]:
    """Yield the judge's columns for each decision of a game's finished rounds."""
    count = named.game.core.journal["move_count"][: _count_finished(named)].sum()
    for before, (seat, move) in zip(named.game.replay(), named.game.history[:count], strict=False):
        view = before.view(seat)
        values = judge.move_values(view, move)
        of_move = {
            "legal_moves": list(map(str, values)),
            "move_values": list(values.values()),
            "off_path": judge.is_off_path(view),
        }
        for action, by_action in _action_values(view, move, values):
            regret = np.nanmax(list(by_action.values())) - by_action[action]
            yield of_move | {"action_values": list(by_action.values()), "regret": regret}


def _action_values(
    view: View, move: Move, values: Mapping[Move, float]
) -> Iterator[tuple[int, dict[int, float]]]:
    """Yield each action of a move, with the value of every action that was legal in its place.

    An action is worth as much as the best move that it can lead to. That is NaN if none of those
    has a value, as can happen on a crowded table.
    """
    draft, possible = Draft(view), list(values)
    for action in Draft(view).actions_for(move):
        after = {offered: draft.moves_after(offered, possible) for offered in draft.offered}
        best = (max(map(values.__getitem__, moves), default=math.nan) for moves in after.values())
        yield action, dict(zip(after, best, strict=True))
        possible = after[action]
        draft.take(action)


def _as_arrow(column: AnyArray | list[Any], kind: pa.DataType) -> pa.Array:
    """Return a column in Arrow's form. Each row of an array [rows, width] becomes one entry."""
    if isinstance(column, list) or column.ndim == 1:
        return pa.array(column, kind)
    return pa.FixedSizeListArray.from_arrays(column.ravel(), type=kind)

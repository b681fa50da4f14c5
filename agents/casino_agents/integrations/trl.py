"""A data set of prompts and a reward function, for TRL's `GRPOTrainer` and `SFTTrainer`.

Each prompt is one move. A judge values all its moves when the data set is made, so the reward
function needs no game and no judge, and pays what `TextEnv` would pay under the reward "regret".
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from casino_agents.common import require_extra

require_extra("datasets", "trl")

from datasets import Dataset

from casino_agents.arena.entrants import Entries
from casino_agents.datasets.sources import Unit, open_source
from casino_agents.integrations.text import Penalties, regret_of
from casino_agents.parallel import open_executor
from casino_agents.players.learned import GivenRules
from casino_agents.players.prompts import menu_of, prompt_for, reply_with
from casino_agents.players.replies import failure_of, move_meant_by, require_text
from casino_agents.players.spec import Entry
from casino_agents.reviews.judging import ROUNDING, Judge, judge_for
from casino_env import CasinoError, Game, IllegalMoveError, Move
from casino_env.errors import require_flag

__all__ = ["prompt_dataset", "regret_reward"]

Completion = str | Sequence[Mapping[str, Any]]
"""A model's reply as TRL gives it: text, or a list of chat messages."""


def prompt_dataset(
    subjects: Entries | Game | Iterable[Game],
    *more: Entries | Game,
    rounds: int | None = None,
    judge: Entry | None = None,
    rules: GivenRules = None,
    players: int | None = None,
    seed: int = 0,
    compact: bool = False,
    chat: bool = True,
    workers: int = 1,
) -> Dataset:
    """Make a Hugging Face data set with a prompt for each move of some games.

    No column depends on a card that the mover can't see. A position with over 64 legal moves is
    left out, since its prompt can't list them all. See docs/fine-tuning.md.

    Args:
        subjects: The agents that play the games, or else records, as for `write_dataset`.
        *more: Further subjects, of the same sort as the first.
        rounds: The single rounds that agents play (1,000).
        judge: An agent with `values`, or its name. By default `nash` on a small game, and otherwise
            `champion`, or without torch `search`.
        rules: The rules that agents play under: by default those that the runs among them learned,
            or with no run `classic`.
        players: The number of players: by default what the runs learned, or with no run 2.
        seed: Chooses the shuffles, the seating, and the agents' random numbers.
        compact: Write the compact prompt, which has under 200 tokens and leaves out the rules.
        chat: Give `prompt` and `completion` as chat messages. If not, they are plain text.
        workers: The processes that play and judge. The results don't depend on it.

    Returns:
        A `datasets.Dataset`. Its columns are the `prompt`; a `completion` that answers with the
        judge's best move; the `legal_moves` as text, and their `move_values` in points; and the
        `stake`, which is the best value less the worst.

    Example:
        >>> from casino_agents.integrations.trl import prompt_dataset
        >>> prompts = prompt_dataset("random", rules="tiny", rounds=10, compact=True)
        >>> len(prompts), prompts[0]["prompt"][0]["role"]
        (80, 'user')
    """
    require_flag("compact", compact)
    require_flag("chat", chat)
    source = open_source(
        (subjects, *more), rounds=rounds, rules=rules, players=players, seed=seed, judge=judge
    )
    # With the seed that `TextEnv` gives it, a noisy judge has the same values in both.
    valuer = Judge(judge_for(source.judge, source.rules, source.players), seed=0)
    with open_executor(workers) as executor:
        by_unit = source.stream(executor, partial(_rows_of_unit, compact=compact), valuer)
        rows = [row for own in by_unit for row in own]
    if not rows:
        raise CasinoError("the records have no move to write a prompt for")
    if chat:
        for row in rows:
            row["prompt"] = [{"role": "user", "content": row["prompt"]}]
            row["completion"] = [{"role": "assistant", "content": row["completion"]}]
    return Dataset.from_list(rows)


def regret_reward(
    completions: Sequence[Completion],
    legal_moves: Sequence[Sequence[str]],
    move_values: Sequence[Sequence[float]],
    *,
    unreadable_penalty: float = 1.0,
    illegal_penalty: float = 1.0,
    log_metric: Callable[[str, float], object] | None = None,
    **others: Any,
) -> list[float]:
    """Pay each reply its move's value less the best move's, as one of TRL's `reward_funcs`.

    A reply that fails is paid as the worst move is, and costs its penalty too. For other penalties,
    give TRL a `functools.partial` of this function.

    Args:
        completions: The model's replies, [replies], as text or as chat messages.
        legal_moves: For each reply, that column of `prompt_dataset`, which TRL passes by name.
        move_values: Likewise.
        unreadable_penalty: The further points that a reply costs if it means no one move.
        illegal_penalty: The further points that a reply costs if it means an illegal move.
        log_metric: TRL's function for metrics, which gets the shares `unreadable` and `illegal`.
        **others: The prompts, and whatever else TRL passes. They are not used.

    Returns:
        A reward in points for each reply, [replies]. The best moves get 0, and all others less.

    Example:
        >>> from casino_agents.integrations.trl import regret_reward
        >>> row = dict(legal_moves=["2S trails", "2S takes 2H"], move_values=[-1.0, 2.0])
        >>> columns = {name: [cell] * 3 for name, cell in row.items()}
        >>> regret_reward(["Answer: 2", "Answer: 1", "I pass."], **columns)
        [0.0, -3.0, -4.0]
    """
    penalties, rewards, failures = Penalties(unreadable_penalty, illegal_penalty), [], []
    for completion, own_moves, own_values in zip(
        completions, legal_moves, move_values, strict=True
    ):
        reply = completion if isinstance(completion, str) else completion[-1].get("content") or ""
        require_text(reply)
        by_move = dict(zip(map(Move.parse, own_moves), own_values, strict=True))
        try:
            value, penalty = _value_of(reply, by_move), 0.0
        except CasinoError as error:
            failures.append(failure_of(error))
            value, penalty = min(own_values), penalties.of(failures[-1])
        rewards.append(0.0 - regret_of(value, own_values) - penalty)
    if log_metric and rewards:
        for failure in ("unreadable", "illegal"):
            log_metric(failure, failures.count(failure) / len(rewards))
    return rewards


def _value_of(reply: str, values: Mapping[Move, float]) -> float:
    """Return the value of the move that a reply means. `values` has every legal move, in order."""
    move = move_meant_by(reply, list(values))
    if move not in values:
        raise IllegalMoveError(f"{move} is illegal")
    return values[move]


def _rows_of_unit(unit: Unit, judge: Judge, compact: bool) -> list[dict[str, Any]]:
    """Return the rows of a unit's games. This is a worker's unit of work."""
    return [row for named in unit.games() for row in _rows_of_game(named.game, judge, compact)]


def _rows_of_game(game: Game, judge: Judge, compact: bool) -> Iterator[dict[str, Any]]:
    for before, (seat, played) in zip(game.replay(), game.history, strict=False):
        view = before.view(seat)
        if not menu_of(view).is_complete:
            continue
        by_move = judge.move_values(view)
        values = list(by_move.values())
        # Among equally good moves the agent's own is preferred, so that no number is favoured.
        best = [one for one in (played, *by_move) if regret_of(by_move[one], values) < ROUNDING]
        prompt = prompt_for(view, compact)
        yield {
            "prompt": prompt,
            "completion": reply_with(best, view, prompt),
            "legal_moves": list(map(str, by_move)),
            "move_values": values,
            "stake": round(max(values) - min(values), 6),
        }

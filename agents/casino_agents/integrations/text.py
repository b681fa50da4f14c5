"""`TextEnv`: one round of Casino as a Gymnasium environment of prompts and replies.

The adapter for TextArena wraps it. The one for TRL has no game to step, and shares its `Penalties`
and its `regret_of`, so that all three pay a reply alike.
"""

import string
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, get_args

import gymnasium
import numpy as np

from casino_agents.arena.entrants import agents_of, enter_one
from casino_agents.common.settings import NonNegative, typed
from casino_agents.config import SELF
from casino_agents.integrations.gymnasium import Info, checked_seed, shuffle_seed
from casino_agents.players.learned import GivenRules, game_for
from casino_agents.players.prompts import prompt_for, request_to_retry
from casino_agents.players.replies import Failure, failure_of, parse_reply, require_text
from casino_agents.players.seating import LEARNER, OpponentEnv
from casino_agents.players.spec import Entry
from casino_agents.players.text import MAX_TRIES
from casino_agents.reviews.judging import Judge, judge_for
from casino_env import BatchEnv, CasinoError, Game, Move, View
from casino_env.arrays import Float64Array
from casino_env.envs.stepping import reset_options
from casino_env.errors import require_choice, require_flag, require_integer
from casino_env.rules.play import max_round_points

TextReward = Literal["margin", "regret"]

_LONGEST_TEXT = 100_000  # for the spaces; longer replies are read too


@dataclass(frozen=True)
class Penalties:
    """The points that a reply costs if it means no one move, or a move that is illegal."""

    unreadable: float
    illegal: float

    def __post_init__(self) -> None:
        for name, given in list(vars(self).items()):
            object.__setattr__(self, name, typed(f"{name}_penalty", given, NonNegative))

    def of(self, failure: Failure) -> float:
        """Return the penalty for one kind of failure."""
        return self.illegal if failure == "illegal" else self.unreadable


def regret_of(value: float, values: Collection[float]) -> float:
    """Return by how many points the best of a position's `values` is better than `value`."""
    return max(values) - value


class TextEnv(gymnasium.Env[str, str]):
    """A Gymnasium environment whose observations are prompts, and whose actions are replies.

    An episode is one round. The prompts and the parser are those of `TextAgent`, so a model that is
    trained here plays in the arena unchanged. See docs/fine-tuning.md.

    Args:
        opponent: An agent or its name, for all the other seats. The caller then gets a random seat
            in each episode. With "self", the caller replies for every seat in turn.
        rules: A `Rules`, or the name of a preset. By default those that a run among the opponent
            and the judge learned, or else `classic`.
        players: From 2 to 4. By default as many as such a run learned with, or else 2.
        reward: "margin" pays the round's margin in points when it ends. "regret" pays at each move
            its value less the best move's, by the judge. It is the default if a judge is given.
        judge: An agent with `values`, or its name. The reward "regret" has by default `nash` on a
            small game, and otherwise `champion`, or without torch `search`.
        compact: Give the compact prompt, which has under 200 tokens and leaves out the rules.
        tries: The most replies for one move. If the last one fails too, the seat gets the worst
            outcome: under "margin" it forfeits the round by every point, and under "regret" the
            judge's worst move is played for it.
        unreadable_penalty: The points that a reply costs if it doesn't clearly mean one move.
        illegal_penalty: The points that a reply costs if it means an illegal move.

    Example:
        >>> from casino_agents import TextEnv
        >>> env = TextEnv("greedy", rules="tiny", compact=True)
        >>> prompt, info = env.reset(seed=0)
        >>> prompt, reward, terminated, truncated, info = env.step("Answer: 1")
        >>> reward, terminated, info["failure"]
        (0.0, False, None)
        >>> prompt, reward, terminated, truncated, info = env.step("I pass.")
        >>> reward, terminated, info["failure"]
        (-12.0, True, 'unreadable')
    """

    def __init__(
        self,
        opponent: Entry = "greedy",
        *,
        rules: GivenRules = None,
        players: int | None = None,
        reward: TextReward | None = None,
        judge: Entry | None = None,
        compact: bool = False,
        tries: int = 1,
        unreadable_penalty: float = 1.0,
        illegal_penalty: float = 1.0,
    ) -> None:
        if reward is None:
            reward = "margin" if judge is None else "regret"
        require_choice("reward", reward, get_args(TextReward))
        if reward == "margin" and judge is not None:
            raise CasinoError("the reward 'margin' needs no judge; leave it out, or pay 'regret'")
        require_flag("compact", compact)
        self._compact = compact
        self._tries = require_integer("tries", tries, 1, MAX_TRIES)
        self._penalties = Penalties(unreadable_penalty, illegal_penalty)

        is_self_play = isinstance(opponent, str) and opponent == SELF
        opponents = [] if is_self_play else [enter_one(opponent)]
        judging = None if judge is None else enter_one(judge)
        named = [*opponents, judging] if judging else opponents
        self.rules, self.players = game_for(agents_of(named), rules, players)
        self._judge = None
        if reward == "regret":
            self._judge = Judge(judge_for(judging, self.rules, self.players), seed=0)
        self._batch = BatchEnv(
            1,
            rules=self.rules,
            players=self.players,
            episode="round",
            reward="margin",
            restart=False,
        )
        agents = agents_of(opponents)
        self._opponents = OpponentEnv(self._batch, list(agents.values()), list(agents))

        text = gymnasium.spaces.Text(_LONGEST_TEXT, min_length=0, charset=string.printable)
        self.observation_space = self.action_space = text
        self._seat = 0
        self._refusals: list[str] = []  # of the replies so far to the present prompt
        self._is_running = False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[str, Info]:
        """Deal a round, and let any opponent play up to the caller's first move.

        Args:
            seed: Deals the cards of `Game(seed=seed)`, and decides all later episodes too.
            options: Gymnasium's options, of which this environment has none.

        Returns:
            The first prompt, and an info whose `seat` is the seat that it is for.
        """
        reset_options(options, known=())
        seed = checked_seed(seed)
        super().reset(seed=seed)
        self._is_running = False
        self._batch.reset(seeds=[shuffle_seed(self.np_random, seed)], observe=False)
        owners = np.full((1, self.players), 0 if self._opponents.seated else LEARNER)
        owners[0, self.np_random.integers(self.players)] = LEARNER
        self._opponents.start_episodes(np.arange(1), owners, self.np_random)
        for _ in self._opponents.replies():  # which pay nothing, as the round goes on
            pass
        self._seat, self._refusals, self._is_running = self.game.turn, [], True
        return self._prompt(), {"seat": self._seat}

    def step(self, action: str) -> tuple[str, float, bool, bool, Info]:
        """Play the move that a reply means, and let any opponent play up to the next prompt.

        Args:
            action: The model's reply to the last prompt.

        Returns:
            The next prompt, which is empty at the end; the reward of the seat that replied; whether
            the round has ended; False, since nothing truncates it; and an info. That has the `seat`
            of the next prompt, every seat's `rewards` for this step as [players], the `move` that
            was played or None, any `failure` ("unreadable" or "illegal") with its `reason`, and at
            the end each seat's `margins` as [players], which no penalty counts in.
        """
        if not self._is_running:
            raise CasinoError("no round is being played; call reset()")
        require_text(action)
        view, rewards = self.view(), np.zeros(self.players)
        move, failure, reason = None, None, None
        try:
            move = parse_reply(action, view)
        except CasinoError as error:
            failure, reason = failure_of(error), str(error)
            rewards[view.seat] -= self._penalties.of(failure)
            self._refusals.append(reason)

        margins = np.zeros(self.players)
        if move or len(self._refusals) == self._tries:
            if self._judge:
                values = self._judge.move_values(view, move)
                move = move or min(values, key=values.__getitem__)
                rewards[view.seat] -= regret_of(values[move], values.values())
            margins = self._play(move) if move else self._forfeit()
        if not self._judge:
            rewards += margins
        info = {"seat": self._seat, "rewards": rewards, "move": move, "failure": failure}
        info |= {"reason": reason, "margins": None if self._is_running else margins}
        return self._prompt(), rewards.item(view.seat), not self._is_running, False, info

    @property
    def game(self) -> Game:
        """A copy of the round as it stands, hidden cards included."""
        return self._batch.game(0)

    def view(self) -> View:
        """Take the view from which the last prompt was written.

        Returns:
            All that the prompt's seat may know, as an agent would get it.
        """
        return self.game.view(self._seat)

    def _prompt(self) -> str:
        if not self._is_running:
            return ""
        retries = map(request_to_retry, self._refusals)
        return "\n\n".join([prompt_for(self.view(), self._compact), *retries])

    def _play(self, move: Move) -> Float64Array:
        """Play a move and the opponent's replies. Return the margins, which are 0 until the end."""
        self._is_running = False  # and stays so if an opponent fails
        margins = np.zeros(self.players)
        for step in self._opponents.step([move]):
            margins += step.rewards[0]
        if not self._batch.over.item():
            self._seat, self._refusals, self._is_running = self.game.turn, [], True
        return margins

    def _forfeit(self) -> Float64Array:
        """End the round as lost by the mover's side by every point, and return the margins."""
        self._is_running = False
        points, sides = max_round_points(self.rules), self.rules.sides(self.players)
        is_own_side = np.arange(self.players) % sides == self._seat % sides
        return np.where(is_own_side, -points, points / (sides - 1))

"""One round of Casino as an OpenSpiel game. Chance picks the dealer and stacks the deck first."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import pyspiel

from casino_agents.integrations.openspiel.round import Round
from casino_env import CasinoError, IllegalMoveError, Rules, describe
from casino_env.lowlevel import (
    ACTION_COUNT,
    CARD_NAMES,
    DECK_SIZE,
    MAX_PLAYERS,
    MIN_PLAYERS,
    MOVES_PER_ROUND,
    OBSERVATION_SIZE,
    read_rules,
    require_integer,
)

_DEFAULTS: dict[str, Any] = {"rules": "classic", "players": 2}
# A turn has an opening and at most one stop. Each pick uses up a table item; each card makes one.
_MOST_ACTIONS = 2 * MOVES_PER_ROUND + DECK_SIZE
_MOST_POINTS = 64.0

_TYPE = pyspiel.GameType(
    short_name="python_casino",
    long_name="Casino",
    dynamics=pyspiel.GameType.Dynamics.SEQUENTIAL,
    chance_mode=pyspiel.GameType.ChanceMode.EXPLICIT_STOCHASTIC,
    information=pyspiel.GameType.Information.IMPERFECT_INFORMATION,
    utility=pyspiel.GameType.Utility.ZERO_SUM,
    reward_model=pyspiel.GameType.RewardModel.TERMINAL,
    max_num_players=MAX_PLAYERS,
    min_num_players=MIN_PLAYERS,
    provides_information_state_string=True,
    provides_information_state_tensor=False,
    provides_observation_string=True,
    provides_observation_tensor=True,
    parameter_specification=_DEFAULTS,
)


def _rules_of(params: dict[str, Any]) -> Rules:
    return read_rules(params["rules"].replace(":", "="))


def _check_seat(state: "CasinoState", player: int) -> None:
    require_integer("player", player, 0, state.num_players() - 1)


def _no_tensor(*_arguments: object, **_keywords: object) -> NoReturn:
    """OpenSpiel would give an empty one, on which a network trains without complaint."""
    raise CasinoError("there is no information state tensor; use the string, or observation_tensor")


class CasinoGame(pyspiel.Game):  # type: ignore[misc]
    """`rules` is a preset's name and then any options, as in "standard sweeps=true"."""

    def __init__(self, params: dict[str, Any] | None = None) -> None:
        params = _DEFAULTS | (params or {})
        # OpenSpiel can't read back a game's name if a parameter in it has an equals sign.
        params["rules"] = params["rules"].replace("=", ":")
        rules = _rules_of(params)
        info = pyspiel.GameInfo(
            num_distinct_actions=ACTION_COUNT,
            max_chance_outcomes=DECK_SIZE,
            num_players=rules.check_players(params["players"]),
            min_utility=-_MOST_POINTS,
            max_utility=_MOST_POINTS,
            utility_sum=0.0,
            max_game_length=_MOST_ACTIONS,
        )
        super().__init__(_TYPE, info, params)

    information_state_tensor_shape = information_state_tensor_size = _no_tensor

    def new_initial_state(self) -> "CasinoState":
        return CasinoState(self)

    def make_py_observer(self, kind: Any = None, params: Any = None) -> "_Observer":
        if not isinstance(kind, pyspiel.IIGObservationType):  # C++ may pass only the parameters
            kind, params = pyspiel.IIGObservationType(perfect_recall=False), kind or params
        one_seat = kind.public_info and kind.private_info == pyspiel.PrivateInfoType.SINGLE_PLAYER
        if params or not one_seat:
            raise CasinoError("an observer sees the table and one hand, and takes no parameters")
        return _Observer(kind.perfect_recall)


class CasinoState(pyspiel.State):  # type: ignore[misc]
    """A state that is given a `round` begins there, and has no history."""

    def __init__(self, game: CasinoGame, round: Round | None = None) -> None:
        super().__init__(game)
        self.chances = b""
        """The dealer, and then the deck from the top."""
        self.round = round

    information_state_tensor = _no_tensor

    def current_player(self) -> int:
        if self.round is None:
            return int(pyspiel.PlayerId.CHANCE)
        return int(pyspiel.PlayerId.TERMINAL) if self.round.over else self.round.mover

    def is_terminal(self) -> bool:
        return self.round is not None and self.round.over

    def chance_outcomes(self) -> list[tuple[int, float]]:
        outcomes = self._chances_left()
        return [(outcome, 1 / len(outcomes)) for outcome in outcomes]

    def _chances_left(self) -> list[int]:
        if not self.chances:
            return list(range(self.num_players()))
        return sorted({*range(DECK_SIZE)} - {*self.chances[1:]})

    def _legal_actions(self, player: int) -> list[int]:
        return self.round.actions() if self.round else []

    def _apply_action(self, action: int) -> None:
        if self.round:
            self.round.take(action)
            return
        if action not in self._chances_left():
            raise IllegalMoveError(f"chance can't give {action}; choose from chance_outcomes()")
        self.chances += bytes([action])
        if len(self.chances) > DECK_SIZE:
            rules = _rules_of(self.get_game().get_parameters())
            self.round = Round.dealt(rules, self.num_players(), self.chances[0], self.chances[1:])

    def _action_to_string(self, player: int, action: int) -> str:
        if player != pyspiel.PlayerId.CHANCE:
            return describe(action)
        return f"stack {CARD_NAMES[action]}" if self.chances else f"seat {action} deals"

    def returns(self) -> list[float]:
        """Each seat's margin for the round."""
        return self.round.margins.tolist() if self.round else [0.0] * self.num_players()

    def resample_from_infostate(self, player: int, sampler: Callable[[], float]) -> "CasinoState":
        """A state that `player` can't tell from this one. `sampler` draws from 0 up to 1."""
        _check_seat(self, player)
        seed = int(sampler() * 2**53)
        return CasinoState(self.get_game(), self.round and self.round.resampled(player, seed))

    def __str__(self) -> str:
        if self.round:
            return f"{self.round.game()}{self.round.under_way(self.round.mover)}"
        dealer = [f"seat {seat} deals" for seat in self.chances[:1]]
        return " ".join(dealer + [CARD_NAMES[card] for card in self.chances[1:]])


class _Observer:
    """With perfect recall there is only a string."""

    def __init__(self, perfect_recall: bool) -> None:
        self.tensor = None if perfect_recall else np.zeros(OBSERVATION_SIZE, np.float32)
        self.dict = {} if perfect_recall else {"observation": self.tensor}

    def set_from(self, state: CasinoState, player: int) -> None:
        _check_seat(state, player)
        if self.tensor is not None:
            self.tensor[:] = state.round.observation(player) if state.round else 0

    def string_from(self, state: CasinoState, player: int) -> str:
        _check_seat(state, player)
        if state.round is None:
            return f"seat {player} waits for the deal"
        if self.tensor is None:
            return state.round.recollection(player)
        return f"{state.round.game().view(player)}{state.round.under_way(player)}"


pyspiel.register_game(_TYPE, CasinoGame)

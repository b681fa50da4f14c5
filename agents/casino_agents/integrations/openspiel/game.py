"""One round of Casino as an OpenSpiel game."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pyspiel

from casino_agents.integrations.openspiel.round import Round
from casino_env import CasinoError, IllegalMoveError, Rules, describe
from casino_env.lowlevel import (
    ACTION_COUNT,
    CARD_NAMES,
    DECK_SIZE,
    HISTORY_SHAPE,
    MAX_MOVES,
    MAX_PLAYERS,
    MIN_PLAYERS,
    OBSERVATION_SIZE,
    deck_of,
    moves_per_round,
    read_rules,
    require_choice,
    require_integer,
)

_DEFAULTS: dict[str, Any] = {"rules": "classic", "players": 2, "layout": "auto"}
_LAYOUTS = ("auto", "stacked", "dealt")
# A turn has an opening and at most one stop. Each pick uses up a table item; each card makes one.
_MOST_ACTIONS = 2 * MAX_MOVES + DECK_SIZE
_MOST_POINTS = 64.0

_read_rules = lru_cache(maxsize=16)(read_rules)


def _game_type(offers_information_state_tensor: bool) -> Any:
    return pyspiel.GameType(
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
        provides_information_state_tensor=offers_information_state_tensor,
        provides_observation_string=True,
        provides_observation_tensor=True,
        parameter_specification=_DEFAULTS,
    )


def _rules_of(params: dict[str, Any]) -> Rules:
    return _read_rules(params["rules"].replace(":", "="))


def _check_seat(state: "CasinoState", player: int) -> None:
    require_integer("player", player, 0, state.num_players() - 1)


def _is_stacked(params: dict[str, Any]) -> bool:
    if params["layout"] == "auto":
        return deck_of(_rules_of(params)).bit_count() == DECK_SIZE
    return bool(params["layout"] == "stacked")


class CasinoGame(pyspiel.Game):  # type: ignore[misc]
    """`rules` is a preset's name and then any options, as in "standard sweeps=true".

    Under the `layout` "stacked" chance orders the whole deck first, and under "dealt" it names each
    card as it is dealt. "auto" is the first for all 52 cards, and the second for fewer.
    """

    def __init__(self, params: dict[str, Any] | None = None) -> None:
        params = _DEFAULTS | (params or {})
        # OpenSpiel can't read back a game's name if a parameter in it has an equals sign.
        params["rules"] = params["rules"].replace("=", ":")
        rules = _rules_of(params)
        require_choice("layout", params["layout"], _LAYOUTS)
        info = pyspiel.GameInfo(
            num_distinct_actions=ACTION_COUNT,
            max_chance_outcomes=DECK_SIZE,
            num_players=rules.check_players(params["players"]),
            min_utility=-_MOST_POINTS,
            max_utility=_MOST_POINTS,
            utility_sum=0.0,
            max_game_length=_MOST_ACTIONS,
        )
        # rl_environment takes this tensor where it is offered, and else the observation.
        super().__init__(_game_type(not _is_stacked(params)), info, params)

    def new_initial_state(self) -> "CasinoState":
        return CasinoState(self)

    def make_py_observer(self, kind: Any = None, params: Any = None) -> "_Observer":
        if not isinstance(kind, pyspiel.IIGObservationType):  # C++ may pass only the parameters
            kind, params = pyspiel.IIGObservationType(perfect_recall=False), kind or params
        one_seat = kind.public_info and kind.private_info == pyspiel.PrivateInfoType.SINGLE_PLAYER
        if params or not one_seat:
            raise CasinoError("an observer sees the table and one hand, and takes no parameters")
        return _Observer(kind.perfect_recall, _rules_of(self.get_parameters()))


class CasinoState(pyspiel.State):  # type: ignore[misc]
    """A state that is given a `round` begins there, and has no history."""

    def __init__(self, game: CasinoGame, round: Round | None = None) -> None:
        super().__init__(game)
        self.chances = b""
        """The dealer, and then any stacked deck from the top."""
        self.round = round

    def dealt_round(self) -> Round | None:
        """None at a chance node."""
        return None if self.round is None or self.round.undealt else self.round

    def current_player(self) -> int:
        if self.round is None or self.round.undealt:
            return int(pyspiel.PlayerId.CHANCE)
        return int(pyspiel.PlayerId.TERMINAL) if self.round.over else self.round.mover

    def is_terminal(self) -> bool:
        return self.round is not None and self.round.over

    def chance_outcomes(self) -> list[tuple[int, float]]:
        if self.round:
            return self.round.next_cards() if self.round.undealt else []
        outcomes = list(range(self.num_players()))
        if self.chances:
            deck = deck_of(_rules_of(self.get_game().get_parameters()))
            cards = {card for card in range(DECK_SIZE) if deck >> card & 1}
            outcomes = sorted(cards - {*self.chances[1:]})
        return [(outcome, 1 / len(outcomes)) for outcome in outcomes]

    def _legal_actions(self, player: int) -> list[int]:
        round = self.dealt_round()
        return round.actions() if round else []

    def _apply_action(self, action: int) -> None:
        if round := self.dealt_round():
            round.take(action)
        elif action not in dict(self.chance_outcomes()):
            raise IllegalMoveError(f"chance can't give {action}; choose from chance_outcomes()")
        elif self.round:
            self.round.name_card(action)
        else:
            self.chances += bytes([action])
            self._begin_if_ready()

    def _begin_if_ready(self) -> None:
        params = self.get_game().get_parameters()
        rules, deck = _rules_of(params), self.chances[1:] if _is_stacked(params) else None
        if deck is None or len(deck) == deck_of(rules).bit_count():
            self.round = Round.dealt(rules, self.num_players(), self.chances[0], deck)

    def _action_to_string(self, player: int, action: int) -> str:
        if player != pyspiel.PlayerId.CHANCE:
            return describe(action)
        if not self.chances and self.round is None:
            return f"seat {action} deals"
        verb = "stack" if _is_stacked(self.get_game().get_parameters()) else "deal"
        return f"{verb} {CARD_NAMES[action]}"

    def returns(self) -> list[float]:
        """Each seat's margin for the round."""
        return self.round.margins.tolist() if self.round else [0.0] * self.num_players()

    def resample_from_infostate(self, player: int, sampler: Callable[[], float]) -> "CasinoState":
        """A state that `player` can't tell from this one. `sampler` draws from 0 up to 1."""
        _check_seat(self, player)
        if self.round and self.round.undealt:
            raise CasinoError("a state can't be resampled while its cards are being dealt")
        seed = int(sampler() * 2**53)
        return CasinoState(self.get_game(), self.round and self.round.resampled(player, seed))

    def __str__(self) -> str:
        if round := self.dealt_round():
            return f"{round.game()}{round.under_way(round.mover)}"
        if self.round:
            return f"dealing, after {self.history_str()}"
        dealer = [f"seat {seat} deals" for seat in self.chances[:1]]
        return " ".join(dealer + [CARD_NAMES[card] for card in self.chances[1:]])


class _Observer:
    """The observation, and with perfect recall the rows of the history that the game can fill."""

    def __init__(self, perfect_recall: bool, rules: Rules) -> None:
        self._perfect_recall = perfect_recall
        rows, columns = moves_per_round(rules) * perfect_recall, HISTORY_SHAPE[1]
        self.tensor = np.zeros(OBSERVATION_SIZE + rows * columns, np.float32)
        self.dict: dict[str, Any] = {"observation": self.tensor[:OBSERVATION_SIZE]}
        if perfect_recall:
            self.dict["history"] = self.tensor[OBSERVATION_SIZE:].reshape(rows, columns)

    def set_from(self, state: CasinoState, player: int) -> None:
        _check_seat(state, player)
        self.tensor[:] = 0
        if round := state.dealt_round():
            self.dict["observation"][:] = round.observation(player)
            if self._perfect_recall:
                self.dict["history"][:] = round.history(player)[: len(self.dict["history"])]

    def string_from(self, state: CasinoState, player: int) -> str:
        _check_seat(state, player)
        if (round := state.dealt_round()) is None:
            return f"seat {player} waits for the deal"
        if self._perfect_recall:
            return round.recollection(player)
        return f"{round.game().view(player)}{round.under_way(player)}"


pyspiel.register_game(_game_type(True), CasinoGame)

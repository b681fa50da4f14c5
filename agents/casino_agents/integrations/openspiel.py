"""Casino as an OpenSpiel game. Importing this registers it as `python_casino`."""

import copy
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import groupby
from math import comb
from typing import Any

import numpy as np

from casino_agents.common import require_extra
from casino_agents.players.base import declares, require_legal, stated_probabilities
from casino_env import CasinoError, Game, IllegalMoveError, Move, Rules, describe
from casino_env.arrays import Array
from casino_env.encoding.draft import Draft, history_of, observe_seat
from casino_env.encoding.observation import HISTORY_SHAPE, OBSERVATION_SIZE
from casino_env.encoding.turn import NO_OPENING, TURN
from casino_env.envs import aec
from casino_env.envs.stepping import LEDGER, MARGIN, WITH_PICKS
from casino_env.errors import require_choice, require_integer, shown
from casino_env.game import engine
from casino_env.game.engine import Core
from casino_env.game.move import decode_move
from casino_env.game.records import read_rules
from casino_env.game.situation import Situation
from casino_env.rules.actions import ACTION_COUNT, FINISH
from casino_env.rules.cards import CARD_NAMES, DECK_SIZE, spell
from casino_env.rules.options import (
    MAX_MOVES,
    MAX_PLAYERS,
    MIN_PLAYERS,
    deck_of,
    moves_per_round,
    top_of_deck,
)
from casino_env.rules.state import copy_records

require_extra("pyspiel", "openspiel")

import pyspiel  # noqa: E402
from open_spiel.python.policy import Policy  # noqa: E402

__all__ = ["CasinoGame", "OpenSpielPolicy"]


# A dealt round that is played action by action, and is cheap to copy.


_spell = lru_cache(maxsize=4096)(spell)


@lru_cache(maxsize=4096)
def _move_line(seat: int, opening: int, table: int) -> str:
    return f"\n{seat}: {decode_move(opening, table)}"


class Round:
    """The rest of the round that `position` is in. Its result is each seat's margin."""

    def __init__(self, position: Situation, deals_by_chance: bool = False) -> None:
        self.rules, page = position.rules, position.core.states["page"].item()
        self.states, self.journal = Core(
            position.core.states, position.core.journal[page : page + 1]
        ).copy()
        self.states["page"], self.states["single_round"] = 0, True
        self.turns, self.ledgers = np.zeros(1, TURN), np.zeros(1, LEDGER)
        aec.begin(self.states, self.turns, self.ledgers, 0)
        self.mover, self.over = position.turn, False
        self.margins = np.zeros(position.players)
        self._deals_by_chance = deals_by_chance
        self.undealt: tuple[int, ...] = ()
        """For each hand or table just dealt: how many of its cards chance has yet to name."""
        self._last_named = -1
        self._moves = "".join(map(self._line_of, range(self.journal["move_count"].item())))

    @staticmethod
    def dealt(rules: Rules, players: int, dealer: int, deck: bytes | None = None) -> "Round":
        """From a stacked deck. With none, chance names the cards as they are dealt."""
        core = Game(rules, players, seed=0, episode="round").core
        top = top_of_deck(rules)
        core.states["dealer"] = dealer
        if deck is not None:
            core.states["deck"][0, top:] = list(deck)
        engine.deal_again(*core)
        round = Round(Situation(rules, core), deals_by_chance=deck is None)
        round._note_deal(since=top)
        return round

    def __deepcopy__(self, _memo: object = None) -> "Round":
        twin = Round.__new__(Round)
        vars(twin).update(vars(self))
        twin.states, twin.journal = copy_records(self.states), copy_records(self.journal)
        twin.turns, twin.margins = copy_records(self.turns), self.margins.copy()
        twin.ledgers = copy_records(self.ledgers)
        return twin

    def game(self) -> Game:
        return Game.from_core(self.rules, Core(self.states, self.journal).copy())

    def actions(self) -> list[int]:
        """Finish is left out: picks reach its move too, and so each move has just one path."""
        offered = self.turns["legal"][0, : self.turns["legal_count"].item()].tolist()
        return sorted(action for action in offered if action != FINISH)

    def take(self, action: int) -> None:
        arrays = self.states, self.journal, self.turns, self.ledgers
        dealt = self.states["dealt"].item()
        outcome, self.mover = aec.step(*arrays, action, WITH_PICKS, MARGIN, self.margins)
        if outcome == aec.REFUSED:
            raise Draft(self.game(), turns=self.turns).refusal(action)
        self.over = outcome == aec.EVENTFUL
        if self.turns["opening"].item() == NO_OPENING:
            self._moves += self._line_of(self.journal["move_count"].item() - 1)
        self._note_deal(since=dealt)

    def _note_deal(self, since: int) -> None:
        """The engine has dealt stand-ins from that depth of the deck. Note who got how many."""
        if self._deals_by_chance:
            hands = self.states["hands"][0].tolist()
            cards = self.states["deck"][0, since : self.states["dealt"].item()].tolist()
            holders = ([hand >> card & 1 for hand in hands] for card in cards)
            self.undealt = tuple(len(list(run)) for _, run in groupby(holders))

    def next_cards(self) -> list[tuple[int, float]]:
        """With their chances. A hand's cards come in card order, so that it has one path."""
        stock, wanted = self.states["deck"][0, self._next_depth() :].tolist(), self.undealt[0]
        cards = sorted(card for card in stock if card > self._last_named)
        sets = comb(len(cards), wanted)
        return [
            (card, comb(len(cards) - 1 - place, wanted - 1) / sets)
            for place, card in enumerate(cards[: len(cards) - wanted + 1])
        ]

    def name_card(self, card: int) -> None:
        """Let one of `next_cards` change places with the next stand-in."""
        deck, depth = self.states["deck"][0], self._next_depth()
        stand_in = deck.item(depth)
        deck[deck.tolist().index(card)], deck[depth] = stand_in, card
        for sets in (self.states["hands"], self.states["loose"], self.journal["opening_table"]):
            sets ^= ((sets >> card ^ sets >> stand_in) & 1) * (1 << card | 1 << stand_in)
        left, *later = self.undealt
        self.undealt = (left - 1, *later) if left > 1 else tuple(later)
        self._last_named = card if left > 1 else -1
        if not self.undealt:
            aec.begin(self.states, self.turns, self.ledgers, 0)

    def _next_depth(self) -> int:
        return int(self.states["dealt"].item()) - sum(self.undealt)

    def resampled(self, seat: int, seed: int) -> "Round":
        """A round that `seat` can't tell from this one, drawn as by `View.sample_game`."""
        twin = copy.deepcopy(self)
        engine.guess_for(twin.states, twin.journal, seat, seed, 0)
        if seat != self.mover:
            aec.begin(twin.states, twin.turns, twin.ledgers, 0)
        return twin

    def observation(self, seat: int) -> Array:
        return observe_seat(self.states, self.turns, seat)["observation"]

    def history(self, seat: int) -> Array:
        return history_of(Core(self.states, self.journal), seat)

    def recollection(self, seat: int) -> str:
        """All that `seat` has seen. Its earlier hands follow from its moves and its draws."""
        cards = self._draws_of(seat) if self.rules.draw else ""
        drawn = f", drew {cards}" if cards else ""
        table = _spell(self.journal["opening_table"].item())
        public = f"dealer {self.states['dealer'].item()}, table {table}{self._moves}"
        private = f"seat {seat} holds {_spell(self._hand(seat)) or 'nothing'}{drawn}"
        return f"{private}\n{public}{self.under_way(seat)}"

    def _draws_of(self, seat: int) -> str:
        cards, moves = engine.drawn_cards(Core(self.states, self.journal)), self.journal["moves"][0]
        draws = zip(cards, moves["seat"].tolist(), strict=False)
        return " ".join(CARD_NAMES[card] for card, drawer in draws if drawer == seat)

    def last_move(self) -> Move:
        last = self.journal["moves"][0, self.journal["move_count"].item() - 1]
        return decode_move(int(last["opening"]), int(last["table"]))

    def under_way(self, seat: int) -> str:
        """A line on the move that `seat` has begun, if any. The others don't see it."""
        opening = self.turns["opening"].item()
        if seat != self.mover or opening == NO_OPENING:
            return ""
        return f"\n{describe(opening)}, picked {_spell(self.turns['picked'].item()) or 'nothing'}"

    def _hand(self, seat: int) -> int:
        hand: int = self.states["hands"].item(seat)
        return hand

    def _line_of(self, index: int) -> str:
        moves = self.journal["moves"]
        return _move_line(*(moves[field].item(index) for field in ("seat", "opening", "table")))


# One round of Casino as an OpenSpiel game.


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
        self.probabilities = b""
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
        if self.probabilities:
            deck = deck_of(_rules_of(self.get_game().get_parameters()))
            cards = {card for card in range(DECK_SIZE) if deck >> card & 1}
            outcomes = sorted(cards - {*self.probabilities[1:]})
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
            self.probabilities += bytes([action])
            self._begin_if_ready()

    def _begin_if_ready(self) -> None:
        params = self.get_game().get_parameters()
        rules, deck = _rules_of(params), self.probabilities[1:] if _is_stacked(params) else None
        if deck is None or len(deck) == deck_of(rules).bit_count():
            self.round = Round.dealt(rules, self.num_players(), self.probabilities[0], deck)

    def _action_to_string(self, player: int, action: int) -> str:
        if player != pyspiel.PlayerId.CHANCE:
            return describe(action)
        if not self.probabilities and self.round is None:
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
        dealer = [f"seat {seat} deals" for seat in self.probabilities[:1]]
        return " ".join(dealer + [CARD_NAMES[card] for card in self.probabilities[1:]])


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


# An agent's strategy, as OpenSpiel's best responses and evaluations read one.


class OpenSpielPolicy(Policy):  # type: ignore[misc]
    """Plays every seat of `game` by `agent.probabilities(view)`."""

    def __init__(self, game: CasinoGame, agent: Any) -> None:
        if not isinstance(game, CasinoGame):
            raise CasinoError(f"expected python_casino itself, with no wrapper, not {shown(game)}")
        if not declares(agent, "probabilities"):
            raise CasinoError(
                f"expected an agent that has probabilities(view) for its choose, not {shown(agent)}"
            )
        super().__init__(game, list(range(game.num_players())))
        self._agent, self._name = agent, type(agent).__name__

    def action_probabilities(
        self, state: CasinoState, player_id: int | None = None
    ) -> dict[int, float]:
        """Within a move that the agent never makes, all picks are alike."""
        round = state.dealt_round()
        if round is None or round.over or player_id not in (None, round.mover):
            return {}
        if len(actions := round.actions()) == 1:
            return {actions[0]: 1.0}
        chances = stated_probabilities(
            self._agent, self._name, view := round.game().view(round.mover)
        )
        require_legal(chances, view.legal_moves(), self._name, view)
        shares = {action: _chance_by_way_of(round, action, chances) for action in actions}
        total = sum(shares.values())
        return {action: one / total if total else 1 / len(shares) for action, one in shares.items()}


def _chance_by_way_of(round: Round, action: int, chances: Mapping[Move, float]) -> float:
    (after := copy.deepcopy(round)).take(action)
    if after.under_way(round.mover):
        return sum(_chance_by_way_of(after, pick, chances) for pick in after.actions())
    return chances.get(after.last_move(), 0.0)

"""One round of Casino as an OpenSpiel game. Importing this registers it as `python_casino`.

`CasinoGame` and `CasinoState` are OpenSpiel's interface, and `Round` plays the cards behind them.
`OpenSpielPolicy` hands one of our agents to OpenSpiel's best responses and evaluations.
"""

import copy
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import groupby
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casino_agents.common import require_extra
from casino_agents.players.base import declares, reported_probabilities, require_legal
from casino_env import CasinoError, Game, IllegalMoveError, Move, Rules, describe
from casino_env.arrays import Float32Array
from casino_env.encoding.draft import Draft, history_of, observe_seat
from casino_env.encoding.observation import HISTORY_SHAPE, OBSERVATION_SIZE
from casino_env.encoding.turn import TURN
from casino_env.envs import aec
from casino_env.envs.stepping import LEDGER, MARGIN, WITH_PICKS
from casino_env.errors import require_choice, require_integer, shown
from casino_env.game import engine
from casino_env.game.engine import Core
from casino_env.game.move import decode_move
from casino_env.game.records import read_rules
from casino_env.game.situation import Situation
from casino_env.rules.actions import ACTION_COUNT, FINISH, NO_OPENING
from casino_env.rules.cards import CARD_NAMES, DECK_SIZE, card_numbers, set_of, spell
from casino_env.rules.options import (
    MAX_PLAYERS,
    MIN_PLAYERS,
    deck_of,
    top_of_deck,
    undealt_per_round,
)
from casino_env.rules.state import copy_records

require_extra("pyspiel", "openspiel")

import pyspiel  # noqa: E402
from open_spiel.python.policy import Policy  # noqa: E402

__all__ = ["CasinoGame", "OpenSpielPolicy"]

_DEFAULTS: dict[str, Any] = {"rules": "classic", "players": 2, "layout": "auto"}
_LAYOUTS = ("auto", "stacked", "dealt")
_MAX_UTILITY = 64.0

_read_rules = lru_cache(maxsize=16)(read_rules)
_spell = lru_cache(maxsize=4096)(spell)


class CasinoGame(pyspiel.Game):  # type: ignore[misc]
    """One round of Casino as an OpenSpiel game, whose returns are the round's margins.

    Args:
        params: Any of "rules", "players" and "layout". The rules are a preset's name and then any
            options, as in "standard sweeps=true". Under the layout "stacked" chance first
            orders all the cards that will be dealt, and under "dealt" it names each card as it is
            dealt. "auto", the default, is "stacked" for all 52 cards, and "dealt" for fewer.

    Example:
        >>> import pyspiel
        >>> import casino_agents.integrations.openspiel
        >>> game = pyspiel.load_game("python_casino", {"rules": "micro"})
        >>> game.new_initial_state().chance_outcomes()  # who deals
        [(0, 0.5), (1, 0.5)]
    """

    def __init__(self, params: dict[str, Any] | None = None) -> None:
        params = _DEFAULTS | (params or {})
        # OpenSpiel can't read back a game's name if a parameter in it has an equals sign.
        params["rules"] = params["rules"].replace("=", ":")
        rules = _rules_of(params)
        require_choice("layout", params["layout"], _LAYOUTS)
        players = rules.check_players(params["players"])
        info = pyspiel.GameInfo(
            num_distinct_actions=ACTION_COUNT,
            max_chance_outcomes=DECK_SIZE,
            num_players=players,
            min_utility=-_MAX_UTILITY,
            max_utility=_MAX_UTILITY,
            utility_sum=0.0,
            # A turn has an opening and at most one stop. Each pick uses up a table item, and each
            # card makes one.
            max_game_length=3 * rules.moves_per_round(players) + rules.table_size,
        )
        # rl_environment takes this tensor where it is offered, and else the observation.
        super().__init__(_game_type(not _is_stacked(params)), info, params)

    def new_initial_state(self) -> "CasinoState":
        """Begin a round.

        Returns:
            The chance node that chooses the dealer.
        """
        return CasinoState(self)

    def make_py_observer(self, kind: Any = None, params: Any = None) -> "_Observer":
        """Make the observer that OpenSpiel reads observations and information states from.

        Args:
            kind: An `IIGObservationType`, which must show the public cards and one player's hand.
            params: Parameters for the observer, which takes none.

        Returns:
            An observer of information states if `kind` has perfect recall, or else of observations.
        """
        if not isinstance(kind, pyspiel.IIGObservationType):  # C++ may pass only the parameters
            kind, params = pyspiel.IIGObservationType(perfect_recall=False), kind or params
        one_seat = kind.public_info and kind.private_info == pyspiel.PrivateInfoType.SINGLE_PLAYER
        if params or not one_seat:
            raise CasinoError("an observer sees the table and one hand, and takes no parameters")
        return _Observer(kind.perfect_recall, _rules_of(self.get_parameters()), self.num_players())


class CasinoState(pyspiel.State):  # type: ignore[misc]
    """A state of `CasinoGame`. One that is given a `round` begins there, with an empty history."""

    def __init__(self, game: CasinoGame, round: "Round | None" = None) -> None:
        super().__init__(game)
        self._chance_actions = b""  # the dealer, and then any stacked deck from the top
        self.round = round

    def dealt_round(self) -> "Round | None":
        """Return the round, or None at a chance node."""
        return None if self.round is None or self.round.unnamed else self.round

    def current_player(self) -> int:
        """Return the seat to move, or OpenSpiel's id for chance or for the end."""
        if self.round is None or self.round.unnamed:
            return int(pyspiel.PlayerId.CHANCE)
        return int(pyspiel.PlayerId.TERMINAL) if self.round.over else self.round.mover

    def is_terminal(self) -> bool:
        """Return whether the round is over."""
        return self.round is not None and self.round.over

    def chance_outcomes(self) -> list[tuple[int, float]]:
        """List the dealers or the cards that chance may give next, with their probabilities."""
        if self.round:
            return self.round.next_cards() if self.round.unnamed else []
        outcomes = list(range(self.num_players()))
        if self._chance_actions:
            deck = deck_of(_rules_of(self.get_game().get_parameters()))
            cards = {card for card in range(DECK_SIZE) if deck >> card & 1}
            outcomes = sorted(cards - {*self._chance_actions[1:]})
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
            self._chance_actions += bytes([action])
            self._begin_if_ready()

    def _begin_if_ready(self) -> None:
        """Deal the round once chance has given the dealer, and any stacked deck."""
        params = self.get_game().get_parameters()
        rules, players = _rules_of(params), self.num_players()
        deck = self._chance_actions[1:] if _is_stacked(params) else None
        if deck is None or len(deck) == DECK_SIZE - top_of_deck(rules, players):
            self.round = Round.dealt(rules, players, self._chance_actions[0], deck)

    def _action_to_string(self, player: int, action: int) -> str:
        if player != pyspiel.PlayerId.CHANCE:
            return describe(action)
        if not self._chance_actions and self.round is None:
            return f"seat {action} deals"
        verb = "stack" if _is_stacked(self.get_game().get_parameters()) else "deal"
        return f"{verb} {CARD_NAMES[action]}"

    def returns(self) -> list[float]:
        """Return each seat's margin for the round."""
        return self.round.margins.tolist() if self.round else [0.0] * self.num_players()

    def resample_from_infostate(self, player: int, sampler: Callable[[], float]) -> "CasinoState":
        """Sample a state of `player`'s information set. `sampler` gives numbers from 0 up to 1."""
        _check_seat(self, player)
        if self.round and self.round.unnamed:
            raise CasinoError("a state can't be resampled while its cards are being dealt")
        seed = int(sampler() * 2**53)
        return CasinoState(self.get_game(), self.round and self.round.resampled(player, seed))

    def __str__(self) -> str:
        if round := self.dealt_round():
            return f"{round.game()}{round.move_in_progress(round.mover)}"
        if self.round:
            return f"dealing, after {self.history_str()}"
        dealer = [f"seat {seat} deals" for seat in self._chance_actions[:1]]
        return " ".join(dealer + [CARD_NAMES[card] for card in self._chance_actions[1:]])


class _Observer:
    """An OpenSpiel observer: the observation, and with perfect recall the round's history too."""

    def __init__(self, perfect_recall: bool, rules: Rules, players: int) -> None:
        self._perfect_recall = perfect_recall
        rows = rules.moves_per_round(players) if perfect_recall else 0
        columns = HISTORY_SHAPE[1]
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
        round = state.dealt_round()
        if round is None:
            return f"seat {player} waits for the deal"
        if self._perfect_recall:
            return round.information_state(player)
        return f"{round.game().view(player)}{round.move_in_progress(player)}"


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


class OpenSpielPolicy(Policy):  # type: ignore[misc]
    """An OpenSpiel policy that plays every seat as an agent would.

    Args:
        game: The game `python_casino` itself, with no wrapper around it.
        agent: An agent that has `probabilities(view)`.
    """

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
        """Break the agent's probabilities of whole moves down into those of the next action.

        Args:
            state: A state of the game.
            player_id: The player who is asked, by default the one to move.

        Returns:
            The probability of each legal action, which is uniform within a move that the agent
            never makes. It is empty unless that player is to move.
        """
        round = state.dealt_round()
        if round is None or round.over or player_id not in (None, round.mover):
            return {}
        actions = round.actions()
        if len(actions) == 1:
            return {actions[0]: 1.0}
        view = round.game().view(round.mover)
        by_move = reported_probabilities(self._agent, self._name, view)
        require_legal(by_move, view.legal_moves(), self._name, view)
        by_action = {action: _probability_through(round, action, by_move) for action in actions}
        total = sum(by_action.values())
        if not total:
            return dict.fromkeys(actions, 1 / len(actions))
        return {action: probability / total for action, probability in by_action.items()}


def _probability_through(round: "Round", action: int, by_move: Mapping[Move, float]) -> float:
    """Add up the probabilities of all the whole moves that `action` leads to."""
    after = copy.deepcopy(round)
    after.take(action)
    if after.move_in_progress(round.mover):
        return sum(_probability_through(after, pick, by_move) for pick in after.actions())
    return by_move.get(after.last_move(), 0.0)


class Round:
    """A dealt round that is played action by action, and is cheap to copy.

    Args:
        position: The game or view whose current round is played on.
        deals_by_chance: Treat the cards that the engine deals as stand-ins, which `name_card`
            replaces one at a time.
    """

    def __init__(self, position: Situation, deals_by_chance: bool = False) -> None:
        self.rules = position.rules
        core = position.core
        page = core.states["page"].item()
        self.states, self.journal = Core(core.states, core.journal[page : page + 1]).copy()
        self.states["page"] = 0
        self.states["single_round"] = True
        self.turns, self.ledgers = np.zeros(1, TURN), np.zeros(1, LEDGER)
        aec.begin(self.states, self.turns, self.ledgers, 0)
        self.mover = position.turn
        self.over = False
        self.margins = np.zeros(position.players)
        self._deals_by_chance = deals_by_chance
        self.unnamed: tuple[int, ...] = ()
        """For each hand or table just dealt: how many of its cards chance has yet to name."""
        self._undealt = undealt_per_round(position.rules, position.players)
        self._last_named = -1
        self._moves = "".join(map(self._line_of, range(self.journal["move_count"].item())))

    @staticmethod
    def dealt(rules: Rules, players: int, dealer: int, deck: bytes | None = None) -> "Round":
        """Deal a round from `deck`, which has all the cards that get dealt, from the top.

        With no deck, chance names the cards as they are dealt.
        """
        core = Game(rules, players, seed=0, episode="round").core
        top = top_of_deck(rules, players)
        core.states["dealer"] = dealer
        if deck is not None:
            undealt = card_numbers(spell(deck_of(rules) & ~set_of(deck)))
            core.states["deck"][0, : len(undealt)] = undealt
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
        """Return a copy of the round as a `Game`, without any move in progress."""
        return Game.from_core(self.rules, Core(self.states, self.journal).copy())

    def actions(self) -> list[int]:
        """List the legal actions except finish, so that each move has just one list of actions."""
        offered = self.turns["legal"][0, : self.turns["legal_count"].item()].tolist()
        return sorted(action for action in offered if action != FINISH)

    def take(self, action: int) -> None:
        """Take an action for the seat to move, or refuse an illegal one."""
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
        """Count, hand by hand, the stand-ins that were dealt from the depth `since` of the deck."""
        if self._deals_by_chance:
            hands = self.states["hands"][0].tolist()
            cards = self.states["deck"][0, since : self.states["dealt"].item()].tolist()
            holders = ([hand >> card & 1 for hand in hands] for card in cards)
            self.unnamed = tuple(len(list(run)) for _, run in groupby(holders))

    def next_cards(self) -> list[tuple[int, float]]:
        """List the cards that chance may name next, with their probabilities.

        A hand's cards come in card order, so that each hand has one path.
        """
        wanted = self.unnamed[0]
        cards = sorted(card for card in self._unnamed_depths() if card > self._last_named)
        sets = comb(len(cards), wanted)
        return [
            (card, comb(len(cards) - 1 - index, wanted - 1) / sets)
            for index, card in enumerate(cards[: len(cards) - wanted + 1])
        ]

    def name_card(self, card: int) -> None:
        """Let one of `next_cards` change places with the next stand-in."""
        deck, depth = self.states["deck"][0], self._next_depth()
        stand_in = deck.item(depth)
        deck[self._unnamed_depths()[card]], deck[depth] = stand_in, card
        for sets in (self.states["hands"], self.states["loose"], self.journal["opening_table"]):
            has_just_one = (sets >> card ^ sets >> stand_in) & 1
            sets ^= has_just_one * (1 << card | 1 << stand_in)
        left, *later = self.unnamed
        self.unnamed = (left - 1, *later) if left > 1 else tuple(later)
        self._last_named = card if left > 1 else -1
        if not self.unnamed:
            aec.begin(self.states, self.turns, self.ledgers, 0)

    def _unnamed_depths(self) -> dict[int, int]:
        """Return the place in the deck of each stand-in, stock card and undealt card."""
        deck = self.states["deck"][0].tolist()
        depths = (*range(self._undealt), *range(self._next_depth(), DECK_SIZE))
        return {deck[depth]: depth for depth in depths}

    def _next_depth(self) -> int:
        """Return the place in the deck of the next stand-in that chance is to name."""
        return int(self.states["dealt"].item()) - sum(self.unnamed)

    def resampled(self, seat: int, seed: int) -> "Round":
        """Sample a round that `seat` can't tell from this one, as `View.sample_game` does."""
        twin = copy.deepcopy(self)
        engine.determinize(twin.states, twin.journal, seat, seed, 0)
        if seat != self.mover:
            aec.begin(twin.states, twin.turns, twin.ledgers, 0)
        return twin

    def observation(self, seat: int) -> Float32Array:
        """Return the observation vector of `seat`."""
        return observe_seat(Core(self.states, self.journal), self.turns, seat)["observation"]

    def history(self, seat: int) -> NDArray[np.int8]:
        """Return the round's moves as `seat` has seen them, in the shape `HISTORY_SHAPE`."""
        return history_of(Core(self.states, self.journal), seat)

    def information_state(self, seat: int) -> str:
        """Describe all that `seat` has seen. Its earlier hands follow from its moves and draws."""
        cards = self._draws_of(seat) if self.rules.draw else ""
        drawn = f", drew {cards}" if cards else ""
        table = _spell(self.journal["opening_table"].item())
        public = f"dealer {self.states['dealer'].item()}, table {table}{self._moves}"
        hand = _spell(self.states["hands"].item(seat))
        private = f"seat {seat} holds {hand or 'nothing'}{drawn}"
        return f"{private}\n{public}{self.move_in_progress(seat)}"

    def _draws_of(self, seat: int) -> str:
        cards = engine.drawn_cards(Core(self.states, self.journal))
        draws = zip(cards, self.journal["moves"]["seat"][0].tolist(), strict=False)
        return " ".join(CARD_NAMES[card] for card, drawer in draws if drawer == seat)

    def last_move(self) -> Move:
        """Return the last whole move that was made."""
        last = self.journal["moves"][0, self.journal["move_count"].item() - 1]
        return decode_move(int(last["opening"]), int(last["table"]))

    def move_in_progress(self, seat: int) -> str:
        """Describe the move that `seat` has begun, which the others don't see, if there is one."""
        opening = self.turns["opening"].item()
        if seat != self.mover or opening == NO_OPENING:
            return ""
        return f"\n{describe(opening)}, picked {_spell(self.turns['picked'].item()) or 'nothing'}"

    def _line_of(self, index: int) -> str:
        """Return the line of an information state that tells one move of the round."""
        moves = self.journal["moves"]
        return _move_line(*(moves[field].item(index) for field in ("seat", "opening", "table")))


@lru_cache(maxsize=4096)
def _move_line(seat: int, opening: int, table: int) -> str:
    return f"\n{seat}: {decode_move(opening, table)}"


pyspiel.register_game(_game_type(offers_information_state_tensor=True), CasinoGame)

import pytest

from casino_agents.web.pages import played_rounds, with_builds
from casino_env import Build, Game, Move, Rules
from tests.support.games import played_out, turns_of

SWEEPS = Rules.preset("standard", deck="AH AS 2H 2S 3H 3S 4H 4S", table_size=0, sweeps=True)


@pytest.mark.parametrize("rules", ["classic", "little", SWEEPS], ids=str)
def test_the_cards_are_followed_as_the_engine_moved_them(rules):
    begun = Game(rules, seed=1)
    next(move for move in turns_of(begun) if begun.builds)
    game = played_out(Game.from_position(begun.position()))
    rounds = played_rounds(game.view(0))
    turns = [turn for played in rounds for turn in played.turns]
    assert [turn.builds for turn in turns] == [past.builds for past in game.replay()][:-1]
    sweeps = [sum(turn.is_sweep for turn in played.turns) for played in rounds]
    sweeps[0] += sum(begun.sweeps)
    assert sweeps == [sum(side.sweeps for side in one.points) for one in game.rounds]
    assert any(sweeps) == game.rules.sweeps


@pytest.mark.parametrize(
    ("move", "words"),
    [
        ("7H trails", "7H trails"),
        ("9S takes 2C 4D 5D 7C", "9S takes 9 [2C 7C] 4D 5D"),
        ("4H builds 9 on 2C 5D 7C", "4H builds 9 on 9 [2C 7C] 5D"),
        ("AH builds 10 on 2C 7C", "AH raises 9 [2C 7C] to 10"),
        ("AH builds 10 on 2C 7C TD", "AH raises 9 [2C 7C] to 10, with TD"),
    ],
)
def test_a_moves_words_tell_builds_from_loose_cards(move, words):
    assert with_builds(Move.parse(move), [Build(9, "2C 7C", 1), Build(3, "AC 2D", 0)]) == words

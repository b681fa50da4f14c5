"""A data set's rows are what the environment gives, and the file is whole or absent."""

import json
import signal
from itertools import count
from operator import neg

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import casino_env
from casino_agents import TextAgent, evaluate, make_agent, write_dataset
from casino_agents.cli import main
from casino_agents.parallel import open_executor
from casino_env import CasinoError, Game, Move, Rules
from casino_env.errors import CasinoWarning
from tests.support.commands import CASINO, started, wait_until


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table_of(*subjects, **keywords):
    return pd.read_parquet(write_dataset(*subjects, out="a.parquet", overwrite=True, **keywords))


def played_out(game, seed=0, moves=None):
    agent = make_agent("random", seed=seed)
    while not game.over and len(game.history) != moves:
        game.play(agent.choose(game.view(game.turn)))
    return game


def in_order_of_play(rows):
    return rows.sort_values(["move_number", "step"]).to_dict("records")


GAMES = [
    (Rules(), 2),
    (Rules.preset("little"), 3),
    (Rules.preset("draw", partnerships=True, sweeps=True), 4),
    (Rules.preset("bluff"), 2),
]


@pytest.mark.parametrize(("rules", "players"), GAMES, ids=str)
def test_the_rows_repeat_in_the_pettingzoo_environment(rules, players):
    table = table_of("random", "heuristic", rules=rules, players=players, rounds=6, hidden=True)
    assert table["picking"].any()
    for _, rows in table.groupby("round"):
        env = casino_env.env(rules=rules, players=players, episode="round", reward="margin")
        env.reset(seed=int(rows["hidden_seed"].iloc[0]))
        for row in in_order_of_play(rows):
            seen, game = env.observe(env.agent_selection), env.game
            assert game.turn == row["seat"]
            assert np.array_equal(seen["observation"], row["observation"])
            assert np.array_equal(seen["action_mask"], row["action_mask"])
            assert np.array_equal(env.state(), [*row["observation"], *row["hidden_state"]])
            assert [" ".join(hand) for hand in game.hands] == list(row["hidden_hands"])
            assert len(row["hidden_stock"].split()) == game.stock_size
            assert len(game.history) + 1 == row["move_number"]
            env.step(row["action"])
        assert env.game.over
        moves = [row["move"] for row in in_order_of_play(rows) if not row["picking"]]
        assert moves == [str(move) for _, move in env.game.history]
        for seat, own in rows.groupby("seat"):
            margin = env.rewards[env.possible_agents[seat]]
            assert list(own["return"]) == pytest.approx([margin] * len(own))
            assert list(own["reward"]) == pytest.approx([0] * (len(own) - 1) + [margin])
            assert list(own["terminated"]) == [False] * (len(own) - 1) + [True]
            assert list(own["step"]) == list(range(len(own)))
    assert table.equals(table.sort_values(["round", "seat", "step"]))


def test_each_row_names_the_agent_that_moved():
    class FirstMove:
        def choose(self, view):
            return view.legal_moves()[0]

    table = table_of({"trailer": FirstMove(), "greedy": "greedy"}, rounds=20)
    trails = table["move"].str.endswith("trails")
    assert trails[table["agent"] == "trailer"].all()
    assert not trails[table["agent"] == "greedy"].all()
    assert set(table.groupby("round")["agent"].nunique()) == {2}
    assert set(table[table["agent"] == "trailer"]["seat"]) == {0, 1}


def test_the_file_says_what_it_is_and_hides_the_seed():
    written = write_dataset("greedy", out="a.parquet", rules={"sweeps": True}, rounds=2, seed=77)
    stored = json.loads(pq.read_metadata(written).metadata[b"casino"])
    assert stored == written.metadata
    assert (stored["version"], stored["rules"]) == (1, "classic sweeps=true")
    assert (stored["agents"], stored["seed"]) == (["greedy"], None)
    plain = pd.read_parquet(written)
    assert (len(plain), plain["round"].nunique()) == (written.rows, written.rounds)

    full = table_of("greedy", rules={"sweeps": True}, rounds=2, seed=77, hidden=True)
    assert all(name.startswith("hidden_") for name in set(full) - set(plain))
    assert full[list(plain)].equals(plain)
    for seed in set(full["hidden_seed"]):
        assert seed >= 2**62, "an evaluation could deal the same cards"
        assert seed not in np.stack(plain["view"])
        assert not (plain.select_dtypes("number") == seed).any(axis=None)


@pytest.mark.parametrize(("rules", "players"), GAMES, ids=str)
def test_resampling_the_hidden_cards_changes_nothing_that_the_mover_saw(rules, players):
    """Each twin differs from the game in all that one seat can't see at one move."""
    game = played_out(Game(rules, players, seed=3, episode="round"))
    original, twins_differ = table_of(game, hidden=True), []
    for number, before in list(enumerate(game.replay()))[:-1:5]:
        twin = played_out(before.view(before.turn).sample_game(number), seed=number)
        one, other = (
            in_order_of_play(rows[rows["move_number"] == number + 1])[0]
            for rows in (original, table_of(twin, hidden=True))
        )
        for column in ("seat", "observation", "action_mask", "view"):
            assert np.array_equal(one[column], other[column]), column
        twins_differ.append(list(one["hidden_hands"]) != list(other["hidden_hands"]))
    assert any(twins_differ)


def test_a_judge_values_every_legal_move_and_action():
    table = table_of("random", rules="tiny", rounds=40, judge="nash", hidden=True)
    nash = make_agent("nash", seed=0)
    assert table["picking"].any()
    assert table["off_path"].any()
    for _, rows in table.groupby("round"):
        game = Game("tiny", seed=int(rows["hidden_seed"].iloc[0]), episode="round")
        for _, decisions in rows.groupby("move_number"):
            first, view = decisions.iloc[0], game.view(game.turn)
            values, move = nash.values(view), Move.parse(first["move"])
            assert list(first["legal_moves"]) == list(map(str, view.legal_moves()))
            expected = [values[one] for one in view.legal_moves()]
            assert list(first["move_values"]) == pytest.approx(expected, abs=1e-5)
            assert first["off_path"] == nash.is_off_path(view)
            regret = max(expected) - values[move]
            assert decisions["regret"].sum() == pytest.approx(regret, abs=1e-5)
            last = decisions.iloc[-1]
            by_action = dict(
                zip(last["action_mask"].nonzero()[0], last["action_values"], strict=True)
            )
            assert by_action[last["action"]] == pytest.approx(values[move], abs=1e-5)
            assert all(np.isfinite(row).all() for row in decisions["action_values"])
            game.play(move)


def test_on_a_crowded_table_the_richest_moves_and_the_one_played_are_valued():
    class CountsCards:
        def choose(self, view):
            return view.legal_moves()[0]

        def values(self, view, moves):
            return {move: len(move.table) for move in moves}

    loose = "AC AD AH 2C 2D 2H 3C 3D 3H 4C 4D 4H 5C 5D 6C 7C"
    game = Game.setup(["TS 9S", "KH KS"], loose, episode="round", stock_size=0)
    assert len(game.legal_moves()) > 64
    game.play("TS takes 4C 6C")
    rows = table_of(played_out(game), judge=CountsCards())
    own = rows[rows["move_number"] == 1]
    assert own.iloc[0]["legal_moves"][-1] == "TS takes 4C 6C"
    assert own["regret"].sum() == max(own.iloc[0]["move_values"]) - 2 > 0


def test_records_give_their_finished_rounds_with_their_agents_and_scores(tmp_path):
    evaluate("greedy", "random", matches=2, out="t", records=True)
    games = [Game.load(file) for file in (tmp_path / "t").glob("*/*.txt")]
    table = table_of("t", hidden=True)
    assert table["round"].nunique() == sum(game.rounds_played for game in games)
    assert set(table["agent"]) == {"greedy", "random"}
    first = table[table["hidden_record"] == table["hidden_record"][0]]
    game = Game.load(first["hidden_record"][0])
    moves = first[~first["picking"]].sort_values(["round", "move_number"])
    for row, before in zip(moves.to_dict("records"), game.replay(), strict=False):
        seen = casino_env.encode(before.view(row["seat"]))
        assert np.array_equal(row["observation"], seen["observation"])
    margins = first[first["terminated"] & (first["seat"] == 0)]["return"]
    assert list(margins) == [one.points[0].total - one.points[1].total for one in game.rounds]


def test_an_unfinished_round_is_left_out_with_a_warning():
    played_out(Game(seed=1), moves=60).save("long.txt")
    with pytest.warns(CasinoWarning, match="leaves out 1 unfinished round"):
        table = table_of("long.txt", judge="search:worlds=2")
    assert (~table["picking"]).sum() == 48
    played_out(Game(seed=1), moves=20).save("short.txt")
    with pytest.raises(CasinoError, match="no finished round"):
        write_dataset("short.txt", out="b.parquet")


def test_a_seed_repeats_the_file_and_another_seed_does_not(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        write_dataset("random", rules="tiny", rounds=300, seed=seed, out=f"{name}.parquet")
    a, b, c = ((tmp_path / f"{name}.parquet").read_bytes() for name in "abc")
    assert a == b != c
    assert list(pd.read_parquet("a.parquet")["round"].unique()) == list(range(300))


def test_no_two_rounds_have_the_same_shuffle():
    table = table_of("random", rules="micro", rounds=300, hidden=True)
    assert table["hidden_seed"].nunique() == 300
    assert table["shuffle"].equals(table["round"])


def test_a_seed_gives_quick_and_slow_agents_the_same_shuffles():
    quick, slow = (
        table_of(agent, rules="micro", rounds=20, hidden=True)
        .groupby("round")["hidden_seed"]
        .first()
        for agent in ("greedy", TextAgent(lambda prompt: "1"))
    )
    assert quick.equals(slow)


def test_a_tournaments_rounds_with_the_same_cards_share_their_shuffle():
    evaluate("greedy", "random", matches=20, episode="round", out="t", records=True)
    table = table_of("t", hidden=True)
    assert (table["round"].nunique(), table["shuffle"].nunique()) == (20, 10)
    assert set(table.groupby("shuffle")["hidden_seed"].nunique()) == {1}


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    def ask(prompt):
        (tmp_path / "a.parquet").write_text("theirs")
        return "1"

    with pytest.raises(CasinoError, match="exists"):
        write_dataset(TextAgent(ask), rules="micro", rounds=1, out="a.parquet")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["theirs"]


@pytest.mark.slow
def test_workers_write_the_same_file(tmp_path):
    for workers in (1, 2):
        keywords = {"rules": "tiny", "rounds": 700, "judge": "nash", "workers": workers}
        write_dataset("random", "greedy", out=f"{workers}.parquet", **keywords)
    assert (tmp_path / "1.parquet").read_bytes() == (tmp_path / "2.parquet").read_bytes()


@pytest.mark.slow
def test_workers_take_only_a_few_units_ahead_of_the_writer():
    taken = count()
    with open_executor(2) as executor:
        results = executor.stream(neg, (next(taken) for _ in range(1000)))
        assert [next(results) for _ in range(3)] == [0, -1, -2]
    assert next(taken) < 10


def test_an_agent_that_fails_leaves_no_file_and_the_old_one_whole(tmp_path):
    class Tires:
        moves = count()

        def choose(self, view):
            assert next(self.moves) < 9000, "tired"
            return view.legal_moves()[-1]

    (tmp_path / "a.parquet").write_text("mine")
    with pytest.raises(CasinoError, match="tired"):
        write_dataset(Tires(), rounds=400, out="a.parquet", overwrite=True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.parquet", "mine")]


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_command_leaves_no_file(stop, tmp_path):
    (folder := tmp_path / "data").mkdir()
    words = "dataset", "random", "--rounds", "1e8", "--out", folder / "a.parquet"
    with started(*CASINO, *words, log=tmp_path / "log") as process:
        wait_until(lambda: any(file.stat().st_size > 10**6 for file in folder.iterdir()), process)
        process.send_signal(stop)
        assert process.wait(timeout=120) == 130
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("greedy", "name the file"),
        ("--out b.parquet", "name a record, a folder of records or an agent"),
        ("game.txt --out game.txt --overwrite", "must end in .parquet"),
        ("greedy --out folder.parquet", "exists; name another file, or add --overwrite"),
        ("greedy --out folder.parquet --overwrite", "not a plain file"),
        ("greedy --out gone/b.parquet", "can't write the data set 'gone/b.parquet'"),
        ("greedy --out b.parquet --rounds 0", "rounds must be a whole number from 1"),
        ("greedy --out b.parquet --judge greedy", "can't judge"),
        ("greedy --out b.parquet --judge nash", "cards"),
        ("game.txt --out b.parquet --rounds 5", "records have their own games"),
        ("game.txt greedy --out b.parquet", "either records or agents"),
        ("game.txt tiny.txt --out b.parquet", "other rules or players"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(words, cause, capsys, tmp_path):
    played_out(Game(seed=0, episode="round")).save("game.txt")
    played_out(Game("tiny", seed=0, episode="round")).save("tiny.txt")
    (tmp_path / "folder.parquet").mkdir()
    assert main(["dataset", *words.split()]) == 2
    assert cause in capsys.readouterr().err
    assert {file.name for file in tmp_path.iterdir()} == {"game.txt", "tiny.txt", "folder.parquet"}


def test_the_command_prints_what_it_wrote(capfd):
    words = "dataset greedy --rules tiny --rounds 3 --out a.parquet --json"
    assert main(words.split()) == 0
    printed = json.loads(capfd.readouterr().out)
    assert (printed["rounds"], printed["rules"]) == (3, "tiny")
    assert printed["rows"] == len(pd.read_parquet("a.parquet"))

"""Training from a data set: its minibatches, behaviour cloning, resuming and refusals."""

import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from casino_agents import evaluate, experiment, exploit, train, write_dataset
from casino_agents.cli import main
from casino_agents.learning import Algorithm, OfflineDataset
from casino_env import CasinoError, Rules
from tests.support.training import (
    HISTORY_NETWORK,
    SAMPLES,
    TINY,
    same_weights,
    stopped_run,
    tiny_run,
    tiny_trainer,
)

TINY_RULES = Rules.preset("tiny", sweeps=True)


class Reader(Algorithm):
    class Settings:
        data: str = ""
        held_out: float = 0.0

    learns_from_data = True

    def __init__(self, settings, trainer):
        super().__init__(settings, trainer)
        self.data = OfflineDataset(trainer, transitions=True, held_out=settings.held_out)

    def update(self):
        self.data.sample(8)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_dataset("random", rules=TINY_RULES, rounds=30, judge="nash", out=folder / "tiny.parquet")
    write_dataset("random", rules="little", players=3, rounds=4, out=folder / "little.parquet")
    return folder


@pytest.fixture
def tiny(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copy(files / "tiny.parquet", "games.parquet")


def decisions_in(observations, actions):
    pairs = zip(observations, actions, strict=True)
    return Counter((np.asarray(seen).tobytes(), int(action)) for seen, action in pairs)


def whole_epoch(trainer):
    return trainer.algorithm.data.sample(len(trainer.algorithm.data))


def observations(trainer, views):
    return trainer.env.inputs(views).observations.numpy()


@pytest.mark.parametrize("name", ["tiny.parquet", "little.parquet"])
def test_an_epoch_has_each_transition_of_the_file_once(name, files):
    table, trainer = (
        pd.read_parquet(files / name),
        tiny_trainer(algorithm=Reader, data=files / name),
    )
    batch = whole_epoch(trainer)
    following = table["observation"].shift(-1).where(~table["terminated"], table["observation"])
    in_file = (
        *(table["observation"], following, table["action"]),
        *(table["reward"], table["return"], ~table["terminated"]),
    )
    sampled = (
        *(observations(trainer, batch[views]) for views in ("views", "next_views")),
        *(batch[name] for name in ("actions", "rewards", "returns", "discounts")),
    )
    one, other = (
        [np.hstack(row).astype(np.float32).tobytes() for row in zip(*columns, strict=True)]
        for columns in (in_file, sampled)
    )
    assert one != other
    assert Counter(one) == Counter(other)
    assert trainer.steps == len(table)
    assert not np.array_equal(whole_epoch(trainer)["actions"], batch["actions"])
    assert trainer.algorithm.data.epochs == 2


def test_the_judges_values_come_in_the_order_of_the_logits(tiny):
    pd.read_parquet(tiny).pipe(lambda rows: rows.assign(reward=rows["regret"])).to_parquet(tiny)
    trainer = tiny_trainer(algorithm=Reader, data=tiny)
    batch = whole_epoch(trainer)
    inputs = trainer.env.inputs(batch["views"])
    values = inputs.unpadded(trainer.tensor(batch["action_values"]))
    taken = values[inputs.ids == trainer.tensor(batch["actions"])[inputs.games]]
    assert batch["rewards"].max() > 1
    assert (inputs.max_by_game(values) - taken).numpy() == pytest.approx(batch["rewards"], abs=1e-5)


def test_a_network_that_reads_the_history_gets_it(tiny):
    trainer = tiny_trainer(algorithm=Reader, data=tiny, network=HISTORY_NETWORK)
    history = trainer.env.inputs(whole_epoch(trainer)["views"]).history
    lengths = history.any(dim=2).sum(dim=1) + 1
    assert Counter(lengths.tolist()) == Counter(pd.read_parquet(tiny)["move_number"])


def test_without_picks_each_move_is_one_decision_and_keeps_its_reward(tiny):
    table = pd.read_parquet(tiny)
    assert (table["picking"] & table["terminated"]).any()
    batch = whole_epoch(tiny_trainer(algorithm=Reader, data=tiny, picks=False))
    assert len(batch["actions"]) == 30 * 8
    ends = batch["discounts"] == 0
    assert ends.sum() == 30 * 2
    assert np.array_equal(batch["rewards"], batch["returns"] * ends)


@pytest.mark.parametrize(("share", "count"), [(0.2, 3), (0.001, 1)])
def test_whole_shuffles_are_held_out(share, count, tiny):
    rows = pd.read_parquet(tiny)
    rows.assign(reward=rows["round"] // 2, shuffle=rows["round"] // 2).to_parquet(tiny)
    trainer = tiny_trainer(algorithm=Reader, data=tiny, held_out=share)
    trained, steps = set(whole_epoch(trainer)["rewards"]), trainer.steps
    held_out = set(trainer.algorithm.data.sample_held_out(2000)["rewards"])
    assert (len(trained), len(held_out), trained & held_out) == (15 - count, count, set())
    assert trainer.steps == steps


def test_workers_divide_each_epoch_between_them(tiny):
    seen = Counter()
    for worker in (0, 1, 2):
        trainer = tiny_trainer(algorithm=Reader, data=tiny)
        trainer.worker, trainer.workers = worker, 3
        for _ in range(len(trainer.algorithm.data)):
            batch = trainer.algorithm.data.sample(1)
            seen += decisions_in(observations(trainer, batch["views"]), batch["actions"])
    table = pd.read_parquet(tiny)
    once = decisions_in(table["observation"], table["action"])
    assert seen == once + once + once


def test_a_clone_learns_its_agent_and_takes_the_game_of_the_data(tmp_path):
    data = write_dataset("heuristic", rules=TINY_RULES, rounds=500, out=tmp_path / "a.parquet")
    sizes = {"games": 128, "width": 64, "scorer_width": 32, "batch_size": 128, "held_out": 0.1}
    run = tiny_run(tmp_path / "run", algorithm="bc", data=data, steps=40_000, **sizes)
    assert (run.settings.game_rules(), run.settings.reward) == (TINY_RULES, "margin")
    assert run.metrics[0]["held_out_accuracy"] < 0.9 < run.metrics[-1]["held_out_accuracy"]
    (pair,) = evaluate(run, "heuristic", matches=2000, episode="round").pairs
    assert pair.margin > -0.3


def test_a_stopped_run_resumes_exactly_and_its_checkpoint_has_no_data(tiny, tmp_path):
    settings = {"algorithm": "bc", "batch_size": 64}
    whole = tiny_run("whole", 5, data=tiny, **settings)
    stopped_run("stopped", 2, 5, data=tiny, **settings)
    assert same_weights(train(out="stopped", resume=True, progress=False), whole)

    write_dataset("random", rules=TINY_RULES, rounds=3000, out="large.parquet")
    tiny_run("large", 5, data="large.parquet", **settings)
    small, large = ((tmp_path / name / "checkpoint.safetensors") for name in ("whole", "large"))
    assert large.stat().st_size < small.stat().st_size + 1000


@pytest.mark.slow
def test_two_workers_clone_and_resume(tiny):
    settings = {"algorithm": "bc", "data": tiny, "batch_size": 64, "held_out": 0, "workers": 2}
    run = tiny_run("run", 4, **settings)
    stopped_run("parts", 1, 4, **settings)
    assert same_weights(train(out="parts", resume=True, progress=False), run)
    assert run.metrics[-1]["epochs"] == pytest.approx(4 * 128 / len(pd.read_parquet(tiny)), 1e-4)


def test_a_run_does_not_go_on_with_other_data(tiny):
    stopped_run("run", 2, 5, algorithm="bc", data=tiny, batch_size=64)
    write_dataset("greedy", rules=TINY_RULES, rounds=30, out=tiny, overwrite=True)
    with pytest.raises(CasinoError, match=r"the data set has changed \(its rows\)"):
        train(out="run", resume=True, progress=False)


def test_a_run_goes_on_after_its_data_has_moved(tiny):
    settings = {"algorithm": "bc", "batch_size": 64}
    whole = tiny_run("whole", 5, data=tiny, **settings)
    stopped_run("run", 2, 5, data=tiny, **settings)
    shutil.move(tiny, "moved.parquet")
    write_dataset("greedy", rules=TINY_RULES, rounds=30, out="other.parquet")
    with pytest.raises(CasinoError, match="the data set has changed"):
        train(out="run", resume=True, data="other.parquet", progress=False)
    resumed = train(out="run", resume=True, data="moved.parquet", progress=False)
    assert same_weights(resumed, whole)


def test_an_experiment_compares_data_sets_on_their_own_game(tiny, tmp_path):
    write_dataset("greedy", rules=TINY_RULES, rounds=30, out="greedy.parquet")
    lines = [f"{key} = {value!r}" for key, value in (TINY | {"steps": 512}).items()]
    lines = ["seeds = [0]", "matches = 4", "[settings]", "algorithm = 'bc'", *lines]
    lines += ["[grid]", "data = ['games.parquet', 'greedy.parquet']"]
    (tmp_path / "e.toml").write_text("\n".join(lines))
    findings = experiment("e.toml", out="e")
    assert not findings.failures
    assert "tiny sweeps=true" in str(findings)


def test_exploit_does_not_train_a_response_from_data(tiny):
    with pytest.raises(CasinoError, match="bc"):
        exploit("greedy", algorithm="bc", data=tiny, steps=128)


def test_the_stored_sample_of_version_1_reads_whole():
    file = SAMPLES / "dataset-v1.parquet"
    trainer, table = tiny_trainer(algorithm=Reader, data=file), pd.read_parquet(file)
    batch = whole_epoch(trainer)
    found = decisions_in(observations(trainer, batch["views"]), batch["actions"])
    assert found == decisions_in(table["observation"], table["action"])
    assert trainer.settings.game_rules() == Rules.preset("mini")
    assert batch["action_values"].any()


SAVED_AGAIN = {
    "as it is": lambda rows: rows,
    "with an index": lambda rows: rows.set_index(rows.index * 2),
    "without the arrays": lambda rows: rows.drop(columns=["observation", "action_mask"]),
    "with other types": lambda rows: rows.astype({"rules": "category", "action": float}),
    "with a further column": lambda rows: rows.assign(note="x"),
}


@pytest.mark.parametrize("change", SAVED_AGAIN)
def test_a_file_that_pandas_saved_again_gives_the_same_minibatches(change, tiny):
    before = whole_epoch(tiny_trainer(algorithm=Reader, data=tiny))
    SAVED_AGAIN[change](pd.read_parquet(tiny)).to_parquet(tiny)
    after = whole_epoch(tiny_trainer(algorithm=Reader, data=tiny))
    assert all(np.array_equal(before[name], after[name]) for name in before)


def test_joined_files_keep_their_rounds_apart(tiny):
    rows = pd.read_parquet(tiny)
    pd.concat([rows, rows]).to_parquet(tiny)
    assert len(tiny_trainer(algorithm=Reader, data=tiny).algorithm.data) == 2 * len(rows)


def test_filtered_rows_can_be_cloned_but_give_no_transitions(tiny):
    pd.read_parquet(tiny).query("regret == 0").to_parquet(tiny)
    assert tiny_run("run", algorithm="bc", data=tiny).summary["finished"]
    with pytest.raises(CasinoError, match="transitions need whole trajectories"):
        tiny_trainer(algorithm=Reader, data=tiny)


def with_last(column, value):
    return lambda rows: rows.assign(**{column: [*rows[column][:-1], value]})


FAULTY = {
    "lacks columns that casino dataset writes: view": lambda rows: rows.drop(columns="view"),
    "has no rows": lambda rows: rows[:0],
    "has version 2; upgrade casino-env": with_last("version", 2),
    "mixes games": with_last("rules", "mini"),
    "unknown rules 'tidy'": lambda rows: rows.assign(rules="tidy"),
    "an action that is not legal there": with_last("action", 51),
    "an action that is not legal": with_last("action", -574),
    "some rows have no action": with_last("action", None),
    "the column action has a wrong value": with_last("action", 0.5),
    "a view in the rows 0 to .* is damaged": with_last("view", np.arange(105)),
    "the column view has a wrong value": with_last("view", np.arange(3)),
    "a return that is not finite": with_last("return", np.inf),
    "the wrong number of action_values": with_last("action_values", []),
}


@pytest.mark.parametrize("cause", FAULTY)
def test_a_faulty_table_is_refused_with_the_cause(cause, tiny):
    FAULTY[cause](pd.read_parquet(tiny)).to_parquet(tiny)
    with pytest.raises(CasinoError, match=cause):
        tiny_trainer(algorithm=Reader, data=tiny)


def test_damage_anywhere_is_refused_or_changes_nothing(tiny, tmp_path):
    """No checksum covers the footer, where damage can at most rename a column."""
    file, refused = tmp_path / tiny, 0
    whole, before = file.read_bytes(), whole_epoch(tiny_trainer(algorithm=Reader, data=tiny))
    for place in range(7, len(whole), len(whole) // 60):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            after = whole_epoch(tiny_trainer(algorithm=Reader, data=tiny))
        except CasinoError:
            refused += 1
        else:
            assert all(np.array_equal(before[name], after[name]) for name in after)
    assert refused > 45
    for content in (whole[:-100], whole[: len(whole) // 2], b"", b"round,seat\n0,1\n"):
        file.write_bytes(content)
        with pytest.raises(CasinoError, match="is damaged, or is no Parquet file"):
            tiny_trainer(algorithm=Reader, data=tiny)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--algorithm bc", "name one, as in --data games.parquet"),
        ("--data games.parquet", "is a flag of bc"),
        ("--algorithm bc --data gone.parquet", "'gone.parquet' does not exist"),
        ("--algorithm bc --data .", "can't read the data set"),
        ("--rules tiny", "is of tiny sweeps=true, 2 players, and the run is of tiny, 2 players"),
        ("--no-sweeps", "and the run is of tiny, 2 players"),
        ("--reward dense", "reward must be 'margin', not 'dense'"),
        ("--episode match", "episode must be 'round'"),
        ("--face-down", "face_down must be False"),
        ("--opponent greedy", "bc only learns from its data set"),
        ("--network gru", "recurrent"),
        ("--held-out 1", "leaves no round"),
    ],
)
def test_settings_that_do_not_fit_the_data_are_refused(flags, cause, tiny, capsys, tmp_path):
    words = flags.split()
    if not {"--algorithm", "--data"} & set(words):
        words += ["--algorithm", "bc", "--data", tiny]
    assert main(["train", *words]) == 2
    assert cause in capsys.readouterr().err
    assert [file.name for file in tmp_path.iterdir()] == [tiny]


class Undeclared(Reader):
    learns_from_data = False


class WithoutSetting(Algorithm):
    learns_from_data = True

    def update(self):
        pass


def test_an_algorithm_must_declare_its_data(tiny):
    with pytest.raises(CasinoError, match="needs learns_from_data = True"):
        tiny_trainer(algorithm=Undeclared, data=tiny)
    with pytest.raises(CasinoError, match='needs the setting data: str = ""'):
        tiny_trainer(algorithm=WithoutSetting)

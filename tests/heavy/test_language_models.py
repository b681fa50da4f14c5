"""Hugging Face's real libraries open our data, count our tokens and train on our rewards."""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, set_seed
from trl import GRPOConfig, GRPOTrainer

from casino_agents import TextAgent, TextEnv, write_dataset
from casino_agents.integrations.trl import prompt_dataset, regret_reward
from casino_env import Game
from tests.support.training import tiny_run
from tests.support.views import movers_views

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXAMPLE = Path(__file__).parents[2] / "examples" / "fine_tune.py"


@pytest.fixture(scope="module")
def small_model(tmp_path_factory):
    """The example's model in miniature: random weights, and a tokenizer for our prompts alone."""
    folder = tmp_path_factory.mktemp("model")
    rows = prompt_dataset("random", rules="tiny", rounds=50, compact=True, chat=False)
    texts = [row["prompt"] + row["completion"] for row in rows]
    tokenizer = AutoTokenizer.from_pretrained(MODEL).train_new_from_iterator(texts, 400)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 16}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4, "vocab_size": len(tokenizer)}
    ends = {f"{name}_token_id": tokenizer.eos_token_id for name in ("eos", "pad")}
    set_seed(0)
    config = AutoConfig.for_model("llama", initializer_range=0.1, **sizes, **heads, **ends)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("model", [MODEL, "openai-community/gpt2"])
def test_a_compact_prompt_has_under_200_tokens(model):
    tokenizer, agent = AutoTokenizer.from_pretrained(model), TextAgent(str, compact=True)
    prompts = [agent.prompt(view) for view in movers_views(20)]
    assert 150 < max(map(len, tokenizer(prompts).input_ids)) < 200


def test_hugging_face_opens_a_data_set_and_saves_one_that_trains(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)  # or it counts the download
    file = write_dataset(
        "random", rules="tiny", rounds=20, judge="nash", hidden=True, out=tmp_path / "a.parquet"
    )
    rows = datasets.load_dataset("parquet", data_files=str(file.path), cache_dir=tmp_path)["train"]
    table = pd.read_parquet(file)
    assert rows.column_names == list(table)
    assert np.array_equal(
        rows.with_format("numpy")[:]["observation"], np.stack(table["observation"])
    )
    halved = rows.with_format("numpy").map(
        lambda rows: rows | {"reward": rows["reward"] / 2}, batched=True
    )
    halved.filter(lambda row: row["return"] > 0).to_parquet(tmp_path / "won.parquet")
    run = tiny_run(tmp_path / "run", algorithm="bc", data=tmp_path / "won.parquet")
    assert run.settings.rules == "tiny"


@pytest.mark.parametrize("chat", [True, False])
def test_the_reward_function_pays_what_the_environment_pays(chat):
    env = TextEnv("self", rules="tiny", judge="nash", compact=True, illegal_penalty=3)
    reward = partial(regret_reward, illegal_penalty=3)
    for seed in range(8):
        game, replies = Game("tiny", seed=seed, episode="round"), []
        while not game.over:
            replies.append(f"Answer: {len(game.legal_moves())}")
            game.play(game.legal_moves()[-1])
        rows = prompt_dataset(game, compact=True, chat=chat)
        for number, row in enumerate(rows):
            best = row["completion"][0]["content"] if chat else row["completion"]
            for reply in (best, "1", "Answer: 40", "KH trails", "Hm."):
                prompt, _ = env.reset(seed=seed)
                for earlier in replies[:number]:
                    prompt, *_ = env.step(earlier)
                assert row["prompt"] == ([{"role": "user", "content": prompt}] if chat else prompt)
                completion = [{"role": "assistant", "content": reply}] if chat else reply
                (paid,) = reward([completion], **{name: [row[name]] for name in row})
                assert paid == pytest.approx(env.step(reply)[1])
                assert reply != best or paid == pytest.approx(0, abs=1e-6)


def test_resampling_the_hidden_cards_changes_no_column_of_the_prompts():
    game = Game("bluff", seed=1, episode="round")
    game.play(game.legal_moves()[0])
    twins = [game.view(game.turn).sample_game(seed) for seed in range(6)]
    assert len({twin.hands for twin in twins}) > 1
    for twin in twins:
        twin.play(twin.legal_moves()[0])
    rows = [prompt_dataset(twin)[1] for twin in twins]
    assert rows == rows[:1] * 6


def test_a_completion_names_a_best_move_by_a_number_only_if_its_prompt_has_that():
    rows = prompt_dataset("random", rules="tiny", rounds=300, compact=True, chat=False)
    answers = [row["completion"].removeprefix("Answer: ") for row in rows]
    assert not all(map(str.isdigit, answers))
    for row, answer in zip(rows, answers, strict=True):
        assert (f"\n{answer}. " in row["prompt"]) == answer.isdigit()
    columns = rows.to_dict()
    assert min(regret_reward(columns["completion"], **columns)) > -1e-5


def test_grpo_raises_the_reward_with_its_penalties_given_as_a_partial(small_model, tmp_path):
    """The model can only say a digit, so it must learn which of them are on the list."""
    tokenizer = AutoTokenizer.from_pretrained(small_model)
    digits = set(tokenizer.convert_tokens_to_ids(list("123456789")))
    settings = GRPOConfig(
        output_dir=tmp_path,
        use_cpu=True,
        bf16=False,
        activation_checkpointing=False,
        max_steps=30,
        logging_steps=1,
        learning_rate=3e-3,
        per_device_train_batch_size=16,
        max_completion_length=1,
        generation_kwargs={"suppress_tokens": sorted(set(range(len(tokenizer))) - digits)},
        report_to="none",
        save_strategy="no",
    )
    prompts = prompt_dataset("random", rules="tiny", rounds=20, compact=True)
    reward = partial(regret_reward, illegal_penalty=30)
    trainer = GRPOTrainer(str(small_model), reward, settings, prompts, processing_class=tokenizer)
    trainer.train()
    first, *_, last = (row for row in trainer.state.log_history if "reward" in row)
    assert first["reward"] + 10 < last["reward"]
    assert first["illegal"] > 0.4 > last["illegal"]


def test_the_example_teaches_a_model_to_answer(small_model, tmp_path):
    flags = ["--model", small_model, "--out", tmp_path / "out", "--rounds", "20"]
    flags += ["--supervised-steps", "80", "--supervised-rate", "5e-3", "--grpo-steps", "3"]
    environment = os.environ | {"COLUMNS": "200", "OMP_NUM_THREADS": "1"}
    ran = subprocess.run(
        [sys.executable, EXAMPLE, *flags], env=environment, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    counts = re.findall(r"^│ (before|after GRPO) +│ +(\d+) │ +(\d+) │", ran.stdout, re.MULTILINE)
    unreadable = {name: int(count) / int(prompts) for name, prompts, count in counts}
    assert unreadable["before"] > 0.9, ran.stdout
    assert unreadable["after GRPO"] < 0.1, ran.stdout

"""Fine-tune a small language model on a small game: by supervised steps, and then by GRPO.

It needs: pip install '.[trl]'

python examples/fine_tune.py --out runs/fine-tuned
"""

import argparse
import os
import time
from pathlib import Path

# The libraries read these as they are imported. Huge pages spare torch many page faults on Linux.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

import numpy as np
import torch
from language_model import MODEL, load
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from casino_agents import TextAgent, evaluate
from casino_agents.integrations.trl import prompt_dataset, regret_reward

ON_CPU = not torch.cuda.is_available()
CPU_FEATURES = getattr(torch.cpu, "get_capabilities", dict)()  # older releases can't tell
HAS_BFLOAT16 = bool(CPU_FEATURES.get("avx512_bf16")) if ON_CPU else torch.cuda.is_bf16_supported()


class Chooser(TextAgent):
    """Asks the model only where there is a choice, since it is trained on no forced move."""

    def __init__(self, model):
        super().__init__(load(model), tries=2, fallback="random", compact=True)

    def choose(self, view):
        moves = view.legal_moves()
        return moves[0] if len(moves) == 1 else super().choose(view)


def prompts_that_matter(rules, rounds, seed):
    """Moves of good and of bad play, without those where every choice is worth the same."""
    prompts = prompt_dataset("nash", "random", rules=rules, rounds=rounds, seed=seed, compact=True)
    return prompts.filter(lambda row: row["stake"] > 0)


def grouped_by_length(prompts, per_step, seed):
    """TRL pads a step's prompts to the longest, so give each step ones with equally many moves."""
    by_length = np.argsort([len(moves) for moves in prompts["legal_moves"]], kind="stable")
    steps = by_length[: len(prompts) // per_step * per_step].reshape(-1, per_step)
    return prompts.select(np.random.default_rng(seed).permutation(steps).ravel())


def shared_settings(options, stage, batch_size):
    """On a CPU a step takes its replies two at a time, so that their logits fit in the cache."""
    at_once = 2 if ON_CPU else batch_size
    return {
        "per_device_train_batch_size": at_once,
        "gradient_accumulation_steps": batch_size // at_once,
        "output_dir": options.out / stage,
        "seed": options.seed,
        "use_cpu": ON_CPU,
        "bf16": HAS_BFLOAT16,
        "activation_checkpointing": False,
        "warmup_steps": 5,
        "logging_steps": 10,
        "save_strategy": "no",
        "report_to": "none",
    }


def supervised_trainer(model, tokenizer, options):
    """Learn to answer with the judge's best move."""
    prompts = prompts_that_matter(options.rules, 4 * options.supervised_steps, 2 * options.seed)
    settings = SFTConfig(
        max_steps=options.supervised_steps,
        learning_rate=options.supervised_rate,
        **shared_settings(options, "supervised", batch_size=8),
    )
    return SFTTrainer(model, settings, train_dataset=prompts, processing_class=tokenizer)


def grpo_trainer(model, tokenizer, options):
    """Sample several replies to each prompt, and learn from their regrets."""
    prompts = prompts_that_matter(options.rules, 4 * options.grpo_steps, 2 * options.seed + 1)
    prompts = grouped_by_length(prompts, per_step=8, seed=options.seed)
    settings = GRPOConfig(
        shuffle_dataset=False,
        max_steps=options.grpo_steps,
        num_generations=4,
        max_completion_length=8,
        scale_rewards="none",  # they are in points, so a costly mistake should count for more
        learning_rate=options.grpo_rate,
        **shared_settings(options, "grpo", batch_size=32),
    )
    return GRPOTrainer(model, regret_reward, settings, prompts, processing_class=tokenizer)


def train(start, make_trainer, options):
    """Train the model `start` for one stage, and return the folder that it is saved in."""
    began = time.perf_counter()
    tokenizer = AutoTokenizer.from_pretrained(start)
    # In bfloat16 the weights would round small steps away. On a CPU, plain attention is quickest.
    model = AutoModelForCausalLM.from_pretrained(
        start, dtype=torch.float32, attn_implementation="eager" if ON_CPU else None
    )
    model.get_input_embeddings().requires_grad_(False)  # their gradient is costly
    trainer = make_trainer(model, tokenizer, options)
    trainer.train()
    folder = trainer.args.output_dir
    model.to(torch.bfloat16 if HAS_BFLOAT16 else torch.float32).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    print(f"{folder} took {(time.perf_counter() - began) / 60:.1f} minutes")
    return folder


def measure(models, rounds, options):
    """Print the arena's tables for these models, against each other and against `random`."""
    agents = {label: Chooser(model) for label, model in models.items()}
    results = evaluate(
        agents,
        "random",
        matches=rounds,
        episode="round",
        rules=options.rules,
        concurrency=torch.get_num_threads(),  # in the arena each prompt takes one core
        progress=True,
    )
    print(*(table.text() for table in results.tables()), sep="\n\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default="runs/fine-tuned", help="a new folder")
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--rules", default="tiny", help="a small game")
    parser.add_argument("--supervised-steps", type=int, default=100)
    parser.add_argument("--supervised-rate", type=float, default=2e-4)
    parser.add_argument("--grpo-steps", type=int, default=120)
    parser.add_argument("--grpo-rate", type=float, default=3e-5)
    parser.add_argument("--rounds", type=int, default=1000, help="of each pairing in the arena")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.out.exists():
        parser.error(f"{options.out} exists; name a new folder with --out")

    measure({"before": options.model}, max(2, options.rounds // 5), options)
    supervised = train(options.model, supervised_trainer, options)
    reinforced = train(supervised, grpo_trainer, options)
    measure({"after GRPO": reinforced, "supervised": supervised}, options.rounds, options)


if __name__ == "__main__":
    main()

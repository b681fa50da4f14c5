"""A small language model from Hugging Face plays Casino. It needs: pip install transformers

python examples/language_model.py --rules tiny --rounds 100
casino eval examples/language_model.py:agent greedy --matches 2 --episode round
"""

import argparse
import functools

from transformers import AutoModelForCausalLM, AutoTokenizer

from casino_agents import TextAgent, evaluate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPENING = "Answer:"  # begun for it, so that its few tokens go on the answer


def load(model):
    """Return a function from a prompt to the model's reply."""
    tokenizer = AutoTokenizer.from_pretrained(model)
    network = AutoModelForCausalLM.from_pretrained(model)

    @functools.cache  # a small game asks the same questions again and again
    def ask(prompt):
        chat = [{"role": "user", "content": prompt}, {"role": "assistant", "content": OPENING}]
        inputs = tokenizer.apply_chat_template(
            chat, continue_final_message=True, return_dict=True, return_tensors="pt"
        )
        # Without sampling, the results repeat under the tournament's seed.
        tokens = network.generate(**inputs, max_new_tokens=16, do_sample=False)
        reply = tokens[0, inputs["input_ids"].shape[1] :]
        return OPENING + tokenizer.decode(reply, skip_special_tokens=True)

    return ask


def agent(model=MODEL):
    return TextAgent(load(model), tries=2, fallback="random")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--rules", default="tiny")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--concurrency", type=int, default=2, help="each prompt takes one core")
    options = parser.parse_args()
    control = TextAgent(lambda prompt: "1")  # always the first option
    results = evaluate(
        {"random": "random", "model": agent(options.model), "always 1": control},
        one_against_rest=True,
        matches=options.rounds,
        episode="round",
        rules=options.rules,
        concurrency=options.concurrency,
        progress=True,
    )
    print(*(table.text() for table in results.tables()), sep="\n\n")


if __name__ == "__main__":
    main()

"""A small language model from Hugging Face plays Casino. It needs: pip install transformers

python examples/language_model.py --rounds 20
casino eval examples/language_model.py:agent greedy --matches 2 --episode round
"""

import argparse

from transformers import AutoModelForCausalLM, AutoTokenizer

from casino_agents import TextAgent, evaluate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPENING = "Answer:"  # begun for it, since a model this small would ramble


def agent(model=MODEL):
    tokenizer = AutoTokenizer.from_pretrained(model)
    network = AutoModelForCausalLM.from_pretrained(model, dtype="float32")

    def ask(prompt):
        chat = [{"role": "user", "content": prompt}, {"role": "assistant", "content": OPENING}]
        inputs = tokenizer.apply_chat_template(
            chat, continue_final_message=True, return_dict=True, return_tensors="pt"
        )
        # Without sampling, the results repeat under the tournament's seed.
        tokens = network.generate(**inputs, max_new_tokens=16, do_sample=False)
        reply = tokens[0, inputs["input_ids"].shape[1] :]
        return OPENING + tokenizer.decode(reply, skip_special_tokens=True)

    return TextAgent(ask, tries=2, fallback="random")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--rules", default="classic")
    parser.add_argument("--rounds", type=int, default=20, help="against each opponent")
    options = parser.parse_args()
    results = evaluate(
        {"model": agent(options.model), "random": "random", "greedy": "greedy"},
        one_against_rest=True,
        matches=options.rounds,
        episode="round",
        rules=options.rules,
        progress=True,
    )
    print(*(table.text() for table in results.tables()), sep="\n\n")


if __name__ == "__main__":
    main()

"""Train a Casino player with PPO: the same as `casino train`."""

import sys

from casino_agents.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["train", *sys.argv[1:]]))

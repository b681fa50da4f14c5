"""`python -m casino_agents`, the same as `casino`."""

from casino_agents.cli import main

if __name__ == "__main__":
    raise SystemExit(main())

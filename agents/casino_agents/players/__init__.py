"""The agents, the contracts that they keep, and how to get one by name."""

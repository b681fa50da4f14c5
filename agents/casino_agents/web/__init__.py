"""Playing against agents, and watching recorded games."""

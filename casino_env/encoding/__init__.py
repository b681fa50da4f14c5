"""The game as arrays: action ids, masks and observations."""

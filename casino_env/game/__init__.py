"""The game as Python objects, on top of the compiled rules."""

"""The game as arrays: actions, masks and observations.

`turn` adds actions up to a move, and `observation` writes what a seat may know. `draft` offers both
to Python, one game at a time. `decoding` reads an observation back into a state, and `packed` is a
compact form of the observation for training.
"""

"""Proximal policy optimisation. `learner` is the algorithm, and `training` runs it."""

"""Batches of games in which the learner is always to move, and the credit for its actions."""

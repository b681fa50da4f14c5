"""A run: its settings, folder, loop, checkpoints, metrics and learning curve."""

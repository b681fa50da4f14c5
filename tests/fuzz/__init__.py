"""Fuzzing: any input may give a result or a `CasinoError`, and nothing else."""

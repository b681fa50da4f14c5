"""Questions that take more than one training run, or a run and a verdict."""

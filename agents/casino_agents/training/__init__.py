"""One training run, from its settings to its finished folder.

`train` is the way in. `flat_config` builds the `TrainConfig`, `loop` repeats the updates that
`trainer` runs, and `run` owns the folder. `workers` is imported only by a run with several.
"""

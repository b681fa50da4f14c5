"""Tune MMD's entropy weight with Optuna, and prune the trials whose exploitability lags.

    pip install '.[optuna]'
    python examples/tune_with_optuna.py --trials 12

A trial is a run. Its callback reports each new point of the learning curve to Optuna, and ends a
trial that is behind the median by raising `TrialPruned`.
"""

import argparse
from functools import partial
from pathlib import Path

import optuna

from casino_agents import train


def objective(trial, options):
    """Train with the trial's setting, and return the exploitability at the end."""

    def report(metrics):
        if "exploitability" in metrics:  # only when the curve has a new point
            trial.report(metrics["exploitability"], step=int(metrics["steps"]))
            # After the last update there is no time left to save.
            if metrics["steps"] < options.steps and trial.should_prune():
                raise optuna.TrialPruned

    run = train(
        algorithm="mmd",
        entropy=trial.suggest_float("entropy", 0.01, 3, log=True),
        rules=options.rules,
        steps=options.steps,
        games=256,
        rollout=8,
        seed=options.seed,
        evaluations=5,
        against="random",
        curve_matches=2,  # only the exploitability is used
        final_matches=0,
        out=options.out / f"trial-{trial.number}",
        progress=False,
        callback=report,
    )
    return run.summary["curve"][-1]["exploitability"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rules", default="duel", help="a small game")
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--steps", type=int, default=300_000, help="of each trial")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs/optuna"), help="a new folder")
    options = parser.parse_args()

    study = optuna.create_study(
        direction="minimize",
        sampler=optuna.samplers.TPESampler(n_startup_trials=4, seed=options.seed),
        # The first points say little, so a trial always gets a quarter of its steps.
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=options.steps // 4),
    )
    study.optimize(partial(objective, options=options), n_trials=options.trials)
    pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    print(f"{len(pruned)} of {options.trials} trials were pruned.")
    print(f"The best has {study.best_params}, and the exploitability {study.best_value:.4f}.")


if __name__ == "__main__":
    main()

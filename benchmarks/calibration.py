"""How often each test of the report rejects when there is nothing to find.

    python -m benchmarks.calibration [RUNS [SIZE ...]]

The rates are multiples of the nominal level, so 1 is right and over 2 too high.
"""

import sys

import numpy as np
import pandas as pd

import viewfuse as vf
from viewfuse.explanation.cox import Cox
from viewfuse.explanation.log_rank import are_large, log_rank

LEVELS = (0.05, 0.001)
FOLLOW_UPS = {"long": (50, 50), "short": (0.7, 0.7), "unequal": (0.7, 50)}  # first cluster, others


def covariates(labels, n_runs, rng):
    shape = len(labels), n_runs
    tables = {
        "four levels": rng.choice(list("abcd"), shape, p=[0.7, 0.2, 0.07, 0.03]),
        "rare category": rng.random(shape) < 0.05,
        "number": rng.normal(size=shape),
        "number, mostly 0": rng.random(shape) * (rng.random(shape) < 0.05),
    }
    return {name: vf.association(labels, table)["p_value"] for name, table in tables.items()}


def survival(labels, follow_up, rng):
    """The tests of `vf.survival` without its tables, which take most of its time."""
    n = len(labels)
    death, end = rng.exponential(1, n), rng.exponential(np.take(follow_up, labels > 0))
    time, event = np.minimum(death, end), death < end
    clusters = np.eye(labels.max() + 1)[labels, 1:]
    others = rng.normal(size=n), rng.random(n) < 0.5
    use_wald = are_large(np.bincount(labels), event)
    alone = Cox(pd.DataFrame(clusters), time, event)
    adjusted = Cox(pd.DataFrame(np.column_stack([clusters, *others])), time, event)
    return {
        "log-rank": log_rank(labels, time, event).p_value,
        "hazard ratio": alone.ratios(use_wald)["p_value"].iloc[0],
        "adjusted clusters": adjusted.likelihood_ratio_p(list(range(labels.max())), use_wald),
        "adjusted ratio": adjusted.ratios(use_wald)["p_value"].iloc[0],
    }


def show(name, p_values):
    rates = (f"{np.mean(p_values < level) / level:.2f} at {level}" for level in LEVELS)
    print(f"{name:40}", *rates, sep="  ", flush=True)


def main(n_runs=8000, *sizes):
    sizes = sizes or (50, 5, 5)
    labels, rng = np.repeat(range(len(sizes)), sizes), np.random.default_rng(0)
    for name, p_values in covariates(labels, n_runs, rng).items():
        show(name, p_values)
    for name, follow_up in FOLLOW_UPS.items():
        runs = pd.DataFrame([survival(labels, follow_up, rng) for _ in range(n_runs)])
        for test, p_values in runs.items():
            show(f"{test}, {name} follow-up", p_values)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""How often each test of the report rejects when there is nothing to find.

    python -m benchmarks.calibration [RUNS [SIZE ...]]

The rates are multiples of the nominal level, so 1 is right and over 2 too high.
"""

import sys

import numpy as np
import pandas as pd

import viewfuse as vf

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
    death, end = (
        rng.exponential(1, len(labels)),
        rng.exponential(np.where(labels, *follow_up[::-1])),
    )
    others = {"age": rng.normal(size=len(labels)), "sex": rng.random(len(labels)) < 0.5}
    found = vf.survival(labels, np.minimum(death, end), death < end, covariates=others)
    return {
        "log-rank": found.p_value,
        "hazard ratio": found.table["p_value"].iloc[-1],
        "adjusted clusters": found.adjusted.p_value,
        "adjusted ratio": found.adjusted.clusters["p_value"].iloc[-1],
        "adjusted covariate": found.adjusted.terms["p_value"].iloc[0],
    }


def show(name, p_values):
    rates = (f"{np.mean(p_values < level) / level:.2f} at {level}" for level in LEVELS)
    print(f"{name:40}", *rates, sep="  ", flush=True)


def main(n_runs=10_000, *sizes):
    sizes = sizes or (50, 5, 5)
    labels, rng = np.repeat(range(len(sizes)), sizes), np.random.default_rng(0)
    for name, follow_up in FOLLOW_UPS.items():
        runs = pd.DataFrame([survival(labels, follow_up, rng) for _ in range(n_runs)])
        for test, p_values in runs.items():
            show(f"{test}, {name} follow-up", p_values)
    for name, p_values in covariates(labels, n_runs, rng).items():
        show(name, p_values)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

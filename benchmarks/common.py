"""What the benchmarks share: shuffled data, scoring over seeds, timing and tables."""

import argparse
import time
from functools import lru_cache
from pathlib import Path

import numpy as np

import viewfuse as vf

SEEDS = (0, 1, 2)


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="the folder with suite/ and the other sets")
    return arguments


def set_names(data, *folders):
    return [path.stem for folder in folders for path in sorted(data.glob(f"**/{folder}/*.mat"))]


def suite_names(data):
    return set_names(data, "suite")


CONTEXT = {  # the variables that the sets of a folder have beside their views
    "batch": {"batch": "batch"},
    "spatial": {"coordinates": "coords"},
    "networks": {"graphs": "A"},
}


@lru_cache(maxsize=2)
def _read(data, name):
    """A set with and without a context may have one name. FOLDER/NAME gives the first."""
    path = min(data.glob(f"**/{name}.mat"), key=lambda path: path.parent.name in CONTEXT)
    return vf.read_views(path, variable="X", truth="y", **CONTEXT.get(path.parent.name, {}))


def load(data, name, seed):
    """The views, without their labels, and the labels. Rows are shuffled: most files are sorted."""
    views = _read(data, name)
    views = views[np.random.default_rng(seed).permutation(len(views))]
    truth, views.truth = views.truth, None
    return views, truth


def timed(function, *args):
    """The function's result, and the seconds it took."""
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def evaluate(cluster, data, name, seeds=SEEDS):
    """Mean scores in %, and median seconds, of `cluster(views, k, seed) -> labels`."""
    scores, seconds = [], []
    for seed in seeds:
        views, truth = load(data, name, seed)
        labels, elapsed = timed(cluster, views, len(np.unique(truth)), seed)
        scores.append(vf.metrics.score(truth, labels))
        seconds.append(elapsed)
    means = {key: 100 * np.mean([score[key] for score in scores]) for key in scores[0]}
    return means | {"seconds": float(np.median(seconds))}


def fitting(estimator, **parameters):
    """An estimator class as a `cluster` function for `evaluate`."""
    return lambda views, k, seed: estimator(k, random_state=seed, **parameters).fit(views).labels_


def print_table(title, header, rows):
    """Print Markdown, a row at a time. Floats get one decimal; pass strings for anything else."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)

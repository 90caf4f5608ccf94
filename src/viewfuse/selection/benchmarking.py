"""Run estimators over labelled data sets and seeds, as the experiments of a paper do."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from viewfuse import metrics
from viewfuse._runtime.types import Array
from viewfuse.data import Views, as_views
from viewfuse.errors import InputError
from viewfuse.fitting.parameters import as_seeds
from viewfuse.io.formats import check_exists
from viewfuse.io.read import read_views
from viewfuse.methods import MultiViewClustering
from viewfuse.progress import log
from viewfuse.selection.entrants import configured, final_step, input_for, named_estimators

WARM_UP_ROWS = 200
_COLUMNS = ["dataset", "method", "seed", "n_clusters", *metrics.MEASURES, "seconds", "error"]


def benchmark(
    estimators: Any, datasets: Any, seeds: int | Sequence[int] = 10, *, choose_k: bool = False
) -> pd.DataFrame:
    """Score each estimator on each data set with each seed. Estimators never see the labels.

    A seed shuffles the rows, and becomes the estimator's `random_state`.

    Parameters
    ----------
    estimators : list, or dict by label
        Names of methods, classes or configured estimators. Those of scikit-learn get the views
        side by side, and those of other libraries a list of tables.
    datasets : list, or dict by name
        Each is a `Views` with a truth, a pair (X, truth), or a file that holds views and labels.
    seeds : int or list of int, default 10
        The seeds, or how many from 0.
    choose_k : bool, default False
        By default, an estimator whose `n_clusters` was not set gets the number of classes.

    Returns
    -------
    DataFrame, one row for each run
        "dataset", "method", "seed", "n_clusters" found, the six measures and "seconds". A method
        that refuses a data set has its reason in "error". See `summarise` and `typeset`.

    Examples
    --------
    >>> from viewfuse import MVCGE, datasets
    >>> ablation = {"full": MVCGE(), "no ridge": MVCGE(alpha=0)}
    >>> runs = benchmark(ablation, {"blobs": datasets.make_views(90, 3)}, seeds=2)
    >>> runs.groupby("method")["accuracy"].mean().to_dict()
    {'full': 1.0, 'no ridge': 1.0}
    """
    entrants = named_estimators(estimators)
    seeds = as_seeds(seeds)
    rows = []
    for name, views, truth in _labelled(datasets):
        n_classes = len(metrics.contingency(truth, np.zeros(len(views)))[1])
        settings = {} if choose_k else {"n_clusters": n_classes}
        for label, entrant in entrants.items():
            estimator = configured(entrant, settings)
            if isinstance(estimator, MultiViewClustering):
                _warm_up(estimator, views)
            for seed in seeds:
                log.info("Running %s on %s with seed %d", label, name, seed)
                found = _run(estimator, views, truth, seed)
                rows.append({"dataset": name, "method": label, "seed": seed, **found})
            if errors := [row["error"] for row in rows[-len(seeds) :] if "error" in row]:
                some = f" with {len(errors)} of {len(seeds)} seeds" * (len(errors) < len(seeds))
                warnings.warn(f"{label} could not run on {name}{some}. {errors[0]}", stacklevel=2)
    runs = pd.DataFrame(rows, columns=_COLUMNS)
    return runs if runs["error"].notna().any() else runs.drop(columns="error")


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """The mean and the sample standard deviation over the seeds.

    Parameters
    ----------
    runs : DataFrame
        The outcome of `benchmark`.

    Returns
    -------
    DataFrame, one row for each data set, method and measure
        "dataset", "method", "measure" (the six, and "seconds"), "mean", "std" and "n_runs".

    Examples
    --------
    >>> from viewfuse import datasets
    >>> summarise(benchmark(["snf"], [datasets.make_views(90, 3)], seeds=2)).shape
    (7, 6)
    """
    keys, measures = ["dataset", "method"], [*metrics.MEASURES, "seconds"]
    grouped = runs.groupby(keys, sort=False)[measures]
    columns = {"mean": grouped.mean(), "std": grouped.std(), "n_runs": grouped.count()}
    index = [(*key, measure) for key in columns["mean"].index for measure in measures]
    table = pd.DataFrame(index, columns=[*keys, "measure"])
    return table.assign(**{name: values.to_numpy().ravel() for name, values in columns.items()})


def _labelled(datasets: Any) -> Iterator[tuple[str, Views, Array]]:
    """Files are read one at a time, but what can be refused at once is."""
    if not isinstance(datasets, Mapping):
        is_many = isinstance(datasets, list) or (
            isinstance(datasets, tuple) and not _is_pair(datasets)
        )
        items = list(datasets) if is_many else [datasets]
        names = [Path(d).stem if _is_path(d) else f"data {i}" for i, d in enumerate(items)]
        if len(set(names)) < len(names):
            raise InputError("Two data sets have the same name. Give a dict, with a name for each.")
        datasets = dict(zip(names, items, strict=True))
    if not datasets:
        raise InputError("There are no data sets. Give at least one.")
    ready = {name: None if _is_path(d) else _split(name, d) for name, d in datasets.items()}
    for path in filter(_is_path, datasets.values()):
        check_exists(Path(path))
    for name, given in datasets.items():
        yield str(name), *(ready[name] or _split(name, read_views(given)))


def _is_path(given: Any) -> bool:
    return isinstance(given, str | PathLike)


def _is_pair(given: Any) -> bool:
    if not (isinstance(given, tuple) and len(given) == 2):
        return False
    return not isinstance(given[1], Views | tuple) and np.ndim(given[1]) == 1


def _split(name: str, given: Any) -> tuple[Views, Array]:
    views = copy(as_views(given[0] if _is_pair(given) else given))
    truth = np.asarray(given[1]) if _is_pair(given) else views.truth
    if truth is None:
        raise InputError(
            f"The data set {name!r} has no labels to score against. Give a pair (X, truth), or "
            "name them with `truth=` / `--truth`."
        )
    views.truth = None
    return views, truth


def _warm_up(estimator: MultiViewClustering, views: Views) -> None:
    """Load the compiled code, which no run should be charged for."""
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        clone(estimator).set_params(n_clusters=2).fit(views[:WARM_UP_ROWS])


def _run(estimator: Any, views: Views, truth: Array, seed: int) -> dict[str, Any]:
    estimator = clone(estimator)
    if "random_state" in final_step(estimator).get_params():
        final_step(estimator).set_params(random_state=seed)
    # The columns of a kernel are samples too. Ours need no shuffle, since order never matters.
    if not (isinstance(estimator, MultiViewClustering) and estimator._takes_pairs(views)):
        order = np.random.default_rng(seed).permutation(len(views))
        views, truth = views[order], truth[order]
    X = input_for(estimator, views)
    start = perf_counter()
    try:
        labels = estimator.fit_predict(X)
    except InputError as error:
        return {"error": str(error)}
    seconds = perf_counter() - start
    return {
        "n_clusters": len(np.unique(labels)),
        **metrics.score(truth, labels),
        "seconds": seconds,
    }

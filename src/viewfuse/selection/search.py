"""Search a grid of parameters, without labels unless they are asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from viewfuse import metrics
from viewfuse.data import as_views
from viewfuse.errors import InputError
from viewfuse.fitting.parameters import Grid, Rule, as_seeds, list_of, one_of
from viewfuse.methods import METHODS
from viewfuse.methods.base import MultiViewClustering
from viewfuse.progress import steps


@dataclass(frozen=True)
class Search:
    """The outcome of `search`.

    Attributes
    ----------
    model : the best fitted estimator
    best_params : dict
    table : DataFrame, one row for each setting, best first
        The parameters, "seconds", the label-free "score" and, with labels, the six measures.
        With several seeds, these are means.
    chosen_by : str
        "score", or the measure against the labels that picked `model`.
    grid, settings
        What was searched, and the parameters of each row of `table`.
    """

    model: MultiViewClustering
    best_params: dict[str, Any]
    table: pd.DataFrame
    chosen_by: str
    grid: Grid
    settings: list[dict[str, Any]]

    @property
    def used_labels(self) -> bool:
        """If true, scores against the same labels are optimistic."""
        return self.chosen_by != "score"


def search(
    estimator: MultiViewClustering,
    X: Any,
    grid: Grid | None = None,
    *,
    truth: ArrayLike | None = None,
    measure: str = "accuracy",
    keep: Sequence[str] = (),
    seeds: int | Sequence[int] | None = None,
) -> Search:
    """Fit every combination of parameters, and keep the best model.

    Parameters
    ----------
    estimator : an estimator of viewfuse
        It supplies all other parameters, and is left unchanged. With `n_clusters="auto"` the
        number is chosen once, because scores compare only at the same number.
    X : Views, or any input of `fit`
    grid : dict of lists, optional
        By default the estimator's `default_grid`.
    truth : (n_samples,) array, optional
        Choose by `measure` against these labels, as the papers do, and not by the label-free
        score. Labels stored in `X` are never used.
    measure : str, default "accuracy"
        One of the keys of `metrics.score`. It counts only with `truth`.
    keep : list of str
        Parameters to hold at the estimator's own values, although the grid has them.
    seeds : int or list of int, optional
        Fit each setting with these seeds, or so many from 0, and go by the mean. The model is that
        of the first seed.

    Returns
    -------
    Search
        The best `model`, its `best_params`, and a `table` of all settings.

    Examples
    --------
    >>> from viewfuse import MVCGE, datasets
    >>> found = search(MVCGE(3), datasets.make_views(120, 3), {"n_neighbors": [5, 12]})
    >>> list(found.table), found.used_labels
    (['n_neighbors', 'seconds', 'score'], False)
    """
    views = as_views(X)
    if grid is not None:
        _check_grid(grid, estimator)
    elif not estimator.default_grid(1):
        tunable = [name for name, method in METHODS.items() if method.default_grid(1)]
        raise InputError(
            f"The method {estimator.method_name!r} has nothing to tune. Search one of {tunable}."
        )
    if truth is not None:
        metrics.contingency(truth, [0] * len(views))  # refuse before the fits
        one_of(*metrics.MEASURES).check("measure", measure)

    # One model scores all settings, since `preparation` may be among them.
    scorer = k_choice = None
    if estimator.n_clusters == "auto":
        first = clone(estimator).fit(views)
        scorer = first._scorer(views)
        k_choice = first.k_choice_
        estimator = clone(first).set_params(n_clusters=first.n_clusters_, random_state=first.seed_)
    grid = grid or estimator.default_grid(int(estimator.n_clusters))
    grid = {n: [getattr(estimator, n)] if n in keep else values for n, values in grid.items()}
    settings = ParameterGrid(grid)
    chosen_by = "score" if truth is None else measure

    seed_list = [estimator.random_state] if seeds is None else as_seeds(seeds)
    rows: list[dict[str, Any]] = []
    for step in steps("Searching parameters", len(settings)):
        runs = []
        for seed in reversed(seed_list):
            start = perf_counter()
            model = (
                clone(estimator).set_params(**{"random_state": seed} | settings[step]).fit(views)
            )
            run = {"seconds": perf_counter() - start}
            scorer = scorer or model._scorer(views)
            run["score"] = scorer(model.labels_)
            runs.append(run if truth is None else run | metrics.score(truth, model.labels_))
        row = settings[step] | pd.DataFrame(runs).mean().to_dict()
        if all(row[chosen_by] > earlier[chosen_by] for earlier in rows):
            best = model
        rows.append(row)
    if k_choice is not None and "n_clusters" not in grid:
        best.k_choice_ = k_choice
    table = pd.DataFrame(rows).sort_values(chosen_by, ascending=False, kind="stable")
    columns = [*grid, *(column for column in table if column not in grid)]
    ranked = [settings[row] for row in table.index]
    best_params = {name: ranked[0][name] for name in grid}
    return Search(best, best_params, table[columns].reset_index(drop=True), chosen_by, grid, ranked)


def _check_grid(grid: Grid, estimator: MultiViewClustering) -> None:
    if not isinstance(grid, Mapping) or not grid:
        raise InputError(f"grid is {grid!r}. Give a dict from parameter names to lists of values.")
    for name, values in grid.items():
        one_of(*estimator.get_params()).check("A parameter in the grid", name)
        list_of(Rule("a value to try", lambda _: True)).check(f"grid[{name!r}]", values)

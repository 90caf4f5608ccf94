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
from viewfuse.methods import METHODS, MultiViewClustering
from viewfuse.methods.core.parameters import Grid, Rule, list_of, one_of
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
) -> Search:
    """Fit every combination of parameters, and keep the best model.

    Parameters
    ----------
    estimator
        It supplies all other parameters, and is left unchanged. With `n_clusters="auto"` the
        number is chosen once, because scores compare only at the same number.
    grid : dict of lists, optional
        By default the estimator's `default_grid`.
    truth : (n_samples,) array, optional
        Choose by `measure` against these labels, as the papers do, and not by the label-free
        score. Labels stored in `X` are never used.
    keep : list of str
        Parameters to hold at the estimator's own values, although the grid has them.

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
        one_of(*metrics.score(truth, [0] * len(views))).check("measure", measure)

    # One model judges all settings, since `preparation` may be among them.
    judge = None
    if estimator.n_clusters == "auto":
        judge = clone(estimator).fit(views)
        estimator = clone(judge).set_params(n_clusters=judge.n_clusters_, random_state=judge.seed_)
    k_choice = None if judge is None else judge.k_choice_
    grid = grid or estimator.default_grid(int(estimator.n_clusters))
    grid = {n: [getattr(estimator, n)] if n in keep else values for n, values in grid.items()}
    settings, chosen_by = ParameterGrid(grid), "score" if truth is None else measure

    rows: list[dict[str, Any]] = []
    for step in steps("Searching parameters", len(settings)):
        start = perf_counter()
        model = clone(estimator).set_params(**settings[step]).fit(views)
        row = {**settings[step], "seconds": perf_counter() - start}
        judge = model if judge is None else judge
        row["score"] = judge.judge(views, model.labels_)
        row |= {} if truth is None else metrics.score(truth, model.labels_)
        if all(row[chosen_by] > earlier[chosen_by] for earlier in rows):
            best, best_params = model, settings[step]
        rows.append(row)
    if k_choice is not None and "n_clusters" not in grid:
        best.k_choice_ = k_choice
    table = pd.DataFrame(rows).sort_values(chosen_by, ascending=False, kind="stable")
    columns = [*grid, *(column for column in table if column not in grid)]
    best_params = {name: best_params[name] for name in grid}
    ranked = [settings[row] for row in table.index]
    return Search(best, best_params, table[columns].reset_index(drop=True), chosen_by, grid, ranked)


def _check_grid(grid: Grid, estimator: MultiViewClustering) -> None:
    if not isinstance(grid, Mapping) or not grid:
        raise InputError(f"grid is {grid!r}. Give a dict from parameter names to lists of values.")
    for name, values in grid.items():
        one_of(*estimator.get_params()).check("A parameter in the grid", name)
        list_of(Rule("a value to try", lambda _: True)).check(f"grid[{name!r}]", values)

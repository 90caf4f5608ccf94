"""Plots of many fits: sensitivity to parameters, and methods side by side."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from viewfuse._runtime.types import Array
from viewfuse.fitting.parameters import one_of
from viewfuse.metrics import MEASURES
from viewfuse.report.style import (
    ACCENT,
    BESIDE,
    FAINT,
    INK,
    axes,
    colour_bar,
    name_legend,
    name_ticks,
    series_colours,
)
from viewfuse.selection.benchmarking import summarise
from viewfuse.selection.search import Search


def sensitivity(
    search: Search,
    parameter: str | None = None,
    second: str | None = None,
    *,
    measure: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean score of a `search` against one parameter as a line, or against two as a heat map.

    The mean is over the seeds, and over the values of any other parameters.

    Parameters
    ----------
    search : Search
        The outcome of `viewfuse.search`; give it `seeds=`.
    parameter, second : str, optional
        Parameters of its grid; by default the first alone.
    measure : str, optional
        A column of its table; by default the one that chose the model.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from viewfuse import MVCGE, datasets, search
    >>> grid = {"n_neighbors": [5, 12], "alpha": [0.1, 1]}
    >>> found = search(MVCGE(3), datasets.make_views(90, 3), grid, seeds=2)
    >>> sensitivity(found, "n_neighbors", "alpha").get_ylabel()
    'alpha'
    """
    parameter = next(iter(search.grid)) if parameter is None else parameter
    measure = search.chosen_by if measure is None else measure
    one_of(*search.table.columns.difference(list(search.grid))).check("measure", measure)
    scores = search.table[measure]
    title = {"score": "label-free score"}.get(measure, measure)
    title += " (tuned on labels)" * (measure in MEASURES)
    values, columns = _positions(search, parameter)
    ax = axes(ax)
    if second is None:
        means = scores.groupby(columns).mean()
        ax.plot(columns, scores, "o", color=FAINT, markersize=4)
        ax.plot(means.index, means, "o-", color=ACCENT)
        ax.set_ylabel(title)
    else:
        other_values, rows = _positions(search, second)
        grid = scores.groupby([rows, columns]).mean().unstack().to_numpy()
        image = ax.imshow(grid, cmap="Blues", origin="lower", aspect="auto")
        for (row, column), mean in np.ndenumerate(grid):
            colour = "white" if mean - grid.min() > 0.55 * np.ptp(grid) else INK
            ax.text(column, row, f"{mean:.3f}", ha="center", va="center", size=8, color=colour)
        name_ticks(ax.yaxis, other_values)
        colour_bar(ax, image, title)
        ax.set_ylabel(second)
    name_ticks(ax.xaxis, values)
    ax.set_xlabel(parameter)
    return ax


def scores(runs: pd.DataFrame, measure: str = "accuracy", *, ax: Axes | None = None) -> Axes:
    """A bar for each method on each data set: the mean over the seeds, with its standard deviation.

    Parameters
    ----------
    runs : DataFrame
        The outcome of `viewfuse.benchmark`.
    measure : str, default "accuracy"
        One of the six, or "seconds".
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from viewfuse import benchmark, datasets
    >>> len(scores(benchmark(["snf", "mvcge"], [datasets.make_views(90, 3)], seeds=2)).patches)
    2
    """
    one_of(*MEASURES, "seconds").check("measure", measure)
    table = summarise(runs).query("measure == @measure")
    places, datasets = pd.factorize(table["dataset"])
    numbers, methods = pd.factorize(table["method"])
    width = 0.8 / len(methods)
    table = table.assign(x=places - 0.4 + width * (numbers + 0.5))
    ax = axes(ax, float(np.clip(3 + 0.25 * len(table), 5, 14)))
    bars = [
        ax.bar(own["x"], own["mean"], width, yerr=own["std"].fillna(0), color=colour, ecolor=INK)
        for (_, own), colour in zip(
            table.groupby(numbers), series_colours(len(methods)), strict=True
        )
    ]
    name_ticks(ax.xaxis, datasets)
    name_legend(ax, bars, methods, **BESIDE)
    ax.set_ylabel(measure)
    return ax


def _positions(search: Search, parameter: str) -> tuple[list[str], Array]:
    """A parameter's values, and each setting's place among them."""
    one_of(*search.grid).check("parameter", parameter)
    values = list(dict.fromkeys(map(str, search.grid[parameter])))
    return values, np.array([values.index(str(setting[parameter])) for setting in search.settings])

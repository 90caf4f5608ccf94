"""Plots of the clusters against where the samples came from: their tissue and their batch."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from viewfuse.data.metadata import batch_codes
from viewfuse.data.sampling import stratified_rows
from viewfuse.errors import InputError
from viewfuse.explanation.batches import side_by_side
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.fitted import fitted_views
from viewfuse.report.style import (
    BESIDE,
    NAME_LENGTH,
    PLAIN,
    axes,
    cluster_colours,
    name_legend,
    name_ticks,
)
from viewfuse.report.wording import printable

# These bound the time to draw a plot, and what it names.
TISSUE_ROWS = 100_000
MAX_NAMED = 30
MAX_BATCHES = 60


def tissue(model: MultiViewClustering, X: Any, *, ax: Axes | None = None) -> Axes:
    """The samples at their coordinates, coloured by cluster. Sections stand side by side.

    The second axis points down, as in an image. A third is left out.

    Parameters
    ----------
    model : fitted estimator
        Any of viewfuse's methods.
    X : Views
        The data that the model was fitted on, with `coordinates`. Up to 100,000 samples are shown.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets
    >>> views = datasets.make_tissue(400, 3)
    >>> len(tissue(ViewFuse(3).fit(views), views).collections[0].get_offsets())
    400
    """
    views = fitted_views(model, X)
    if views.coordinates is None:
        raise InputError("The views have no coordinates. Give them with `coordinates=`.")
    names, sections = batch_codes(views.batch, views.ids, len(views))
    rows = stratified_rows(views, model.labels_, TISSUE_ROWS)
    x, y = side_by_side(views.coordinates[rows], sections[rows])[:, :2].T
    ax = axes(ax, 6.0, 5.0)
    size = float(np.clip(65_000 / len(rows), 0.5, 60))
    colours = cluster_colours(model.labels_[rows])
    ax.scatter(x, y, size, colours, linewidths=0, rasterized=len(rows) > 500)
    if 1 < len(names) <= MAX_NAMED:
        for section in np.unique(sections[rows]):
            own = sections[rows] == section
            name = printable(names[section], NAME_LENGTH)
            corner = x[own].min(), y[own].min()
            ax.annotate(name, corner, (0, 6), textcoords="offset points", size=9, **PLAIN)
    _cluster_legend(ax, list(model.names_))
    ax.set(xticks=[], yticks=[], aspect="equal")
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    return ax


def batches(counts: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A bar for each batch, divided by cluster. The 60 largest batches are shown.

    Parameters
    ----------
    counts : DataFrame
        Samples by batch and cluster, such as `explain(...).batches.before` or `.after`.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> batches(pd.DataFrame([[5, 1], [2, 2]], ["a", "b"])).get_xlabel()
    'share of the batch'
    """
    counts = counts[counts.sum(axis=1).rank(ascending=False, method="first") <= MAX_BATCHES]
    shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0).to_numpy()
    colours = cluster_colours(range(shares.shape[1]))
    ax = axes(ax, 5.2, 1.2 + 0.25 * len(counts))
    for row, own in enumerate(shares):
        spans = list(zip(own.cumsum() - own, own, strict=True))
        ax.broken_barh(spans, (row - 0.4, 0.8), color=colours, linewidth=0)
    name_ticks(ax.yaxis, counts.index, size=9 if len(counts) <= MAX_NAMED else 6)
    ax.set(xlabel="share of the batch", xlim=(0, 1), ylim=(len(counts) - 0.5, -0.5))
    return ax


def _cluster_legend(ax: Axes, names: list[str]) -> None:
    if (k := len(names)) <= MAX_NAMED:
        keys = [ax.scatter([], [], color=colour) for colour in cluster_colours(range(k))]
        name_legend(ax, keys, names, ncols=k // 16 + 1, **BESIDE)

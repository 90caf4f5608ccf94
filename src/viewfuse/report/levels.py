"""Plots of how the clusters nest, and of how well they come back in subsamples."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.fitted import check_has_labels
from viewfuse.report.lineage import lineage
from viewfuse.report.style import FAINT, PLAIN, axes, cluster_colours, cluster_strip, colour_bar
from viewfuse.report.wording import printable
from viewfuse.selection.stability import Resampling

MAX_NAMED = 45  # bounds the clusters of one level that get a text, so that none overlap
LABEL_LENGTH = 22  # bounds a text to the room between two levels


def tree(model: MultiViewClustering, *, ax: Axes | None = None) -> Axes:
    """The clusters of each level, from coarse to fine, each linked to the one that holds it.

    A dot's area follows its size. The parts of "3" are "3.1", "3.2" and so on, and the largest
    keeps its colour.

    Parameters
    ----------
    model : fitted estimator
        Only `ViewFuse` with `n_clusters="auto"` has several levels.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets
    >>> [text.get_text() for text in tree(ViewFuse(2).fit(datasets.make_views(90, 2))).texts]
    ['0 (45)', '1 (45)']
    """
    check_has_labels(model)
    branches = lineage(model)
    labels = model.level_labels_[model.labels_ >= 0]
    _, firsts = np.unique(labels[:, -1], return_index=True)
    order = np.lexsort(labels[firsts].T[::-1])
    paths = labels[firsts[order]]  # a row for each cluster of the finest level

    ax = axes(ax, 5.2, 4.2)
    heights = [np.full(len(paths), (len(paths) - 1) / 2)]
    for depth, clusters in enumerate(paths.T, start=1):
        numbers, places = np.unique(clusters, return_inverse=True)
        middles = np.bincount(places, np.arange(len(paths))) / np.bincount(places)
        heights.append(middles[places])
        own = [branches[model.levels_[depth - 1]][number] for number in numbers]
        colours = cluster_colours([branch.colour for branch in own])
        areas = [12 + 300 * branch.size / len(labels) for branch in own]
        ax.scatter(np.full(len(own), depth), middles, areas, colours, linewidths=0, zorder=2)
        if len(own) <= MAX_NAMED:
            for branch, middle, area in zip(own, middles, areas, strict=True):
                text = f"{printable(branch.label, LABEL_LENGTH)} ({branch.size:,})"
                where = (depth, middle), (area**0.5 / 2 + 2, 2)
                ax.annotate(text, *where, textcoords="offset points", size=8, **PLAIN)
    links = [
        [(depth, start), (depth + 0.6, start), (depth + 0.6, end), (depth + 1, end)]
        for depth, (starts, ends) in enumerate(pairwise(heights))
        for start, end in zip(starts, ends, strict=True)
    ]
    ax.add_collection(LineCollection(links, colors=FAINT, linewidths=1, zorder=1))
    ax.set_xticks(range(1, len(heights)), [f"{k} clusters" for k in model.levels_])
    ax.set(yticks=[], xlim=(0.5, len(heights) - 0.3), ylim=(len(paths) - 0.4, -0.9))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def consensus_matrix(
    model: MultiViewClustering, resampling: Resampling, *, ax: Axes | None = None
) -> Axes:
    """How often refits on subsamples put two samples together, in order of cluster.

    Parameters
    ----------
    model : fitted estimator
        Any of viewfuse's methods.
    resampling : Resampling
        The outcome of `viewfuse.resample` for that model.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets, resample
    >>> views = datasets.make_views(90, 3)
    >>> model = ViewFuse(3).fit(views)
    >>> consensus_matrix(model, resample(model, views, n_rounds=2)).get_title("left")
    'PAC 0.00'
    """
    check_has_labels(model)
    ax = axes(ax, 4.8, 4.4)
    image = ax.imshow(resampling.consensus, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.set_yticks([])
    ax.set_title(f"PAC {resampling.pac:.2f}", loc="left", size=10)
    cluster_strip(ax, model.labels_[resampling.rows], len(resampling.rows), 0.025, lines=False)
    colour_bar(ax, image, "consensus")
    return ax

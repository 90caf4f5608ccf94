"""Plots of the samples themselves: the map, their silhouettes and the consensus graph."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.metrics import silhouette_samples

from viewfuse._runtime.types import Array, as_dense
from viewfuse.data.labels import numbered
from viewfuse.errors import InputError
from viewfuse.graph.affinity import adaptive_graph
from viewfuse.graph.neighbours import neighbours
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.fitted import check_has_labels
from viewfuse.report.naming import name_strip, short_names
from viewfuse.report.sample_map import MAP_ROWS, drawn, sample_map
from viewfuse.report.style import (
    BESIDE,
    INK,
    PLAIN,
    axes,
    cluster_colours,
    cluster_strip,
    colour_bar,
    name_legend,
)
from viewfuse.report.tsne import map_points

# These bound the time to draw a plot, and the size of its file.
GRAPH_ROWS = 3000
SILHOUETTE_ROWS = 2000
GRAPH_PIXELS = 250
# These are tuned, for legibility.
MIN_GRAPH_PIXELS = 90
SAMPLES_PER_PIXEL = 4
GRAPH_NEIGHBOURS = 15
MAX_NUMBERED = 150
NUMBER_RADIUS = 0.04  # as a share of the map


def embedding(
    model: MultiViewClustering,
    colour: ArrayLike | None = None,
    *,
    points: Array | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A t-SNE map of the embedding, with each cluster's name or number on it.

    Large data is shown by about 4,000 samples, among which every cluster is present.

    Parameters
    ----------
    model : fitted estimator
        Any of viewfuse's methods.
    colour : (n_samples,) array, optional
        Floats, such as `model.confidence_`, or categories, such as known labels. By default the
        clusters.
    points : (n_samples, d) array, optional
        What to map in place of the embedding, such as MVCGE's `projection_`.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets
    >>> ax = embedding(ViewFuse(3).fit(datasets.make_views(90, 3)))
    >>> [text.get_text() for text in ax.texts]
    ['0', '1', '2']
    """
    check_has_labels(model)
    n = len(model.labels_)
    if colour is not None and np.shape(colour) != (n,):
        raise InputError(
            f"colour has shape {np.shape(colour)}. Give one value for each of the {n} samples."
        )
    if points is not None and np.shape(points)[:-1] != (n,):
        raise InputError(
            f"points has shape {np.shape(points)}. Give one row for each of the {n} samples."
        )
    ax = axes(ax, 5.6, 5.0)
    if points is None:
        rows, _, positions = sample_map(model)
    else:
        rows, _ = drawn(model, MAP_ROWS)
        positions = map_points(np.asarray(points, np.float32)[rows])
    labels = model.labels_[rows]
    size = float(np.clip(16_000 / len(rows), 5, 36))
    dots: dict[str, Any] = {"s": size, "linewidths": 0, "rasterized": len(rows) > 500}
    if colour is None:
        ax.scatter(positions[:, 0], positions[:, 1], c=cluster_colours(labels), **dots)
    elif (values := np.asarray(colour)[rows]).dtype.kind == "f":
        scatter = ax.scatter(positions[:, 0], positions[:, 1], c=values, cmap="viridis", **dots)
        colour_bar(ax, scatter, "")
    else:
        _scatter_categories(ax, positions, values, dots)
    _name_clusters(ax, positions, labels, short_names(model))
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    return ax


def consensus_graph(model: MultiViewClustering, *, ax: Axes | None = None) -> Axes:
    """The links between samples, in order of cluster. Clear clusters are blocks on the diagonal.

    For `MVCGE` and `SNF` this is the learned graph, and else the kNN graph of the embedding.

    Parameters
    ----------
    model : fitted estimator
        Any of viewfuse's methods.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from viewfuse import MVCGE, datasets
    >>> consensus_graph(MVCGE(3).fit(datasets.make_views(90, 3))).images[0].get_array().shape
    (90, 90)
    """
    check_has_labels(model)
    # After an edit, the samples may no longer be those of the graph.
    if hasattr(model, "graph_") and not model.model_.edits:
        graph = model.graph_
        labels = model.labels_[model.sample_indices_]
    else:
        rows, embedded = drawn(model, GRAPH_ROWS)
        graph = adaptive_graph(*neighbours(embedded, GRAPH_NEIGHBOURS + 1))
        labels = model.labels_[rows]
    n = len(labels)
    wanted_pixels = int(np.clip(n // SAMPLES_PER_PIXEL, MIN_GRAPH_PIXELS, GRAPH_PIXELS))
    size = min(wanted_pixels, n)
    order = np.lexsort((np.random.default_rng(0).random(n), labels))
    pixels = sparse.csr_array((np.ones(n), (np.arange(n) * size // n, order)), shape=(size, n))
    density = as_dense(pixels @ abs(graph) @ pixels.T)
    density /= np.quantile(density[density > 0], 0.9)

    ax = axes(ax, 4.8, 4.4)
    image = ax.imshow(density, cmap="Greys", vmin=0, vmax=1, aspect="auto", interpolation="none")
    ax.set_yticks([])
    cluster_strip(ax, labels[order], size, 0.025, lines=False)
    name_strip(ax, model)
    colour_bar(ax, image, "relative link weight")
    return ax


def silhouettes(model: MultiViewClustering, *, ax: Axes | None = None) -> Axes:
    """Rousseeuw's silhouette plot in the embedding, for about 2,000 samples.

    The clusters were formed in that embedding, so compare them with each other, not with a rule.

    Parameters
    ----------
    model : fitted estimator
        Any of viewfuse's methods.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets
    >>> silhouettes(ViewFuse(3).fit(datasets.make_views(90, 3))).get_ylabel()
    'silhouette width'
    """
    check_has_labels(model)
    rows, embedded = drawn(model, SILHOUETTE_ROWS)
    labels = model.labels_[rows]
    has_widths = 1 < len(np.unique(labels)) < len(labels)
    widths = silhouette_samples(embedded, labels) if has_widths else np.zeros(len(labels))
    order = np.lexsort((-widths, labels))
    labels, widths = labels[order], widths[order]
    ax = axes(ax, 5.2, 3.6)
    for cluster in np.unique(labels):
        places = np.flatnonzero(labels == cluster)
        edges = np.append(places, places[-1] + 1) - 0.5
        ax.stairs(widths[places], edges, fill=True, color=cluster_colours(cluster))
    ax.axhline(widths.mean(), color=INK, linewidth=0.8, linestyle="--")
    ax.set_title(f"mean {widths.mean():.2f}", loc="right", size=9.5)
    ax.set(ylabel="silhouette width", ylim=(min(widths.min(), 0) - 0.02, 1))
    cluster_strip(ax, labels, len(labels), 0.025, lines=False)
    name_strip(ax, model)
    return ax


def _scatter_categories(ax: Axes, positions: Array, values: Array, dots: dict[str, Any]) -> None:
    texts = np.where(pd.isna(values), "unknown", values.astype(str))
    names, categories = numbered(texts, len(values))
    ax.scatter(positions[:, 0], positions[:, 1], c=cluster_colours(categories), **dots)
    if len(names) <= 30:
        keys = [ax.scatter([], [], color=colour) for colour in cluster_colours(range(len(names)))]
        name_legend(ax, keys, names, **BESIDE)


def _name_clusters(ax: Axes, positions: Array, labels: Array, names: list[str]) -> None:
    """A name stands on a wide cluster, and just above one that it would hide."""
    clusters = np.unique(labels)[:MAX_NUMBERED]
    size = 10 if len(clusters) <= 30 else 7
    style: dict[str, Any] = {"size": size, "ha": "center", "color": INK, "weight": "bold", **PLAIN}
    box = {"boxstyle": "round,pad=0.2,rounding_size=0.5", "fc": "white", "lw": 0, "alpha": 0.85}
    extent = np.maximum(np.ptp(positions, axis=0), 1e-9)
    for cluster in clusters:
        members = positions[labels == cluster]
        # A member, because the median of a cluster in two parts may lie between them.
        middle = members[np.abs(members - np.median(members, axis=0)).sum(axis=1).argmin()]
        distances = np.linalg.norm((members - middle) / extent, axis=1)
        if np.median(distances) > NUMBER_RADIUS:
            ax.annotate(names[cluster], middle, va="center", bbox=box, **style)
        else:
            top = middle[0], members[distances <= 2 * NUMBER_RADIUS, 1].max()
            ax.annotate(names[cluster], top, (0, 4), textcoords="offset points", **style)

"""The dot plot: how strongly, and in how many samples, each cluster shows each feature."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from viewfuse.data import Views
from viewfuse.errors import InputError
from viewfuse.explanation.markers import feature_names
from viewfuse.explanation.moments import cluster_sums
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.fitted import fitted_views
from viewfuse.preprocess.readable import fit_readable_scale
from viewfuse.report.chosen_features import find_features
from viewfuse.report.heat_maps import marker_table
from viewfuse.report.style import INK, axes, cluster_colours, name_ticks

# These are tuned, for legibility.
MAX_CLUSTERS = 60
DEFAULT_FEATURES = 40
MARKERS_PER_CLUSTER = 5
FULL_AREA = 130  # in square points, of a dot for all samples
KEY_SHARES = (0.25, 0.5, 1.0)


def dot_plot(
    model: MultiViewClustering,
    X: Any,
    features: str | Sequence[str] | None = None,
    *,
    table: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A row of dots for each cluster, and a column for each feature.

    A dot's area is the share of the cluster's samples in which the feature is not 0. Its colour
    is their mean, on the scale of `markers`, from the feature's lowest cluster to its highest.

    Parameters
    ----------
    model : fitted estimator
        Any of viewfuse's methods. Its first 60 clusters are shown.
    X : Views, or sequence of tables
        The data that the model was fitted on. All samples count.
    features : list of str, optional
        Up to 100 names, in the order to draw. A name that several views have is drawn for each;
        "VIEW:NAME" picks one. By default the most raised markers of each cluster.
    table : DataFrame, optional
        The outcome of `viewfuse.markers`, if it is at hand.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from viewfuse import ViewFuse
    >>> genes = {"rna": pd.DataFrame({"CD19": [9, 8, 7, 0, 0, 1], "CD14": [0, 0, 1, 7, 9, 8]})}
    >>> ax = dot_plot(ViewFuse(2).fit(genes), genes, ["CD14", "CD19"])
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['CD14', 'CD19']
    """
    views = fitted_views(model, X)
    if features is None:
        chosen = _top_markers(views, marker_table(model, views) if table is None else table)
    else:
        chosen = find_features(views, features)
    means, shares = _by_cluster(model, views, chosen)
    lowest, highest = np.fmin.reduce(means), np.fmax.reduce(means)
    scaled = (means - lowest) / np.where(highest > lowest, highest - lowest, 1)

    k = len(means)
    ax = axes(ax, 2.6 + 0.22 * len(chosen), dot_plot_height(k))
    y, x = np.indices(means.shape).reshape(2, -1)
    style: dict[str, Any] = {"cmap": "Reds", "edgecolors": INK, "linewidths": 0.3}
    dots = ax.scatter(x, y, FULL_AREA * shares.ravel(), scaled.ravel(), vmin=0, vmax=1, **style)
    name_ticks(ax.xaxis, _labels(views, chosen), size=8.5, rotation=90)
    name_ticks(ax.yaxis, model.names_[:k], size=9)
    ax.set(xlim=(-1.1, len(chosen) - 0.3), ylim=(k - 0.4, -0.6))
    ax.barh(range(k), 0.3, 0.8, -1.1, color=cluster_colours(range(k)))
    ax.spines[:].set_visible(False)
    _key(ax, dots)
    return ax


def dot_plot_height(n_clusters: int) -> float:
    return 2.3 + 0.24 * float(np.clip(n_clusters, 2, MAX_CLUSTERS))


def _top_markers(views: Views, table: pd.DataFrame) -> list[tuple[int, int]]:
    """Each feature stands with the cluster that it marks best."""
    raised = table[(table["direction"] == "up") & (table["cluster"] < MAX_CLUSTERS)]
    if raised.empty:
        raise InputError("No feature marks a cluster. Name the features to draw.")
    count = np.clip(DEFAULT_FEATURES // raised["cluster"].nunique(), 1, MARKERS_PER_CLUSTER)
    best = raised.sort_values("effect_size", ascending=False, kind="stable")
    best = best.drop_duplicates(["view", "column"]).groupby("cluster").head(count)
    best = best.sort_values("cluster", kind="stable")
    return list(zip(map(views.names.index, best["view"]), best["column"], strict=True))


def _by_cluster(model: MultiViewClustering, views: Views, chosen: list[tuple[int, int]]) -> Any:
    """Means, and shares that are not 0, as (n_clusters, n_chosen) arrays. NaN without values."""
    k = min(model.n_clusters_, MAX_CLUSTERS)
    is_shown = (model.labels_ >= 0) & (model.labels_ < k)
    by_view = {}
    for view in {view for view, _ in chosen}:
        scale = fit_readable_scale(views, view, model._fitted_settings()[view])
        groups = np.where(is_shown & views.present[:, view], model.labels_, k)
        sums, _, _ = cluster_sums(views.tables[view], groups, k, scale)
        n_known = np.where(sums.known, sums.known, np.nan)
        by_view[view] = np.stack([sums.values, sums.nonzero]) / n_known
    return np.stack([by_view[view][..., column] for view, column in chosen], axis=-1)


def _labels(views: Views, chosen: list[tuple[int, int]]) -> list[str]:
    names = [feature_names(views, view, np.array([column]))[0] for view, column in chosen]
    return [
        f"{name} ({views.names[view]})" if names.count(name) > 1 else name
        for name, (view, _) in zip(names, chosen, strict=True)
    ]


def _key(ax: Axes, dots: Any) -> None:
    """Above the plot, where there is room however few the clusters."""
    shades = [(dots.cmap(0.0), "lowest mean"), (dots.cmap(1.0), "highest mean")]
    entries = [("#8a94a0", share, f"in {share:.0%}") for share in KEY_SHARES]
    entries += [(colour, 1.0, text) for colour, text in shades]
    edge: dict[str, Any] = {"edgecolors": INK, "linewidths": 0.3}
    for colour, share, text in entries:
        ax.scatter([], [], FULL_AREA * share, color=colour, label=text, **edge)
    spacing: dict[str, Any] = {"handletextpad": 0.2, "columnspacing": 0.8, "frameon": False}
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=len(entries), fontsize=8, **spacing)

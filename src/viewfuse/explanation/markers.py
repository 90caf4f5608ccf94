"""The features that set each cluster apart from all other samples."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from viewfuse._linalg.top_k import largest
from viewfuse._runtime.threads import claim_cores
from viewfuse._runtime.types import Array
from viewfuse.data import Views, as_views
from viewfuse.data.labels import numbered
from viewfuse.data.metadata import batch_codes
from viewfuse.errors import InputError
from viewfuse.explanation.embeddings import embedding_columns
from viewfuse.explanation.moments import Sums, cluster_sums
from viewfuse.fitting.parameters import view_settings, whole
from viewfuse.preprocess.inspection import ViewSettings
from viewfuse.preprocess.readable import fit_readable_scale
from viewfuse.progress import log

MIN_EFFECT = 0.5  # Cohen's "medium"; for normal values, an area under the ROC curve of 0.64
MAX_EFFECT = 100.0  # stands in for infinity where neither group varies
BY_CHANCE = 0.05  # that a random group gets any marker in a view
MIN_SEEN_SHARE = 0.1  # of a group's samples; the single-cell field's custom
MIN_SEEN = 5  # or half of a smaller group


def markers(
    X: Any,
    labels: ArrayLike,
    *,
    top: int = 10,
    within: ArrayLike | None = None,
    preparation: Any = "auto",
    missing_values: Any = "auto",
) -> pd.DataFrame:
    """For each cluster and view, the features that are most raised and most lowered.

    The effect size is Cohen's d: how far the cluster's mean lies from that of all other samples,
    in the root mean square of the two standard deviations. Only features with an effect of at
    least 0.5, and larger than a random group of that size would show, are listed, if any.
    Counts are first brought to one total for each sample and logged, and skewed values are logged.
    Missing values and absent views are left out. A `batch` that the views carry is regressed out.
    A feature must be measured in, and raised features above 0 in, a tenth of the cluster's samples
    and at least five. The dimensions of an embedding are never markers.

    Parameters
    ----------
    X : Views, or any input of `fit`
    labels : (n_samples,) array
        Clusters of any type. Samples with the label -1 are left out.
    top : int, default 10
        The most features to list in each direction.
    within : (n_samples,) array, optional
        Coarser clusters. Each cluster is then compared only with its siblings, the other clusters
        inside the same coarser one.
    preparation : str, or a list or dict with one for each view
        The kind of each view, as for the estimators.
    missing_values : "auto", None, a number or list of them, or a dict by view
        Numbers that stand for a missing value, as for the estimators.

    Returns
    -------
    DataFrame
        "cluster", "view", "feature", "direction" ("up" first, then "down"), "rank" (from 1),
        "effect_size"; "mean_in" and "mean_out" on the named "scale"; the shares of samples
        "nonzero_in" and "nonzero_out"; and "column", the feature's position in its view.

    Examples
    --------
    >>> genes = pd.DataFrame({"CD19": [9, 8, 7, 1, 2, 3], "CD14": [1, 2, 3, 7, 9, 11]})
    >>> found = markers({"protein": genes}, ["B"] * 3 + ["mono"] * 3, top=1)
    >>> found[["cluster", "feature", "direction", "effect_size"]].round(1)
      cluster feature direction  effect_size
    0       B    CD19        up          6.0
    1       B    CD14      down         -4.4
    2    mono    CD14        up          4.4
    3    mono    CD19      down         -6.0
    """
    whole(1).check("top", top)
    views = as_views(X)
    clusters, numbers = numbered(labels, len(views))
    if not len(clusters):
        raise InputError("Every label is -1, so there is no cluster to describe.")
    parents = _parents(numbers, within)
    _, batch = batch_codes(views.batch, views.ids, len(views))
    with claim_cores():
        parts = [
            _view_markers(views, view, own, numbers, parents, batch, top)
            for view, own in enumerate(view_settings(views.names, preparation, missing_values))
        ]
    table = pd.concat(parts).sort_values("cluster", kind="stable", ignore_index=True)
    return table.assign(cluster=clusters[table["cluster"]])


def feature_names(views: Views, view: int, columns: Array) -> Array:
    names = views.features[view]
    return np.array([f"feature {c}" for c in columns], object) if names is None else names[columns]


def _parents(numbers: Array, within: ArrayLike | None) -> Array:
    parents = np.zeros(numbers.max() + 1, int)
    if within is not None:
        _, coarse = numbered(within, len(numbers))
        numbers, coarse = numbers[numbers >= 0], coarse[numbers >= 0] + 1  # -1 is a group too
        parents[numbers] = coarse
        if (parents[numbers] != coarse).any():
            raise InputError(
                "A cluster lies in more than one group of `within`. Give nested clusterings, "
                "such as two cuts of `labels_at`."
            )
    return parents


def _are_enough(counts: Array, sizes: Array) -> Array:
    """Whether so many samples can speak for their group."""
    fewest = np.maximum(MIN_SEEN_SHARE * sizes, np.clip(sizes / 2, 1, MIN_SEEN))
    return np.asarray(counts >= fewest[:, None])


def _beats_chance(inside: Sums, outside: Sums) -> Array:
    """A t-test with Bonferroni's correction. It only screens: these features made the clusters.

    A small cluster may vary little by luck, so the pooled error is the least that is assumed.
    """
    n_in, n_out = inside.known.clip(1), outside.known.clip(1)
    welch = inside.variance() / n_in + outside.variance() / n_out
    pooled = inside.variance() / n_out + outside.variance() / n_in
    dof = (n_in + n_out - 2).max(axis=1, keepdims=True).clip(1)
    critical = stats.t.isf(BY_CHANCE / (2 * n_in.shape[1]), dof)
    squared_difference = np.square(inside.mean() - outside.mean())
    return np.asarray(squared_difference > critical**2 * np.maximum(welch, pooled))


def _view_markers(
    views: Views,
    view: int,
    settings: ViewSettings,
    numbers: Array,
    parents: Array,
    batch: Array,
    top: int,
) -> pd.DataFrame:
    log.info("Finding markers in %s", views.names[view])
    k = len(parents)
    scale = fit_readable_scale(views, view, settings)
    has_view = views.present[:, view] & (numbers >= 0)
    groups = np.where(has_view, numbers, k)
    inside, offsets, units = cluster_sums(views.tables[view], groups, k, scale)
    if batch.any():
        n_batches = batch.max() + 1
        by_batch = cluster_sums(
            views.tables[view], np.where(has_view, batch, n_batches), n_batches, scale
        )[0]
        counts = np.bincount((numbers * n_batches + batch)[has_view], minlength=k * n_batches)
        inside = inside.without_batches(by_batch, counts.reshape(k, n_batches))
    outside = inside.rest(parents)

    difference = inside.mean() - outside.mean()
    deviation = np.sqrt((inside.variance() + outside.variance()) / 2)
    deviation = np.maximum(deviation, np.abs(difference) / MAX_EFFECT)
    sizes = np.bincount(groups, minlength=k + 1)[:k]
    other_sizes = np.bincount(parents, sizes)[parents] - sizes
    is_measured = _are_enough(inside.known, sizes) & _are_enough(outside.known, other_sizes)
    # The side whose mean is farther from 0 must not owe that to a few samples.
    means = [each.mean() * units + offsets for each in (inside, outside)]
    seen = _are_enough(inside.nonzero, sizes), _are_enough(outside.nonzero, other_sizes)
    is_measured &= np.where(np.abs(means[0]) > np.abs(means[1]), *seen) & (deviation > 0)
    is_clear = is_measured & _beats_chance(inside, outside) & ~embedding_columns(views, view)
    effects = np.divide(difference, deviation, out=np.zeros_like(deviation), where=is_clear)

    by_direction = [largest(sign * effects, min(top, effects.shape[1])) for sign in (1, -1)]
    chosen, strengths = (np.stack(part, axis=1) for part in zip(*by_direction, strict=True))
    cluster, direction, rank = np.nonzero(strengths >= MIN_EFFECT)
    column = chosen[cluster, direction, rank]
    at = cluster, column
    return pd.DataFrame(
        {
            "cluster": cluster,
            "view": views.names[view],
            "feature": feature_names(views, view, column),
            "direction": np.array(["up", "down"], object)[direction],
            "rank": rank + 1,
            "effect_size": effects[at],
            "mean_in": means[0][at],
            "mean_out": means[1][at],
            "nonzero_in": inside.nonzero[at] / inside.known[at],
            "nonzero_out": outside.nonzero[at] / outside.known[at],
            "scale": scale.name,
            "column": column,
        }
    )

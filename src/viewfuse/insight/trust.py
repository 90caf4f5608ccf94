"""Do the clusters come back in resampled data, and does each view alone show them?"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import get_tags

from viewfuse.errors import InputError
from viewfuse.insight.sampling import components, in_memory, numbered, random_rows
from viewfuse.methods import MultiViewClustering
from viewfuse.methods.core.parameters import number, view_kinds, whole
from viewfuse.metrics import contingency
from viewfuse.numerics.linalg import unit_rows
from viewfuse.numerics.neighbours import neighbours
from viewfuse.numerics.rows import take_rows
from viewfuse.numerics.threads import in_parallel
from viewfuse.numerics.types import Array
from viewfuse.progress import log, steps
from viewfuse.views import Views, as_views

MAX_REFIT_ROWS = 32_768
SUPPORT_ROWS, SUPPORT_ROWS_PER_CLUSTER = 2048, 40
MAX_VOTES, WHITEN = 10, 0.25
MIN_DIRECTION_COMPONENTS = 10  # with fewer, a row's length is signal


def stability(
    model: MultiViewClustering, X: Any, *, n_rounds: int = 10, share: float = 0.8
) -> pd.Series:
    """How well each cluster comes back when the model is refitted on a `share` of the samples.

    Each round matches a cluster to the refitted one with the largest Jaccard overlap. The result
    is the mean overlap, from 0 to 1. `X` is the data that `model` was fitted on.

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets
    >>> views = datasets.make_views(150, 3)
    >>> stability(ViewFuse(3).fit(views), views, n_rounds=2).round(1).tolist()
    [1.0, 1.0, 1.0]
    """
    whole(1).check("n_rounds", n_rounds)
    number(0, 1, "()").check("share", share)
    views, k = fitted_views(model, X), model.n_clusters_
    if get_tags(model).input_tags.pairwise:
        raise InputError("Stability refits on subsets of rows, so it needs features, not kernels.")
    size = min(max(round(share * len(views)), k), MAX_REFIT_ROWS)
    refit = clone(model).set_params(n_clusters=k, random_state=model.seed_)
    overlaps = np.full((n_rounds, k), np.nan)
    for step in steps("Resampling", n_rounds):
        rows = random_rows(np.ones(len(views), bool), size, model.seed_ + step)
        labels = refit.fit(in_memory(views, rows)).labels_
        both, drawn, _ = contingency(model.labels_[rows], labels)
        either = both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both
        overlaps[step, drawn] = (both / either).max(axis=1)
    return pd.DataFrame(overlaps).mean().rename("stability").rename_axis("cluster")


def view_support(X: Any, labels: ArrayLike, *, preparation: Any = "auto") -> pd.Series:
    """How well each view alone recovers the clusters: 0 by chance, 1 at most.

    Each sample's nearest neighbours in that view vote on its cluster. Support is Cohen's kappa
    between these votes and the labels, on a sample of the rows that have the view. A view that
    helped to form the clusters scores above 0 even in noise, so compare views with each other.

    Examples
    --------
    >>> from viewfuse import datasets
    >>> views = datasets.make_views(300, 3)
    >>> noise = np.random.default_rng(0).normal(size=(300, 20))
    >>> (view_support({"real": views.tables[0], "noise": noise}, views.truth) > 0.2).to_dict()
    {'real': True, 'noise': False}
    """
    views = as_views(X)
    clusters, codes = numbered(labels, len(views))
    kinds = view_kinds(views, preparation)
    size = max(SUPPORT_ROWS, SUPPORT_ROWS_PER_CLUSTER * len(clusters))

    def support(view: int) -> float:
        log.info("Scoring the clusters in %s alone", views.names[view])
        rows = random_rows(views.present[:, view], size)
        drawn, members = np.unique(codes[rows], return_inverse=True)
        if len(drawn) < 2:
            return 0.0
        table = take_rows(views.tables[view], rows)
        try:
            points = components(table, views.names[view], kinds[view], WHITEN)
        except InputError:  # these rows are all alike
            return 0.0
        places = unit_rows(points) if points.shape[1] >= MIN_DIRECTION_COMPONENTS else points
        return _kappa_of_votes(places, members, len(drawn))

    scores = in_parallel(support, range(len(views.names)))
    return pd.Series(scores, pd.Index(views.names, name="view"), name="support")


def _kappa_of_votes(places: Array, labels: Array, k: int) -> float:
    n = len(labels)
    lists = neighbours(places, int(np.clip(n // k // 2, 1, MAX_VOTES)))[0]
    votes = np.zeros((n, k))
    np.add.at(votes, (np.arange(n)[:, None], labels[lists]), 1 / (2 + np.arange(lists.shape[1])))
    elected = votes.argmax(axis=1)
    chance = np.bincount(labels) @ np.bincount(elected, minlength=k) / n**2
    return max(float(((elected == labels).mean() - chance) / (1 - chance)), 0.0)


def check_has_labels(model: MultiViewClustering) -> None:
    if not hasattr(model, "labels_"):
        raise InputError("The model has no labels, as it is new or was loaded. Fit it first.")


def fitted_views(model: MultiViewClustering, X: Any) -> Views:
    """`X` as views, after a check that it can be the data behind the model's labels."""
    check_has_labels(model)
    views = as_views(X)
    if len(views) != len(model.labels_) or views.names != model.view_names_:
        raise InputError(
            f"The model was fitted on {len(model.labels_)} samples with the views "
            f"{list(model.view_names_)}, but got {views}. Give the data that it was fitted on."
        )
    return views

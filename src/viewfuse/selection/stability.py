"""Whether the clusters come back in resampled data."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import get_tags

from viewfuse.data import Views, as_views
from viewfuse.data.sampling import random_rows
from viewfuse.errors import InputError
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.parameters import number, whole
from viewfuse.metrics import contingency
from viewfuse.progress import steps

MAX_REFIT_ROWS = 32_768


def stability(
    model: MultiViewClustering, X: Any, *, n_rounds: int = 10, share: float = 0.8
) -> pd.Series:
    """How well each cluster comes back when the model is refitted on a `share` of the samples.

    Each round matches a cluster to the refitted one with the largest Jaccard overlap.

    Parameters
    ----------
    model : a fitted estimator
    X : Views, or any input of `fit`
        The data that it was fitted on.
    n_rounds : int, default 10
        The number of refits.
    share : float, default 0.8
        The share of the samples in each refit, up to 32,768 of them.

    Returns
    -------
    Series, indexed by cluster
        The mean overlap, from 0 to 1.

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets
    >>> views = datasets.make_views(150, 3)
    >>> stability(ViewFuse(3).fit(views), views, n_rounds=2).round(1).tolist()
    [1.0, 1.0, 1.0]
    """
    whole(1).check("n_rounds", n_rounds)
    number(0, 1, "()").check("share", share)
    views = fitted_views(model, X)
    k = model.n_clusters_
    if get_tags(model).input_tags.pairwise:
        raise InputError("Stability refits on subsets of rows, so it needs features, not kernels.")
    size = min(max(round(share * len(views)), k), MAX_REFIT_ROWS)
    refit = clone(model).set_params(n_clusters=k, random_state=model.seed_)
    overlaps = np.full((n_rounds, k), np.nan)
    for step in steps("Resampling", n_rounds):
        rows = random_rows(views, size, model.seed_ + step)
        labels = refit.fit(views.in_memory(rows)).labels_
        both, drawn, _ = contingency(model.labels_[rows], labels)
        either = both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both
        overlaps[step, drawn] = (both / either).max(axis=1)
    return pd.DataFrame(overlaps).mean().rename("stability").rename_axis("cluster")


def check_has_labels(model: MultiViewClustering) -> None:
    if not hasattr(model, "labels_"):
        raise InputError("The model has no labels, as it is new or was loaded. Fit it first.")


def fitted_views(model: MultiViewClustering, X: Any) -> Views:
    """`X` as views, as the model saw them, after a check that they can be its data."""
    check_has_labels(model)
    views = as_views(X)
    if len(views) != len(model.labels_) or views.names != model.view_names_:
        raise InputError(
            f"The model was fitted on {len(model.labels_)} samples with the views "
            f"{list(model.view_names_)}, but got {views}. Give the data that it was fitted on."
        )
    # Placeholder rows, which the model took as absent, are no evidence for anything else either.
    present = views.present & ~np.isnan(model.disagreement_)
    if (present != views.present).any():
        views = copy(views)
        views.present = present
    return views

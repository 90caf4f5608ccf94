"""How well each view alone recovers the clusters."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.metrics import cohen_kappa_score

from viewfuse._linalg.dense import unit_rows
from viewfuse._runtime.rows import take_rows
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array
from viewfuse.data import as_views
from viewfuse.data.labels import numbered
from viewfuse.data.sampling import random_rows
from viewfuse.errors import InputError
from viewfuse.fitting.parameters import view_settings
from viewfuse.graph.neighbours import neighbours
from viewfuse.preprocess.kinds import spec_of
from viewfuse.preprocess.pca import MIN_NORMALISED_COMPONENTS, pc_scores
from viewfuse.progress import log

SUPPORT_ROWS = 2048
SUPPORT_ROWS_PER_CLUSTER = 40
MAX_NEIGHBOURS = 10
WHITEN = 0.25  # tuned


def view_support(
    X: Any, labels: ArrayLike, *, preparation: Any = "auto", missing_values: Any = "auto"
) -> pd.Series:
    """How well each view alone recovers the clusters: 0 by chance, 1 at most.

    Each sample's nearest neighbours in that view vote on its cluster. Support is Cohen's kappa
    between these votes and the labels, on a sample of the rows that have the view. A view that
    helped to form the clusters scores above 0 even in noise, so compare views with each other.

    Parameters
    ----------
    X : Views, or any input of `fit`
    labels : (n_samples,) array
    preparation : str, or a list or dict with one for each view
        The kind of each view, as for the estimators.
    missing_values : "auto", None, a number or list of them, or a dict by view
        Numbers that stand for a missing value, as for the estimators.

    Returns
    -------
    Series, indexed by view

    Examples
    --------
    >>> from viewfuse import datasets
    >>> views = datasets.make_views(300, 3)
    >>> noise = np.random.default_rng(0).normal(size=(300, 20))
    >>> (view_support({"real": views.tables[0], "noise": noise}, views.truth) > 0.2).to_dict()
    {'real': True, 'noise': False}
    """
    views = as_views(X)
    clusters, numbers = numbered(labels, len(views))
    settings = view_settings(views.names, preparation, missing_values)
    size = max(SUPPORT_ROWS, SUPPORT_ROWS_PER_CLUSTER * len(clusters))

    def support(view: int) -> float:
        log.info("Scoring the clusters in %s alone", views.names[view])
        rows = random_rows(views, size, among=views.present[:, view] & (numbers >= 0))
        drawn, members = np.unique(numbers[rows], return_inverse=True)
        if len(drawn) < 2:
            return 0.0
        table = take_rows(views.tables[view], rows)
        profile = spec_of(table, settings[view].kind, settings[view].missing_values)
        try:
            points = pc_scores(table, views.names[view], profile, whiten=WHITEN)
        except InputError:  # these rows are all alike
            return 0.0
        if points.shape[1] >= MIN_NORMALISED_COMPONENTS:
            points = unit_rows(points)
        return max(float(cohen_kappa_score(members, _knn_votes(points, members, len(drawn)))), 0.0)

    scores = in_parallel(support, range(len(views.names)))
    return pd.Series(scores, pd.Index(views.names, name="view"), name="support")


def _knn_votes(points: Array, labels: Array, k: int) -> Array:
    """The label that each row's neighbours give it, with nearer ranks counting for more."""
    n = len(labels)
    half_a_cluster = n // k // 2
    indices = neighbours(points, int(np.clip(half_a_cluster, 1, MAX_NEIGHBOURS)))[0]
    rank_weights = 1 / (2 + np.arange(indices.shape[1]))
    votes = np.zeros((n, k))
    np.add.at(votes, (np.arange(n)[:, None], labels[indices]), rank_weights)
    return votes.argmax(axis=1)

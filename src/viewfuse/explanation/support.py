"""How well each view alone recovers the clusters."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from viewfuse._linalg.dense import unit_rows
from viewfuse._runtime.rows import take_rows
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array
from viewfuse.data import as_views
from viewfuse.errors import InputError
from viewfuse.explanation.sampling import components, numbered, random_rows
from viewfuse.graph.neighbours import neighbours
from viewfuse.methods.core.parameters import view_kinds
from viewfuse.progress import log

SUPPORT_ROWS, SUPPORT_ROWS_PER_CLUSTER = 2048, 40
MAX_VOTES, WHITEN = 10, 0.25
MIN_DIRECTION_COMPONENTS = 10  # with fewer, a row's length is signal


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

"""Whether the clusters come back in resampled data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from viewfuse._runtime.types import Array
from viewfuse.data.sampling import random_rows
from viewfuse.errors import InputError
from viewfuse.fitting.parameters import number, whole
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.fitted import fitted_views
from viewfuse.metrics import contingency
from viewfuse.progress import steps

MAX_REFIT_ROWS = 32_768
CONSENSUS_ROWS = 1000  # bounds the matrix
AMBIGUOUS = (0.1, 0.9)  # the custom for PAC (Senbabaoglu et al., 2014)


@dataclass(frozen=True)
class Resampling:
    """The outcome of `resample`.

    Attributes
    ----------
    stability : Series, indexed by cluster
        As `viewfuse.stability` gives it.
    rows : (m,) array of int
        Up to 1,000 random samples, in order of cluster.
    consensus : (m, m) array
        For each pair of them, the share of refits with both that put them together; NaN if none.
    pac : float
        The proportion of ambiguous clustering: the share of pairs between 0.1 and 0.9.
    chosen_k : Series, indexed by k, or None
        The share of the subsamples that chose each k, if the model chose its own.
    """

    stability: pd.Series
    rows: Array
    consensus: Array
    pac: float
    chosen_k: pd.Series | None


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
    return _resample(model, X, n_rounds, share, is_choosing=False).stability


def resample(
    model: MultiViewClustering, X: Any, *, n_rounds: int = 10, share: float = 0.8
) -> Resampling:
    """Consensus clustering: refit on subsamples, and see what comes back.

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
    Resampling
        `stability`, `consensus` and its `rows`, `pac` and `chosen_k`.

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets
    >>> views = datasets.make_views(150, 3)
    >>> found = resample(ViewFuse().fit(views), views, n_rounds=2)
    >>> found.pac, found.chosen_k.to_dict()
    (0.0, {3: 1.0})
    """
    return _resample(model, X, n_rounds, share, getattr(model, "k_choice_", None) is not None)


def _resample(
    model: MultiViewClustering, X: Any, n_rounds: int, share: float, is_choosing: bool
) -> Resampling:
    whole(1).check("n_rounds", n_rounds)
    number(0, 1, "()").check("share", share)
    views = fitted_views(model, X)
    k = model.n_clusters_
    if model._takes_pairs(views):
        raise InputError("Stability refits on subsets of rows, so it needs features, not kernels.")
    size = min(max(round(share * len(views)), k), MAX_REFIT_ROWS)
    refit = clone(model).set_params(n_clusters=k, random_state=model.seed_)
    chooser = clone(refit).set_params(n_clusters="auto")
    # Subsamples of large data hardly overlap, so they are drawn from one pool.
    pool = random_rows(views, round(size / share), model.seed_ + n_rounds)
    in_pool = np.bincount(pool, minlength=len(views)) > 0
    tracked = pool[:CONSENSUS_ROWS]
    tracked = tracked[np.argsort(model.labels_[tracked], kind="stable")]

    overlaps = np.full((n_rounds, k), np.nan)
    together, met = np.zeros((2, len(tracked), len(tracked)), np.float32)
    choices = []
    for step in steps("Resampling", n_rounds):
        rows = random_rows(views, size, model.seed_ + step, among=in_pool)
        subsample = views.in_memory(rows)
        labels = np.full(len(views), -1)
        labels[rows] = refit.fit(subsample).labels_
        both, drawn, _ = contingency(model.labels_[rows], labels[rows])
        either = both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both
        overlaps[step, drawn] = (both / either).max(axis=1)
        own = labels[tracked]
        were_drawn = np.outer(own >= 0, own >= 0)
        met += were_drawn
        together += were_drawn & (own[:, None] == own)
        if is_choosing:
            choices.append(chooser._choose_k(subsample))

    consensus = together / np.where(met > 0, met, np.nan)
    pairs = consensus[np.triu(met > 0, 1)]
    n_ambiguous = ((pairs > AMBIGUOUS[0]) & (pairs < AMBIGUOUS[1])).sum()
    chosen_k = pd.Series(choices, name="k").value_counts(normalize=True).sort_index()
    return Resampling(
        stability=pd.DataFrame(overlaps).mean().rename("stability").rename_axis("cluster"),
        rows=tracked,
        consensus=consensus,
        pac=float(n_ambiguous / max(len(pairs), 1)),
        chosen_k=chosen_k if is_choosing else None,
    )

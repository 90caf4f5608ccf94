"""Scores of a partition against known labels."""

import re

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score, rand_score

from viewfuse._runtime.types import Array
from viewfuse.errors import InputError

__all__ = ["contingency", "is_known", "score"]

MEASURES = ("accuracy", "nmi", "ari", "rand", "purity", "f_score")
MAX_TABLE_CELLS = 25_000_000  # bounds the memory of the contingency table
# Words that say that there is no label. "None", "other" and "unclassified" may well be classes.
NO_LABEL = re.compile(
    r"\[?(unknown|unk|unassigned|unlabell?ed|unannotated|missing|n/?a|nan|null|\?|'--|"
    r"|not[ _](available|applicable|assigned|evaluated|known|reported))\]?",
    re.IGNORECASE,
)


def score(truth: ArrayLike, labels: ArrayLike) -> dict[str, float]:
    """The six measures that the multi-view literature reports; 1 is perfect for each.

    Parameters
    ----------
    truth : (n_samples,) array
        Known classes, of any type. Samples marked None, NaN or "unknown" are left out.
    labels : (n_samples,) array
        Each sample's cluster.

    Returns
    -------
    dict
        "accuracy" (under the best one-to-one matching), "nmi" (arithmetic normalisation), "ari",
        "rand", "purity" and "f_score" (over pairs of samples).

    Examples
    --------
    >>> score(["a", "a", "b", "b", None], [1, 1, 0, 1, 0])["accuracy"]
    0.75
    """
    counts, _, _ = contingency(truth, labels)
    n = counts.sum()
    # scikit-learn takes labels, so give it one pair of numbers for each counted sample.
    rows, columns = np.nonzero(counts)
    classes = np.repeat(rows, counts[rows, columns])
    clusters = np.repeat(columns, counts[rows, columns])
    matched = counts[linear_sum_assignment(counts, maximize=True)]
    return {
        "accuracy": float(matched.sum() / n),
        "nmi": float(normalized_mutual_info_score(classes, clusters)),
        "ari": float(adjusted_rand_score(classes, clusters)),
        "rand": float(rand_score(classes, clusters)),
        "purity": float(counts.max(axis=0).sum() / n),
        "f_score": _pairwise_f_score(counts),
    }


def contingency(truth: ArrayLike, labels: ArrayLike) -> tuple[Array, Array, Array]:
    """Sample counts by class (rows) and cluster (columns), with the classes and the clusters.

    Parameters
    ----------
    truth : (n_samples,) array
        Known classes, of any type. Samples marked None, NaN or "unknown" are left out.
    labels : (n_samples,) array
        Each sample's cluster.

    Returns
    -------
    counts : (n_classes, n_clusters) array
        The contingency table.
    classes, clusters : arrays
        The sorted values that its rows and its columns stand for.

    Examples
    --------
    >>> counts, classes, clusters = contingency(["a", "a", "b"], [0, 1, 1])
    >>> counts.tolist(), classes.tolist()
    ([[1, 1], [0, 1]], ['a', 'b'])
    """
    # In a plain list, NumPy would turn a NaN beside text into the class "nan".
    truth = np.asarray(truth, object if isinstance(truth, list) else None)
    labels = np.asarray(labels)
    if truth.ndim != 1 or truth.shape != labels.shape:
        raise InputError(
            f"The truth has shape {truth.shape} and the labels {labels.shape}. "
            "Give one of each for every sample."
        )
    known = is_known(truth)
    if not known.any():
        raise InputError("The truth is unknown for every sample, so there is nothing to score.")
    truth = truth[known].astype(str) if truth.dtype == object else truth[known]
    classes, rows = np.unique(truth, return_inverse=True)
    clusters, columns = np.unique(labels[known], return_inverse=True)
    if len(classes) * len(clusters) > MAX_TABLE_CELLS:
        raise InputError(
            f"{len(classes)} classes by {len(clusters)} clusters is too many to match. "
            "Check that the truth holds classes, not IDs or measurements."
        )
    counts = sparse.coo_array((np.ones_like(rows), (rows, columns))).toarray()
    return counts, classes, clusters


def is_known(truth: Array) -> Array:
    """Mark the entries that are not None, NaN, or a word such as "unknown", "unassigned" or "NA".

    Parameters
    ----------
    truth : (n_samples,) NumPy array
        Classes, of any type.

    Returns
    -------
    (n_samples,) bool array
        True where the class is known.

    Examples
    --------
    >>> is_known(np.array(["a", None, "Unknown"], object)).tolist()
    [True, False, False]
    """
    if truth.dtype.kind not in "OUT":
        return truth == truth  # NaN alone differs from itself
    import pandas as pd

    places, labels = pd.factorize(truth.astype(object))
    is_word_for_none = [isinstance(x, str) and bool(NO_LABEL.fullmatch(x.strip())) for x in labels]
    return np.asarray(~np.array([*is_word_for_none, True])[places])


def _pairwise_f_score(counts: Array) -> float:
    same_class = _pairs(counts.sum(axis=1))
    same_cluster = _pairs(counts.sum(axis=0))
    if same_class + same_cluster == 0:  # both put every sample alone, so they agree
        return 1.0
    return 2 * _pairs(counts) / (same_class + same_cluster)


def _pairs(counts: Array) -> float:
    return float((counts * (counts - 1.0)).sum() / 2)

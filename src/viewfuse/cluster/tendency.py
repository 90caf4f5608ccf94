"""Clustering tendency: how much of a view's leading variance clusters explain, beyond chance."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import entr

from viewfuse._linalg.dense import TINY
from viewfuse._runtime.types import Array
from viewfuse.cluster.kmeans import group_means, kmeans
from viewfuse.preprocess.pca import PCA
from viewfuse.preprocess.weights import Tendency

# These bound the cost.
TRIED_K = (2, 3, 4, 6, 8)
N_ROWS = 1000
RESTARTS = 2
OUTLIER_LIMIT = 3  # in standard deviations


def tendency_of(pcas: Sequence[PCA], k: int | None) -> Tendency:
    """Each view's tendency in bits, like a gap statistic. Rows must come in random order."""
    signals = np.array([pca.signal for pca in pcas])
    if len(pcas) == 1:  # there is nothing to weigh it against
        return Tendency(np.zeros(1), np.zeros(1), signals)
    wanted = None if k is None else int(np.clip(k, TRIED_K[0], TRIED_K[-1]))
    tried = TRIED_K if wanted is None or wanted in TRIED_K else (*TRIED_K, wanted)
    bits = np.array([[_bits(pca.scores[:N_ROWS], count) for count in tried] for pca in pcas])
    best = bits.max(axis=1)
    at_k = best if wanted is None else bits[:, tried.index(wanted)]
    return Tendency(best, at_k, signals)


def _bits(scores: Array, k: int) -> float:
    """k clusters span k - 1 components. The entropy of their sizes discounts a few outliers."""
    if len(scores) < 4 * k:
        return 0.0
    points = _standardised(scores[:, : k - 1]).clip(-OUTLIER_LIMIT, OUTLIER_LIMIT)
    explained, labels = _explained_variance(points, k)
    by_chance = _explained_by_chance(*points.shape, k)
    entropy = entr(np.bincount(labels) / len(labels)).sum() / np.log(2)
    return float(max(explained - by_chance, 0) / (1 - by_chance) * entropy)


def _explained_variance(points: Array, k: int) -> tuple[float, Array]:
    points = _standardised(points)
    labels = kmeans(points, k, np.random.default_rng(0), RESTARTS)
    return float(np.square(group_means(points, labels, k)[labels]).mean()), labels


@lru_cache(maxsize=256)
def _explained_by_chance(n: int, width: int, k: int) -> float:
    return _explained_variance(np.random.default_rng(0).standard_normal((n, width)), k)[0]


def _standardised(points: Array) -> Array:
    centred = points - points.mean(axis=0)
    return np.asarray(centred / (centred.std(axis=0) + TINY), np.float32)

"""Whether there are clusters at all: a Monte Carlo test against a unimodal null reference.

The statistic is SigClust's cluster index (Liu et al., 2008), at several k. A Gaussian null would
take skew or a gradient for clusters, so the null keeps all that one group can have: the covariance,
each component's nearest unimodal distribution, and a bend of the others along the first.
"""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
from scipy.optimize import isotonic_regression

from viewfuse._linalg.dense import TINY, descending_eigh, polar, soft_normalise
from viewfuse._linalg.products import project, squared_norms
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array
from viewfuse.cluster.kmeans import group_means, kmeans
from viewfuse.preprocess.joint import FEW_DIMENSIONS

# These bound the cost.
N_ROWS = 1000
TRIED_K = (3, 2, 6, 4, 10, 20)  # the likeliest first, since the first success ends the test
N_REFERENCES = 6
RESTARTS = 2
N_MODES = 7

MIN_MEAN_SIZE = 6  # tuned: samples for each cluster that is tried
BEND_LIMIT = 2.5  # tuned, in standard deviations; past it the null goes straight on
# Calibrated on simulated null sets, for under 5% of false alarms over all k.
MISFIT = 0.05  # real data departs from any null by about this share, however many rows there are
MIN_Z = 3.1


def has_structure(
    points: Array, l2_epsilon: float, depths: Array, unlinked: Sequence[Array], seed: int
) -> bool:
    """Rows come in random order. `depths` has a column for each view of counts.

    `unlinked` has further references to beat: the points with every column shuffled by itself.
    """
    points = _without(depths, points.astype(float))
    if len(points) < 2 * MIN_MEAN_SIZE or not points.any():
        return False
    null = _UnimodalNull(points)
    reference = cache(lambda number: null.draw(np.random.default_rng([seed, number])))

    def z_score(k: int, found: float, references: list[Array]) -> float:
        by_chance = in_parallel(partial(_tightness, k, l2_epsilon), [*references, *unlinked])
        of_unimodal = by_chance[: len(references)]
        to_beat = max([float(np.mean(of_unimodal)), *by_chance[len(references) :]])
        deviation = np.hypot(np.std(of_unimodal, ddof=1), MISFIT * to_beat)
        return float((found - to_beat) / (deviation + TINY))

    def beats_null(k: int) -> bool:
        """Two references settle all but the close cases."""
        found = _tightness(k, l2_epsilon, points)
        first = z_score(k, found, [reference(0), reference(1)])
        if not MIN_Z / 2 < first < 2 * MIN_Z:
            return first > MIN_Z
        return z_score(k, found, list(map(reference, range(N_REFERENCES)))) > MIN_Z

    return any(beats_null(k) for k in TRIED_K if len(points) >= MIN_MEAN_SIZE * k)


def with_even_noise(scores: Array, axes: Array) -> Array:
    """The scores along the axes, each row divided by its size outside the leading ones.

    In a group with heavy tails some rows are larger all over, which the null cannot imitate.
    """
    points = project(scores, axes)
    totals = squared_norms(scores)
    noise = totals - squared_norms(points[:, : min(points.shape[1] // 2, FEW_DIMENSIONS)])
    return np.asarray(points / np.sqrt(noise.clip(0) + np.median(totals) / 4 + 1e-12)[:, None])


def _leading(points: Array, count: int, l2_epsilon: float) -> Array:
    """The first columns, softly normalised, as a fit with half as many clusters would see them."""
    points = points[:, :count].astype(np.float32, copy=False)
    return soft_normalise(points / np.sqrt(squared_norms(points).mean() + TINY), l2_epsilon)


class _UnimodalNull:
    """One group, on the points' principal axes."""

    def __init__(self, points: Array) -> None:
        variances, axes = descending_eigh(points.T @ points / len(points))
        is_used = variances > 1e-9 * variances[0]
        self._colouring = np.sqrt(variances[is_used, None]) * axes.T[is_used]
        scores = points @ axes[:, is_used] / np.sqrt(variances[is_used])
        basis = _bends(scores[:, 0])
        self._coefficients = np.linalg.lstsq(basis, scores[:, 1:])[0]
        scores[:, 1:] -= basis @ self._coefficients
        self._quantiles = np.column_stack([_unimodal(column) for column in scores.T])

    def draw(self, rng: np.random.Generator) -> Array:
        n, width = self._quantiles.shape
        scores = self._quantiles[rng.integers(n, size=(n, width)), np.arange(width)]
        scores[:, 1:] += _bends(scores[:, 0]) @ self._coefficients
        # Exactly the data's covariance, or its sampling error would blur the test.
        white = polar(scores - scores.mean(axis=0)) * np.sqrt(n)
        return np.asarray(white @ self._colouring)


def _tightness(k: int, l2_epsilon: float, points: Array) -> float:
    """Minus the logarithm of the cluster index, the share of variance within k-means clusters."""
    points = _leading(points, 2 * k, l2_epsilon)
    labels = kmeans(points, k, np.random.default_rng(0), RESTARTS)
    within = squared_norms(points - group_means(points, labels, k)[labels]).mean()
    return float(-np.log(within / (points.var(axis=0).sum() + TINY) + 1e-9))


def _unimodal(values: Array) -> Array:
    """Quantiles like these whose spacings first shrink and then grow: Grenander's estimate."""
    quantiles = np.sort(values)
    spacings = np.diff(quantiles)

    def with_mode_at(rank: int) -> Array:
        rising = isotonic_regression(spacings[:rank], increasing=False).x
        falling = isotonic_regression(spacings[rank:]).x
        return np.concatenate([quantiles[:1], rising, falling]).cumsum()

    ranks = np.ceil(np.linspace(0.05, 0.9, N_MODES) * len(spacings)).astype(int)
    best = min(map(with_mode_at, ranks), key=lambda fit: float(np.square(fit - quantiles).sum()))
    return np.asarray((best - best.mean()) * quantiles.std() / (best.std() + TINY))


def _bends(standardised: Array) -> Array:
    return np.vander(standardised.clip(-BEND_LIMIT, BEND_LIMIT), 3)


def _without(depths: Array, points: Array) -> Array:
    """Residuals of even spread. Normalised counts still show depth, also in their noise."""
    standardised = (depths - depths.mean(axis=0)) / (depths.std(axis=0) + TINY)
    basis = np.hstack([np.ones((len(points), 1)), *map(_bends, standardised.T)])
    residuals = points - basis @ np.linalg.lstsq(basis, points)[0]
    log_norms = np.log(squared_norms(residuals) + TINY) / 2
    residuals /= np.exp(basis @ np.linalg.lstsq(basis, log_norms)[0])[:, None]
    return np.asarray(residuals - residuals.mean(axis=0))

"""A Gaussian process that regresses the classes' indicators on the answered samples.

Its kernel is a learned mixture of six. It is exact up to `MAX_BASIS` answers. Beyond that it is the
Nystrom approximation, whose time and memory are linear in the answers.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from viewfuse._linalg.dense import whitening
from viewfuse._linalg.products import gram, project, squared_norms
from viewfuse._runtime.rows import map_rows, sum_rows
from viewfuse._runtime.types import Array
from viewfuse.teaching import evidence
from viewfuse.teaching.space import Space, indicators
from viewfuse.teaching.steps import KernelExpansion, gaussian_kernel, interpolation

MAX_BASIS = 1024  # bounds the cost
MAX_CHECKED = 8192  # the same: the answers that calibration reads
JITTER = 1e-4  # derived: above the rounding error in the eigenvalues of a float32 kernel
# Tuned. The kernels: linear in the scores and in the points, Gaussian, and three from the graph.
PRIOR = np.array([1.0, 2.0, 0.5, 1.0, 1.0, 1.5])
PRIOR_STRENGTH = 3.0
SHARPNESS = 2.0  # tuned: times 1 + log(classes + 1)
SHARPNESS_SPREAD = 0.15  # tuned: the prior's standard deviation, of its logarithm


class Process(NamedTuple):
    expansion: KernelExpansion
    held_out: Array  # each answered sample's values, had it been left out


def fit_process(space: Space, scores: Array, points: Array, labels: Array, k: int) -> Process:
    """The answered rows must come in random order."""
    basis = of_every_class(labels, MAX_BASIS)
    kernel, noise = _kernel(space, scores[basis], points[basis], labels[basis])

    # In these features the kernel is the inner product, and the process is ridge regression.
    among_basis = kernel(scores[basis], points[basis])[0].astype(float)
    to_features = whitening((among_basis + among_basis.T) / 2, JITTER * len(basis) ** 0.5)
    features = kernel.times(to_features)

    def moments(scores: Array, points: Array, labels: Array) -> Array:
        own = features(scores, points)[0]
        return gram(own, np.hstack([own, indicators(labels, k)])).astype(float)

    scatter, sums = np.hsplit(sum_rows(moments, scores, points, labels), [len(basis)])
    whitener = whitening(scatter, noise)
    coefficients = (whitener.T @ sums).astype(np.float32)
    whitened = features.times(whitener)

    def held_out(scores: Array, points: Array, labels: Array) -> Array:
        own = whitened(scores, points)[0]
        leverages = squared_norms(own)[:, None].clip(max=1 - JITTER)
        return (project(own, coefficients) - leverages * indicators(labels, k)) / (1 - leverages)

    return Process(whitened.times(coefficients), map_rows(held_out, scores, points, labels))


def suitability(space: Space, scores: Array, points: Array, labels: Array) -> float:
    """The log marginal likelihood of a few answers in this space."""
    kernels = _kernels(space, scores, points)
    weights = evidence.mixture(kernels, PRIOR, PRIOR_STRENGTH, labels)
    return evidence.log_evidence(kernels, weights, labels)


def calibrated_sharpness(held_out: Array, labels: Array) -> float:
    """Temperature scaling on the held-out values, drawn towards what suits most data."""
    k = held_out.shape[1]
    usual = SHARPNESS * (1 + np.log(k + 1))
    rows = np.flatnonzero(np.bincount(labels)[labels] > 1)[:MAX_CHECKED]
    log_factors = np.linspace(-1.5, 2.5, 41)
    log_posterior = -((log_factors / SHARPNESS_SPREAD) ** 2) / 2
    for place, factor in enumerate(np.exp(log_factors)):
        logs = log_softmax(np.float32(usual * factor) * held_out[rows], axis=1)
        log_posterior[place] += logs[np.arange(len(rows)), labels[rows]].sum()
    return float(usual * np.exp(log_factors[log_posterior.argmax()]))


def _kernel(
    space: Space, scores: Array, points: Array, labels: Array
) -> tuple[KernelExpansion, float]:
    """The step that gives any row's kernel with these rows, and the noise."""
    few = of_every_class(labels, evidence.MAX_ROWS)
    kernels = _kernels(space, scores[few], points[few])
    weights = evidence.mixture(kernels, PRIOR, PRIOR_STRENGTH, labels[few])
    of_scores, of_points, of_gaussian, *of_graph, noise = weights.tolist()

    at_rows = _graph_features(space, points)
    weighted = np.hstack([weight * each for weight, each in zip(of_graph, at_rows, strict=True)])
    expansion = KernelExpansion(
        linear=np.hstack([of_scores * scores, of_points / 2 * points]).T,
        basis=scores,
        gaussian=of_gaussian * np.eye(len(scores), dtype=np.float32),
        anchors=space.points,
        n_neighbours=space.n_neighbours,
        interpolated=project(np.hstack(space.features), weighted.T),
        reach=project(space.diffused, at_rows[1].T).max(axis=1).clip(0, 1),
    )
    return expansion, noise


def _kernels(space: Space, scores: Array, points: Array) -> Array:
    """Each of the six, among these rows."""
    linear = scores @ scores.T, points @ points.T / 2  # a point joins two parts of unit length
    of_graph = (each @ each.T for each in _graph_features(space, points))
    return np.array([*linear, gaussian_kernel(scores, scores), *of_graph], float)


def _graph_features(space: Space, points: Array) -> list[Array]:
    shares = interpolation(points, space.points, space.n_neighbours)
    return [shares @ each for each in space.features]


def of_every_class(labels: Array, count: int) -> Array:
    """So many of the rows: a few of each class, and then the first ones."""
    order = np.argsort(labels, kind="stable")
    ranks = np.empty(len(labels), int)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    quota = max(count // (2 * (labels.max() + 1)), 3)
    # With many classes, whole ones are taken, since a kernel is judged by pairs within a class.
    turns = np.where(ranks < quota, labels if count < MAX_BASIS else ranks, len(labels) + count)
    return np.sort(np.argsort(turns, kind="stable")[:count])

"""What the answers say of kernels and views, by a Gaussian process's marginal likelihood."""

import numpy as np

from viewfuse._runtime.types import Array
from viewfuse.pipeline import apply
from viewfuse.teaching.space import indicators, normalising

MAX_ROWS = 256  # bounds the cubic cost
N_ROUNDS = 8  # the same
# Tuned. A prior's strength counts in answers.
NOISE = 0.1
NOISE_STRENGTH = 2.0
VIEW_STRENGTH = 0.01


def mixture(kernels: Array, prior: Array, strength: float, labels: Array) -> Array:
    """The kernels' weights and, last, the noise, by MacKay's updates drawn towards a prior."""
    start = weights = np.append(prior / prior.sum(), NOISE)
    targets = _targets(labels)
    if not targets.any():
        return start
    kernels = _with_noise(kernels)
    strengths = np.append(np.full(len(prior), strength), NOISE_STRENGTH)
    for _ in range(N_ROUNDS):
        precision = np.linalg.inv(np.tensordot(weights, kernels, 1))
        duals = precision @ targets
        explained = weights**2 * np.tensordot(kernels, duals @ duals.T)
        freedom = weights * np.tensordot(kernels, precision)
        explained *= freedom.sum() / explained.sum()  # the targets' scale is free
        weights = (explained + strengths * start) / (freedom + strengths)
        weights *= start.sum() / weights.sum()
    return weights


def view_shares(scores: Array, column_views: Array, rows: Array, labels: Array) -> Array:
    """The share of the variance that the answers would give to each view.

    `rows` are the joint scores of the answered samples, and `scores` those of a random sample.
    """
    views = [column_views == view for view in range(column_views.max() + 1)]
    parts = (apply(normalising(scores[:, own]), rows[:, own]) for own in views)
    kernels = np.array([part @ part.T for part in parts], float)
    weights = mixture(kernels, np.ones(len(views)), VIEW_STRENGTH, labels)[:-1]
    return np.asarray(weights / weights.sum())


def log_evidence(kernels: Array, weights: Array, labels: Array) -> float:
    """Of one class's indicator, on average, and up to a constant."""
    targets = _targets(labels)
    covariance = np.tensordot(weights, _with_noise(kernels), 1)
    misfit = np.sum(targets * np.linalg.solve(covariance, targets))
    return float(-(len(labels) * np.log(misfit) + np.linalg.slogdet(covariance)[1]) / 2)


def _targets(labels: Array) -> Array:
    targets = indicators(labels, labels.max() + 1).astype(float)
    return np.asarray(targets - targets.mean(axis=0))


def _with_noise(kernels: Array) -> Array:
    return np.concatenate([kernels, np.eye(kernels.shape[1])[None]])

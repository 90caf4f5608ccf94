"""View weights from how much each view agrees with the others."""

from collections.abc import Sequence

import numpy as np

from viewfuse._linalg.dense import TINY
from viewfuse._linalg.products import gram
from viewfuse._runtime.types import Array

CHANCE_DEVIATIONS = 3  # a coefficient counts from this many standard deviations above chance


def agreement_weights(views: Sequence[Array]) -> Array:
    """Weights that sum to 1, for narrow and complete views. One or two views weigh the same."""
    joined = np.hstack(views)
    joined -= joined.mean(axis=0)
    blocks = column_blocks([view.shape[1] for view in views], np.arange(len(views)))
    n_shared = np.full((len(views), len(views)), len(joined))
    return weights_from(view_agreement(gram(joined), blocks, n_shared))


def column_blocks(widths: Sequence[int], order: Array) -> list[slice]:
    """Each view's columns, when the views stand side by side in this order."""
    ends = np.cumsum(np.take(widths, order))[np.argsort(order)]
    return [slice(int(end) - width, int(end)) for end, width in zip(ends, widths, strict=True)]


def view_agreement(scatter: Array, blocks: list[slice], n_shared: Array) -> Array:
    """For each view, its mean RV coefficient with the others, less what chance would give.

    `scatter` is the Gram matrix of the centred views side by side, `blocks` their columns, and
    `n_shared[u, v]` the number of samples that have both u and v.
    """
    counts = np.maximum(n_shared, 1)
    squared_covariances = _block_sums(scatter.astype(float) ** 2, blocks) / counts**2
    variances = np.array([np.trace(scatter[block, block]) for block in blocks]) / np.diag(counts)
    by_chance = np.outer(variances, variances) / np.maximum(n_shared - 1, 1)
    norms = np.sqrt(np.diag(squared_covariances)) + TINY
    coefficients = (squared_covariances - by_chance) / np.outer(norms, norms)
    # Between unrelated views, the coefficient has a standard deviation of about sqrt(2) / n.
    coefficients = np.maximum(coefficients - CHANCE_DEVIATIONS * 2**0.5 / counts, 0)
    np.fill_diagonal(coefficients, 0)
    return np.asarray(coefficients.sum(axis=1) / max(len(blocks) - 1, 1))


def weights_from(evidence: Array, floor: float = 1e-6) -> Array:
    """The square root keeps a view with something of its own to say in play."""
    weights = np.sqrt(floor + evidence)
    return np.asarray(weights / weights.sum())


def _block_sums(matrix: Array, blocks: list[slice]) -> Array:
    """Entry (u, v) is the sum of `matrix[blocks[u], blocks[v]]`."""
    starts = sorted(block.start for block in blocks)
    sums = np.add.reduceat(np.add.reduceat(matrix, starts), starts, axis=1)
    positions = [starts.index(block.start) for block in blocks]
    return np.asarray(sums[np.ix_(positions, positions)])

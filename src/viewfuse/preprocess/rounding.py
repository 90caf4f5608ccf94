"""The noise that would hide the steps between the values of discrete columns.

A column of yes and no splits the samples cleanly, and so does every combination of a few such
columns. With half a step of noise, one column shows no gap, but several that agree still do.
"""

import numpy as np

from viewfuse._linalg.dense import descending_eigh
from viewfuse._runtime.types import Array

N_ROWS = 128  # bounds the cost
MIN_DEVIATION = 0.2  # tuned, as a share of the column's own; less noise changes nothing


def rounding_noise(table: Array, axes: Array, rng: np.random.Generator) -> Array | None:
    """Noise for the scores `table @ axes` of a dense table, or None if no column is discrete."""
    head = np.sort(np.ascontiguousarray(table[:N_ROWS].T))
    spreads = head.std(axis=1)
    # The mean step, with each gap counting by the share of the pairs of rows that it parts.
    ranks = np.arange(1, head.shape[1])
    gaps = np.diff(head)
    parted = (gaps > 0) * (ranks * (head.shape[1] - ranks))
    steps = (gaps * parted).sum(axis=1) / parted.sum(axis=1).clip(1)
    deviations = np.minimum(steps / 2, spreads)
    is_discrete = deviations > MIN_DEVIATION * spreads
    if not is_discrete.any():
        return None
    loadings = deviations[is_discrete, None] * axes[is_discrete]
    variances, directions = descending_eigh(loadings.T @ loadings)
    root = (directions * np.sqrt(variances.clip(0))) @ directions.T
    return rng.standard_normal((len(table), len(root)), np.float32) @ root.astype(np.float32)

"""Compiled loops that several modules share, and the one way in which we compile."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from viewfuse.numerics.types import Array

# Sums may be reordered, so that they vectorise; infinity and NaN keep their meaning.
compiled: Callable[..., Any] = njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}
)


@compiled
def sparse_times_dense(
    starts: Array, columns: Array, values: Array, dense: Array, out: Array
) -> None:
    """Add a CSR matrix times `dense` to `out`; SciPy's own loop uses no wide instructions."""
    for row in range(out.shape[0]):
        target = out[row]
        for entry in range(starts[row], starts[row + 1]):
            value, source = values[entry], dense[columns[entry]]
            for j in range(len(target)):
                target[j] += value * source[j]


@compiled
def largest_in_rows(scores: Array, indices: Array, best: Array) -> None:
    """Fill `best` and `indices` with each row's largest scores, descending. Ties keep the first."""
    last = best.shape[1] - 1
    for row in range(scores.shape[0]):
        line, kept, where = scores[row], best[row], indices[row]
        for slot in range(last + 1):
            kept[slot], where[slot] = -np.inf, slot
        bar = kept[last]
        for column in range(len(line)):
            score = line[column]
            if score > bar:
                slot = last
                while slot > 0 and kept[slot - 1] < score:
                    kept[slot], where[slot] = kept[slot - 1], where[slot - 1]
                    slot -= 1
                kept[slot], where[slot] = score, column
                bar = kept[last]

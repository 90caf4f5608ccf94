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
        entry, end = starts[row], starts[row + 1]
        while entry + 4 <= end:  # four at a time, to load and store `out` less often
            a, b, c, d = columns[entry], columns[entry + 1], columns[entry + 2], columns[entry + 3]
            p, q, r, s = values[entry], values[entry + 1], values[entry + 2], values[entry + 3]
            for j in range(out.shape[1]):
                out[row, j] += p * dense[a, j] + q * dense[b, j] + r * dense[c, j] + s * dense[d, j]
            entry += 4
        for last in range(entry, end):
            a, p = columns[last], values[last]
            for j in range(out.shape[1]):
                out[row, j] += p * dense[a, j]


@compiled
def largest_in_rows(scores: Array, indices: Array, best: Array) -> None:
    """Fill `best` and `indices` with each row's largest scores, descending.

    Columns are dealt into lanes, whose maxima wide instructions find without a branch. The m
    largest scores can only be in the m lanes with the largest maxima.
    """
    width, count = scores.shape[1], best.shape[1]
    n_lanes = 32 * min(1 + count // 12 + (width >= 1024) + width // 8192, -(-width // 32))
    peaks, ranked = np.zeros(n_lanes, np.float32), np.zeros(n_lanes, np.int32)
    ranks, ties = np.zeros(n_lanes, np.uint32), np.zeros(n_lanes, np.uint32)
    values, columns = np.zeros(width, np.float32), np.zeros(width, np.int32)
    for row in range(len(scores)):
        for lane in range(n_lanes):
            peaks[lane], ranks[lane], ties[lane] = -np.inf, 0, 0
        for start in range(0, width, n_lanes):
            for lane in range(min(n_lanes, width - start)):
                score = scores[row, np.uint64(start + lane)]
                peaks[lane] = score if score > peaks[lane] else peaks[lane]

        # A lane's rank is the number of higher peaks, counted four at a time.
        for other in range(0, n_lanes, 4):
            a, b, c, d = peaks[other], peaks[other + 1], peaks[other + 2], peaks[other + 3]
            for lane in range(n_lanes):
                peak = peaks[lane]
                ranks[lane] += (a > peak) + (b > peak) + (c > peak) + (d > peak)
        for lane in range(n_lanes):
            ranked[ranks[lane] + ties[ranks[lane]]] = lane
            ties[ranks[lane]] += 1

        # Gather the scores that reach the last of those peaks, again without a branch.
        bar, gathered = peaks[ranked[count - 1]], np.uint64(0)
        for slot in range(count):
            best[row, slot], indices[row, slot] = -np.inf, ranked[slot]
            for column in range(ranked[slot], width, n_lanes):
                score = scores[row, np.uint64(column)]
                values[gathered], columns[gathered] = score, column
                gathered += np.uint64(score >= bar)

        # They are few and nearly in order, which suits sorting by insertion.
        for taken in range(np.int64(gathered)):
            score, slot = values[taken], min(taken, count - 1)
            if taken < count or score > best[row, slot]:
                while slot > 0 and best[row, slot - 1] < score:
                    best[row, slot] = best[row, slot - 1]
                    indices[row, slot] = indices[row, slot - 1]
                    slot -= 1
                best[row, slot], indices[row, slot] = score, columns[taken]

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
    n_lanes = min(width, 32 * (1 + count // 12 + width // 8192))
    peaks, numbers = np.zeros(n_lanes, np.float32), np.zeros(n_lanes, np.int32)
    ranks, ranked = np.zeros(n_lanes, np.int32), np.zeros(n_lanes, np.int32)
    for lane in range(n_lanes):
        numbers[lane] = lane
    for row in range(len(scores)):
        for lane in range(n_lanes):
            peaks[lane] = -np.inf
        for start in range(0, width, n_lanes):
            for lane in range(min(n_lanes, width - start)):
                score = scores[row, np.uint64(start + lane)]
                peaks[lane] = score if score > peaks[lane] else peaks[lane]
        for lane in range(n_lanes):
            ranks[lane] = 0
        for other in range(n_lanes):
            peak, number = peaks[other], numbers[other]
            for lane in range(n_lanes):
                is_tied = (peak == peaks[lane]) & (number < numbers[lane])
                ranks[lane] += (peak > peaks[lane]) | is_tied
        for lane in range(n_lanes):
            ranked[ranks[lane]] = lane
        for slot in range(count):
            best[row, slot], indices[row, slot] = -np.inf, ranked[slot]
        bar = peaks[ranked[count - 1]]
        filled = 0
        for position in range(count):
            for column in range(ranked[position], width, n_lanes):
                score = scores[row, np.uint64(column)]
                if score >= bar and (filled < count or score > best[row, count - 1]):
                    filled = min(filled + 1, count)
                    slot = filled - 1
                    while slot > 0 and best[row, slot - 1] < score:
                        best[row, slot] = best[row, slot - 1]
                        indices[row, slot] = indices[row, slot - 1]
                        slot -= 1
                    best[row, slot], indices[row, slot] = score, column

"""The largest few entries of each row."""

import numpy as np

from viewfuse._runtime.compilation import compiled
from viewfuse._runtime.types import Array


def largest(scores: Array, count: int) -> tuple[Array, Array]:
    """The columns and values of each row's `count` largest scores, descending."""
    if count == 1:
        columns = scores.argmax(axis=1, keepdims=True).astype(np.int32)
        return columns, np.take_along_axis(scores, columns, axis=1).astype(np.float32)
    indices = np.empty((len(scores), count), np.int32)
    best = np.empty((len(scores), count), np.float32)
    _largest_in_rows(np.ascontiguousarray(scores, np.float32), indices, best)
    return indices, best


@compiled
def _largest_in_rows(scores: Array, indices: Array, best: Array) -> None:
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

"""k-means for the many small problems that a fit poses.

scikit-learn seeds in Python, under the interpreter lock; here restarts run side by side.
"""

import numpy as np

from viewfuse.numerics.device import squared_norms
from viewfuse.numerics.kernels import compiled
from viewfuse.numerics.threads import in_parallel
from viewfuse.numerics.types import Array

SETTLED = 1e-4  # the relative fall in cost at which a run stops


def kmeans(
    points: Array, k: int, rng: np.random.Generator, restarts: int = 10, max_iter: int = 100
) -> Array:
    """The labels of the best of several runs from greedy k-means++ seeds.

    Rows must come in random order, since the first ones supply the seeds.
    """
    points = np.ascontiguousarray(points - points.mean(axis=0), np.float32)
    # Seeding costs k times its rows, so few clusters can afford rows enough to see rare groups.
    columns = np.ascontiguousarray(points[: max(20 * k, 2**15 // k)].T)

    def run(draws: Array) -> tuple[Array, float]:
        return lloyd(points, points[_seed_rows(columns, draws)], max_iter)

    runs = in_parallel(run, rng.random((restarts, k, 2 + int(np.log(k)))))
    return min(runs, key=lambda run: run[1])[0]


def lloyd(points: Array, centres: Array, max_iter: int = 100) -> tuple[Array, float]:
    """Refine float32 `centres` in place. Returns the labels and their summed squared distance."""
    norms = squared_norms(points)
    labels, gaps = np.zeros(len(points), np.int32), np.empty(len(points), np.float32)
    cost = np.inf
    for _ in range(max_iter):
        previous = cost
        cost = _lloyd_step(points, norms, centres @ points.T, centres, labels, gaps)
        if previous - cost <= SETTLED * abs(cost):
            break
    return labels, cost


@compiled
def _lloyd_step(
    points: Array, norms: Array, products: Array, centres: Array, labels: Array, gaps: Array
) -> float:
    """Assign each point, then move the centres. An empty cluster takes the worst-served point."""
    (n, width), k = points.shape, len(centres)
    for i in range(n):
        gaps[i] = np.inf
    for c in range(k):
        norm = np.float32(0)
        for j in range(width):
            norm += centres[c, j] * centres[c, j]
            centres[c, j] = 0
        for i in range(n):
            gap = norms[i] + norm - np.float32(2) * products[c, i]
            closer = gap < gaps[i]
            labels[i] = c if closer else labels[i]
            gaps[i] = gap if closer else gaps[i]
    cost, sizes = 0.0, np.zeros(k, np.int64)
    for i in range(n):
        cost += gaps[i]
        sizes[labels[i]] += 1
    for c in range(k):
        if sizes[c] == 0:
            worst = -1
            for i in range(n):
                if sizes[labels[i]] > 1 and (worst < 0 or gaps[i] > gaps[worst]):
                    worst = i
            sizes[labels[worst]] -= 1
            labels[worst], sizes[c] = c, 1
    for i in range(n):
        centre, point, share = centres[labels[i]], points[i], np.float32(1 / sizes[labels[i]])
        for j in range(width):
            centre[j] += share * point[j]
    return cost


@compiled
def _seed_rows(columns: Array, draws: Array) -> Array:
    """Greedy k-means++: of a few rows drawn by squared distance, keep the most useful one."""
    width, n = columns.shape
    seeds = np.zeros(len(draws), np.int64)
    gaps, best, trial = np.zeros(n, np.float32), np.zeros(n, np.float32), np.zeros(n, np.float32)
    total = 0.0
    for c in range(len(draws)):
        lowest = np.inf
        for draw in draws[c, : draws.shape[1] if c else 1]:
            row, left = 0 if total else int(draw * n), draw * total
            while total and row < n - 1 and left >= gaps[row]:
                left -= gaps[row]
                row += 1
            for i in range(n):
                trial[i] = 0
            for j in range(width):
                column, value = columns[j], columns[j, row]
                for i in range(n):
                    trial[i] += (column[i] - value) * (column[i] - value)
            cost = 0.0
            for i in range(n):
                trial[i] = min(trial[i], gaps[i]) if c else trial[i]
                cost += trial[i]
            if cost < lowest:
                lowest, seeds[c], best, trial = cost, row, trial, best
        gaps, best, total = best, gaps, lowest
    return seeds

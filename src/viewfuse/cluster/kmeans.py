"""k-means for the many small problems that a fit poses.

scikit-learn seeds and loops in Python, under the interpreter lock. Here whole runs are compiled,
so that they go side by side.
"""

import numpy as np

from viewfuse._runtime.compilation import compiled
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array

SETTLED = 1e-4  # the relative fall in cost at which a run stops
TILE_ROWS = 512  # their products with the centres stay in the cache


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


def group_means(points: Array, labels: Array, k: int) -> Array:
    """The mean row of each group, in float32; zero for an empty group."""
    means = np.empty((k, points.shape[1]), np.float32)
    _average(np.ascontiguousarray(points, np.float32), labels.astype(np.int32, copy=False), means)
    return means


@compiled
def lloyd(points: Array, centres: Array, max_iter: int) -> tuple[Array, float]:
    """Refine float32 `centres` in place. Returns the labels and their summed squared distance."""
    labels, gaps = np.zeros(len(points), np.int32), np.zeros(len(points), np.float32)
    norms, cost = _squared_norms(points), np.inf
    for _ in range(max_iter):
        previous, cost = cost, _assign(points, norms, centres, labels, gaps)
        _fill_empty_clusters(labels, gaps, len(centres))
        _average(points, labels, centres)
        if previous - cost <= SETTLED * abs(cost):
            break
    return labels, cost


@compiled
def _sizes(labels: Array, k: int) -> Array:
    sizes = np.zeros(k, np.int64)
    for label in labels:
        sizes[label] += 1
    return sizes


@compiled
def _average(points: Array, labels: Array, means: Array) -> None:
    sizes = _sizes(labels, len(means))
    means.fill(0)
    for i in range(len(points)):
        mean, point, share = means[labels[i]], points[i], np.float32(1 / sizes[labels[i]])
        for j in range(len(point)):
            mean[j] += share * point[j]


@compiled
def _squared_norms(points: Array) -> Array:
    norms = np.zeros(len(points), np.float32)
    for i in range(len(points)):
        for j in range(points.shape[1]):
            norms[i] += points[i, j] * points[i, j]
    return norms


@compiled
def _assign(points: Array, norms: Array, centres: Array, labels: Array, gaps: Array) -> float:
    """Write each point's nearest centre and its squared distance. Returns the sum of those."""
    centre_norms, cost = _squared_norms(centres), 0.0
    for start in range(0, len(points), TILE_ROWS):
        tile = slice(start, start + TILE_ROWS)
        products, nearest, lowest = centres @ points[tile].T, labels[tile], gaps[tile]
        for i in range(len(lowest)):
            lowest[i] = np.inf
        for c in range(len(centres)):
            for i in range(len(lowest)):
                gap = centre_norms[c] - np.float32(2) * products[c, i]
                closer = gap < lowest[i]
                nearest[i] = c if closer else nearest[i]
                lowest[i] = gap if closer else lowest[i]
    for i in range(len(points)):
        gaps[i] += norms[i]
        cost += gaps[i]
    return cost


@compiled
def _fill_empty_clusters(labels: Array, gaps: Array, k: int) -> None:
    """Each takes the worst-served point of a cluster that can spare one."""
    sizes = _sizes(labels, k)
    for c in range(k):
        if sizes[c] == 0:
            worst = -1
            for i in range(len(labels)):
                if sizes[labels[i]] > 1 and (worst < 0 or gaps[i] > gaps[worst]):
                    worst = i
            sizes[labels[worst]] -= 1
            labels[worst], sizes[c] = c, 1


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

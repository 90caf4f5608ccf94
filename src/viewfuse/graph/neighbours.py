"""k nearest neighbours: exact for small tables, by an inverted-file index for large ones."""

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import unit_rows
from viewfuse._linalg.distances import CPU_TILE_SCORES, nearest
from viewfuse._linalg.eigen import principal_axes
from viewfuse._linalg.products import project, squared_norms
from viewfuse._linalg.top_k import largest, largest_above
from viewfuse._runtime.rows import sample_rows
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Table
from viewfuse.graph.affinity import from_lists

EXACT_ROWS = 8192  # bounds the quadratic cost of exact search
SPARSE_AXES = 96  # tuned: a large sparse table is searched by the direction of so many PC scores
CELL_ROWS = 256  # tuned: the mean size of a cell of the index
CELLS_SEARCHED = 8  # tuned: more give a better recall, at a proportional cost
MAX_CELL_ROWS = 16 * CELL_ROWS  # bounds the cost where identical rows crowd into one cell
TRAINING_ROWS_PER_CELL = 32  # tuned: the centroids need only be rough
TRAINING_ITERATIONS = 3  # tuned, likewise


def neighbours(points: Table, count: int) -> tuple[Array, Array]:
    """Indices and squared distances of each row's nearest other rows, nearest first.

    A small table may have fewer than `count` to give.
    """
    n = points.shape[0]
    count = min(count, n - 1)
    if sparse.issparse(points) and n > EXACT_ROWS:
        points = _reduced(points)
    if not sparse.issparse(points):  # float32 distances lose their digits far from the origin
        points = (points - points.mean(axis=0)).astype(np.float32, copy=False)
    if n <= EXACT_ROWS or count >= CELL_ROWS:
        indices, squared_distances = nearest(points, points, count + 1)
    else:
        indices, squared_distances = _search_cells(points, count + 1)
    is_self = indices == np.arange(n)[:, None]
    is_crowded_out = ~is_self.any(axis=1)  # by its duplicates; the farthest is dropped instead
    is_self[is_crowded_out, -1] = True
    return indices[~is_self].reshape(n, count), squared_distances[~is_self].reshape(n, count)


def distinct_neighbours(points: Array, count: int, identities: Array) -> tuple[Array, Array]:
    """As `neighbours`, but equal rows count as one, or each set of them would be an island.

    Equal rows share a number in `identities`. A link to such a set goes to one of its rows.
    """
    _, first, sets, sizes = np.unique(identities, True, True, True)
    if len(first) == len(points) or len(first) <= count:
        return neighbours(points, count)
    nearest_sets, squared_distances = (found[sets] for found in neighbours(points[first], count))
    has_twin = sizes[sets] > 1
    nearest_sets[has_twin] = np.column_stack([sets, nearest_sets[:, :-1]])[has_twin]
    squared_distances[has_twin] = np.pad(squared_distances[has_twin, :-1], [(0, 0), (1, 0)])
    members = np.argsort(sets, kind="stable")
    starts = sizes.cumsum() - sizes
    turns = np.argsort(members)[:, None] - starts[sets, None] + 1
    indices = members[starts[nearest_sets] + turns % sizes[nearest_sets]]
    return indices.astype(np.int32), squared_distances


def _reduced(points: Table) -> Array:
    """The L2-normalised projection of a sparse table on its principal axes."""
    sample = sample_rows(points, EXACT_ROWS)
    _, axes = principal_axes(sample, SPARSE_AXES, np.random.default_rng(0), sample.mean(axis=0))
    return unit_rows(project(points, axes))


def _search_cells(points: Array, count: int) -> tuple[Array, Array]:
    """Put each row in the cell of its nearest centroid, and search the few cells around it."""
    n = len(points)
    n_cells = n // CELL_ROWS
    nearest_cells, _ = nearest(points, _centroids(points, n_cells), CELLS_SEARCHED)
    members = _positions(nearest_cells[:, 0], n_cells)
    # A probe is one row's search of one cell. Row i has the probes from i * CELLS_SEARCHED on.
    probes_by_cell = _positions(nearest_cells.ravel(), n_cells)
    candidates = np.zeros((nearest_cells.size, count), np.int32)
    scores = np.full((nearest_cells.size, count), -np.inf, np.float32)

    def search(probes: Array, rows: Array, floors: Array | None) -> None:
        if len(rows) == 0 or len(probes) == 0:
            return
        queries = points[probes // CELLS_SEARCHED]
        found = 2 * queries @ points[rows].T
        found -= norms[rows]
        if floors is None:
            indices, best = largest(found, min(count, len(rows)))
        else:
            indices, best = largest_above(found, count, floors[probes // CELLS_SEARCHED])
        candidates[probes, : best.shape[1]] = rows[indices]
        scores[probes, : best.shape[1]] = best

    # What a row finds in its own cell is the mark to beat in the others.
    norms = squared_norms(points)
    searched = [sample_rows(rows, MAX_CELL_ROWS) for rows in members]
    own = [rows * CELLS_SEARCHED for rows in members]
    others = [probes[probes % CELLS_SEARCHED > 0] for probes in probes_by_cell]
    for probes_of, floors in ((own, None), (others, scores[::CELLS_SEARCHED, -1])):
        tasks = [
            (tile, rows, floors)
            for probes, rows in zip(probes_of, searched, strict=True)
            for tile in np.array_split(probes, len(probes) * len(rows) // CPU_TILE_SCORES + 1)
        ]
        in_parallel(lambda task: search(*task), tasks)
    best, best_scores = largest(scores.reshape(n, -1), count)
    indices = np.take_along_axis(candidates.reshape(n, -1), best, axis=1)
    squared_distances = (norms[:, None] - best_scores).clip(0)
    is_short = np.isinf(squared_distances[:, -1])  # every cell around was nearly empty
    if is_short.any():
        indices[is_short], squared_distances[is_short] = nearest(points[is_short], points, count)
    return indices, squared_distances


def _centroids(points: Array, n_cells: int) -> Array:
    """A few steps of Lloyd's algorithm on a sample."""
    sample = sample_rows(points, TRAINING_ROWS_PER_CELL * n_cells)
    centroids = sample_rows(sample, n_cells)
    for _ in range(TRAINING_ITERATIONS):
        cells, _ = nearest(sample, centroids, 1)
        sizes = np.bincount(cells.ravel())
        shares = (1 / sizes[cells]).astype(np.float32)
        centroids = from_lists(cells, shares, n_cells).T @ sample
    return centroids


def _positions(values: Array, count: int) -> list[Array]:
    """Where each of 0 .. count - 1 occurs."""
    ends = np.bincount(values, minlength=count).cumsum()
    return np.split(np.argsort(values, kind="stable"), ends[:-1])

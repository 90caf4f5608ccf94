"""Each row's nearest other rows: exact for small tables, through landmark cells for large ones."""

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import unit_rows
from viewfuse._linalg.distances import nearest
from viewfuse._linalg.eigen import principal_axes
from viewfuse._linalg.products import project
from viewfuse._linalg.top_k import largest
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Table
from viewfuse.graph.affinity import from_lists

EXACT_ROWS = 8192
SPARSE_AXES = 96  # a large sparse table is searched by the direction of this many components
CELL_ROWS = 256
CELLS_SEARCHED = 8
MAX_CELL_ROWS = 16 * CELL_ROWS  # only heaps of identical rows fill a cell this far


def neighbours(points: Table, count: int) -> tuple[Array, Array]:
    """Indices and squared distances of each row's nearest other rows, nearest first.

    Rows must come in random order. A small table may have fewer than `count` to give.
    """
    n = points.shape[0]
    count = min(count, n - 1)
    if sparse.issparse(points) and n > EXACT_ROWS:
        sample = points[:EXACT_ROWS]
        axes = principal_axes(sample, SPARSE_AXES, np.random.default_rng(0), sample.mean(axis=0))[1]
        points = unit_rows(project(points, axes))
    if not sparse.issparse(points):  # float32 distances lose their digits far from the origin
        points = (points - points.mean(axis=0)).astype(np.float32, copy=False)
    if n <= EXACT_ROWS or count >= CELL_ROWS:
        indices, squares = nearest(points, points, count + 1)
    else:
        indices, squares = _search_cells(points, count + 1)
    is_self = indices == np.arange(n)[:, None]
    is_self[~is_self.any(axis=1), -1] = True  # crowded out by its duplicates
    return indices[~is_self].reshape(n, count), squares[~is_self].reshape(n, count)


def _search_cells(points: Array, count: int) -> tuple[Array, Array]:
    """Put each row in the cell of its nearest landmark, and search the few cells around it."""
    n, n_cells = len(points), len(points) // CELL_ROWS
    landmarks, sample = points[:n_cells], points[: 32 * n_cells]
    for _ in range(3):
        landmarks = _cell_means(sample, landmarks)
    cells = nearest(points, landmarks, CELLS_SEARCHED)[0]
    members, visits = _positions(cells[:, 0], n_cells), _positions(cells.ravel(), n_cells)
    found = np.zeros((cells.size, count), np.int32)
    closeness = np.full((cells.size, count), -np.inf, np.float32)

    def search(cell: int) -> None:
        rows, slots = members[cell][:MAX_CELL_ROWS], visits[cell]
        if kept := min(count, len(rows)):
            indices, squares = nearest(points[slots // CELLS_SEARCHED], points[rows], kept)
            found[slots, :kept], closeness[slots, :kept] = rows[indices], -squares

    in_parallel(search, range(n_cells))
    best, scores = largest(closeness.reshape(n, -1), count)
    indices, squares = np.take_along_axis(found.reshape(n, -1), best, axis=1), -scores
    if (short := np.isinf(squares[:, -1])).any():  # every cell around was nearly empty
        indices[short], squares[short] = nearest(points[short], points, count)
    return indices, squares


def _cell_means(points: Array, landmarks: Array) -> Array:
    """One step of Lloyd's algorithm."""
    cells = nearest(points, landmarks, 1)[0]
    shares = 1 / np.bincount(cells.ravel())[cells]
    return np.asarray(from_lists(cells, shares.astype(np.float32), len(landmarks)).T @ points)


def _positions(values: Array, count: int) -> list[Array]:
    """Where each of 0 .. count - 1 occurs."""
    ends = np.bincount(values, minlength=count).cumsum()
    return np.split(np.argsort(values, kind="stable"), ends[:-1])

"""Exact nearest points by squared Euclidean distance, on NumPy or through PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from viewfuse._linalg.products import project, squared_norms
from viewfuse._linalg.top_k import largest
from viewfuse._runtime.device import from_tensor, is_tensor, is_worth_torch, namespace, to_tensor
from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.types import Array, Table

MAX_SPARSE_OVERLAP = 0.02  # tuned: above it, sparse times dense beats sparse times sparse
CPU_TILE_SCORES = 2**18  # tuned: the scores of a tile of queries stay in the cache
GPU_TILE_SCORES = 2**25  # bounds the GPU memory that they take
MIN_TILE_ROWS = 128  # tuned: thinner matrix products are inefficient

Search = Callable[[Table], tuple[Array, Array]]  # from queries to their best points and scores


def nearest(queries: Table, points: Table, count: int) -> tuple[Array, Array]:
    """For each query its `count` nearest points, exactly: indices, and squared distances."""
    # The nearest point is the one with the largest score, q.p - |p|^2 / 2.
    half_norms = squared_norms(points) / 2
    if is_tensor(queries):
        indices, scores = _torch_search(queries, points, half_norms, count)
    elif not sparse.issparse(points) and is_worth_torch(len(queries) * points.size):
        on_device = to_tensor(points)
        tensors = on_device if queries is points else to_tensor(queries), on_device
        indices, scores = map(from_tensor, _torch_search(*tensors, to_tensor(half_norms), count))
    else:
        search = (_sparse_search if sparse.issparse(points) else _dense_search)(
            points, half_norms, count
        )
        tile_rows = max(CPU_TILE_SCORES // points.shape[0], MIN_TILE_ROWS)
        indices, scores = map_rows(search, queries, block_rows=tile_rows)
    return indices, (squared_norms(queries)[:, None] - 2 * scores).clip(0)


def _dense_search(points: Table, half_norms: Array, count: int) -> Search:
    columns = np.vstack([points.T, -half_norms])  # one more term of the product saves a pass

    def search(tile: Array) -> tuple[Array, Array]:
        with_ones = np.hstack([tile, np.ones_like(tile[:, :1])])
        return largest(with_ones @ columns, count)

    return search


def _is_crowded(points: Table) -> bool:
    """A few common words can link nearly all pairs of rows, however empty the other columns are."""
    densities = np.bincount(points.indices, minlength=1) / max(points.shape[0], 1)
    shared_per_pair = densities @ densities
    nonzeros_per_row = densities.sum()
    return bool(shared_per_pair > MAX_SPARSE_OVERLAP * nonzeros_per_row)


def _sparse_search(points: Table, half_norms: Array, count: int) -> Search:
    if _is_crowded(points):
        return lambda tile: largest(project(points, tile.T.toarray("C")).T - half_norms, count)
    columns = points.T.tocsr()
    return lambda tile: largest((tile @ columns).toarray() - half_norms, count)


def _torch_search(queries: Any, points: Any, half_norms: Any, count: int) -> tuple[Any, Any]:
    tiles = queries.to(points.dtype).split(max(GPU_TILE_SCORES // len(points), MIN_TILE_ROWS))
    found = (half_norms.addmm(tile, points.T, beta=-1).topk(count) for tile in tiles)
    scores, indices = map(namespace(queries).cat, zip(*found, strict=True))
    return indices.int(), scores.float()


def all_products(points: Table) -> Array:
    """The dot product of every two rows, as a dense matrix."""
    if not sparse.issparse(points):
        return project(points, points.T)
    if _is_crowded(points):
        return map_rows(
            lambda rows: project(points, rows.T.toarray("C")).T, points, block_rows=MIN_TILE_ROWS
        )
    return np.asarray((points @ points.T).toarray())


def all_squared_distances(points: Table) -> Array:
    """Between every two rows, as a dense matrix."""
    products = all_products(points)
    norms = np.diagonal(products).copy()
    products *= -2
    products += norms
    products += norms[:, None]
    return np.maximum(products, 0, out=products)

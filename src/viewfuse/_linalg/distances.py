"""Exact nearest points by squared Euclidean distance, on NumPy or through PyTorch."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from viewfuse._linalg.products import project, squared_norms
from viewfuse._linalg.top_k import largest
from viewfuse._runtime.device import from_tensor, is_worth_torch, to_tensor
from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.types import Array, Table

WELL_FILLED = 0.02  # from here, sparse times dense beats sparse times sparse
CACHE_SCORES = 2**18
CARD_SCORES = 2**25
Search = Callable[[Table], tuple[Array, Array]]  # from queries to their best points and scores


def nearest(queries: Table, points: Table, count: int) -> tuple[Array, Array]:
    """For each query its `count` nearest points, exactly: indices, and squared distances."""
    # The nearest point is the one with the largest score, q.p - |p|^2 / 2.
    half_norms, on_torch = squared_norms(points) / 2, False
    if sparse.issparse(points):
        make_search = _sparse_search
    else:
        on_torch = is_worth_torch(len(queries) * points.size)
        make_search = _torch_search if on_torch else _dense_search
    tile_rows = max((CARD_SCORES if on_torch else CACHE_SCORES) // points.shape[0], 128)
    search = make_search(points, half_norms, count)
    indices, scores = map_rows(search, queries, block_rows=tile_rows)
    return indices, np.maximum(squared_norms(queries)[:, None] - 2 * scores, 0)


def _dense_search(points: Table, half_norms: Array, count: int) -> Search:
    columns = np.vstack([points.T, -half_norms])  # one more term of the product saves a pass
    return lambda tile: largest(np.hstack([tile, np.ones_like(tile[:, :1])]) @ columns, count)


def _sparse_search(points: Table, half_norms: Array, count: int) -> Search:
    # A few common words can link nearly all pairs of rows, however empty the other columns are.
    fills = np.bincount(points.indices, minlength=1) / points.shape[0]
    if fills @ fills > WELL_FILLED * fills.sum():
        return lambda tile: largest(project(points, tile.T.toarray("C")).T - half_norms, count)
    columns = points.T.tocsr()
    return lambda tile: largest((tile @ columns).toarray() - half_norms, count)


def _torch_search(points: Table, half_norms: Array, count: int) -> Search:
    columns, offsets = to_tensor(points.T), to_tensor(-half_norms)

    def search(tile: Array) -> tuple[Array, Array]:
        scores, indices = offsets.addmm(to_tensor(tile), columns).topk(count)
        return from_tensor(indices.int()), from_tensor(scores.float())

    return search

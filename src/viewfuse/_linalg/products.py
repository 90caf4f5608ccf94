"""Matrix products on NumPy or through PyTorch.

They take and return NumPy arrays and work through blocks of rows, so data larger than a GPU's
memory streams through it. Sparse input stays on the processor.
"""

from typing import Any

import numpy as np
from scipy import sparse

from viewfuse._runtime.compilation import compiled
from viewfuse._runtime.device import (
    CARD_ROWS,
    TASK_PRODUCTS,
    from_tensor,
    is_worth_torch,
    to_tensor,
)
from viewfuse._runtime.rows import map_rows, sum_rows
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Table, with_values

MAX_SPARSE_FILL = 0.15  # and from here, dense times dense beats both
CACHE_LINE = 64  # bytes


def project(table: Table, matrix: Array) -> Array:
    """table @ matrix."""
    if sparse.issparse(table):
        return _sparse_product(table, np.ascontiguousarray(matrix, table.dtype))
    if is_worth_torch(len(table) * matrix.size):
        right = to_tensor(matrix.astype(table.dtype, copy=False))
        return map_rows(
            lambda rows: from_tensor(to_tensor(rows) @ right), table, block_rows=CARD_ROWS
        )
    block_rows = max(TASK_PRODUCTS // max(matrix.size, 1), 256)
    return map_rows(lambda rows: rows @ matrix, table, block_rows=block_rows)


def gram(left: Table, right: Array | None = None) -> Array:
    """left.T @ right, or left.T @ left."""
    if sparse.issparse(left):
        return np.asarray((left.T @ left).toarray() if right is None else left.T @ right)
    tables = (left,) if right is None else (left, right)
    if is_worth_torch(left.size * tables[-1].shape[1]):
        return sum_rows(_gram_on_torch, *tables, block_rows=CARD_ROWS)
    if right is not None and left.shape[1] > 512:
        return project(left.T, right)
    # Few, long blocks: each one leaves a whole product to be added up.
    width = tables[-1].shape[1]
    products = max(left.shape[1] * width, 1)
    block_rows = max(TASK_PRODUCTS // products, 1024, 2 * width, len(left) // 8)
    return sum_rows(lambda *rows: rows[0].T @ rows[-1], *tables, block_rows=block_rows)


def squared_norms(table: Table) -> Array:
    """The squared length of each row."""
    if sparse.issparse(table):
        return np.asarray(with_values(table, np.square(table.data)).sum(axis=1))
    return np.einsum("ij,ij->i", table, table)


def _sparse_product(table: Table, matrix: Array) -> Array:
    n = table.shape[0]
    out = _aligned_zeros((n, matrix.shape[1]), table.dtype)
    rows = -(-n // min(table.nnz * matrix.shape[1] // (TASK_PRODUCTS // 2) + 1, 16)) or 1

    def multiply(start: int) -> None:
        starts, part = table.indptr[start : start + rows + 1], out[start : start + rows]
        _sparse_times_dense(starts, table.indices, table.data, matrix, part)

    in_parallel(multiply, range(0, n, rows))
    return out


def _aligned_zeros(shape: tuple[int, int], dtype: Any) -> Array:
    """NumPy's own arrays start within a cache line, which splits every wide load in two."""
    size = shape[0] * shape[1]
    buffer = np.zeros(size + CACHE_LINE, dtype)
    start = -buffer.ctypes.data % CACHE_LINE // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


def _gram_on_torch(*rows: Array) -> Array:
    tensors = [to_tensor(block) for block in rows]
    return from_tensor(tensors[0].T @ tensors[-1])


@compiled
def _sparse_times_dense(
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

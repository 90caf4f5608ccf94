"""The three heavy primitives, `project`, `gram` and `nearest`, on NumPy or through PyTorch.

They take and return NumPy arrays and work through blocks of rows, so data larger than a card's
memory streams through it. Sparse input stays on the processor.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from scipy import sparse

from viewfuse.errors import InputError, import_extra
from viewfuse.numerics.kernels import largest_in_rows, sparse_times_dense
from viewfuse.numerics.rows import map_rows, sum_rows
from viewfuse.numerics.threads import in_parallel
from viewfuse.numerics.types import Array, Table, with_values

# "torch-cpu" runs the card's code on the processor, to test it where there is no card.
TORCH_DEVICES = {"cuda": "cuda", "torch-cpu": "cpu"}
TASK_PRODUCTS = 2**24  # enough multiplications to be worth a thread
WELL_FILLED = 0.02  # from here, sparse times dense beats sparse times sparse
MAX_SPARSE_FILL = 0.15  # and from here, dense times dense beats both
CACHE_LINE = 64  # bytes
CACHE_SCORES = 2**18
CARD_SCORES = 2**25
CARD_ROWS = 2**16

Search = Callable[[Table], tuple[Array, Array]]  # from queries to their best points and scores

_torch_device: ContextVar[str | None] = ContextVar("torch_device", default=None)


@contextmanager
def use_device(device: str) -> Iterator[None]:
    """Run the primitives on "cpu" or "cuda" within this block."""
    if device in TORCH_DEVICES:
        torch = import_extra("torch", "gpu")
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError(
                "The device is 'cuda', but PyTorch finds no GPU. Use the device 'cpu', or check "
                "the driver and that PyTorch is a CUDA build."
            )
    token = _torch_device.set(TORCH_DEVICES.get(device))
    try:
        yield
    finally:
        _torch_device.reset(token)


def preferred_block_rows() -> int | None:
    """A card wants far larger blocks than a processor's cache does."""
    return CARD_ROWS if _torch_device.get() == "cuda" else None


def project(table: Table, matrix: Array) -> Array:
    """table @ matrix."""
    if sparse.issparse(table):
        return _sparse_product(table, np.ascontiguousarray(matrix, table.dtype))
    if _use_torch(len(table) * matrix.size):
        right = _tensor(matrix.astype(table.dtype, copy=False))
        return map_rows(lambda rows: _array(_tensor(rows) @ right), table, block_rows=CARD_ROWS)
    block_rows = max(TASK_PRODUCTS // max(matrix.size, 1), 256)
    return map_rows(lambda rows: rows @ matrix, table, block_rows=block_rows)


def gram(left: Table, right: Array | None = None) -> Array:
    """left.T @ right, or left.T @ left."""
    if sparse.issparse(left):
        return np.asarray((left.T @ left).toarray() if right is None else left.T @ right)
    tables = (left,) if right is None else (left, right)
    if _use_torch(left.size * tables[-1].shape[1]):
        return sum_rows(_gram_on_torch, *tables, block_rows=CARD_ROWS)
    if right is not None and left.shape[1] > 512:
        return project(left.T, right)
    # Few, long blocks: each one leaves a whole product to be added up.
    width = tables[-1].shape[1]
    products = max(left.shape[1] * width, 1)
    block_rows = max(TASK_PRODUCTS // products, 1024, 2 * width, len(left) // 8)
    return sum_rows(lambda *rows: rows[0].T @ rows[-1], *tables, block_rows=block_rows)


def nearest(queries: Table, points: Table, count: int) -> tuple[Array, Array]:
    """For each query its `count` nearest points, exactly: indices, and squared distances."""
    # The nearest point is the one with the largest score, q.p - |p|^2 / 2.
    half_norms, on_torch = squared_norms(points) / 2, False
    if sparse.issparse(points):
        make_search = _sparse_search
    else:
        on_torch = _use_torch(len(queries) * points.size)
        make_search = _torch_search if on_torch else _dense_search
    tile_rows = max((CARD_SCORES if on_torch else CACHE_SCORES) // points.shape[0], 128)
    search = make_search(points, half_norms, count)
    indices, scores = map_rows(search, queries, block_rows=tile_rows)
    return indices, np.maximum(squared_norms(queries)[:, None] - 2 * scores, 0)


def squared_norms(table: Table) -> Array:
    """The squared length of each row."""
    if sparse.issparse(table):
        return np.asarray(with_values(table, np.square(table.data)).sum(axis=1))
    return np.einsum("ij,ij->i", table, table)


def largest(scores: Array, count: int) -> tuple[Array, Array]:
    """The columns and values of each row's `count` largest scores, descending."""
    if count == 1:
        columns = scores.argmax(axis=1, keepdims=True).astype(np.int32)
        return columns, np.take_along_axis(scores, columns, axis=1).astype(np.float32)
    indices = np.empty((len(scores), count), np.int32)
    best = np.empty((len(scores), count), np.float32)
    largest_in_rows(np.ascontiguousarray(scores, np.float32), indices, best)
    return indices, best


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
    columns, offsets = _tensor(points.T), _tensor(-half_norms)

    def search(tile: Array) -> tuple[Array, Array]:
        scores, indices = offsets.addmm(_tensor(tile), columns).topk(count)
        return _array(indices.int()), _array(scores.float())

    return search


def _use_torch(products: int) -> bool:
    """A small product is done before it would have reached a card."""
    device = _torch_device.get()
    return device == "cpu" or (device == "cuda" and products >= TASK_PRODUCTS)


def _sparse_product(table: Table, matrix: Array) -> Array:
    n = table.shape[0]
    out = _aligned_zeros((n, matrix.shape[1]), table.dtype)
    rows = -(-n // min(table.nnz * matrix.shape[1] // (TASK_PRODUCTS // 2) + 1, 16)) or 1

    def multiply(start: int) -> None:
        starts, part = table.indptr[start : start + rows + 1], out[start : start + rows]
        sparse_times_dense(starts, table.indices, table.data, matrix, part)

    in_parallel(multiply, range(0, n, rows))
    return out


def _aligned_zeros(shape: tuple[int, int], dtype: Any) -> Array:
    """NumPy's own arrays start within a cache line, which splits every wide load in two."""
    size = shape[0] * shape[1]
    buffer = np.zeros(size + CACHE_LINE, dtype)
    start = -buffer.ctypes.data % CACHE_LINE // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


def _gram_on_torch(*rows: Array) -> Array:
    tensors = [_tensor(block) for block in rows]
    return _array(tensors[0].T @ tensors[-1])


def _tensor(array: Array) -> Any:
    import torch

    return torch.from_numpy(np.require(array, requirements=("C", "W"))).to(_torch_device.get())


def _array(tensor: Any) -> Array:
    return np.asarray(tensor.cpu().numpy())

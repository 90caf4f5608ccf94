"""Layer-by-layer starting values: minimise |Z - H W'|^2 + |H - Z W|^2, then go on with Z = H."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import TINY
from viewfuse._linalg.eigen import principal_axes
from viewfuse._linalg.products import MAX_SPARSE_FILL, gram, project
from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.types import Array, Table, as_dense, as_sparse
from viewfuse.methods.mvdale.updates import Input, multiply
from viewfuse.progress import steps

BASIS_ROWS = 4096  # the bases settle on this many rows; H then follows for the rest

Factors = tuple[list[Array], list[Array]]  # W_i and H_i


def pretrain(
    tables: Sequence[Table], sizes: Sequence[int], n_iter: int, init: str, rng: np.random.Generator
) -> list[Factors]:
    """Factorise the joined views, so that a column of H means the same thing in each of them.

    Rows must come in random order. Each view gets its own copy of the factors.
    """
    bases: list[Array] = []
    layers, inputs = [], tables
    for size in sizes:
        data = Input(joined([table[:BASIS_ROWS] for table in inputs]))
        basis, layer = _start(data.table, size, init, rng)
        encoded, basis_gram = project(data.table, basis), gram(basis)
        for _ in steps(f"Pre-training layer {len(bases) + 1}", n_iter):
            growth = project(basis, gram(layer))
            growth += data.gram_times(basis, encoded)
            multiply(basis, data.transposed_times(2 * layer), growth)
            encoded, basis_gram = project(data.table, basis), gram(basis)
            _update_layer(layer, encoded, basis_gram)
        if inputs[0].shape[0] > BASIS_ROWS:
            layer = map_rows(partial(_encode, basis, basis_gram, n_iter), *inputs)
        bases.append(basis)
        layers.append(layer)
        inputs = [layer]
    ends = np.cumsum([table.shape[1] for table in tables])
    return [
        ([first * len(tables) ** 0.5, *map(np.copy, bases[1:])], list(map(np.copy, layers)))
        for first in np.split(bases[0], ends[:-1])
    ]


def joined(tables: Sequence[Table]) -> Table:
    """The views side by side, with a total variance of 1."""
    stored = sum(table.size for table in tables)  # for a sparse table, its non-zeros
    if stored < MAX_SPARSE_FILL * sum(np.prod(table.shape) for table in tables):
        table = sparse.csr_array(sparse.hstack(list(map(as_sparse, tables)), format="csr"))
    else:
        table = np.hstack(list(map(as_dense, tables)))
    table *= len(tables) ** -0.5
    return table


def _update_layer(layer: Array, encoded: Array, basis_gram: Array) -> None:
    multiply(layer, 2 * encoded, layer @ basis_gram + layer)


def _encode(basis: Array, basis_gram: Array, n_iter: int, *blocks: Table) -> Array:
    """H for fixed bases. X W is a close start, so a tenth of the rounds is enough."""
    encoded = project(joined(blocks), basis)
    layer = encoded + encoded.mean(axis=1, keepdims=True) / 10
    for _ in range(n_iter // 10):
        _update_layer(layer, encoded, basis_gram)
    return layer


def _start(table: Table, size: int, init: str, rng: np.random.Generator) -> tuple[Array, Array]:
    """NNDSVD: each singular pair gives its positive or its negative part, whichever is larger.

    Columns beyond the table's rank, or all of them with init="random", are random.
    """
    basis = rng.random((table.shape[1], size)).astype(table.dtype)
    basis /= np.linalg.norm(basis, axis=0)
    layer = rng.random((table.shape[0], size)).astype(table.dtype) * project(table, basis).mean()
    if init == "nndsvd":
        axes = principal_axes(table, size, rng)[1]
        scores = project(table, axes)
        masses = [
            np.linalg.norm((sign * axes).clip(0), axis=0)
            * np.linalg.norm((sign * scores).clip(0), axis=0)
            for sign in (1, -1)
        ]
        signs = np.where(masses[0] >= masses[1], 1, -1).astype(np.float32)
        axes, scores = (signs * axes).clip(0), (signs * scores).clip(0)
        lengths = np.linalg.norm(axes, axis=0) + TINY
        basis[:, : len(lengths)], layer[:, : len(lengths)] = axes / lengths, scores * lengths
    return basis + basis.mean() / 10, layer + layer.mean() / 10

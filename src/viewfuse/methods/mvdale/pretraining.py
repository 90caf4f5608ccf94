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

BASIS_ROWS = 4096  # bounds the rows that the bases are fitted on; H then follows for the rest
OFFSET_DIVISOR = 10  # tuned: a start gains a tenth of its mean, since zeros never move
ENCODING_DIVISOR = 10  # tuned: with fixed bases, H needs a tenth of the iterations

Factors = tuple[list[Array], list[Array]]  # W_i and H_i


def pretrain(
    tables: Sequence[Table], sizes: Sequence[int], n_iter: int, init: str, rng: np.random.Generator
) -> list[Factors]:
    """Factorise the joined views, so that a column of H means the same thing in each of them.

    Rows must come in random order. Each view gets its own copy of the factors.
    """
    bases: list[Array] = []
    layers: list[Array] = []
    inputs = tables
    for size in sizes:
        data = Input(joined([table[:BASIS_ROWS] for table in inputs]))
        basis, layer = _start(data.table, size, init, rng)
        encoded = project(data.table, basis)
        basis_gram = gram(basis)
        for _ in steps(f"Pre-training layer {len(bases) + 1}", n_iter):
            denominator = project(basis, gram(layer))
            denominator += data.gram_times(basis, encoded)
            multiply(basis, data.transposed_times(2 * layer), denominator)
            encoded = project(data.table, basis)
            basis_gram = gram(basis)
            _update_layer(layer, encoded, basis_gram)
        if inputs[0].shape[0] > BASIS_ROWS:
            layer = map_rows(partial(_encode, basis, basis_gram, n_iter), *inputs)
        bases.append(basis)
        layers.append(layer)
        inputs = [layer]

    ends = np.cumsum([table.shape[1] for table in tables])
    factors = []
    for own_rows in np.split(bases[0], ends[:-1]):
        first_basis = own_rows * len(tables) ** 0.5  # undoes the scaling of `joined`
        deeper_bases = [np.copy(basis) for basis in bases[1:]]
        factors.append(([first_basis, *deeper_bases], [np.copy(layer) for layer in layers]))
    return factors


def joined(tables: Sequence[Table]) -> Table:
    """The views side by side, with a total variance of 1."""
    n_stored = sum(table.size for table in tables)  # for a sparse table, its non-zeros
    n_cells = sum(np.prod(table.shape) for table in tables)
    if n_stored < MAX_SPARSE_FILL * n_cells:
        table = sparse.csr_array(sparse.hstack(list(map(as_sparse, tables)), format="csr"))
    else:
        table = np.hstack(list(map(as_dense, tables)))
    table *= len(tables) ** -0.5
    return table


def _update_layer(layer: Array, encoded: Array, basis_gram: Array) -> None:
    multiply(layer, 2 * encoded, layer @ basis_gram + layer)


def _encode(basis: Array, basis_gram: Array, n_iter: int, *blocks: Table) -> Array:
    """H for fixed bases. X W is a close start, so few iterations are enough."""
    encoded = project(joined(blocks), basis)
    layer = encoded + encoded.mean(axis=1, keepdims=True) / OFFSET_DIVISOR
    for _ in range(n_iter // ENCODING_DIVISOR):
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
        _, axes = principal_axes(table, size, rng)
        scores = project(table, axes)
        positive_mass = _positive_norms(axes) * _positive_norms(scores)
        negative_mass = _positive_norms(-axes) * _positive_norms(-scores)
        signs = np.where(positive_mass >= negative_mass, 1, -1).astype(np.float32)
        axes = (signs * axes).clip(0)
        scores = (signs * scores).clip(0)
        norms = np.linalg.norm(axes, axis=0) + TINY
        rank = len(norms)
        basis[:, :rank] = axes / norms
        layer[:, :rank] = scores * norms
    return basis + basis.mean() / OFFSET_DIVISOR, layer + layer.mean() / OFFSET_DIVISOR


def _positive_norms(matrix: Array) -> Array:
    """The norm of each column's positive part."""
    return np.linalg.norm(matrix.clip(0), axis=0)

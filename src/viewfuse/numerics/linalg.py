"""Row lengths, column moments, the polar factor, shrinkage and leading eigenvectors."""

import numpy as np
from scipy import sparse

from viewfuse.numerics.device import gram, project, squared_norms
from viewfuse.numerics.types import Array, Table

TINY = 1e-30  # keeps 0 / 0 at 0, also in float32


def row_norms(table: Table) -> Array:
    return np.sqrt(squared_norms(table))


def scale_rows(table: Table, factors: Array) -> Table:
    if sparse.issparse(table):
        return with_values(table, table.data * np.repeat(factors, np.diff(table.indptr)))
    return table * factors[:, None]


def unit_rows(table: Table, floor: float = TINY) -> Table:
    """Divide each row by its length, or by `floor` where that is larger."""
    return scale_rows(table, 1 / np.maximum(row_norms(table), floor))


def even_lengths(points: Array, softening: float) -> Array:
    """Pull the lengths of rows towards 1: wholly at softening 0, hardly at large values."""
    factors = (1 + softening) / (squared_norms(points) + (softening + 1e-12))
    return scale_rows(points, np.sqrt(factors))


def with_values(table: Table, values: Array) -> Table:
    """A sparse table with the same pattern and other values."""
    return sparse.csr_array((values, table.indices, table.indptr), shape=table.shape)


def column_moments(table: Table) -> tuple[Array, Array]:
    """The mean and variance of each column, in float64."""
    if sparse.issparse(table):
        n, width = table.shape
        mean = np.bincount(table.indices, table.data, width) / n
        squares = np.bincount(table.indices, np.square(table.data, dtype=float), width) / n
        return mean, np.maximum(squares - mean**2, 0)
    mean = table.mean(axis=0, dtype=float)
    centred = table - mean.astype(table.dtype)
    return mean, np.einsum("ij,ij->j", centred, centred).astype(float) / len(table)


def group_means(table: Table, groups: Array, count: int) -> Table:
    """The mean row of each group; zero for an empty group."""
    shares = 1 / np.bincount(groups, minlength=count)[groups]
    members = sparse.csr_array(
        (shares.astype(np.result_type(table.dtype, np.float32)), (groups, np.arange(len(groups)))),
        shape=(count, len(groups)),
    )
    return members @ table


def polar(matrix: Array) -> Array:
    """The nearest matrix with orthonormal columns: U V' of the thin SVD."""
    if len(matrix) > 4 * matrix.shape[1]:
        precise = matrix.astype(float, copy=False)
        squares, axes = np.linalg.eigh(gram(precise))
        if squares[0] > 1e-8 * squares[-1]:  # the short cut squares the condition number
            return project(matrix, (axes / np.sqrt(squares) @ axes.T).astype(matrix.dtype))
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(left @ right)


def shrink_rows(matrix: Array, threshold: float) -> Array:
    """Shorten each row by `threshold`: the proximal step of the L2,1 norm."""
    norms = np.maximum(row_norms(matrix), TINY)
    return scale_rows(matrix, np.maximum(norms - threshold, 0) / norms)


def shrink_singular_values(matrix: Array, threshold: float) -> tuple[Array, Array, Array]:
    """The proximal step of the nuclear norm, for a tall matrix.

    Returns T such that `matrix @ T` is the result, and the result's singular values (descending)
    and right singular vectors.
    """
    squares, axes = descending_eigh(gram(matrix))
    values = np.sqrt(np.maximum(squares, TINY))
    shrunk = np.maximum(values - threshold, 0)
    return (axes * (shrunk / values) @ axes.T).astype(matrix.dtype), shrunk, axes


def descending_eigh(matrix: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(matrix.astype(float, copy=False))
    return values[::-1], vectors[:, ::-1]


def fix_signs(vectors: Array) -> Array:
    """Make each column's largest entry positive; an eigensolver's signs are arbitrary."""
    peaks = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return np.where(peaks < 0, -vectors, vectors)

"""Small pieces of linear algebra: lengths, whitening, the polar factor, shrinkage."""

import numpy as np
from scipy import sparse
from scipy.linalg import eigh, lapack

from viewfuse._linalg.products import gram, project, squared_norms
from viewfuse._runtime.types import Array, Table, with_values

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


def soft_normalise(points: Array, softening: float) -> Array:
    """Pull the lengths of rows towards 1: wholly at softening 0, hardly at large values."""
    factors = (1 + softening) / (squared_norms(points) + (softening + 1e-12))
    return scale_rows(points, np.sqrt(factors))


def mean_eigenvalue(scatter: Array, max_rank: int) -> float:
    """The mean of the eigenvalues that need not be 0, as a unit for ridges. It is never 0."""
    variances = np.diag(scatter)
    rank = min(np.count_nonzero(variances >= 1e-6 * variances.max()), max_rank)
    return float(variances.sum() / max(rank, 1)) + 1e-12


def whitening(scatter: Array, ridge: float) -> Array:
    """A matrix W for which W' (scatter + ridge I) W is the identity."""
    factor = np.linalg.cholesky(scatter + ridge * np.eye(len(scatter)))
    return np.asarray(lapack.dtrtri(factor.T, overwrite_c=True)[0])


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


def descending_eigh(matrix: Array, count: int | None = None) -> tuple[Array, Array]:
    """The largest eigenvalues of a symmetric matrix, by default all, and their vectors."""
    size = len(matrix)
    if count and 5 * count < size:  # a few are quicker to find alone
        values, vectors = eigh(matrix, subset_by_index=(size - count, size - 1))
        if len(values) == count:  # among tied eigenvalues, LAPACK may return too few
            return values[::-1], vectors[:, ::-1]
    values, vectors = np.linalg.eigh(matrix.astype(float, copy=False))
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def fix_signs(vectors: Array) -> Array:
    """Make each column's largest entry positive; an eigensolver's signs are arbitrary."""
    flips = vectors.max(axis=0) < -vectors.min(axis=0)
    return np.asarray(vectors * np.where(flips, -1, 1).astype(vectors.dtype))

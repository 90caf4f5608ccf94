"""Dense linear algebra: norms, whitening, the polar factor, shrinkage."""

import numpy as np
from scipy import sparse
from scipy.linalg import eigh, lapack

from viewfuse._linalg.products import gram, project, squared_norms
from viewfuse._runtime.device import namespace
from viewfuse._runtime.types import Array, Table, with_values

TINY = 1e-30  # keeps 0 / 0 at 0, also in float32
NEGLIGIBLE_VARIANCE = 1e-6  # derived: against the largest variance, about float32's rounding error
MIN_GRAM_CONDITION = 1e-8  # derived: a Gram matrix this ill-conditioned loses half of its digits
TALL_RATIO = 4  # tuned: from so many rows per column, the Gram matrix is quicker than an SVD
SUBSET_RATIO = 5  # tuned: under a fifth of the eigenpairs are quicker to find alone


def row_norms(table: Table) -> Array:
    return namespace(table).sqrt(squared_norms(table))


def scale_rows(table: Table, factors: Array) -> Table:
    if sparse.issparse(table):
        return with_values(table, table.data * np.repeat(factors, np.diff(table.indptr)))
    return table * factors[:, None]


def unit_rows(table: Table, floor: float = TINY) -> Table:
    """Divide each row by its L2 norm, or by `floor` where that is larger."""
    return scale_rows(table, 1 / row_norms(table).clip(floor))


def soft_normalise(points: Array, softening: float) -> Array:
    """Soft L2 normalisation: rows get unit norm at `softening` 0, and keep theirs as it grows."""
    factors = (1 + softening) / (squared_norms(points) + (softening + 1e-12))
    return scale_rows(points, namespace(factors).sqrt(factors))


def mean_eigenvalue(scatter: Array, max_rank: int) -> float:
    """The mean of the eigenvalues that need not be 0, as a unit for ridges. It is never 0."""
    variances = np.diag(scatter)
    n_varying = np.count_nonzero(variances >= NEGLIGIBLE_VARIANCE * variances.max())
    rank = min(n_varying, max_rank)
    return float(variances.sum() / max(rank, 1)) + 1e-12


def whitening(scatter: Array, ridge: float) -> Array:
    """A matrix W for which W' (scatter + ridge I) W is the identity."""
    factor = np.linalg.cholesky(scatter + ridge * np.eye(len(scatter)))
    inverse, _ = lapack.dtrtri(factor.T, overwrite_c=True)
    return np.asarray(inverse)


def polar(matrix: Array) -> Array:
    """The nearest matrix with orthonormal columns: U V' of the thin SVD."""
    if len(matrix) > TALL_RATIO * matrix.shape[1]:
        eigenvalues, axes = np.linalg.eigh(gram(matrix.astype(float, copy=False)))
        if eigenvalues.min() > MIN_GRAM_CONDITION * eigenvalues.max():
            inverse_root = (axes / np.sqrt(eigenvalues)) @ axes.T
            return project(matrix, inverse_root.astype(matrix.dtype))
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(left @ right)


def shrink_rows(matrix: Array, threshold: float) -> Array:
    """Shorten each row by `threshold`: the proximal step of the L2,1 norm."""
    norms = row_norms(matrix).clip(TINY)
    return scale_rows(matrix, (norms - threshold).clip(0) / norms)


def shrink_singular_values(matrix: Array, threshold: float) -> tuple[Array, Array, Array]:
    """The proximal step of the nuclear norm, for a tall matrix.

    Returns T such that `matrix @ T` is the result, and the result's singular values (descending)
    and right singular vectors.
    """
    eigenvalues, axes = descending_eigh(gram(matrix))
    values = np.sqrt(np.maximum(eigenvalues, TINY))
    shrunk = np.maximum(values - threshold, 0)
    thresholding = (axes * (shrunk / values)) @ axes.T
    return thresholding.astype(matrix.dtype), shrunk, axes


def descending_eigh(matrix: Array, count: int | None = None) -> tuple[Array, Array]:
    """The largest eigenvalues of a symmetric matrix, by default all, and their vectors."""
    size = len(matrix)
    if count and SUBSET_RATIO * count < size:
        values, vectors = eigh(matrix, subset_by_index=(size - count, size - 1))
        if len(values) == count:  # among tied eigenvalues, LAPACK may return too few
            return values[::-1], vectors[:, ::-1]
    values, vectors = np.linalg.eigh(matrix.astype(float, copy=False))
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def fix_signs(vectors: Array) -> Array:
    """Make each column's largest entry positive; an eigensolver's signs are arbitrary."""
    flips = vectors.max(axis=0) < -vectors.min(axis=0)
    signs = np.where(flips, -1, 1).astype(vectors.dtype)
    return np.asarray(vectors * signs)


def standardised(values: Array) -> Array:
    """Columns with mean 0 and variance 1, in float64. NaN becomes 0."""
    values = np.asarray(values, float)
    is_known = ~np.isnan(values)
    peaks = np.maximum(np.fmax.reduce(np.abs(values), initial=0), np.finfo(float).tiny)
    relative = np.where(is_known, values / peaks, 0)  # keeps the squares finite
    centred = (relative - relative.sum(axis=0) / is_known.sum(axis=0).clip(1)) * is_known
    return np.asarray(centred / (np.sqrt(np.square(centred).mean(axis=0)) + TINY))

"""Leading eigenvectors, and principal axes, by one block solver."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import (
    NEGLIGIBLE_VARIANCE,
    TINY,
    descending_eigh,
    fix_signs,
    row_norms,
    whitening,
)
from viewfuse._linalg.products import MAX_SPARSE_FILL, gram, project
from viewfuse._runtime.compilation import compiled
from viewfuse._runtime.types import Array, Table, as_dense

MAX_GROWTH = 1e4  # derived: a filter that favours one direction more loses the others in float32
MAX_DEGREE = 24  # bounds the products between two tests for convergence
MAX_ROUNDS = 25  # bounds the time on a flat spectrum
TOLERANCE = 0.06  # tuned: a residual, against its eigenvalue and the range of those in the block
AXES_TOLERANCE = 0.2  # the same for principal axes, of which the last are mostly noise
ROUNDING = 2e-6  # derived: the residual that float32 leaves, against the largest eigenvalue
VECTOR_WIDTH = 16  # derived: the float32 values in a cache line; blocks are a multiple of it wide
OVERSAMPLING_RATIO = 8  # tuned: one spare column for so many wanted ones speeds up convergence
MIN_OVERSAMPLING = 4  # tuned
MAX_DIRECT_SIZE = 96  # tuned: so small a matrix is quicker to decompose whole
MAX_GRAM_RATIO = 40  # tuned: up to so many columns per component, forming the Gram matrix pays
MAX_DENSIFIED_VALUES = 2**26  # bounds the memory of a sparse table that is made dense for speed

Operator = Callable[[Array], Array]


def leading_eigenpairs(
    times: Operator,
    size: int,
    count: int,
    rng: np.random.Generator,
    *,
    radius: float | None = None,
    known: Array | None = None,
    tolerance: float | None = None,
    order: Array | slice = slice(None),
) -> tuple[Array, Array]:
    """The largest eigenvalues of a symmetric operator, descending, and their float32 vectors.

    This is Chebyshev-filtered subspace iteration. Working on a block, it finds repeated
    eigenvalues, which Lanczos misses. The operator is positive semi-definite, unless `radius`
    bounds its spectrum on both sides. `known` holds orthonormal eigenvectors to leave out.
    The usual `tolerance` is loose: enough to cluster with, but not to reproduce another solver.
    So the start shows in the result, and its random rows are dealt out in this `order`.
    """

    def deflated(block: Array) -> Array:
        return block if known is None else block - project(known, gram(known, block))

    lowest = -radius if radius else 0.0
    oversampling = max(count // OVERSAMPLING_RATIO, MIN_OVERSAMPLING)
    width = VECTOR_WIDTH * ((count + oversampling) // VECTOR_WIDTH + 1)
    n_known = 0 if known is None else known.shape[1]
    if size - n_known <= max(2 * width, MAX_DIRECT_SIZE):
        matrix = deflated(times(np.eye(size, dtype=np.float32)))
        if known is not None:  # their eigenvalues move below all others
            matrix += (lowest - 1) * known @ known.T
        values, vectors = descending_eigh(matrix)
        return values[:count], fix_signs(vectors[:, :count]).astype(np.float32)

    basis = deflated(rng.random((size, width), np.float32)[order] - np.float32(0.5))
    if radius:  # a random block says nothing of the spectrum, so damp its negative half
        basis = _filter(times, basis, times(basis), lowest, cutoff=0, top=radius)
    else:
        basis = times(basis)
    for _ in range(MAX_ROUNDS):
        basis = deflated(basis)
        image = times(basis)
        values, rotation = _ritz_pairs(basis, image)
        basis = project(basis, rotation)
        image = project(image, rotation)

        residuals = image - basis * values.astype(np.float32)
        errors = row_norms(residuals.T[:count])
        rounding = ROUNDING * np.abs(values).max()
        scales = np.minimum(np.abs(values[:count]), np.ptp(values))
        if (errors <= (tolerance or TOLERANCE) * scales + rounding).all():
            break
        cutoff = max(values[-1], lowest + rounding)
        basis = _filter(times, basis, image, lowest, cutoff, top=radius or values[0])
    return values[:count], fix_signs(basis[:, :count])


def leading_axes(matrix: Array, count: int) -> Array:
    """The leading eigenvectors of a small positive semi-definite matrix, without null ones."""
    matrix = (matrix / (np.trace(matrix) + TINY)).astype(np.float32)
    rng = np.random.default_rng(0)
    values, axes = leading_eigenpairs(lambda block: matrix @ block, len(matrix), count, rng)
    rank = np.count_nonzero(values > NEGLIGIBLE_VARIANCE * values[0])
    return axes[:, : max(rank, 1)]


def principal_axes(
    table: Table, count: int, rng: np.random.Generator, mean: Array | None = None
) -> tuple[Array, Array]:
    """The leading singular values and right singular vectors of `table - mean`.

    A large sparse table is never centred in memory. Directions without variance are left out.
    """
    n, width = table.shape
    is_well_filled = table.size > MAX_SPARSE_FILL * n * width
    if is_well_filled and n * width <= MAX_DENSIFIED_VALUES:
        table = as_dense(table)
    is_sparse = sparse.issparse(table)
    shift = None  # the mean, where the products have to subtract it
    if mean is not None and is_sparse:
        shift = mean.astype(np.float32)
    elif mean is not None:
        table = table - mean.astype(table.dtype)
    transposed = table.T.tocsr() if is_sparse else table.T

    def forward(axes: Array) -> Array:
        scores = project(table, axes)
        return scores if shift is None else scores - shift @ axes

    def backward(scores: Array) -> Array:
        if shift is not None:  # centring the scores is the same as centring the table
            scores = scores - scores.mean(axis=0)
        return project(transposed, scores)

    # The eigenproblem is that of the Gram matrix of the shorter side.
    is_wide = width > n
    size = min(n, width)
    gram_matrix = None
    if not is_sparse and size <= MAX_GRAM_RATIO * max(count, VECTOR_WIDTH):
        gram_matrix = gram(transposed if is_wide else table)

    def times(block: Array) -> Array:
        if gram_matrix is not None:
            return project(gram_matrix, block)
        return forward(backward(block)) if is_wide else backward(forward(block))

    order: Array | slice = slice(None)
    if not is_wide:  # a column's values decide its start, so that its place changes nothing
        order = backward(rng.standard_normal((n, 1), np.float32))[:, 0].argsort().argsort()
    eigenvalues, vectors = leading_eigenpairs(
        times, size, min(count, size), rng, tolerance=AXES_TOLERANCE, order=order
    )
    kept = eigenvalues > max(NEGLIGIBLE_VARIANCE * eigenvalues[0], TINY)
    singular_values = np.sqrt(eigenvalues[kept])
    vectors = vectors[:, kept]
    if is_wide:  # these are the left singular vectors
        vectors = backward(vectors / singular_values.astype(np.float32))
    return singular_values, vectors


def _ritz_pairs(basis: Array, image: Array) -> tuple[Array, Array]:
    """Rayleigh-Ritz: eigenvalue estimates in the span of `basis`, and the map to their vectors."""
    basis = basis.astype(float)
    overlaps = gram(basis)
    norms = np.sqrt(np.maximum(np.diag(overlaps), TINY))
    cosines = overlaps / np.outer(norms, norms)
    orthonormalising = whitening(cosines, ridge=1e-10) / norms[:, None]
    reduced = orthonormalising.T @ gram(basis, image.astype(float)) @ orthonormalising
    values, vectors = descending_eigh(reduced)
    return values, (orthonormalising @ vectors).astype(np.float32)


def _filter(
    times: Operator, basis: Array, image: Array, lowest: float, cutoff: float, top: float
) -> Array:
    """Apply a Chebyshev polynomial that stays small on [lowest, cutoff] and grows above it."""
    centre = float(cutoff + lowest) / 2
    radius = max(float(cutoff - lowest) / 2, TINY)
    scaled_top = max((top - centre) / radius, 1 + 1e-9)
    growth_per_degree = np.arccosh(scaled_top)
    degree = int(np.clip(np.log(MAX_GROWTH) / growth_per_degree, 1, MAX_DEGREE))
    previous = basis
    current = (image - centre * basis) / radius
    for _ in range(degree - 1):
        following = times(current)
        _recur(following, current, previous, np.float32(centre), np.float32(2 / radius))
        previous, current = current, following
    return current


@compiled
def _recur(image: Array, current: Array, previous: Array, centre: float, scale: float) -> None:
    """Turn the `image` of one Chebyshev term into the next term, in one pass over memory."""
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            image[i, j] = scale * (image[i, j] - centre * current[i, j]) - previous[i, j]

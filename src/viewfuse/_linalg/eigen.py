"""Leading eigenvectors, and principal axes, by one block solver."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import TINY, descending_eigh, fix_signs, row_norms, whitening
from viewfuse._linalg.products import MAX_SPARSE_FILL, gram, project
from viewfuse._runtime.compilation import compiled
from viewfuse._runtime.types import Array, Table, as_dense

MAX_GROWTH = 1e4  # how far a filter may favour one direction before float32 loses the others
MAX_DEGREE = 24
MAX_ROUNDS = 25
TOLERANCE = 0.06  # a residual, against its eigenvalue and against the spread of those in the block
MAX_FILLED_IN = 2**26  # a larger sparse table stays sparse, since memory then matters more

Operator = Callable[[Array], Array]


def leading_eigenpairs(
    times: Operator,
    size: int,
    count: int,
    rng: np.random.Generator,
    *,
    radius: float | None = None,
    known: Array | None = None,
) -> tuple[Array, Array]:
    """The largest eigenvalues of a symmetric operator, descending, and their float32 vectors.

    This is Chebyshev-filtered subspace iteration. Working on a block, it finds repeated
    eigenvalues, which Lanczos misses. The operator is positive semi-definite, unless `radius`
    bounds its spectrum on both sides. `known` holds orthonormal eigenvectors to leave out.
    """

    def deflated(block: Array) -> Array:
        return block if known is None else block - project(known, gram(known, block))

    lowest = -radius if radius else 0.0
    width = 16 * ((count + max(count // 8, 4)) // 16 + 1)
    if size <= max(2 * width, 96) + (0 if known is None else known.shape[1]):
        matrix = deflated(times(np.eye(size, dtype=np.float32)))
        if known is not None:
            matrix += (lowest - 1) * known @ known.T
        values, vectors = descending_eigh(matrix)
        return values[:count], fix_signs(vectors[:, :count]).astype(np.float32)

    basis = deflated(rng.random((size, width), np.float32) - np.float32(0.5))
    # A random block says nothing of the spectrum, so the first filter takes a guess.
    basis = _filter(times, basis, times(basis), lowest, 0, radius) if radius else times(basis)
    for _ in range(MAX_ROUNDS):
        basis = deflated(basis)
        image = times(basis)
        values, rotation = _ritz_pairs(basis, image)
        basis, image = project(basis, rotation), project(image, rotation)
        errors = row_norms((image - basis * values.astype(np.float32)).T[:count])
        floor = 2e-6 * np.abs(values).max()  # rounding leaves this much
        scales = np.minimum(np.abs(values[:count]), values[0] - values[-1])
        if (errors <= TOLERANCE * scales + floor).all():
            break
        cut = max(values[-1], lowest + floor)
        basis = _filter(times, basis, image, lowest, cut, radius or values[0])
    return values[:count], fix_signs(basis[:, :count])


def leading_axes(matrix: Array, count: int) -> Array:
    """The leading eigenvectors of a small positive semi-definite matrix, without null ones."""
    matrix, rng = (matrix / (np.trace(matrix) + TINY)).astype(np.float32), np.random.default_rng(0)
    values, axes = leading_eigenpairs(lambda block: matrix @ block, len(matrix), count, rng)
    return axes[:, : max((values > 1e-6 * values[0]).sum(), 1)]


def principal_axes(
    table: Table, count: int, rng: np.random.Generator, mean: Array | None = None
) -> tuple[Array, Array]:
    """The leading singular values and right singular vectors of `table - mean`.

    A large sparse table is never centred in memory. Directions without variance are left out.
    """
    n, width = table.shape
    if table.size > MAX_SPARSE_FILL * n * width and n * width <= MAX_FILLED_IN:
        table = as_dense(table)
    if mean is not None and not sparse.issparse(table):
        table, mean = table - mean.astype(table.dtype), None
    shift = None if mean is None else mean.astype(np.float32)
    transposed = table.T.tocsr() if sparse.issparse(table) else table.T

    def forward(axes: Array) -> Array:
        return project(table, axes) if shift is None else project(table, axes) - shift @ axes

    def backward(scores: Array) -> Array:
        if shift is not None:  # centring the scores is the same as centring the table
            scores = scores - scores.mean(axis=0)
        return project(transposed, scores)

    is_wide, side = width > n, min(n, width)
    is_small = not sparse.issparse(table) and side <= 40 * max(count, 16)
    square = gram(transposed if is_wide else table) if is_small else None

    def times(block: Array) -> Array:
        if square is not None:
            return project(square, block)
        return forward(backward(block)) if is_wide else backward(forward(block))

    squares, vectors = leading_eigenpairs(times, side, min(count, side), rng)
    kept = squares > max(1e-6 * squares[0], TINY)
    values, vectors = np.sqrt(squares[kept]), vectors[:, kept]
    return values, backward(vectors / values.astype(np.float32)) if is_wide else vectors


def _ritz_pairs(basis: Array, image: Array) -> tuple[Array, Array]:
    """The best eigenvalue estimates in the span of `basis`, and the map to their vectors."""
    precise = basis.astype(float)
    overlaps = gram(precise)
    lengths = np.sqrt(np.maximum(np.diag(overlaps), TINY))
    straightening = whitening(overlaps / np.outer(lengths, lengths), 1e-10) / lengths[:, None]
    values, vectors = descending_eigh(
        straightening.T @ gram(precise, image.astype(float)) @ straightening
    )
    return values, (straightening @ vectors).astype(np.float32)


def _filter(
    times: Operator, basis: Array, image: Array, lowest: float, cut: float, top: float
) -> Array:
    """Apply a Chebyshev polynomial that stays small on [lowest, cut] and soars above it."""
    centre, radius = float(cut + lowest) / 2, max(float(cut - lowest) / 2, TINY)
    growth_per_degree = np.arccosh(max((top - centre) / radius, 1 + 1e-9))
    degree = int(np.clip(np.log(MAX_GROWTH) / growth_per_degree, 1, MAX_DEGREE))
    previous, current = basis, (image - centre * basis) / radius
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

"""Similarity network fusion: each view's network diffuses through its own strongest links.

    P_v <- S_v (the mean of P_u over u != v) S_v'

P_v holds all affinities of view v, and S_v only each sample's strongest. The details are those of
the authors' R package, SNFtool.
"""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import TINY, polar, unit_rows
from viewfuse._linalg.distances import all_squared_distances
from viewfuse._linalg.eigen import leading_eigenpairs
from viewfuse._linalg.products import project
from viewfuse._linalg.top_k import largest
from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Sparse, Table
from viewfuse.fitting.assembly import Learned
from viewfuse.fitting.parameters import Grid, Rule, number, whole
from viewfuse.fitting.preparation import Prepared, own_components, scale_views
from viewfuse.fitting.reduction import Reduced
from viewfuse.graph.affinity import from_lists, symmetric
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.baselines.baseline import EXACT, SHARED_RULES, Baseline
from viewfuse.methods.docstrings import with_fragments
from viewfuse.preprocess.recipes import STANDARD, Preset, Recipe
from viewfuse.progress import steps

MIN_COMPONENTS = 20  # tuned
COMPONENTS_PER_CLUSTER = 4  # tuned
BLOCK_ROWS = 64  # tuned: so many columns of a network stay in the cache
MIXED_ROWS = 16  # tuned: so many rows of all networks do
MAX_EXPONENT = 30  # smaller affinities would be subnormal after a few products, and slow
MIN_WIDTH = 1e-12  # of the kernel between copies of one row
ROTATIONS = 20  # the authors'


@with_fragments
@dataclass(eq=False, repr=False, kw_only=True)
class SNF(Baseline, MultiViewClustering):
    """Similarity network fusion, followed by spectral clustering.

    Time and memory are quadratic in the samples, so it refuses to learn from more than 10,000.

    Parameters
    ----------
    {n_clusters}
    n_neighbors : int, default 20
        K: the neighbours that set a sample's scale and carry the diffusion.
    scale : float, default 0.5
        mu: the width of the kernel, against the local distances.
    scaling : {"paper", "viewfuse"}, default "paper"
        The authors take z-scores. With "viewfuse", or any `preparation` but "auto",
        each view gets the transform that it needs.
    weighting : {"equal", "agreement"}, default "equal"
        Weigh the views alike, as the authors do, or as `ViewFuse` does.
    max_iter : int, default 20
        Rounds of diffusion. All of them are run.
    {common parameters}

    Attributes
    ----------
    {common attributes}
    graph_ : (n_learned, n_learned) array
        The fused network, with a diagonal of 0.
    n_iter_ : int

    References
    ----------
    - B. Wang and others, "Similarity network fusion for aggregating data types on a genomic
      scale", Nature Methods 11, 333, 2014.

    Examples
    --------
    >>> from viewfuse import datasets
    >>> SNF(4).fit(datasets.make_views(n_samples=300, n_clusters=4)).graph_.shape
    (300, 300)
    """

    n_neighbors: int = 20
    scale: float = 0.5
    scaling: str = "paper"
    weighting: str = "equal"
    max_iter: int = 20

    method_name: ClassVar[str] = "snf"
    algorithm: ClassVar[str] = (
        "similarity network fusion (Wang et al., 2014) with spectral clustering of the fused "
        "network"
    )
    presets: ClassVar[dict[str, Preset]] = {
        # A batch or neighbourhoods leave PC scores, whose z-scores are mostly noise.
        "paper": Preset.always(Recipe(columns="standard"))._replace(reduced=Recipe()),
        "viewfuse": STANDARD,
    }
    _rules: ClassVar[dict[str, Rule]] = SHARED_RULES | {
        "n_neighbors": whole(1, 1000),
        "scale": number(0, ends="()"),
        "max_iter": whole(0),
    }

    @staticmethod
    def default_grid(k: int) -> Grid:
        return {"n_neighbors": (10, 20, 30), "scale": (0.3, 0.5, 0.8)}

    def learn(self, reduced: Reduced, k: int, rng: np.random.Generator) -> Learned:
        self._check_pairs_fit(reduced, "Use another method")
        count = min(self.n_neighbors, len(reduced.present) - 1)
        scaled = scale_views(reduced, self.preset, k)
        tables = self._points(reduced, scaled, k)
        affinities = in_parallel(lambda table: affinity(table, count, self.scale), tables)
        weights = self._view_weights(reduced)
        fused = fuse(affinities, weights, count, self.max_iter)
        embedding = unit_rows(leading_vectors(fused, k, rng))
        np.fill_diagonal(fused, 0)
        self.graph_ = reduced.sample.graph_in_given_order(fused)
        self.n_iter_ = self.max_iter
        return Learned(discretise(embedding), embedding, weights, scaled)

    def _points(self, reduced: Reduced, scaled: Prepared, k: int) -> list[Table]:
        if reduced.unsmoothed is not None:
            # In further components, smoothed noise forms patches that a graph would follow.
            return own_components(reduced, scaled, k, whiten=0).tables
        if self.preset is self.presets["paper"]:
            return scaled.tables
        joint = reduced.joint
        scores = [joint.scores[:, block] for block in joint.blocks]
        # Between sparse counts, distances mostly measure depth until a PCA has removed it.
        count = max(COMPONENTS_PER_CLUSTER * k, MIN_COMPONENTS)
        return [
            unit_rows(reduced[:, :count]) if sparse.issparse(own) else own
            for own, reduced in zip(scaled.tables, scores, strict=True)
        ]


def affinity(points: Table, count: int, scale: float) -> Array:
    """W: the normal density of d, with the deviation mu (m_i + m_j + d) / 3, up to a constant.

    m_i is the mean distance from i to its `count` neighbours.
    """
    distances = np.sqrt(all_squared_distances(points))
    local = -largest(-distances, count + 1)[1][:, 1:].mean(axis=1)

    def densities(rows: Array, own: Array) -> Array:
        widths = (own[:, None] + local + rows) * np.float32(scale / 3) + np.float32(MIN_WIDTH)
        exponents = np.square(rows / widths) / 2
        return np.asarray(np.exp(-exponents.clip(max=MAX_EXPONENT)) / widths)

    return np.asarray(map_rows(densities, distances, local, block_rows=BLOCK_ROWS))


def fuse(networks: list[Array], weights: Array, count: int, n_iter: int) -> Array:
    """This overwrites the symmetric `networks`. A single one has nothing to be fused with."""
    in_parallel(_normalise, networks)
    kernels = in_parallel(lambda network: _local_kernel(network, count), networks)
    # For each view the others' weights. Their sum does not matter, as P is normalised afterwards.
    mixing = np.asarray((1 - np.eye(len(weights))) * weights, np.float32)
    for _ in steps("Diffusion", n_iter if len(networks) > 1 else 0):
        map_rows(partial(_mix, mixing), *networks, block_rows=MIXED_ROWS)
        in_parallel(lambda view: _diffuse(kernels[view], networks[view]), range(len(networks)))
    fused = np.asarray(sum(map(np.multiply, weights.astype(np.float32), networks)))
    _normalise(fused)
    return np.asarray(symmetric(fused))


def leading_vectors(network: Array, k: int, rng: np.random.Generator) -> Array:
    """Those of D^-1/2 W D^-1/2."""
    factors = 1 / np.sqrt(network.sum(axis=1, keepdims=True))

    def times(block: Array) -> Array:
        return np.asarray(factors * project(network, factors * block))

    return leading_eigenpairs(times, len(network), k, rng, radius=1, tolerance=EXACT)[1]


def discretise(directions: Array) -> Array:
    """Rotate unit rows towards the axes, each of which is a cluster (Yu and Shi, 2003)."""
    n, k = directions.shape
    seeds = [(n - 1) // 2]  # any row; each further one is the most orthogonal to those before
    overlaps = np.zeros(n)
    for _ in range(k - 1):
        overlaps += np.abs(directions @ directions[seeds[-1]])
        seeds.append(int(overlaps.argmin()))
    rotation = directions[seeds].T
    for _ in range(ROTATIONS):
        labels = (directions @ rotation).argmax(axis=1)
        rotation = polar(directions.T @ np.eye(k, dtype=np.float32)[labels])
    return np.asarray(labels)


def _mix(mixing: Array, *blocks: Array) -> Array:
    """Replace each block by a mixture of the others. The row driver wants a result: it is empty."""
    for block, mixture in zip(blocks, np.tensordot(mixing, np.stack(blocks), 1), strict=True):
        block[:] = mixture
    return blocks[0][:, :0]


def _local_kernel(network: Array, count: int) -> Sparse:
    """S: each sample's strongest links, its own among them, summing to 1."""
    indices, weights = largest(network, count)
    return from_lists(indices, weights / weights.sum(axis=1, keepdims=True))


def _normalise(network: Array) -> None:
    """P: rows get a half on the diagonal and a half off it; then P is averaged with P'.

    The network is symmetric, so that average takes no transposition.
    """
    np.fill_diagonal(network, 0)
    factors = 1 / (4 * network.sum(axis=1) + np.float32(TINY))
    for start in range(0, len(network), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        network[rows] *= factors[rows, None] + factors
    np.fill_diagonal(network, 0.5)


def _diffuse(kernel: Sparse, network: Array) -> None:
    """S P S', normalised, in place."""

    def block(rows: Sparse) -> Array:
        return project(kernel, project(rows, network).T).T

    network[:] = map_rows(block, kernel, block_rows=BLOCK_ROWS)
    _normalise(network)

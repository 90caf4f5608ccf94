"""Co-regularised spectral clustering: the views' spectral embeddings are drawn to one centroid.

    J = sum_v tr(U_v' A_v U_v) + lambda_v tr(U_v U_v' U* U*'),    U_v' U_v = U*' U* = I

A_v is the normalised kernel of view v. lambda_v is lambda times the view's weight, against an
equal share. J is maximised.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import TINY, descending_eigh, unit_rows
from viewfuse._linalg.distances import all_squared_distances
from viewfuse._linalg.eigen import leading_eigenpairs
from viewfuse._linalg.products import gram, project
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Table
from viewfuse.cluster.kmeans import kmeans
from viewfuse.cluster.spectral import spectral_embedding
from viewfuse.fitting.assembly import Learned
from viewfuse.fitting.demands import MAX_PAIRED_SAMPLES
from viewfuse.fitting.parameters import Grid, Rule, number, one_of, whole
from viewfuse.fitting.preparation import scale_views
from viewfuse.fitting.reduction import Reduced
from viewfuse.graph.affinity import adaptive_graph, normalised
from viewfuse.graph.neighbours import neighbours
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.baselines.baseline import EXACT, SHARED_RULES, Baseline
from viewfuse.methods.docstrings import with_fragments
from viewfuse.preprocess.recipes import STANDARD, Preset, Recipe
from viewfuse.progress import steps

MAX_EXPONENT = 30  # smaller affinities would be subnormal once normalised, and slow


@with_fragments
@dataclass(eq=False, repr=False, kw_only=True)
class CoRegSpectral(Baseline, MultiViewClustering):
    """Co-regularised spectral clustering, in its centroid form.

    Its kernels are quadratic in the samples, so `max_samples` is 10,000 unless it is set.

    Parameters
    ----------
    {n_clusters}
    regularisation : float, default 0.5
        lambda: how strongly each view's embedding is drawn to the centroid.
    n_neighbors : int, optional
        Use kNN graphs with so many neighbours, in place of the authors' full Gaussian kernels.
        Time and memory are then linear in the samples.
    scaling : {"paper", "viewfuse"}, default "paper"
        The authors do not scale. With "viewfuse", or any `preparation` but "auto",
        each view gets the transform that it needs.
    weighting : {"equal", "agreement"}, default "equal"
        Weigh the views alike, as the authors do, or as `ViewFuse` does.
    tol : float, default 0
        Stop when the objective changes by less than this share.
    max_iter : int, default 5
        Stop after this many rounds.
    {common parameters}

    Attributes
    ----------
    {common attributes}
    objective_ : (n_iter,) array
        The objective after each round. It never falls.
    n_iter_ : int

    References
    ----------
    - A. Kumar, P. Rai and H. Daume III, "Co-regularized multi-view spectral clustering",
      NIPS, 2011.

    Examples
    --------
    >>> from viewfuse import datasets
    >>> CoRegSpectral(4).fit(datasets.make_views(n_samples=300, n_clusters=4)).embedding_.shape
    (300, 4)
    """

    regularisation: float = 0.5
    n_neighbors: int | None = None
    scaling: str = "paper"
    weighting: str = "equal"
    tol: float = 0.0
    max_iter: int = 5
    max_samples: int = MAX_PAIRED_SAMPLES

    method_name: ClassVar[str] = "coreg-spectral"
    algorithm: ClassVar[str] = (
        "centroid-based co-regularised spectral clustering (Kumar et al., 2011)"
    )
    presets: ClassVar[dict[str, Preset]] = {"paper": Preset.always(Recipe()), "viewfuse": STANDARD}
    _rules: ClassVar[dict[str, Rule]] = SHARED_RULES | {
        "regularisation": number(0, ends="()"),
        "n_neighbors": whole(1, 200) | one_of(None),
        "tol": number(0),
        "max_iter": whole(1),
    }

    @staticmethod
    def default_grid(k: int) -> Grid:
        return {"regularisation": (0.02, 0.1, 0.5, 2.0), "n_neighbors": (None, 10, 20, 40)}

    def learn(self, reduced: Reduced, k: int, rng: np.random.Generator) -> Learned:
        if (count := self.n_neighbors) is None:
            self._check_pairs_fit(reduced, "Set n_neighbors")
        scaled = scale_views(reduced, self.preset, k)
        tables = scaled.tables
        own_rng = partial(np.random.default_rng, reduced.seed)  # the same for each view
        if count is None:
            spectra = in_parallel(lambda t: kernel_spectrum(t, k, own_rng()), tables)
        else:
            points = reduced.joint.scores
            spectra = in_parallel(lambda t: graph_spectrum(t, k, count, points, own_rng()), tables)
        weights = self._view_weights(reduced)
        lambdas = (self.regularisation * len(tables) * weights).tolist()
        centroid, objective = co_regularise(spectra, lambdas, self.tol, self.max_iter, reduced.seed)
        self.objective_ = np.array(objective)
        self.n_iter_ = len(objective)
        embedding = unit_rows(centroid)
        return Learned(kmeans(embedding, k, rng), embedding, weights, scaled)


class Spectrum(NamedTuple):
    """A_v, and its leading eigenvectors."""

    affinity: Table
    vectors: Array


def kernel_spectrum(table: Table, k: int, rng: np.random.Generator) -> Spectrum:
    """For the kernel exp(-d^2 / 2s^2), where s is the median distance."""
    kernel = all_squared_distances(table)
    variance = np.median(kernel) or kernel.mean()  # in coarse data, most rows may be equal
    kernel *= np.float32(-0.5 / (variance + TINY))
    np.exp(kernel.clip(-MAX_EXPONENT, out=kernel), out=kernel)
    root_degrees = np.sqrt(kernel.sum(axis=1, keepdims=True))
    kernel /= root_degrees
    kernel /= root_degrees.T

    # The first eigenvector is known. It dwarfs the others, which converge once it is gone.
    first = root_degrees / np.linalg.norm(root_degrees)
    if k == 1:
        return Spectrum(kernel, first)

    def times(block: Array) -> Array:
        return np.asarray(project(kernel, block) - first @ gram(first, block))

    _, others = leading_eigenpairs(times, len(kernel), k - 1, rng, known=first, tolerance=EXACT)
    return Spectrum(kernel, np.hstack([first, others]))


def graph_spectrum(
    table: Table, k: int, count: int, points: Array, rng: np.random.Generator
) -> Spectrum:
    """For a kNN graph. If it has more than k components, those nearest in `points` are merged."""
    graph = adaptive_graph(*neighbours(table, count + 1))
    return Spectrum(normalised(graph)[0], spectral_embedding(graph, k, points, rng)[1])


def co_regularise(
    spectra: Sequence[Spectrum], lambdas: list[float], tol: float, max_iter: int, seed: int
) -> tuple[Array, list[float]]:
    """Update U* and then each U_v, in turn. Returns U*, and J after each round."""
    embeddings: Sequence[Array] = [spectrum.vectors for spectrum in spectra]
    objective: list[float] = []

    def update(view: int) -> tuple[Array, Array]:
        """The leading eigenpairs of A_v + lambda_v U* U*'."""
        affinity = spectra[view].affinity

        def times(block: Array) -> Array:
            pull = project(centroid, lambdas[view] * gram(centroid, block))
            return np.asarray(project(affinity, block) + pull)

        radius = 1 + lambdas[view] if sparse.issparse(affinity) else None  # a kernel is definite
        rng = np.random.default_rng(seed)
        n, k = centroid.shape
        return leading_eigenpairs(times, n, k, rng, radius=radius, tolerance=EXACT)

    for _ in steps("Round", max_iter):
        centroid = _centroid(embeddings, lambdas)
        eigenvalues, embeddings = zip(*in_parallel(update, range(len(spectra))), strict=True)
        objective.append(float(np.sum(eigenvalues)))
        if len(objective) > 1 and abs(objective[-1] - objective[-2]) < tol * abs(objective[-1]):
            break
    return centroid, objective


def _centroid(embeddings: Sequence[Array], lambdas: list[float]) -> Array:
    """The leading eigenvectors of the sum of lambda_v U_v U_v'."""
    joined = np.hstack([own * weight**0.5 for own, weight in zip(embeddings, lambdas, strict=True)])
    values, axes = descending_eigh(gram(joined), embeddings[0].shape[1])
    return project(joined, (axes / np.sqrt(values)).astype(joined.dtype))

"""`LRELAMVSC`: its parameters, its matrices, and the steps that embed new samples."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from viewfuse._linalg.dense import TINY, unit_rows
from viewfuse._linalg.products import project
from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.types import Array
from viewfuse.cluster.classifier import fit_classifier
from viewfuse.cluster.kmeans import kmeans
from viewfuse.cluster.spectral import spectral_labels
from viewfuse.data.sampling import Sample
from viewfuse.fitting.assembly import Learned
from viewfuse.fitting.parameters import Grid, Rule, number, one_of, whole
from viewfuse.fitting.preparation import own_components, scale_views
from viewfuse.fitting.reduction import Reduced
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.docstrings import with_fragments
from viewfuse.methods.lre import solver
from viewfuse.methods.lre.encoder import RobustLatent
from viewfuse.methods.lre.solver import State
from viewfuse.pipeline import chain, for_each, stage
from viewfuse.preprocess.recipes import STANDARD
from viewfuse.preprocess.steps import Linear, NormaliseRows

ERROR_ROUNDS = 10  # for new samples
MAX_KMEANS_CLUSTERS = 10  # tuned
# The spectral step is the only one that is worse than linear, so further rows are classified.
SPECTRAL_ROWS = 2**15
SPECTRAL_ROWS_PER_CLUSTER = 200


@with_fragments
@dataclass(eq=False, repr=False, kw_only=True)
class LRELAMVSC(MultiViewClustering):
    """Clustering in a low-rank latent space, after LRE-LAMVSC.

    Each reduced view B_v is projected by an orthonormal W_v onto one latent matrix Z, which pays
    for its nuclear norm; an L2,1 error E_v absorbs outlying samples.

    Parameters
    ----------
    {n_clusters}
    n_components : int, optional
        The width k of Z; by default twice the number of clusters.
    n_reduced : int, optional
        Principal components kept of each view; by default four times the number of clusters.
    whiten : float, default 0.5
        Each component is divided by its singular value to this power.
    energy_weight : float, default 1
        lambda: what a projection pays for the energy that it loses.
    rank_penalty : float, default 0.1
        gamma, as a share of the largest singular value of the starting Z.
    error_threshold : float, default 0.75
        phi: residuals longer than this go to E. Infinity turns E off.
    temperature : float, default 2
        tau: lower values let the weights follow the losses. Infinity keeps the prior weights.
    solver : {"block", "alm"}, default "block"
        Exact block steps, or the paper's ALM-ADM.
    assign_labels : {"auto", "kmeans", "spectral"}, default "auto"
        "auto" takes k-means for up to 10 clusters.
    tol : float, default 1e-4
        Stop when the objective changes by less than this share.
    max_iter : int, default 200
        Stop after this many rounds.
    {common parameters}

    Attributes
    ----------
    {common attributes}
    latent_ : (n_learned, k) array
        Z.
    view_latents_, errors_ : lists of (n_learned, k) arrays
        B_v W_v, each view's own latent matrix, and E_v.
    projections_ : list of (n_reduced, k) arrays
        W_v. A view narrower than k counts as padded with zero columns.
    corruption_ : (n_learned, n_views) array
        1 - the cosine between a sample's rows of B_v W_v and of Z; high for a damaged view.
    objective_ : (n_iter,) array
        The objective after each round.
    n_iter_ : int

    References
    ----------
    - "A Novel Low-Rank Embedded Latent Multi-View Subspace Clustering Approach", Sensors
      25(9), 2778, 2025. doi:10.3390/s25092778

    Examples
    --------
    >>> from viewfuse import datasets
    >>> LRELAMVSC(4).fit(datasets.make_views(n_samples=300, n_clusters=4)).latent_.shape
    (300, 8)
    """

    n_components: int | None = None
    n_reduced: int | None = None
    whiten: float = 0.5
    energy_weight: float = 1.0
    rank_penalty: float = 0.1
    error_threshold: float = 0.75
    temperature: float = 2.0
    solver: str = "block"
    assign_labels: str = "auto"
    tol: float = 1e-4
    max_iter: int = 200

    method_name: ClassVar[str] = "lre-lamvsc"
    algorithm: ClassVar[str] = (
        "orthonormal projection of the views' partly whitened principal components "
        "onto one low-rank latent matrix with an L2,1 error "
        "(after Sensors 25, 2778, 2025, as corrected in the viewfuse manual), whose rows are "
        "clustered"
    )
    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": whole(1) | one_of(None),
        "n_reduced": whole(1) | one_of(None),
        "whiten": number(0, 1, "[]"),
        "energy_weight": number(0),
        "rank_penalty": number(0, 1),
        "error_threshold": number(0, math.inf, "(]"),
        "temperature": number(0, math.inf, "(]"),
        "solver": one_of("block", "alm"),
        "assign_labels": one_of("auto", "kmeans", "spectral"),
        "tol": number(0),
        "max_iter": whole(1),
    }

    @staticmethod
    def default_grid(k: int) -> Grid:
        return {
            "n_reduced": (3 * k, 4 * k),
            "whiten": (0.0, 0.5, 0.75),
            "rank_penalty": (0.02, 0.1),
        }

    def learn(self, reduced: Reduced, k: int, rng: np.random.Generator) -> Learned:
        scaled = scale_views(reduced, STANDARD, k)
        views = own_components(reduced, scaled, self.n_reduced or 4 * k, self.whiten)
        widths = [view.shape[1] for view in views.tables]
        rank = min(self.n_components or 2 * k, sum(widths))
        phi = float(self.error_threshold)
        penalties = self.rank_penalty, phi, self.temperature
        prior = reduced.joint.weights.clip(TINY)
        problem, state = solver.start(
            views.tables, rank, *penalties, prior, float(self.energy_weight)
        )
        state = solver.solve(problem, state, self.solver, self.tol, self.max_iter)
        self._keep_matrices(state, reduced.sample)

        thresholding, to_embedding = solver.embedding_maps(state, problem.gamma)
        labels = self._cluster(unit_rows(project(state.latent, to_embedding)), k, rng)

        unpadded = [w[:width] for w, width in zip(state.projections, widths, strict=True)]
        projected = [f"view{view}/latent" for view in range(len(widths))]
        latent = RobustLatent(state.weights, thresholding, phi, ERROR_ROUNDS)
        stages = [
            *for_each(map(Linear, unpadded), views.names, projected),
            stage(latent, ["present", *projected], "latent"),
            *chain([Linear(to_embedding), NormaliseRows()], "latent", "embedding"),
        ]
        return Learned(labels, stages, state.weights, views)

    def _keep_matrices(self, state: State, sample: Sample) -> None:
        self.latent_ = sample.in_given_order(state.latent)
        self.projections_ = state.projections
        self.view_latents_ = list(map(sample.in_given_order, state.projected))
        self.errors_ = list(map(sample.in_given_order, state.errors))
        direction = unit_rows(self.latent_)
        cosines = [np.vecdot(unit_rows(view), direction) for view in self.view_latents_]
        self.corruption_ = 1 - np.column_stack(cosines)
        self.objective_ = np.array(state.objective)
        self.n_iter_ = len(state.objective)

    def _cluster(self, embedding: Array, k: int, rng: np.random.Generator) -> Array:
        algorithm = self.assign_labels
        if algorithm == "auto":
            algorithm = "kmeans" if k <= MAX_KMEANS_CLUSTERS else "spectral"
        if algorithm == "kmeans":
            # Few rows leave k-means many poor optima, and make more restarts cheap.
            restarts = int(np.clip(2**16 // len(embedding), 30, 300))
            return kmeans(embedding, k, rng, restarts)
        head = embedding[: max(SPECTRAL_ROWS, SPECTRAL_ROWS_PER_CLUSTER * k)]
        labels = spectral_labels(head, k, rng)
        if len(head) == len(embedding):
            return labels
        return map_rows(fit_classifier(head, labels, k, len(embedding)), embedding)[0]

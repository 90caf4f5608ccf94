"""`LRELAMVSC`, and how it embeds new samples."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from viewfuse._linalg.dense import scale_rows, shrink_rows, unit_rows
from viewfuse._linalg.products import project
from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.types import Array
from viewfuse.cluster.kmeans import kmeans
from viewfuse.cluster.spectral import spectral_labels
from viewfuse.methods.core.base import MultiViewClustering
from viewfuse.methods.core.parameters import Grid, Rule, number, one_of, whole
from viewfuse.methods.core.predictor import Rows
from viewfuse.methods.core.training import Learned, Training
from viewfuse.methods.core.voters import Voters
from viewfuse.methods.lre import solver
from viewfuse.preprocess import Preparation, Preset, Recipe, make_preset

ERROR_ROUNDS = 10  # fixed, so that a row's embedding does not depend on its batch
MAX_KMEANS_CLUSTERS = 10
# The spectral step is the only one that is worse than linear, so further rows follow by a vote.
SPECTRAL_ROWS, SPECTRAL_ROWS_PER_CLUSTER = 2**15, 200


@dataclass(frozen=True)
class LatentEncoder:
    """Solves for a sample's row of Z and its errors, with the projections held fixed."""

    preparations: tuple[Preparation, ...]
    projections: tuple[Array, ...]
    weights: Array
    thresholding: Array
    to_embedding: Array
    error_threshold: float

    def __call__(self, rows: Rows) -> Array:
        projected = [
            project(reduce(table), projection)
            for reduce, table, projection in zip(
                self.preparations, rows.tables, self.projections, strict=True
            )
        ]
        return map_rows(self._embed, rows.shares(self.weights), *projected)

    def _embed(self, shares: Array, *projected: Array) -> Array:
        cleaned = projected
        for _ in range(ERROR_ROUNDS):
            latent = sum(map(scale_rows, cleaned, shares.T)) @ self.thresholding
            cleaned = tuple(a - shrink_rows(a - latent, self.error_threshold) for a in projected)
        return unit_rows(latent @ self.to_embedding)


@dataclass(eq=False, repr=False, kw_only=True)
class LRELAMVSC(MultiViewClustering):
    """Clustering in a low-rank latent space, after LRE-LAMVSC.

    Each reduced view B_v is projected by an orthonormal W_v onto one latent matrix Z, which pays
    for its nuclear norm; an L2,1 error E_v absorbs outlying samples. `MultiViewClustering` lists
    the parameters and attributes that all estimators have.

    Parameters
    ----------
    n_components : int, optional
        The width k of Z; by default twice the number of clusters.
    n_reduced : int, optional
        Principal components kept of each view; by default four times the number of clusters.
    whiten : float
        Each component is divided by its singular value to this power.
    rank_penalty : float
        gamma, as a share of the largest singular value of the starting Z.
    error_threshold : float
        phi: residuals longer than this go to E. Infinity turns E off.
    temperature : float
        tau: lower values let the weights follow the losses. Infinity keeps the prior weights.
    solver : "block" or "alm"
        Exact block steps, or the paper's ALM-ADM.
    assign_labels : "auto", "kmeans" or "spectral"
        "auto" takes k-means for up to 10 clusters.
    tol, max_iter
        Stop when the objective changes by less than this share, or after this many rounds.

    Attributes
    ----------
    latent_ : (n_learned, k)
    view_latents_, errors_ : lists of (n_learned, k)
        B_v W_v, each view's own latent matrix, and E_v.
    projections_ : list of (n_reduced, k)
        W_v. A view narrower than k counts as padded with zero columns.
    corruption_ : (n_learned, n_views)
        1 - the cosine between a sample's rows of B_v W_v and of Z; high for a damaged view.
    objective_, n_iter_

    Examples
    --------
    >>> from viewfuse import datasets
    >>> LRELAMVSC(4).fit(datasets.make_views(n_samples=300, n_clusters=4)).latent_.shape
    (300, 8)
    """

    n_components: int | None = None
    n_reduced: int | None = None
    whiten: float = 0.5
    rank_penalty: float = 0.1
    error_threshold: float = 0.75
    temperature: float = 2.0
    solver: str = "block"
    assign_labels: str = "auto"
    tol: float = 1e-4
    max_iter: int = 200

    method_name: ClassVar[str] = "lre-lamvsc"
    preset: ClassVar[Preset] = make_preset(Recipe(columns="standard", unit_rows=True))
    _encoder_records: ClassVar[tuple[type, ...]] = (LatentEncoder,)
    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": whole(1) | one_of(None),
        "n_reduced": whole(1) | one_of(None),
        "whiten": number(0, 1, "[]"),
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

    def _learn(self, training: Training) -> Learned:
        count = self.n_reduced or 4 * training.k
        preparations, views = training.reduce(self.preset, count, self.whiten)
        widths = [view.shape[1] for view in views]
        k = min(self.n_components or 2 * training.k, sum(widths))
        phi = float(self.error_threshold)
        problem, state = solver.start(views, k, self.rank_penalty, phi, self.temperature)
        state = solver.solve(problem, state, self.solver, self.tol, self.max_iter)

        unpadded = tuple(w[:width] for w, width in zip(state.projections, widths, strict=True))
        maps = solver.embedding_maps(state, problem.gamma)
        encoder = LatentEncoder(preparations, unpadded, state.weights, *maps, phi)
        in_order = training.sample.in_given_order
        self.latent_, self.projections_ = in_order(state.latent), state.projections
        self.view_latents_ = list(map(in_order, state.projected))
        self.errors_ = list(map(in_order, state.errors))
        direction = unit_rows(self.latent_)
        cosines = [np.vecdot(unit_rows(view), direction) for view in self.view_latents_]
        self.corruption_ = 1 - np.column_stack(cosines)
        self.objective_, self.n_iter_ = np.array(state.objective), len(state.objective)
        embedding = unit_rows(project(state.latent, encoder.to_embedding))
        return Learned(encoder, self._cluster(embedding, training), state.weights)

    def _cluster(self, embedding: Array, training: Training) -> Array:
        k, few = training.k, training.k <= MAX_KMEANS_CLUSTERS
        if self.assign_labels == "kmeans" or (self.assign_labels == "auto" and few):
            # Few rows leave k-means many poor optima, and make more restarts cheap.
            restarts = int(np.clip(2**16 // len(embedding), 30, 300))
            return kmeans(embedding, k, training.rng(), restarts)
        head = embedding[: max(SPECTRAL_ROWS, SPECTRAL_ROWS_PER_CLUSTER * k)]
        labels = spectral_labels(head, k, training.rng())
        if len(head) == len(embedding):
            return labels
        return map_rows(Voters.fit(head, labels, k, len(embedding)), embedding)[0]

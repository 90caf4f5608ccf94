"""Candidate clusterings: each embedding with its kNN graph, clustered in three ways."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from viewfuse._linalg.dense import unit_rows
from viewfuse._runtime.threads import in_parallel, side_by_side
from viewfuse._runtime.types import Array, Sparse
from viewfuse.cluster.agglomeration import agglomerate
from viewfuse.cluster.kmeans import kmeans
from viewfuse.cluster.ridge import REFINING_RIDGE, LeaveOneOutRidge
from viewfuse.cluster.spectral import spectral_embedding
from viewfuse.cluster.validity import ValidityIndex
from viewfuse.graph.affinity import adaptive_graph
from viewfuse.graph.neighbours import neighbours
from viewfuse.methods.default.spaces import Spaces
from viewfuse.pipeline import Step, apply
from viewfuse.preprocess.joint import JointPCA
from viewfuse.progress import log

SPACES = ("shared", "directional", "plain", "local")
CUTS = ("k-means", "spectral", "merging")
N_REFINED = 3  # tuned
MAX_NEIGHBOURS = 15  # the single-cell field's custom
# Restarts times clusters, which bounds the cost. A spectral embedding is nearly clustered already.
KMEANS_BUDGET = 120
SPECTRAL_BUDGET = 40


class Embedding(NamedTuple):
    """The training rows in one space."""

    steps: list[Step]
    points: Array
    knn_indices: Array
    graph: Sparse


class Candidate(NamedTuple):
    space: str
    cut: str
    labels: Array
    score: float


def embed(joint: JointPCA, k: int, names: Sequence[str]) -> dict[str, Embedding]:
    spaces = Spaces(joint, k)
    n_neighbours = int(np.clip(len(joint.scores) // k, 3, MAX_NEIGHBOURS))
    found = {}

    def add(name: str, steps: list[Step]) -> None:
        points = apply(steps, joint.scores)
        indices, squared_distances = neighbours(points, n_neighbours + 1)
        found[name] = Embedding(steps, points, indices, adaptive_graph(indices, squared_distances))

    def shared_then_local() -> None:
        add("shared", spaces.shared())
        if "local" in names:
            add("local", spaces.local(found["shared"].knn_indices))

    def directional_then_plain() -> None:
        if "directional" in names:
            add("directional", spaces.directional())
        if "plain" in names:
            add("plain", spaces.plain())

    side_by_side(shared_then_local, directional_then_plain)
    return {name: found[name] for name in names}


def propose(
    embeddings: dict[str, Embedding], cuts: Sequence[str], k: int, index: ValidityIndex, seed: int
) -> list[Candidate]:
    """Every cut of every embedding, best first."""

    def candidate(choice: tuple[str, str]) -> Candidate:
        cut, space = choice
        log.info("Clustering the %s space by %s", space, cut)
        labels = _cluster(embeddings[space], cut, k, np.random.default_rng(seed))
        return Candidate(space, cut, labels, index(labels))

    return _ranked(in_parallel(candidate, product(cuts, embeddings)))


def add_refined(
    candidates: list[Candidate], joint: JointPCA, index: ValidityIndex
) -> list[Candidate]:
    """The candidates and the leave-one-out reassignments of the best few, best first."""
    ridge = LeaveOneOutRidge(joint.scores, REFINING_RIDGE)

    def refined(candidate: Candidate) -> Candidate:
        labels = ridge.refine(candidate.labels)
        return Candidate(candidate.space, f"{candidate.cut}, refined", labels, index(labels))

    return _ranked(candidates + in_parallel(refined, candidates[:N_REFINED]))


def _cluster(embedding: Embedding, cut: str, k: int, rng: np.random.Generator) -> Array:
    if cut == "merging":
        return next(agglomerate(embedding.graph, embedding.points, [k]))
    if cut == "spectral":
        eigenvectors = spectral_embedding(embedding.graph, k, embedding.points, rng)[1]
        return kmeans(unit_rows(eigenvectors), k, rng, _restarts(SPECTRAL_BUDGET, k))
    return kmeans(embedding.points, k, rng, _restarts(KMEANS_BUDGET, k))


def _restarts(budget: int, k: int) -> int:
    return int(np.clip(budget // k, 1, 10))


def _ranked(candidates: list[Candidate]) -> list[Candidate]:
    """Rounding makes equal clusterings tie, and the earlier, simpler one win."""
    return sorted(candidates, key=lambda candidate: -round(candidate.score, 6))

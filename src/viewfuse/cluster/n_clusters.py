"""How many clusters there are: agglomerate once, and weigh the evidence for each k."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from viewfuse import metrics
from viewfuse._linalg.dense import TINY, descending_eigh, soft_normalise
from viewfuse._linalg.distances import nearest
from viewfuse._linalg.products import gram, project, squared_norms
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array
from viewfuse.cluster.agglomeration import agglomerate
from viewfuse.cluster.kmeans import kmeans
from viewfuse.cluster.ridge import LeaveOneOutRidge
from viewfuse.cluster.validity import max_modularity, modularity, silhouette
from viewfuse.graph.affinity import adaptive_graph
from viewfuse.graph.neighbours import neighbours
from viewfuse.preprocess.joint import JointPCA

# These bound the cost.
SAMPLE_ROWS = 4096
ROWS_PER_CLUSTER = 20
DENSE_GRID_UP_TO = 12  # every k up to here is tried, and then steps of about an eighth
PEAK_WIDTH = 1.15  # and then every k within this factor of the best
KMEANS_RESTARTS = 2

# These are tuned.
MIN_MEAN_SIZE = 6
GRAPH_AXES = 24
GRAPH_NEIGHBOURS = 15
FINER = 0.25  # a near tie goes to more clusters, since silhouettes favour merging close ones
SAMPLES_PER_CLUSTER = 3  # what each cluster costs, as a parameter does in an adjusted R^2
REPRODUCIBLE = 0.7  # of the way from the agreement that the components ensure to full agreement
LOW_DIMENSIONAL_EPSILON = 0.1  # about nine effective dimensions or fewer
MIN_COMPONENT_MODULARITY = 0.25  # below this, the graph is one component and some tiny ones
N_NULL_REFERENCES = 3
NULL_FACTOR = 1.2

NO_NORMALISATION = 1e4  # an epsilon at which soft L2 normalisation leaves rows as they are


@dataclass(frozen=True)
class KChoice:
    """The evidence for each number of clusters that was tried.

    Attributes
    ----------
    candidates : (n_tried,) array of int
    evidence : (n_tried,) array
        Higher is better.
    best : int
    runner_up : int or None
    has_structure : bool
        If false, the data looks like a single Gaussian, and `best` is the lowest k.
    """

    candidates: Array
    evidence: Array
    best: int
    runner_up: int | None
    has_structure: bool


def choose_k(joint: JointPCA, k_range: tuple[int, int], n_distinct: int, seed: int) -> KChoice:
    """Choose k from rows in random order; only the first few thousand are used.

    The evidence for a k is how far its silhouette exceeds that of a Gaussian null reference, times
    the geometric mean of its modularity and predictability. For a small k, k-means is tried too,
    and the better clustering counts. The evidence is averaged over two embeddings: one normalised,
    and one less whitened that keeps the rows' norms.
    """
    low, high = k_range
    scores = joint.scores[: max(SAMPLE_ROWS, ROWS_PER_CLUSTER * high)]
    high = max(low, min(high, len(scores) // MIN_MEAN_SIZE, n_distinct))
    points = project(scores - scores.mean(axis=0), joint.axes[:, : axes_needed(high)])
    rng = np.random.default_rng(seed)
    null = _null_reference(points, rng)
    every_k = range(high, low - 1, -1)
    grid = _coarse_grid(low, high)

    unwhitening = points.std(axis=0) ** 0.5
    embeddings = [
        (points, null, joint.l2_epsilon),
        (points * unwhitening, null * unwhitening, NO_NORMALISATION),
    ]
    curves = in_parallel(lambda embedding: _EvidenceCurve(*embedding, every_k, grid), embeddings)
    by_curve = _evaluate(curves, grid, every_k, LeaveOneOutRidge(scores), joint.l2_epsilon)
    evidence = {k: float(np.mean(values)) for k, values in by_curve.items()}
    peak = max(evidence, key=evidence.__getitem__)
    tree = curves[int(np.argmax(by_curve[peak]))].tree
    has_structure = _beats_null(tree, peak, rng)

    # Rings and strands have poor silhouettes though nothing links them, and can be cut anywhere.
    n_components, components = connected_components(tree.graph, directed=False)
    separation = modularity(components, [tree.knn_indices])
    if (
        joint.l2_epsilon > LOW_DIMENSIONAL_EPSILON
        and separation > MIN_COMPONENT_MODULARITY
        and low <= n_components < peak
        and not tree.is_reproducible(peak, components)
    ):
        evidence[n_components] = evidence[peak] + separation
        has_structure = True
    return _as_choice(evidence, has_structure)


def axes_needed(k: int) -> int:
    """How many of the shared axes it takes to weigh the evidence up to this k."""
    return max(2 * k, GRAPH_AXES)


class _Tree:
    """A clustering for each of the descending `counts`, from one graph agglomeration."""

    def __init__(self, points: Array, l2_epsilon: float, counts: Sequence[int]) -> None:
        self.points = points
        self.l2_epsilon = l2_epsilon
        self.largest_k = counts[0]
        self._graph_points = self._leading(GRAPH_AXES)
        self.knn_indices, squared_distances = neighbours(self._graph_points, GRAPH_NEIGHBOURS + 1)
        self.graph = adaptive_graph(self.knn_indices, squared_distances)
        clusterings = agglomerate(self.graph, counts)
        self.labels = dict(zip(counts, clusterings, strict=True))

    def modularity(self, labels: Array) -> float:
        return max(modularity(labels, [self.knn_indices]), 0)

    def silhouette(self, labels: Array, k: int) -> float:
        """Taken in as many dimensions as a fit with this k would use."""
        return silhouette(self._leading(2 * k), labels, k)

    def kmeans(self, k: int) -> Array:
        """A second opinion: the tree's last merges are bound by all earlier ones."""
        return kmeans(self._leading(2 * k), k, np.random.default_rng(0), KMEANS_RESTARTS)

    def is_reproducible(self, k: int, components: Array) -> bool:
        """Whether two halves of the samples, clustered apart, divide the components alike."""
        if len(self.points) < 4 * k:
            return True
        even, odd = (_Tree(self.points[half::2], self.l2_epsilon, [k]) for half in (0, 1))
        twins = nearest(self._graph_points[::2], self._graph_points[1::2], 1)[0][:, 0]
        agreement = metrics.score(even.labels[k], odd.labels[k][twins])["ari"]
        ensured = metrics.score(components, self.labels[k])["ari"]
        return agreement - ensured >= REPRODUCIBLE * (1 - ensured)

    def _leading(self, count: int) -> Array:
        points = self.points[:, :count]
        typical_norm = np.sqrt(squared_norms(points).mean() + TINY)
        return soft_normalise(points / typical_norm, self.l2_epsilon)


class _EvidenceCurve:
    """The data's clusterings in one embedding, beside the null reference's silhouettes."""

    def __init__(
        self, points: Array, null: Array, l2_epsilon: float, every_k: range, grid: list[int]
    ) -> None:
        self.tree = _Tree(points, l2_epsilon, every_k)
        self._null = _Tree(null, l2_epsilon, grid[::-1])
        self._grid = grid
        self._null_silhouettes = [self._null.silhouette(self._null.labels[k], k) for k in grid]

    def at(self, k: int, ridge: LeaveOneOutRidge, cut_penalty: float) -> float:
        def evidence(labels: Array, by_chance: float) -> float:
            gap = max(self.tree.silhouette(labels, k) - by_chance, 0)
            linkage = self.tree.modularity(labels)
            quality = (linkage * max(ridge.predictability(labels), 0)) ** 0.5
            cohesion = min(linkage / max_modularity(labels), 1)
            return float(gap * quality * cohesion**cut_penalty)

        found = [evidence(self.tree.labels[k], np.interp(k, self._grid, self._null_silhouettes))]
        if k <= DENSE_GRID_UP_TO:
            by_chance = self._null.silhouette(self._null.kmeans(k), k)
            found.append(evidence(self.tree.kmeans(k), by_chance))
        freedom = max(1 - SAMPLES_PER_CLUSTER * k / len(self.tree.points), TINY)
        return float(max(found) * k**FINER * freedom)


def _coarse_grid(low: int, high: int) -> list[int]:
    n_steps = int(8 * np.log(high / low)) + 2
    geometric = np.geomspace(low, high, n_steps).round()
    return [k for k in range(low, high + 1) if k <= DENSE_GRID_UP_TO or k in geometric]


def _evaluate(
    curves: list[_EvidenceCurve],
    grid: list[int],
    every_k: range,
    ridge: LeaveOneOutRidge,
    l2_epsilon: float,
) -> dict[int, list[float]]:
    """Each curve's evidence on the grid, and then around the best k of the grid."""
    cut_penalty = min(10 * l2_epsilon, 8)  # cutting between neighbours is worse in few dimensions

    def at(ks: list[int]) -> dict[int, list[float]]:
        by_curve = in_parallel(lambda curve: [curve.at(k, ridge, cut_penalty) for k in ks], curves)
        return {k: values for k, *values in zip(ks, *by_curve, strict=True)}

    found = at(grid)
    peak = max(found, key=lambda k: sum(found[k]))
    around_peak = [k for k in every_k if peak / PEAK_WIDTH <= k <= peak * PEAK_WIDTH]
    return found | at([k for k in around_peak if k not in found])


def _as_choice(evidence: dict[int, float], has_structure: bool) -> KChoice:
    candidates = np.array(sorted(evidence))
    values = np.array([evidence[k] for k in candidates])
    if not has_structure:
        return KChoice(candidates, values, int(candidates[0]), None, has_structure)
    best, *others = candidates[np.argsort(-values, kind="stable")].tolist()
    return KChoice(candidates, values, best, others[0] if others else None, has_structure)


def _null_reference(points: Array, rng: np.random.Generator) -> Array:
    """Gaussian points of the same number and covariance."""
    variances, axes = descending_eigh(gram(points) / len(points))
    colouring = (np.sqrt(variances.clip(0))[:, None] * axes.T).astype(np.float32)
    return project(rng.standard_normal(points.shape, np.float32), colouring)


def _beats_null(tree: _Tree, k: int, rng: np.random.Generator) -> bool:
    def strength(one: _Tree) -> float:
        labels = one.labels[k]
        return one.modularity(labels) * max(one.silhouette(labels, k), 0)

    def null_strength(null: Array) -> float:
        return strength(_Tree(null, tree.l2_epsilon, [tree.largest_k, k]))

    points = tree.points[:, : axes_needed(k)]
    nulls = [_null_reference(points, rng) for _ in range(N_NULL_REFERENCES)]
    by_chance = max(in_parallel(null_strength, nulls))
    margin = max(0.02, 0.5 / len(points) ** 0.5)  # few samples clump by chance
    return bool(strength(tree) > NULL_FACTOR * by_chance + margin)

"""How many clusters there are: reduce once, merge once, and weigh the evidence for each k."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from viewfuse._linalg.dense import TINY, descending_eigh, soft_normalise
from viewfuse._linalg.distances import nearest
from viewfuse._linalg.products import gram, project, squared_norms
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array
from viewfuse.cluster.agglomeration import agglomerate
from viewfuse.cluster.kmeans import group_means
from viewfuse.graph.affinity import adaptive_graph
from viewfuse.graph.neighbours import neighbours
from viewfuse.methods.core.fusion import Fusion
from viewfuse.methods.core.judge import modularity
from viewfuse.methods.core.regression import Regression
from viewfuse.metrics import score

SAMPLE_ROWS = 4096
MIN_MEAN_SIZE = 6
GRAPH_AXES, GRAPH_NEIGHBOURS = 24, 15
FINER = 0.15  # a near tie goes to more clusters, since silhouettes favour merging close ones
OWN_LENGTHS = 1e4  # a softening that leaves rows as they are
REPRODUCIBLE = 0.7  # of the way from the agreement that the pieces ensure to full agreement
SHAPE_SOFTENING = 0.1  # about nine effective dimensions or fewer
MIN_PIECE_MODULARITY = 0.25  # below this, the pieces of the graph are one body and specks
CLOUDS, CLOUD_FACTOR = 3, 1.2


@dataclass(frozen=True)
class KChoice:
    """The evidence for each number of clusters that was tried; higher is better."""

    candidates: Array
    evidence: Array
    best: int
    runner_up: int | None
    has_structure: bool  # if not, the data looks like one cloud, and `best` is the lowest k


def choose_k(
    fusion: Fusion, codes: Array, k_range: tuple[int, int], n_distinct: int, seed: int
) -> KChoice:
    """Choose k from rows in random order; only the first few thousand are used.

    The evidence for a k is how far its silhouette exceeds that of a Gaussian cloud of the same
    shape, times the geometric mean of its modularity and predictability. It is averaged over two
    spaces: directions, and less whitened positions.
    """
    low, high = k_range
    codes = codes[: max(SAMPLE_ROWS, 20 * high)]
    high = max(low, min(high, len(codes) // MIN_MEAN_SIZE, n_distinct))
    scores = project(codes - codes.mean(axis=0), fusion.axes[:, : axes_needed(high)])
    regression, rng = Regression(codes), np.random.default_rng(seed)
    cloud, unwhitening = _cloud_like(scores, rng), scores.std(axis=0) ** 0.5
    counts = range(high, low - 1, -1)
    steps = np.geomspace(low, high, int(8 * np.log(high / low)) + 2).round()
    coarse = [k for k in counts if k <= 12 or k in steps]
    surveys = in_parallel(
        lambda space: _Survey(*space, counts, coarse),
        [
            (scores, cloud, fusion.softening),
            (scores * unwhitening, cloud * unwhitening, OWN_LENGTHS),
        ],
    )
    strictness = min(10 * fusion.softening, 8)

    def weigh(ks: list[int]) -> dict[int, list[float]]:
        by_survey = in_parallel(
            lambda s: [s.evidence(k, regression, strictness) for k in ks], surveys
        )
        return {k: parts for k, *parts in zip(ks, *by_survey, strict=True)}

    # Every k up to a dozen, then steps of an eighth, then every k around the best of those.
    parts = weigh(coarse[::-1])
    peak = max(parts, key=lambda k: sum(parts[k]))
    parts |= weigh([k for k in counts if peak / 1.15 <= k <= peak * 1.15 and k not in parts])
    evidence = {k: float(np.mean(parts[k])) for k in parts}
    peak = max(evidence, key=evidence.__getitem__)
    tree = surveys[int(np.argmax(parts[peak]))].tree
    has_structure = _beats_one_cloud(tree, peak, rng)

    n_pieces, pieces = connected_components(tree.graph, directed=False)
    apart = modularity(pieces, [tree.lists])
    # Rings and strands have poor silhouettes though nothing links them, and can be cut anywhere.
    may_be_shapes = fusion.softening > SHAPE_SOFTENING and apart > MIN_PIECE_MODULARITY
    if may_be_shapes and low <= n_pieces < peak and not tree.is_reproducible(peak, pieces):
        evidence[n_pieces] = evidence[peak] + apart
        has_structure = True
    ranked = sorted(evidence, key=lambda k: (-evidence[k] * has_structure, k))
    candidates = sorted(evidence)
    return KChoice(
        np.array(candidates),
        np.array([evidence[k] for k in candidates]),
        best=ranked[0],
        runner_up=ranked[1] if has_structure and len(ranked) > 1 else None,
        has_structure=has_structure,
    )


def axes_needed(k: int) -> int:
    """How many of the shared axes it takes to weigh the evidence up to this k."""
    return max(2 * k, GRAPH_AXES)


class _Tree:
    """A partition for each of the descending `counts`, from one round of merging."""

    def __init__(self, scores: Array, softening: float, counts: Sequence[int]) -> None:
        self.scores, self.softening, self.high = scores, softening, counts[0]
        self._points = self._leading(GRAPH_AXES)
        self.lists, squares = neighbours(self._points, GRAPH_NEIGHBOURS + 1)
        self.graph = adaptive_graph(self.lists, squares)
        partitions = agglomerate(self.graph, self._points, counts)
        self.labels = dict(zip(counts, partitions, strict=True))

    def modularity(self, k: int) -> float:
        return max(modularity(self.labels[k], [self.lists]), 0)

    def silhouette(self, k: int) -> float:
        """Taken in as many dimensions as a fit with this k would use."""
        return _silhouette(self._leading(2 * k), self.labels[k], k)

    def is_reproducible(self, k: int, pieces: Array) -> bool:
        """Whether two halves of the samples, clustered apart, divide the graph's pieces alike."""
        if len(self.scores) < 4 * k:
            return True
        one, other = (_Tree(self.scores[half::2], self.softening, [k]) for half in (0, 1))
        twins = nearest(self._points[::2], self._points[1::2], 1)[0][:, 0]
        agreement = score(one.labels[k], other.labels[k][twins])["ari"]
        ensured = score(pieces, self.labels[k])["ari"]
        return agreement - ensured >= REPRODUCIBLE * (1 - ensured)

    def _leading(self, count: int) -> Array:
        points = self.scores[:, :count]
        return soft_normalise(points / np.sqrt(squared_norms(points).mean() + TINY), self.softening)


class _Survey:
    """The data's partitions in one space, beside the silhouettes that a cloud gets there."""

    def __init__(
        self, scores: Array, cloud: Array, softening: float, counts: range, coarse: list[int]
    ) -> None:
        self.tree, chance = _Tree(scores, softening, counts), _Tree(cloud, softening, coarse)
        self._by_chance = coarse[::-1], [chance.silhouette(k) for k in coarse[::-1]]

    def evidence(self, k: int, regression: Regression, strictness: float) -> float:
        """`strictness` charges for cutting between neighbours, a bad sign in few dimensions."""
        labels, linked = self.tree.labels[k], self.tree.modularity(k)
        lead = max(self.tree.silhouette(k) - np.interp(k, *self._by_chance), 0)
        cohesion = min(linked / (1 - np.square(np.bincount(labels) / len(labels)).sum()), 1)
        fit = linked * max(regression.predictability(labels), 0)
        return float(lead * fit**0.5 * k**FINER * cohesion**strictness)


def _cloud_like(scores: Array, rng: np.random.Generator) -> Array:
    """A Gaussian cloud with the same size and covariance."""
    variances, axes = descending_eigh(gram(scores) / len(scores))
    shape = (np.sqrt(variances.clip(0))[:, None] * axes.T).astype(np.float32)
    return project(rng.standard_normal(scores.shape, np.float32), shape)


def _beats_one_cloud(tree: _Tree, k: int, rng: np.random.Generator) -> bool:
    clouds = [_cloud_like(tree.scores[:, : axes_needed(k)], rng) for _ in range(CLOUDS)]
    by_chance = in_parallel(lambda cloud: _Tree(cloud, tree.softening, [tree.high, k]), clouds)
    own, *others = (one.modularity(k) * max(one.silhouette(k), 0) for one in (tree, *by_chance))
    margin = max(0.02, 0.5 / len(tree.scores) ** 0.5)  # few samples clump by chance
    return bool(own > CLOUD_FACTOR * max(others) + margin)


def _silhouette(points: Array, labels: Array, k: int) -> float:
    """The mean silhouette, with root-mean-square distances, which centres and spreads give."""
    rows, sizes = np.arange(len(points)), np.bincount(labels, minlength=k)
    centres = group_means(points, labels, k)
    squares = (
        squared_norms(points)[:, None] - 2 * project(points, centres.T) + squared_norms(centres)
    )
    spreads = np.bincount(labels, squares[rows, labels], k) / np.maximum(sizes - 1, 1)
    squares += spreads.astype(np.float32)
    own = np.sqrt(squares[rows, labels].clip(0))
    squares[rows, labels] = np.inf
    other = np.sqrt(squares.min(axis=1).clip(0))
    return float(np.mean((other - own) / (np.maximum(own, other) + TINY) * (sizes[labels] > 1)))

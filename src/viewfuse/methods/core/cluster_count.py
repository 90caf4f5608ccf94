"""How many clusters there are: reduce once, merge once, and weigh the evidence for each k."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from viewfuse.methods.core.fusion import Fusion
from viewfuse.methods.core.judge import modularity
from viewfuse.metrics import score
from viewfuse.numerics.device import gram, nearest, project, squared_norms
from viewfuse.numerics.graphs import adaptive_graph
from viewfuse.numerics.linalg import TINY, descending_eigh, even_lengths, group_means
from viewfuse.numerics.merging import merged_partitions
from viewfuse.numerics.neighbours import neighbours
from viewfuse.numerics.threads import in_parallel
from viewfuse.numerics.types import Array

SAMPLE_ROWS = 4096
MIN_MEAN_SIZE = 6
GRAPH_AXES, GRAPH_NEIGHBOURS = 24, 15
OWN_LENGTHS = 1e4  # a softening that leaves rows as they are
REPRODUCIBLE = 0.75  # an adjusted Rand index
SHAPE_SOFTENING = 0.1  # about nine effective dimensions or fewer
MIN_PIECE_MODULARITY = 0.25  # below this, the pieces of the graph are one body and specks
CLOUDS, CLOUD_FACTOR, CLOUD_MARGIN = 4, 1.2, 0.02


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
    """Rows must come in random order, since only the first are used."""
    low, high = k_range
    codes = codes[: max(SAMPLE_ROWS, 20 * high)]
    high = max(low, min(high, len(codes) // MIN_MEAN_SIZE, n_distinct))
    scores = project(codes - codes.mean(axis=0), fusion.axes[:, : max(2 * high, GRAPH_AXES)])

    def survey(softening: float) -> tuple[_Tree, dict[int, float]]:
        tree = _Tree(scores, softening, range(high, low - 1, -1))
        steps = np.geomspace(low, high, int(8 * np.log(high / low)) + 2).round().astype(int)
        return tree, tree.evidence({*steps.tolist(), *range(low, min(high, 12) + 1)})

    # Every k up to a dozen and then steps of an eighth, with rows at even and at their own
    # lengths. The clearer of the two goes on, to every k around its best.
    surveys = in_parallel(survey, (fusion.softening, OWN_LENGTHS))
    tree, evidence = max(surveys, key=lambda found: max(found[1].values()))
    peak = max(evidence, key=evidence.__getitem__)
    near = range(max(low, int(peak / 1.15)), min(high, int(peak * 1.15)) + 1)
    evidence |= tree.evidence(set(near) - set(evidence))
    peak = max(evidence, key=evidence.__getitem__)
    has_structure = _beats_one_cloud(tree, peak, np.random.default_rng(seed))

    n_pieces, pieces = connected_components(tree.graph, directed=False)
    apart = modularity(pieces, [tree.lists])
    # Rings and strands have poor silhouettes though nothing links them, and can be cut anywhere.
    may_be_shapes = fusion.softening > SHAPE_SOFTENING and apart > MIN_PIECE_MODULARITY
    if may_be_shapes and low <= n_pieces < peak and not tree.is_reproducible(peak):
        evidence = {k: value * apart**2 for k, value in evidence.items()} | {n_pieces: apart**2}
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


class _Tree:
    """A partition for each of the descending `counts`, from one round of merging on the neighbour graph."""

    def __init__(self, scores: Array, softening: float, counts: Sequence[int]) -> None:
        self.scores, self.softening, self.high = scores, softening, counts[0]
        self._points = self._leading(GRAPH_AXES)
        self.lists, squares = neighbours(self._points, GRAPH_NEIGHBOURS + 1)
        self.graph = adaptive_graph(self.lists, squares)
        partitions = merged_partitions(self.graph, self._points, counts)
        self._partitions = dict(zip(counts, partitions, strict=True))

    def measures(self, k: int) -> tuple[float, float]:
        """Modularity, and the silhouette in as many dimensions as a fit with this k would use."""
        labels = self._partitions[k]
        silhouette = _silhouette(self._leading(2 * k), labels, k)
        return max(modularity(labels, [self.lists]), 0), max(silhouette, 0)

    def evidence(self, counts: set[int]) -> dict[int, float]:
        """Modularity alone asks for too many clusters, and the silhouette alone for too few."""
        measured = zip(sorted(counts), in_parallel(self.measures, sorted(counts)), strict=True)
        return {k: linked**2 * silhouette for k, (linked, silhouette) in measured}

    def is_reproducible(self, k: int) -> bool:
        """Whether two halves of the samples, clustered apart, are cut in the same places."""
        if len(self.scores) < 4 * k:
            return True
        one, other = (_Tree(self.scores[half::2], self.softening, [k]) for half in (0, 1))
        twins = nearest(self._points[::2], self._points[1::2], 1)[0][:, 0]
        return score(one._partitions[k], other._partitions[k][twins])["ari"] >= REPRODUCIBLE

    def _leading(self, count: int) -> Array:
        points = self.scores[:, :count]
        return even_lengths(points / np.sqrt(squared_norms(points).mean() + TINY), self.softening)


def _beats_one_cloud(tree: _Tree, k: int, rng: np.random.Generator) -> bool:
    """Compare with Gaussian clouds of the same size and shape, cut into as many clusters."""
    scores = tree.scores[:, : max(2 * k, GRAPH_AXES)]
    variances, axes = descending_eigh(gram(scores) / len(scores))
    shape = (np.sqrt(variances.clip(0))[:, None] * axes.T).astype(np.float32)
    clouds = [rng.standard_normal(scores.shape, np.float32) @ shape for _ in range(CLOUDS)]
    by_chance = max(
        in_parallel(
            lambda cloud: np.prod(_Tree(cloud, tree.softening, [tree.high, k]).measures(k)), clouds
        )
    )
    return bool(np.prod(tree.measures(k)) > CLOUD_FACTOR * by_chance + CLOUD_MARGIN)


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

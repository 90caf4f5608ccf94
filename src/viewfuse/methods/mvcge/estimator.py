"""`MVCGE`: checks its input, picks the form of the graph, and stores the results."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from viewfuse._linalg.dense import TINY, unit_rows
from viewfuse._runtime.types import Array, Table
from viewfuse.cluster.spaces import Spaces
from viewfuse.data import Views
from viewfuse.errors import InputError
from viewfuse.fitting.assembly import Learned
from viewfuse.fitting.demands import check_pairs_fit
from viewfuse.fitting.parameters import Grid, Rule, number, one_of, whole
from viewfuse.fitting.preparation import Prepared, own_components, scale_views
from viewfuse.fitting.reduction import Reduced
from viewfuse.graph.affinity import adaptive_graph
from viewfuse.graph.neighbours import neighbours
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.docstrings import with_fragments
from viewfuse.methods.mvcge.embedding import Solution, alternate, rotated_start
from viewfuse.methods.mvcge.encoder import KernelReconstruction, MeanGraph
from viewfuse.methods.mvcge.graph import (
    MAX_SWEEPS,
    SETTLED,
    DenseGraph,
    Graph,
    Penalties,
    SparseGraph,
    mean_graph,
)
from viewfuse.methods.mvcge.kernels import GaussianKernel, GivenKernel, Kernel
from viewfuse.pipeline import apply, chain, for_each, stage, view_inputs
from viewfuse.preprocess.kinds import has_negatives
from viewfuse.preprocess.pca import MIN_NORMALISED_COMPONENTS
from viewfuse.preprocess.recipes import STANDARD
from viewfuse.preprocess.steps import Linear, NormaliseRows, SelectColumns

MAX_CACHED_VALUES = 2**31
# All tuned.
WHITEN = 0.4
COMPONENTS_PER_CLUSTER = 4
FEW_NEIGHBOURS, MANY_NEIGHBOURS = 5, 12
DESCRIPTOR_ROWS_PER_NEIGHBOUR = 14  # of a mean cluster
MIN_COMPONENTS = 20


class _Task(NamedTuple):
    reduced: Reduced
    k: int
    rng: np.random.Generator
    penalties: Penalties
    n_neighbours: int


@with_fragments
@dataclass(eq=False, repr=False, kw_only=True)
class MVCGE(MultiViewClustering):
    """Clustering by a consensus graph and a non-negative embedding, in one step.

    One graph S rebuilds each sample from others in every view's kernel. A spectral representation
    P and a non-negative embedding H ~ S P are learned with it, and a sample's cluster is its
    largest entry in H.

    Parameters
    ----------
    {n_clusters}
    n_neighbors : int or "auto", default "auto"
        How many samples may take part in rebuilding each one. Tune this first. "auto" takes 5 to
        12: fewer for small clusters, and for views of intensities such as image descriptors.
    alpha, smoothness, convolution : float, default 1, 0.3 and 0.01
        The paper's alpha, lambda1 and lambda2, in units of V / (2 sqrt(n)). Its ablations are
        alpha=0 (G), smoothness=0 (S), convolution near 0 (C), and max_iter=0 (SC).
    whiten : float, None or "auto", default "auto"
        Build the Gaussian kernels on 4 principal components a cluster, each divided by its singular
        value to this power; or with None on the features. "auto" is 0.4, or None if sparse.
    kernel : {"gaussian", "precomputed", "graph"}, default "gaussian"
        With "precomputed" each view is an n x n kernel, and with "graph" an n x n graph, whose
        mean is S. A new sample then comes as its row against the n training samples. If the
        views carry `graphs`, "graph" takes those, beside the kNN graph of the features.
    solver : {"sparse", "dense"}, default "sparse"
        "dense" is the paper's closed form, for up to 10,000 samples.
    tol : float, default 1e-3
        Stop when H changes by less than this share.
    max_iter : int, default 30
        Stop after this many rounds.
    {common parameters}

    Attributes
    ----------
    {common attributes}
    graph_ : (n_learned, n_learned) sparse array, or array for the dense solver
        S; row j rebuilds sample j.
    indicators_, projection_ : (n_learned, n_clusters) arrays
        H and P, with a column for each cluster.
    objective_ : (n_iter,) array
        The objective after each round. It never rises.
    n_iter_ : int

    References
    ----------
    - S. El Hajjar, F. Dornaika, F. Abdallah and N. Barrena, "Consensus graph and spectral
      representation for one-step multi-view kernel based clustering", Knowledge-Based Systems
      241, 108250, 2022. doi:10.1016/j.knosys.2022.108250

    Examples
    --------
    >>> from viewfuse import datasets
    >>> MVCGE(4).fit(datasets.make_views(n_samples=300, n_clusters=4)).indicators_.shape
    (300, 4)
    """

    n_neighbors: int | str = "auto"
    alpha: float = 1.0
    smoothness: float = 0.3
    convolution: float = 0.01
    whiten: float | str | None = "auto"
    kernel: str = "gaussian"
    solver: str = "sparse"
    tol: float = 1e-3
    max_iter: int = 30

    method_name: ClassVar[str] = "mvcge"
    algorithm: ClassVar[str] = (
        "joint learning of a consensus graph, from kernels on the views' partly whitened "
        "principal components (or sparse features), and a non-negative spectral embedding, whose "
        "largest entry is a sample's cluster (El Hajjar et al., 2022, as corrected in the "
        "viewfuse manual)"
    )
    _rules: ClassVar[dict[str, Rule]] = {
        "n_neighbors": whole(1, 100) | one_of("auto"),
        "alpha": number(0),
        "smoothness": number(0),
        "convolution": number(0, ends="()"),
        "whiten": number(0, 1, "[]") | one_of("auto", None),
        "kernel": one_of("gaussian", "precomputed", "graph"),
        "solver": one_of("sparse", "dense"),
        "tol": number(0),
        "max_iter": whole(0),
    }

    @staticmethod
    def default_grid(k: int) -> Grid:
        return {
            "n_neighbors": (3, 5, 8, 12, 20, 30),
            "alpha": (0.1, 1.0, 10.0),
            "whiten": (None, 0.5),
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel != "gaussian"
        return tags

    def _check_views(self, views: Views, n: int) -> None:
        """`n` of these samples are learned from."""
        if self.kernel == "precomputed" and views.graphs is not None:
            raise InputError("Graphs change features, so give features, not kernels.")
        if self.solver == "dense" and self.kernel != "graph":
            check_pairs_fit("The dense solver", n, "Use solver='sparse'")
        count = MANY_NEIGHBOURS if self.n_neighbors == "auto" else int(self.n_neighbors)
        cached = n * len(views.names) * min(count, n) ** 2
        if self.kernel != "graph" and cached > MAX_CACHED_VALUES:
            raise InputError(
                f"The kernels among {count} neighbours of {n} samples take "
                f"{cached:,} values, and the limit is {MAX_CACHED_VALUES:,}. "
                "Lower n_neighbors or max_samples."
            )
        if not self._takes_pairs(views):
            return
        for name, table in zip(views.names, views.tables, strict=True):
            if table.shape[1] != len(views) or np.isnan(table.sum()) or not views.present.all():
                raise InputError(
                    f"With kernel={self.kernel!r}, view {name!r} must be {len(views)} x "
                    f"{len(views)} with no missing value. For features, use kernel='gaussian'."
                )
            if self.kernel == "graph" and has_negatives(table):
                raise InputError(f"Graph {name!r} has negative weights. Make them 0 or more.")

    def learn(self, reduced: Reduced, k: int, rng: np.random.Generator) -> Learned:
        n, n_views = reduced.present.shape
        self._check_views(reduced.runner.views, n)
        unit = n_views / (2 * n**0.5)  # the size of the first term, so penalties suit any n and V
        penalties = Penalties(
            *(float(unit * p) for p in (self.alpha, self.smoothness, self.convolution))
        )
        task = _Task(reduced, k, rng, penalties, self._n_neighbours(reduced, k))
        if self.kernel == "precomputed":
            learned = self._learn_from_kernels(task)
        elif self.kernel == "gaussian":
            learned = self._learn_from_features(task)
        elif reduced.sample.views.graphs is None:
            learned = self._learn_from_graphs(task)
        else:
            learned = self._learn_from_links(task)
        matrices = {"indicators_": self.indicators_, "projection_": self.projection_}
        return learned._replace(per_cluster=matrices)

    def _learn_from_features(self, task: _Task) -> Learned:
        scaled = scale_views(task.reduced, STANDARD, task.k)
        kernels = list(map(GaussianKernel, self._kernel_points(task, scaled)))
        solution = self._learn_graph(kernels, task)
        embedding = unit_rows(solution.embedding)
        return Learned(solution.labels, embedding, solution.view_weights, scaled)

    def _kernel_points(self, task: _Task, scaled: Prepared) -> list[Table]:
        if self.whiten is None:
            return scaled.tables
        is_auto = self.whiten == "auto"
        count, usual = max(COMPONENTS_PER_CLUSTER * task.k, MIN_COMPONENTS), WHITEN
        if task.reduced.unsmoothed is not None:
            # In further components, smoothed noise forms patches that a graph would follow.
            count, usual = task.k, 0
        whiten = usual if is_auto else float(self.whiten)
        components = own_components(task.reduced, scaled, count, whiten)
        # In text and other sparse counts, the rare features that a PCA drops make the links.
        return [
            own if is_auto and sparse.issparse(own) else _as_directions(scores)
            for own, scores in zip(scaled.tables, components.tables, strict=True)
        ]

    def _learn_graph(self, kernels: Sequence[Kernel], task: _Task) -> Solution:
        prior = len(kernels) * task.reduced.joint.weights  # r_v alone cannot tell a view of noise
        start = SparseGraph(kernels, task.n_neighbours, task.penalties, prior)
        graph = DenseGraph(kernels, start, task.penalties) if self.solver == "dense" else start
        return self._solve(graph, task)

    def _n_neighbours(self, reduced: Reduced, k: int) -> int:
        n = len(reduced.present)
        if self.n_neighbors != "auto":
            return min(int(self.n_neighbors), n - 1)
        # Images of one object lie along a thin curve of poses, which long links would jump from.
        is_descriptor = [
            source.spec.kind == "continuous" and not has_negatives(source.table)
            for source in reduced.sources
        ]
        rows_per_neighbour = DESCRIPTOR_ROWS_PER_NEIGHBOUR if np.mean(is_descriptor) >= 0.5 else 2
        wanted = n / k / rows_per_neighbour
        return min(int(np.clip(round(wanted), FEW_NEIGHBOURS, MANY_NEIGHBOURS)), n - 1)

    def _learn_from_kernels(self, task: _Task) -> Learned:
        given, penalties = task.reduced.sample.views, task.penalties
        selection = SelectColumns(task.reduced.sample.rows)
        kernels = [GivenKernel(selection(table)) for table in given.tables]
        for name, kernel in zip(given.names, kernels, strict=True):
            kernel.check(name)
        solution = self._learn_graph(kernels, task)
        reconstruction = KernelReconstruction(
            points=tuple(kernel.points for kernel in kernels),
            bandwidth=None,
            weights=solution.graph.weights,
            ridge=penalties.alpha + penalties.convolution,
            n_neighbors=task.n_neighbours,
            tolerance=SETTLED,
            max_sweeps=MAX_SWEEPS,
            indicators=solution.embedding,
        )
        inputs = view_inputs(len(kernels))
        names = [f"{name}/kernel" for name in inputs]
        stages = [
            *for_each([selection] * len(names), inputs, names),
            stage(reconstruction, ["present", *names], "embedding"),
            stage(NormaliseRows(), ["embedding"], "embedding"),
        ]
        return Learned(solution.labels, stages, solution.view_weights)

    def _learn_from_graphs(self, task: _Task) -> Learned:
        sample = task.reduced.sample
        graphs = [table[:, sample.rows] for table in sample.views.tables]
        solution = self._solve(_fixed_graph(graphs), task)
        stages = [
            stage(MeanGraph(sample.rows), ["present", *view_inputs(len(graphs))], "links"),
            *chain([Linear(solution.embedding), NormaliseRows()], "links", "embedding"),
        ]
        return Learned(solution.labels, stages, solution.view_weights)

    def _learn_from_links(self, task: _Task) -> Learned:
        """The graphs that the views carry and that proved useful, and one of the features."""
        reduced = task.reduced
        given = reduced.sample.views.graphs or ()
        trusted = reduced.graph_weights[-len(given) :] > 0
        graphs = [graph.maximum(graph.T) for graph in compress(given, trusted)]
        points = apply(Spaces(reduced.joint, task.k).shared(), reduced.joint.scores)
        graphs.append(adaptive_graph(*neighbours(points, task.n_neighbours + 1)))
        solution = self._solve(_fixed_graph(graphs), task)
        return Learned(solution.labels, unit_rows(solution.embedding))

    def _solve(self, graph: Graph, task: _Task) -> Solution:
        """Run the loop and store its matrices."""
        reduced, k, rng, penalties, _ = task
        start = rotated_start(graph.matrix, k, reduced.joint.scores, rng)
        solution = alternate(graph, start, penalties, self.tol, self.max_iter)
        self.graph_ = reduced.sample.graph_in_given_order(solution.graph.matrix)
        self.indicators_ = reduced.sample.in_given_order(solution.embedding)
        self.projection_ = reduced.sample.in_given_order(solution.projection)
        self.objective_ = np.array(solution.objective)
        self.n_iter_ = len(solution.objective)
        return solution


def _as_directions(scores: Array) -> Array:
    """With a total variance of 1, as the bandwidth expects."""
    points = unit_rows(scores) if scores.shape[1] >= MIN_NORMALISED_COMPONENTS else scores
    return np.asarray(points / np.sqrt(points.var(axis=0).sum() + TINY))


def _fixed_graph(graphs: list[Table]) -> Graph:
    count = len(graphs)
    links = mean_graph(graphs, np.full((graphs[0].shape[0], count), 1 / count))
    return Graph(links, np.ones(count), np.zeros(count), np.ones(count))

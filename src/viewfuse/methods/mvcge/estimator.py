"""`MVCGE`: checks its input, picks the form of the graph, and stores the results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from sklearn.utils import Tags

from viewfuse._runtime.types import Array, Table
from viewfuse.data import Views
from viewfuse.errors import InputError
from viewfuse.methods.core.base import MultiViewClustering
from viewfuse.methods.core.parameters import Grid, Rule, number, one_of, whole
from viewfuse.methods.core.training import Learned, Training
from viewfuse.methods.mvcge.embedding import alternate, rotated_start
from viewfuse.methods.mvcge.encoder import GraphEncoder, KernelEncoder, dense_columns
from viewfuse.methods.mvcge.graph import DenseGraph, Graph, Penalties, SparseGraph, mean_graph
from viewfuse.methods.mvcge.kernels import GaussianKernel, GivenKernel
from viewfuse.preprocess import Preparation
from viewfuse.preprocess.kinds import has_negatives

MAX_DENSE_SAMPLES = 10_000
MAX_CACHED_VALUES = 2**31
# New samples are rebuilt from some of the training rows, which keeps labelling linear.
MIN_REFERENCE_ROWS, MAX_REFERENCE_ROWS = 2048, 8192
REFERENCE_PAIRS = 2**29  # samples times reference rows


@dataclass(eq=False, repr=False, kw_only=True)
class MVCGE(MultiViewClustering):
    """Clustering by a consensus graph and a non-negative embedding, in one step.

    One graph S rebuilds each sample from others in every view's kernel. A spectral representation
    P and a non-negative embedding H ~ S P are learned with it, and a sample's cluster is its
    largest entry in H. `MultiViewClustering` lists the parameters and attributes that all
    estimators have.

    Parameters
    ----------
    n_neighbors : int
        How many samples may take part in rebuilding each one. Tune this first.
    alpha, smoothness, convolution : float
        The paper's alpha, lambda1 and lambda2, in units of V / (2 sqrt(n)). Its ablations are
        alpha=0 (G), smoothness=0 (S), convolution near 0 (C), and max_iter=0 (SC).
    whiten : float, optional
        Build the Gaussian kernels on 4 principal components a cluster, each divided by its singular
        value to this power. It helps where a nuisance, such as lighting, rules the variance.
    kernel : "gaussian", "precomputed" or "graph"
        With "precomputed" each view is an n x n kernel, and with "graph" an n x n graph, whose
        mean is S. A new sample then comes as its row against the n training samples.
    solver : "sparse" or "dense"
        "dense" is the paper's closed form, for up to 10,000 samples.
    tol, max_iter
        Stop when H changes by less than this share, or after this many rounds.

    Attributes
    ----------
    graph_ : (n_learned, n_learned)
        S; row j rebuilds sample j.
    indicators_, projection_ : (n_learned, n_clusters)
        H and P. Their columns are in the solver's order, not that of the cluster numbers.
    objective_, n_iter_

    Examples
    --------
    >>> from viewfuse import datasets
    >>> MVCGE(4).fit(datasets.make_views(n_samples=300, n_clusters=4)).indicators_.shape
    (300, 4)
    """

    n_neighbors: int = 12
    alpha: float = 1.0
    smoothness: float = 0.3
    convolution: float = 0.01
    whiten: float | None = None
    kernel: str = "gaussian"
    solver: str = "sparse"
    tol: float = 1e-3
    max_iter: int = 30

    method_name: ClassVar[str] = "mvcge"
    _encoder_records: ClassVar[tuple[type, ...]] = (
        KernelEncoder,
        GraphEncoder,
        GaussianKernel,
        GivenKernel,
    )
    _rules: ClassVar[dict[str, Rule]] = {
        "n_neighbors": whole(1, 100),
        "alpha": number(0),
        "smoothness": number(0),
        "convolution": number(0, ends="()"),
        "whiten": number(0, 1, "[]") | one_of(None),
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

    def _check_views(self, views: Views) -> None:
        n = min(len(views), self.max_samples)
        if self.solver == "dense" and self.kernel != "graph" and n > MAX_DENSE_SAMPLES:
            raise InputError(
                f"The dense solver holds several {n} x {n} matrices, and its limit is "
                f"{MAX_DENSE_SAMPLES} samples. Use solver='sparse', or lower max_samples."
            )
        cached = n * len(views.names) * min(self.n_neighbors, n) ** 2
        if self.kernel != "graph" and cached > MAX_CACHED_VALUES:
            raise InputError(
                f"The kernels among {self.n_neighbors} neighbours of {n} samples take "
                f"{cached:,} values, and the limit is {MAX_CACHED_VALUES:,}. "
                "Lower n_neighbors or max_samples."
            )
        if self.kernel == "gaussian":
            return
        for name, table in zip(views.names, views.tables, strict=True):
            if table.shape[1] != len(views) or np.isnan(table.sum()) or not views.present.all():
                raise InputError(
                    f"With kernel={self.kernel!r}, view {name!r} must be {len(views)} x "
                    f"{len(views)} with no missing value. For features, use kernel='gaussian'."
                )
            if self.kernel == "graph" and has_negatives(table):
                raise InputError(f"Graph {name!r} has negative weights. Make them 0 or more.")

    def _learn(self, training: Training) -> Learned:
        sample = training.sample
        n, n_views = sample.present.shape
        unit = n_views / (2 * n**0.5)  # the size of the first term, so penalties suit any n and V
        penalties = Penalties(
            *(float(unit * p) for p in (self.alpha, self.smoothness, self.convolution))
        )
        if self.kernel == "graph":
            graphs = [table[:, sample.rows] for table in sample.tables]
            links = mean_graph(graphs, np.full((n, n_views), 1 / n_views))
            graph = Graph(links, np.ones(n_views), np.zeros(n_views))
            labels, indicators = self._solve(graph, penalties, training)
            return Learned(GraphEncoder(sample.rows, indicators), labels, graph.weights / n_views)

        kernels: list[GaussianKernel | GivenKernel]
        if self.kernel == "gaussian":
            preparations, tables = self._prepare(training)
            kernels, columns = list(map(GaussianKernel, tables)), None
        else:
            preparations, columns = (), sample.rows
            given = list(map(GivenKernel, dense_columns(sample.tables, sample.rows)))
            for name, kernel in zip(sample.names, given, strict=True):
                kernel.check(name)
            kernels = [*given]
        start = SparseGraph(kernels, self.n_neighbors, penalties)
        graph = DenseGraph(kernels, start, penalties) if self.solver == "dense" else start
        labels, indicators = self._solve(graph, penalties, training)
        kept = _reference_rows(labels, self.n_neighbors) if columns is None else slice(None)
        references = tuple(type(kernel)(kernel.points[kept]) for kernel in kernels)
        ridge, count = penalties.alpha + penalties.convolution, start.lists.shape[1]
        encoder = KernelEncoder(
            references, preparations, columns, graph.weights, ridge, count, indicators[kept]
        )
        return Learned(encoder, labels, graph.weights / graph.weights.sum())

    def _prepare(self, training: Training) -> tuple[tuple[Preparation, ...], Sequence[Table]]:
        if self.whiten is None:
            return training.prepare(self.preset)
        return training.reduce(self.preset, 4 * training.k, self.whiten)

    def _solve(self, graph: Graph, penalties: Penalties, training: Training) -> tuple[Array, Array]:
        """Run the loop and store its matrices. Returns the labels and H, in the sample's order."""
        projection = rotated_start(graph.matrix, training.k, training.codes, training.rng())
        scores, projection, objective = alternate(
            graph, projection, penalties, self.tol, self.max_iter
        )
        sample, indicators = training.sample, scores.clip(0)
        self.graph_ = sample.graph_in_given_order(graph.matrix)
        self.indicators_ = sample.in_given_order(indicators)
        self.projection_ = sample.in_given_order(projection)
        self.objective_, self.n_iter_ = np.array(objective), len(objective)
        return scores.argmax(axis=1), indicators


def _reference_rows(labels: Array, n_neighbors: int) -> Array:
    """The same share of every cluster, but of a rare one enough to fill a list of neighbours."""
    n = len(labels)
    share = np.clip(REFERENCE_PAIRS // n, MIN_REFERENCE_ROWS, MAX_REFERENCE_ROWS) / n
    groups = (np.flatnonzero(labels == cluster) for cluster in np.unique(labels))
    chosen = [rows[: max(round(share * len(rows)), 2 * n_neighbors)] for rows in groups]
    return np.sort(np.concatenate(chosen))

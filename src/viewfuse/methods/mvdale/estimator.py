"""`MVDALENMF`: its parameters, its matrices, and the steps that embed new samples."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, NamedTuple

import numpy as np

from viewfuse._linalg.dense import unit_rows
from viewfuse._linalg.nonnegative import joined
from viewfuse._linalg.products import squared_norms
from viewfuse._runtime.device import from_tensor, resident
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Sparse, Table
from viewfuse.cluster.kmeans import kmeans
from viewfuse.cluster.spectral import spectral_labels
from viewfuse.fitting.assembly import Learned
from viewfuse.fitting.demands import check_non_negative
from viewfuse.fitting.parameters import Grid, Rule, list_of, number, one_of, whole
from viewfuse.fitting.preparation import scale_views
from viewfuse.fitting.reduction import Reduced
from viewfuse.graph.affinity import local_order
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.docstrings import with_fragments
from viewfuse.methods.mvdale.consensus import fine_tune
from viewfuse.methods.mvdale.merging import feature_grouping
from viewfuse.methods.mvdale.pretraining import Factors, pretrain
from viewfuse.methods.mvdale.updates import Input, Network, net_graph
from viewfuse.pipeline import for_each, stage
from viewfuse.preprocess.imputation import WeightedMean
from viewfuse.preprocess.recipes import NON_NEGATIVE
from viewfuse.preprocess.steps import Linear, NormaliseRows

FULL_SHARE = 0.5  # tuned: of an equal weight; from here on a view counts in full in pre-training


class _ViewInput(NamedTuple):
    table: Table
    merged: Table  # the table times its grouping, if it has one
    grouping: Sparse | None


@with_fragments
@dataclass(eq=False, repr=False, kw_only=True)
class MVDALENMF(MultiViewClustering):
    """Deep, autoencoder-like non-negative factorisation with layerwise error correction.

    Each view is factorised through several layers, X ~ H_m W_m' ... W_1', and encoded back,
    H_m ~ X W_1 ... W_m. The top layers are tied to a consensus H*, which is clustered.

    Every round passes over all rows, so `max_samples` is 32,768 unless it is set.

    Parameters
    ----------
    {n_clusters}
    layers : list of int, default (64, 32)
        The width of each layer.
    error_correction : float, default 0.01
        delta, the weight of each layer's own residual. 0 is the paper's "w/o L_E".
    graph_weight : float, default 10
        lambda, the weight of the graphs. 0 is "w/o L_M".
    repulsion : bool, default True
        False is "w/o L_R".
    weighting : {"agreement", "equal", "paper"}, default "agreement"
        "agreement" takes the view weights of `ViewFuse`.
        "equal" is "w/o L_alpha". "paper" is Eq. 30, which collapses onto one view.
    gamma : float, default 2
        Above 1. A view's pull on the consensus is its weight to this power.
    n_neighbors : int, default 5
        The size of a neighbourhood in the graphs.
    graphs : {"layers", "views", "joined"}, default "layers"
        Build the graphs on each view's pre-trained layers, on its input, or on all inputs.
    pretraining : {"joint", "per-view"}, default "joint"
        Whether the views are pre-trained together, so that their layers correspond.
    init : {"nndsvd", "random"}, default "nndsvd"
        How pre-training starts.
    assign_labels : {"kmeans", "spectral"}, default "kmeans"
        How H* is clustered.
    pretrain_iter : int, default 300
        Rounds of pre-training for each layer.
    max_iter : int, default 50
        Rounds of fine-tuning. All of them are run.
    {common parameters}

    Attributes
    ----------
    {common attributes}
    consensus_ : (n_learned, layers[-1]) array
        H*.
    bases_, representations_, graphs_ : for each view, a list with one entry for each layer
        W_i, H_i, and the net graph S_i (attractive less repulsive).
    objective_ : (n_iter,) array
        The objective after each round of fine-tuning.
    n_iter_ : int

    References
    ----------
    - "Multiview Deep Autoencoder-Inspired Layerwise Error-Correcting Non-Negative Matrix
      Factorization", Mathematics 13(9), 1422, 2025. doi:10.3390/math13091422

    Examples
    --------
    >>> from viewfuse import datasets
    >>> model = MVDALENMF(4, layers=(12, 6)).fit(datasets.make_views(n_samples=300, n_clusters=4))
    >>> model.consensus_.shape
    (300, 6)
    """

    layers: tuple[int, ...] = (64, 32)
    error_correction: float = 0.01
    graph_weight: float = 10.0
    repulsion: bool = True
    weighting: str = "agreement"
    gamma: float = 2.0
    n_neighbors: int = 5
    graphs: str = "layers"
    pretraining: str = "joint"
    init: str = "nndsvd"
    assign_labels: str = "kmeans"
    pretrain_iter: int = 300
    max_iter: int = 50
    max_samples: int = 32_768

    method_name: ClassVar[str] = "mvdale-nmf"
    algorithm: ClassVar[str] = (
        "deep, autoencoder-like non-negative matrix factorisation with graph regularisation "
        "(Mathematics 13, 1422, 2025, as corrected in the viewfuse manual), after which the "
        "views' consensus layer is clustered"
    )
    _rules: ClassVar[dict[str, Rule]] = {
        "layers": list_of(whole(1, 4096)),
        "error_correction": number(0),
        "graph_weight": number(0),
        "repulsion": one_of(True, False),
        "weighting": one_of("agreement", "equal", "paper"),
        "gamma": number(1, ends="()"),
        "n_neighbors": whole(1, 200),
        "graphs": one_of("layers", "views", "joined"),
        "pretraining": one_of("joint", "per-view"),
        "init": one_of("nndsvd", "random"),
        "assign_labels": one_of("kmeans", "spectral"),
        "pretrain_iter": whole(0),
        "max_iter": whole(0),
    }

    @staticmethod
    def default_grid(k: int) -> Grid:
        return {"graph_weight": (1.0, 10.0, 100.0), "n_neighbors": (3, 5, 10)}

    def learn(self, reduced: Reduced, k: int, rng: np.random.Generator) -> Learned:
        scaled = scale_views(reduced, NON_NEGATIVE, k)
        tables = scaled.tables
        names = reduced.sample.views.names
        check_non_negative(tables, names)
        groupings = in_parallel(feature_grouping, tables)
        merged = [
            t if g is None else np.ascontiguousarray(t @ g)
            for t, g in zip(tables, groupings, strict=True)
        ]
        factors = self._pretrain(merged, reduced.joint.weights, reduced.seed)
        graphs = self._graphs(tables, factors)
        inputs = list(map(_ViewInput, tables, merged, groupings))
        consensus, alpha, objective = self._fine_tune(
            inputs, factors, graphs, reduced.joint.weights
        )
        if self.weighting == "paper" and len(alpha) > 1 and alpha.max() > 0.99:
            warnings.warn(
                f"Eq. 30 has collapsed onto view {names[alpha.argmax()]!r}; the "
                "weights do not measure importance. Use weighting='agreement'.",
                stacklevel=3,
            )

        sample = reduced.sample
        self.consensus_ = sample.in_given_order(consensus)
        self.bases_ = [bases for bases, _ in factors]
        self.representations_ = [list(map(sample.in_given_order, layers)) for _, layers in factors]
        self.graphs_ = _map_shared(sample.graph_in_given_order, graphs)
        self.objective_ = np.array(objective)
        self.n_iter_ = len(objective)
        cluster = kmeans if self.assign_labels == "kmeans" else spectral_labels
        labels = cluster(unit_rows(consensus), k, rng)
        encoders = [reduce(np.matmul, bases) for bases in self.bases_]
        shares = (alpha / alpha.max()) ** self.gamma
        encoded = [f"view{view}/linear" for view in range(len(tables))]
        stages = [
            *for_each(map(Linear, encoders), scaled.names, encoded),
            stage(WeightedMean(shares), ["present", *encoded], "embedding"),
            stage(NormaliseRows(), ["embedding"], "embedding"),
        ]
        return Learned(labels, stages, alpha, scaled)

    def _pretrain(self, tables: Sequence[Table], weights: Array, seed: int) -> list[Factors]:
        def run(group: Sequence[Table]) -> list[Factors]:
            rng = np.random.default_rng(seed)
            return pretrain(group, self.layers, self.pretrain_iter, self.init, rng)

        if self.pretraining == "joint":
            if self.weighting == "agreement":
                tables = _muted(tables, weights)
            return run(tables)
        return in_parallel(lambda table: run([table])[0], tables)

    def _fine_tune(
        self,
        inputs: list[_ViewInput],
        factors: list[Factors],
        graphs: list[list[Sparse]],
        learned_weights: Array,
    ) -> tuple[Array, Array, list[float]]:
        """Update `factors` in place. Returns H*, alpha and the course of J."""
        order = local_order(graphs[0][0])
        weighted = _map_shared(lambda g: float(self.graph_weight) * g[order][:, order], graphs)
        networks = []
        for view, (bases, layers), own in zip(inputs, factors, weighted, strict=True):
            layers[:] = [layer[order] for layer in layers]
            data = Input(view.merged[order], float(squared_norms(view.table).sum(dtype=float)))
            networks.append(Network(data, bases, layers, own, float(self.error_correction)))

        def release() -> None:
            for view, network in zip(inputs, networks, strict=True):
                if view.grouping is not None:
                    basis = resident(view.grouping @ from_tensor(network.bases[0]))
                    network.take(Input(view.table[order]), basis)

        settings = self.weighting, self.gamma, self.max_iter
        consensus, alpha, objective = fine_tune(networks, *settings, learned_weights, release)
        if not self.max_iter:
            release()
        back = np.argsort(order)
        for bases, layers in factors:
            bases[:] = map(from_tensor, bases)
            layers[:] = [from_tensor(layer)[back] for layer in layers]
        return consensus[back], alpha, objective

    def _graphs(self, tables: Sequence[Table], factors: list[Factors]) -> list[list[Sparse]]:
        def graph(points: Table) -> Sparse:
            return net_graph(points, self.n_neighbors, self.repulsion)

        if self.graphs == "joined":
            return [[graph(joined(tables))] * len(self.layers)] * len(tables)
        if self.graphs == "views":
            return [[graph(table)] * len(self.layers) for table in tables]
        if self.pretraining == "joint":  # every view has the same layers
            return [list(map(graph, factors[0][1]))] * len(tables)
        return [list(map(graph, layers)) for _, layers in factors]


def _muted(tables: Sequence[Table], weights: Array) -> list[Table]:
    """Scale down views of little weight, or their noise would take up the shared layers."""
    factors = (len(tables) * weights / FULL_SHARE).tolist()
    return [t * f if f < 1 else t for t, f in zip(tables, factors, strict=True)]


def _map_shared(
    function: Callable[[Sparse], Sparse], graphs: list[list[Sparse]]
) -> list[list[Sparse]]:
    """Map every graph, and keep those that views or layers share shared."""
    distinct = {id(graph): graph for own in graphs for graph in own}
    mapped = {key: function(graph) for key, graph in distinct.items()}
    return [[mapped[id(graph)] for graph in own] for own in graphs]

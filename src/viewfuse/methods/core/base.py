"""The base of all estimators: everything but the method's own mathematics."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from viewfuse._runtime.device import TORCH_DEVICES, use_device
from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.threads import claim_cores
from viewfuse._runtime.types import Array, Sparse
from viewfuse.data import Views, as_views
from viewfuse.data.schema import Schema, Source
from viewfuse.errors import InputError
from viewfuse.graph.affinity import adaptive_graph
from viewfuse.graph.neighbours import neighbours
from viewfuse.methods.core.cluster_count import KChoice, axes_needed, choose_k
from viewfuse.methods.core.fusion import Fusion
from viewfuse.methods.core.judge import JUDGING_NEIGHBOURS, Judge
from viewfuse.methods.core.parameters import Grid, Rule, list_of, one_of, view_kinds, whole
from viewfuse.methods.core.predictor import Assignment, Predictor, check_every_sample_has_a_view
from viewfuse.methods.core.regression import Regression
from viewfuse.methods.core.sample import Sample
from viewfuse.methods.core.training import Learned, Training
from viewfuse.methods.core.voters import Voters
from viewfuse.preprocess import GENTLE, Preparation, Preset, Recipe
from viewfuse.progress import log

MAX_CLUSTERS = 1000
MAX_VIEWS = 200
JUDGED_ROWS = 8192

_COMMON_RULES = {
    "n_clusters": whole(1, MAX_CLUSTERS) | one_of("auto"),
    "k_range": Rule(
        f"two whole numbers from 2 to {MAX_CLUSTERS}, the lower first",
        lambda ends: (
            list_of(whole(2, MAX_CLUSTERS)).accepts(ends) and len(ends) == 2 and ends[0] <= ends[1]
        ),
    ),
    "max_samples": whole(2),
    "device": Rule("'cpu' or 'cuda'", one_of("cpu", *TORCH_DEVICES).accepts),
    "random_state": whole(0, 2**32 - 1)
    | Rule("None", lambda value: value is None or isinstance(value, np.random.RandomState)),
}


@dataclass(eq=False, repr=False)
class MultiViewClustering(
    ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, BaseEstimator
):
    """Parameters and results that all viewfuse estimators have.

    Parameters
    ----------
    n_clusters : int or "auto"
    k_range : (int, int)
        The fewest and most clusters that "auto" considers.
    preparation : str, or a list or dict with one for each view
        The kind of a view, which decides how it is scaled: "counts", "skewed", "intensities",
        "binary", "continuous" or "reduced". "auto" judges by its values.
    max_samples : int
        Larger data is learned from this many rows, then labelled block by block.
    device : "cpu" or "cuda"
    random_state : int, RandomState or None

    Attributes
    ----------
    labels_, second_labels_ : (n_samples,)
        Each sample's cluster, numbered from 0 by falling size, and its second-best cluster.
    confidence_ : (n_samples,)
        From 0 to 1, higher is surer. It ranks samples and is not a probability.
    disagreement_ : (n_samples, n_views)
        From 0 to 2: how far each view of a sample is from the consensus. NaN where absent.
    embedding_ : (n_samples, n_dimensions)
    n_clusters_, view_names_, view_weights_, seed_
    preparation_ : dict
        For each view, its kind and how it was scaled.
    k_choice_ : KChoice or None
        The evidence for each number of clusters, if it was chosen.
    sample_indices_ : (n_learned,)
        The rows that the method learned from, and that its own matrices describe.
    """

    n_clusters: int | str = "auto"
    _: KW_ONLY
    k_range: tuple[int, int] = (2, 120)
    preparation: Any = "auto"
    max_samples: int = 250_000
    device: str = "cpu"
    random_state: Any = 0

    method_name: ClassVar[str]
    preset: ClassVar[Preset] = GENTLE
    _rules: ClassVar[dict[str, Rule]] = {}
    _encoder_records: ClassVar[tuple[type, ...]]

    @classmethod
    def records(cls) -> tuple[type, ...]:
        """The dataclasses that a model file of this method may hold."""
        return (
            Predictor,
            Schema,
            Fusion,
            Preparation,
            Recipe,
            Voters,
            KChoice,
            *cls._encoder_records,
        )

    @staticmethod
    def default_grid(k: int) -> Grid:
        """The settings that `viewfuse.search` tries for `k` clusters."""
        return {}

    def _learn(self, training: Training) -> Learned:
        """The method itself. It also stores its own fitted attributes."""
        raise NotImplementedError

    def _check_views(self, views: Views) -> None:
        """A method's own demands on the data."""

    def _fixed_weights(self, views: Views) -> Array | None:
        return None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the samples of `X`. `y` is ignored.

        `X` is a `Views`; a list or dict of arrays, sparse matrices or DataFrames; a MuData; or
        one table. Samples are rows.
        """
        for name, rule in (_COMMON_RULES | self._rules).items():
            rule.check(name, getattr(self, name))
        with use_device(self.device), claim_cores():
            views = as_views(X)
            training = self._training(views)
            log.info("Fitting %s with %d clusters", type(self).__name__, training.k)
            encoder, labels, weights = self._learn(training)
            sample, embedding = training.sample, encoder(training.rows)
            voters = Voters.fit(embedding, labels, training.k, len(views))
            schema = Schema.of(views, get_tags(self).input_tags.pairwise)
            predictor = Predictor(schema, sample.blanks, training.fusion, encoder, voters)
            log.info("Labelling %d samples", len(views))
            if len(sample.rows) == len(views):
                parts = map_rows(
                    predictor.assign_embedded, embedding, training.codes, sample.present
                )
                assignment = Assignment(*map(sample.in_given_order, parts))
            else:
                sources = [Source(view) for view in range(len(views.names))]
                assignment = predictor.assign(views, sources, self.device)
        self.seed_, self.view_weights_ = training.seed, np.asarray(weights, float)
        self.sample_indices_ = np.sort(sample.rows)
        self._store(predictor, assignment, assignment.labels[sample.rows])
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return `embedding_`."""
        return self.fit(X).embedding_

    def assign(self, X: Any) -> Assignment:
        """For new samples: labels, second-best labels, confidence, disagreement and embedding.

        Views and features are matched by name. Whole views may be left out.
        """
        with use_device(self.device), claim_cores():
            views, sources = self._matched(X)
            return self.predictor_.assign(views, sources, self.device)

    def predict(self, X: Any) -> Array:
        """The cluster of each new sample."""
        return self.assign(X).labels

    def transform(self, X: Any) -> Array:
        """The embedding of new samples."""
        return self.assign(X).embedding

    def score(self, X: Any, y: Any = None) -> float:
        """How well the predicted clusters fit `X`, without labels. The best possible is 1.

        Scores compare across methods and parameters, for the same data and number of clusters.
        """
        views = as_views(X)
        return self.judge(views, self.predict(views))

    def judge(self, X: Any, labels: Array) -> float:
        """The label-free score of `score`, for any partition of the samples of `X`."""
        with claim_cores():
            views, sources = self._matched(X)
            if len(views) < 2:
                raise InputError("There is 1 sample. Scoring takes at least 2.")
            sample = Sample.draw(views, JUDGED_ROWS, self.seed_)
            codes = self.predictor_.rows(sources, views.present[sample.rows], *sample.tables).codes
            fusion = self.predictor_.fusion
            lists = neighbours(fusion.places(codes), JUDGING_NEIGHBOURS)[0]
            judge = Judge(Regression(codes), [lists], fusion.softening)
            return judge.score(np.unique(np.asarray(labels)[sample.rows], return_inverse=True)[1])

    def neighbour_graph(self, n_neighbors: int = 15) -> Sparse:
        """Symmetric connectivities between the fitted samples, from their embedding."""
        check_is_fitted(self, "embedding_")
        order = np.random.default_rng(self.seed_).permutation(len(self.embedding_))
        with claim_cores():
            graph = adaptive_graph(*neighbours(self.embedding_[order], n_neighbors + 1))
        return graph[np.argsort(order)][:, np.argsort(order)]

    @property
    def n_clusters_(self) -> int:
        return len(self.predictor_.voters.centres)

    @property
    def view_names_(self) -> tuple[str, ...]:
        return self.predictor_.schema.names

    @property
    def n_features_in_(self) -> int:
        return sum(self.predictor_.schema.widths)

    @property
    def preparation_(self) -> dict[str, str]:
        kinds = zip(self.view_names_, self.predictor_.fusion.kinds, strict=True)
        return {name: f"{kind}: {self.preset[kind]}" for name, kind in kinds}

    @property
    def _n_features_out(self) -> int:
        return int(self.predictor_.voters.points.shape[1])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "predictor_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _training(self, views: Views) -> Training:
        """Check the data against the settings, draw the sample, fuse its views and settle k."""
        check_every_sample_has_a_view(views)
        whole(1, MAX_VIEWS).check("The number of views", len(views.names))
        if len(views) < 2:
            raise InputError("There is 1 sample. Clustering takes at least 2.")
        self._check_views(views)
        kinds = view_kinds(views, self.preparation)
        seed = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31 - 1)

        log.info("Preparing %d views", len(views.names))
        sample = Sample.draw(views, self.max_samples, int(seed))
        k = self.k_range[0] if self.n_clusters == "auto" else int(self.n_clusters)
        if k > sample.n_distinct:
            raise InputError(
                f"There are {sample.n_distinct} distinct samples to learn from, too few for {k} "
                "clusters. Ask for fewer clusters."
            )
        rank = axes_needed(self.k_range[1]) if self.n_clusters == "auto" else 2 * k
        fusion, codes = Fusion.fit(sample, kinds, self._fixed_weights(views), k, rank, int(seed))
        self.k_choice_: KChoice | None = None
        if self.n_clusters == "auto":
            log.info("Choosing the number of clusters")
            self.k_choice_ = choose_k(fusion, codes, self.k_range, sample.n_distinct, int(seed))
            k = self.k_choice_.best
        return Training(sample, fusion.with_rank(2 * k), codes, k, int(seed))

    def _store(self, predictor: Predictor, assignment: Assignment, hash_ordered: Array) -> None:
        """Number the clusters by falling size; among equals, by their first row in hash order."""
        k = len(predictor.voters.centres)
        sizes, first_rows = np.bincount(assignment.labels, minlength=k), np.zeros(k)
        found, where = np.unique(hash_ordered, return_index=True)
        first_rows[found] = where
        numbers = np.argsort(np.lexsort((first_rows, -sizes))).astype(np.int32)
        self.predictor_ = replace(predictor, voters=predictor.voters.renumbered(numbers))
        self.labels_, self.second_labels_ = (
            numbers[assignment.labels],
            numbers[assignment.second_labels],
        )
        self.confidence_, self.disagreement_, self.embedding_ = assignment[2:]
        if not sizes.all():
            warnings.warn(
                f"Only {np.count_nonzero(sizes)} of the {k} clusters have samples. Ask for fewer.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _matched(self, X: Any) -> tuple[Views, list[Source | None]]:
        check_is_fitted(self)
        views = as_views(X)
        check_every_sample_has_a_view(views)
        return views, self.predictor_.schema.match(views, type(self).__name__)

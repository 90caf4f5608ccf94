"""The base of all estimators: it runs the stages of a fit around a method's `learn`."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from viewfuse._runtime.device import use_device
from viewfuse._runtime.threads import claim_cores
from viewfuse._runtime.types import Array, Sparse
from viewfuse.cluster.hierarchy import Hierarchy
from viewfuse.data import Views, as_views
from viewfuse.data.sampling import Sample
from viewfuse.data.schema import Schema
from viewfuse.errors import InputError, NoStructureWarning
from viewfuse.fitting.assembly import Labelled, Learned, assemble, describe
from viewfuse.fitting.counting import choose_k, has_structure
from viewfuse.fitting.demands import check_can_be_clustered, check_enough_rows, check_training_size
from viewfuse.fitting.parameters import (
    COMMON_RULES,
    Grid,
    Rule,
    as_seed,
    given_weights,
    view_settings,
    whole,
)
from viewfuse.fitting.reduction import Reduced, has_context, reduce_views
from viewfuse.graph.knn_graph import knn_graph
from viewfuse.methods.docstrings import with_fragments
from viewfuse.methods.scoring import Scorer
from viewfuse.methods.teachable import Teachable
from viewfuse.model.intake import Intake, take_in, warn_if_many_are_outside
from viewfuse.model.model import NOVELTY_OUTPUTS, OUTPUTS, UNASSIGNED, Assignment, are_placed
from viewfuse.model.running import Results
from viewfuse.pipeline import Pipeline
from viewfuse.preprocess.inspection import ViewSettings
from viewfuse.preprocess.kinds import KINDS
from viewfuse.progress import log


@with_fragments
@dataclass(eq=False, repr=False)
class MultiViewClustering(
    Teachable, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, BaseEstimator
):
    """What all viewfuse estimators share. A subclass names its method and writes `learn`.

    Parameters
    ----------
    {n_clusters}
    {common parameters}

    Attributes
    ----------
    {common attributes}
    """

    n_clusters: int | str = "auto"
    _: KW_ONLY
    k_range: tuple[int, int] = (2, 120)
    view_weights: Any = None
    preparation: Any = "auto"
    missing_values: Any = "auto"
    placeholders: Any = "auto"
    duplicates: str = "auto"
    rescale: str = "auto"
    max_samples: int = 250_000
    device: str = "cpu"
    random_state: Any = 0

    method_name: ClassVar[str]
    algorithm: ClassVar[str] = "a method of the user's own"  # for a methods section
    _rules: ClassVar[dict[str, Rule]] = {}

    def learn(self, reduced: Reduced, k: int, rng: np.random.Generator) -> Learned:
        """The method itself, and a subclass's only hook. It stores its own fitted attributes.

        Parameters
        ----------
        reduced : Reduced
            The training rows and their joint PCA.
        k : int
        rng : numpy.random.Generator

        Returns
        -------
        Learned
        """
        raise NotImplementedError

    @staticmethod
    def default_grid(k: int) -> Grid:
        """The settings that `viewfuse.search` tries for `k` clusters."""
        return {}

    @with_fragments
    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the samples.

        Parameters
        ----------
        {X}
        y : ignored

        Returns
        -------
        self
        """
        for name, rule in (COMMON_RULES | self._rules).items():
            rule.check(name, getattr(self, name))
        with use_device(self.device), claim_cores():
            views = as_views(X)
            reduced = self._reduce(views)
            is_structured = has_structure(reduced)
            is_chosen = self.n_clusters == "auto"
            k_choice = choose_k(reduced, self.k_range, is_structured) if is_chosen else None
            k = int(self.n_clusters) if k_choice is None else k_choice.best

            log.info("Fitting %s with %d clusters", type(self).__name__, k)
            learned = self.learn(reduced, k, np.random.default_rng(reduced.seed))

            log.info("Labelling %d samples", len(views))
            labelled = assemble(reduced, learned, k, k_choice, self._takes_pairs(views))
        self.k_choice_ = k_choice and replace(k_choice, levels=labelled.model.levels)
        self.has_structure_ = is_structured
        self._store(reduced, learned, labelled)
        self._warn_of_doubts(k)
        return self

    @with_fragments
    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """Cluster the samples, and return a copy of `labels_`.

        Parameters
        ----------
        {X}
        y : ignored

        Returns
        -------
        (n_samples,) array of int
        """
        return self.fit(X).labels_.copy()

    @with_fragments
    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Cluster the samples, and return their embedding.

        Parameters
        ----------
        {X}
        y : ignored

        Returns
        -------
        (n_samples, n_dimensions) array
        """
        return self.fit(X).embedding_

    @with_fragments
    def assign(self, X: Any, *, lazy: bool = False) -> Assignment:
        """All that the model says of new samples.

        Parameters
        ----------
        {X}
            Views and features are matched by name. Whole views may be left out.
        lazy : bool, default False
            For Dask arrays, leave every result on the workers as a Dask array. Otherwise only the
            embedding stays there.

        Returns
        -------
        Assignment
            `labels`, `second_labels`, `confidence`, `disagreement`, `embedding`, `level_labels`,
            `novel`, `novelty`, `names` and `probabilities`.
        """
        check_is_fitted(self)
        wanted = self.model_.written(*OUTPUTS, *NOVELTY_OUTPUTS, "probabilities")
        if len(self.levels_) > 1:
            wanted.append("leaves")
        return self.model_.assignment(self._place(X, wanted, lazy))

    @with_fragments
    def predict(self, X: Any) -> Array:
        """The cluster of each new sample.

        Parameters
        ----------
        {X}

        Returns
        -------
        (n_samples,) array of int
            -1 for a sample that has no values, or lies far outside all that the model has seen.
        """
        results = self._place(X, ["labels"])
        return np.where(are_placed(results), results["labels"], UNASSIGNED)

    @with_fragments
    def labels_at(self, k: int, X: Any = None) -> Array:
        """Cut the hierarchy into `k` clusters. Each lies inside one cluster of any coarser cut.

        Parameters
        ----------
        k : int
            From 1 to the number of leaves: about 500, or that of distinct samples if lower.
        {X}
            New samples. By default the fitted ones.

        Returns
        -------
        (n_samples,) array of int
            Numbered from 0, largest first. At `n_clusters_` they are `labels_`.
        """
        hierarchy = self.hierarchy_
        whole(1, len(hierarchy.sizes)).check("k", k)
        if X is not None:
            results = self._place(X, ["leaves"])
            return np.where(are_placed(results), hierarchy.cut(k)[results["leaves"]], UNASSIGNED)
        if not hasattr(self, "_results"):
            raise InputError("A loaded model has no samples of its own. Give some as X.")
        labels = hierarchy.cut(k)[self._results["leaves"]]
        return np.where(self.labels_ == UNASSIGNED, UNASSIGNED, labels)

    @with_fragments
    def transform(self, X: Any) -> Array:
        """The embedding of new samples.

        Parameters
        ----------
        {X}

        Returns
        -------
        (n_samples, n_dimensions) array
        """
        return self._run(X, ["embedding"])["embedding"]

    @with_fragments
    def score(self, X: Any, y: Any = None) -> float:
        """The validity index of the predicted clusters, which needs no labels.

        Parameters
        ----------
        {X}
        y : ignored

        Returns
        -------
        float
            1 at most. It compares across methods, for the same data and number of clusters.
        """
        views = self._read(X)
        return self.judge(views, self.predict(views))

    @with_fragments
    def judge(self, X: Any, labels: ArrayLike) -> float:
        """The validity index of `score`, for any clustering of the samples.

        Parameters
        ----------
        {X}
        labels : (n_samples,) array

        Returns
        -------
        float
        """
        return self._scorer(X)(labels)

    def neighbour_graph(self, n_neighbors: int = 15) -> Sparse:
        """The kNN graph of the fitted samples, from their embedding.

        Parameters
        ----------
        n_neighbors : int, default 15

        Returns
        -------
        (n_samples, n_samples) sparse array
            Symmetric connectivities.
        """
        check_is_fitted(self, "embedding_")
        return knn_graph(np.asarray(self.embedding_), n_neighbors, self.seed_).connectivities

    @property
    def labels_(self) -> Array:
        labels = self._labels.view()
        labels.flags.writeable = False
        return labels

    @labels_.setter
    def labels_(self, _: Array) -> None:
        raise AttributeError(
            "labels_ cannot be set, since predict and the model file would not follow. Use "
            "model.rename({...}), model.split(...) or model.teach(views, labels)."
        )

    @property
    def names_(self) -> Array:
        return self.model_.shown_names

    @property
    def pipeline_(self) -> Pipeline:
        return self.model_.pipeline

    @property
    def schema_(self) -> Schema:
        return self.model_.schema

    @property
    def hierarchy_(self) -> Hierarchy:
        check_is_fitted(self)
        hierarchy: Hierarchy = self.model_.tree
        return hierarchy

    @property
    def n_clusters_(self) -> int:
        return self.model_.n_clusters

    @property
    def levels_(self) -> tuple[int, ...]:
        return self.model_.levels

    @property
    def batches_(self) -> tuple[str, ...]:
        return tuple(getattr(self.pipeline_.step_for("corrected"), "batches", ()))

    @property
    def smoothing_steps_(self) -> int:
        return int(getattr(self.pipeline_.step_for("view0/smoothed"), "n_steps", 0))

    @property
    def view_names_(self) -> tuple[str, ...]:
        return self.schema_.names

    @property
    def n_features_in_(self) -> int:
        return sum(self.schema_.widths)

    @property
    def feature_names_in_(self) -> Array:
        named = [names for names in self.schema_.features if names is not None]
        if len(named) < len(self.schema_.names):
            raise AttributeError("feature_names_in_ exists only if every view had feature names.")
        return np.array([name for names in named for name in names], object)

    @property
    def _n_features_out(self) -> int:
        return int(self.pipeline_.step_for("labels").centres.shape[1])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _takes_pairs(self, views: Views) -> bool:
        """Whether the tables are kernels or graphs among the samples, and not features."""
        return get_tags(self).input_tags.pairwise and views.graphs is None

    def _reduce(self, views: Views) -> Reduced:
        log.info("Preparing %d views", len(views.names))
        seed = as_seed(self.random_state)
        views.survey(self.max_samples, seed)
        check_can_be_clustered(views)
        check_training_size(views, self.max_samples)
        names = views.names
        settings = view_settings(names, self.preparation, self.missing_values, self.placeholders)
        weights = given_weights(self.view_weights, names)
        if has_context(views) and self._takes_pairs(views):
            raise InputError(
                "A batch or coordinates change features, so give features, not kernels."
            )
        sample = Sample.draw(views, self.max_samples, seed)
        # Equal rows in different batches or places are different samples.
        if self.duplicates == "auto" and not has_context(views):
            sample = sample.without_copies(seed)
        fewest = self.k_range[0] if self.n_clusters == "auto" else self.n_clusters
        check_enough_rows(sample, int(fewest))
        return reduce_views(views, sample, settings, weights, seed, self.device)

    def _choose_k(self, views: Views) -> int:
        """The number of clusters that a fit would have, without the fit."""
        with use_device(self.device), claim_cores():
            return choose_k(self._reduce(views), self.k_range, is_structured=True).best

    def _store(self, reduced: Reduced, learned: Learned, labelled: Labelled) -> None:
        self.model_, results, numbers = labelled
        self._store_results(results)
        self.suspects_ = {}
        self._per_cluster = tuple(learned.per_cluster)
        for name, matrix in learned.per_cluster.items():
            setattr(self, name, matrix[:, np.argsort(numbers)])

        weights = learned.view_weights
        self.view_weights_ = np.asarray(reduced.joint.weights if weights is None else weights)
        self._fitted_weights = self.view_weights_
        self.seed_ = reduced.seed
        self.sample_indices_ = np.sort(reduced.sample.drawn_rows)
        self.view_kinds_ = tuple(spec.kind for spec in reduced.inspection.specs)
        self.preparation_ = describe(reduced, learned, self._takes_pairs(reduced.runner.views))
        self.correction_ = reduced.correction
        self.graph_weights_ = reduced.graph_weights
        self.notes_ = reduced.notes

    def _store_results(self, results: Results) -> None:
        self._results = results
        assignment = self.model_.assignment(self.model_.regrouped(results))
        self._labels = assignment.labels
        self.second_labels_ = assignment.second_labels
        self.confidence_ = assignment.confidence
        self.disagreement_ = assignment.disagreement
        self.embedding_ = assignment.embedding
        self.level_labels_ = assignment.level_labels
        self.novelty_ = assignment.novelty
        self.probabilities_ = assignment.probabilities

    def _warn_of_doubts(self, k: int) -> None:
        if (n_found := self.labels_.max() + 1) < k:
            message = f"Only {n_found} of the {k} clusters have samples. Ask for fewer."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        if k > 1 and not self.has_structure_:
            warnings.warn(
                "The data is no more clustered than one group or a gradient would be. The "
                f"{k} clusters are one way to split it, and no evidence of distinct groups.",
                NoStructureWarning,
                stacklevel=3,
            )

    def _place(self, X: Any, wanted: Sequence[str], lazy: bool = False) -> Results:
        """As `_run`, with what it takes to tell which samples can be placed at all."""
        check_is_fitted(self)
        names = dict.fromkeys([*wanted, *self.model_.written("present", "outside")])
        results = self._run(X, list(names), lazy)
        if "outside" in results and not lazy:
            warn_if_many_are_outside(results["outside"] & results["present"].any(axis=1))
        return results

    def _run(self, X: Any, wanted: Sequence[str], lazy: bool = False) -> Results:
        with use_device(self.device), claim_cores():
            runner, pipeline = self._intake(X)
            if lazy and runner.is_lazy(pipeline):
                return runner.defer(pipeline, runner.run(pipeline, wanted, np.arange(1)))
            return runner.label(pipeline, wanted)

    def _scorer(self, X: Any) -> Scorer:
        return Scorer(self._intake(X), self.n_clusters_, self.seed_)

    def _fitted_settings(self) -> list[ViewSettings]:
        """For each fitted view, the user's settings with the kind that the fit found."""
        kinds = [kind if kind in KINDS else "auto" for kind in self.view_kinds_]  # of any release
        return view_settings(self.view_names_, kinds, self.missing_values, self.placeholders)

    def _read(self, X: Any) -> Views:
        """Tables and raw text are encoded as the fitted ones were."""
        check_is_fitted(self)
        return self.schema_.read(X)

    def _intake(self, X: Any) -> Intake:
        views = self._read(X)
        COMMON_RULES["rescale"].check("rescale", self.rescale)
        return take_in(self.model_, views, self.rescale, self.device, type(self).__name__)

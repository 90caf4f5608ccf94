"""The estimators' methods for teaching and editing. The work is done in `viewfuse.teaching`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from viewfuse._runtime.device import use_device
from viewfuse._runtime.threads import claim_cores
from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.data.sampling import random_rows
from viewfuse.errors import InputError
from viewfuse.fitting.parameters import whole
from viewfuse.methods.docstrings import with_fragments
from viewfuse.model.intake import Intake
from viewfuse.model.model import DECISIONS, NOVELTY_OUTPUTS, OUTPUTS, Assignment, Model, are_placed
from viewfuse.model.running import Results
from viewfuse.teaching import edits, lesson, questions
from viewfuse.teaching.answers import read_answers
from viewfuse.teaching.space import RECALLED, source_of
from viewfuse.teaching.steps import NOT_RECALLED

MAX_SPLIT_ROWS = 8192  # bounds the cost
FIRST_QUESTIONS_PER_CLUSTER = 3


class Teachable:
    """All but `ask` return a new fitted model, and leave this one as it is."""

    model_: Model
    seed_: int
    device: str
    view_weights_: Any
    suspects_: dict[int, str]
    _fitted_weights: Array  # of the views, before any answers
    _results: Results  # of the model's own samples, before any regrouping
    _per_cluster: tuple[str, ...] = ()  # fitted attributes with a column for each cluster

    if TYPE_CHECKING:

        def _read(self, X: Any) -> Views: ...
        def _intake(self, X: Any) -> Intake: ...
        def _store_results(self, results: Results) -> None: ...
        def assign(self, X: Any, *, lazy: bool = False) -> Assignment: ...
        def predict(self, X: Any) -> Array: ...

    @with_fragments
    def ask(self, X: Any, n_questions: int | None = None) -> Array:
        """The samples whose labels would teach most.

        At first these are typical samples. Once the model is taught, they are typical samples of
        any group that no answer has reached, and then doubtful ones.

        Parameters
        ----------
        {X}
        n_questions : int, optional
            By default three for each cluster, and one for each once the model is taught.

        Returns
        -------
        (n_questions,) array of int
            Positions in `X`. No sample has an answer yet, and no two are equal. If there are not
            so many of those, all of them.
        """
        with self._working():
            if n_questions is None:
                per_cluster = 1 if self.model_.written(RECALLED) else FIRST_QUESTIONS_PER_CLUSTER
                n_questions = per_cluster * self.model_.n_clusters
            whole(1).check("n_questions", n_questions)
            return questions.ask(self.model_, self._intake(X), int(n_questions), self.seed_)

    @with_fragments
    def teach(self, X: Any, known: Any) -> Self:
        """Learn the grouping that some labels mean.

        The labels name the clusters, move their borders, and may weigh the views anew. A distinct
        cluster that has no label stays, without a name. Each labelled sample keeps its label.

        Parameters
        ----------
        {X}
        known : (n_samples,) array, or a dict or Series by sample ID or position
            Each sample's name, or None where it is unknown. An entry replaces what the model was
            told of that sample before. A sample without an entry keeps its earlier answer.

        Returns
        -------
        estimator
            Its `labels_` are those of `X`. See also `probabilities_`, `answered_` and `suspects_`.
        """
        with self._working():
            views = self._read(X)
            answers = read_answers(known, views, [name for name in self.model_.names if name])
            recalled = getattr(self, "_results", {}).get(RECALLED, np.zeros(0))
            hint = np.flatnonzero(recalled[: len(views)] != NOT_RECALLED)
            learned = lesson.teach(self.model_, self._intake(views), answers, hint, self.seed_)
            taught = self._with_model(learned.model)
            taught.model_, results = lesson.numbered_by_size(learned.model, taught._label(views))
        taught._store_results(results)
        is_reweighed = learned.view_shares is not None
        taught.view_weights_ = learned.view_shares if is_reweighed else self._fitted_weights
        taught.suspects_ = learned.suspects
        return taught

    def rename(self, names: Mapping[Any, Any]) -> Self:
        """Name clusters. Clusters with one name merge, and later numbers close the gap.

        Parameters
        ----------
        names : dict or Series
            From a cluster's number or name to its new name. None takes a name away.

        Returns
        -------
        estimator
        """
        check_is_fitted(self)
        if not hasattr(names, "items"):
            raise InputError(f"names is {names!r}. Give a dict, such as {{0: 'B', 1: 'T'}}.")
        return self._edited(edits.renamed(edits.with_tree(self.model_), names))

    def at_level(self, k: int) -> Self:
        """The model whose clusters are those of `labels_at(k)`.

        Parameters
        ----------
        k : int

        Returns
        -------
        estimator
            The parts of a cluster "T" are "T.1", "T.2" and so on. A union has no name.
        """
        check_is_fitted(self)
        whole(1, len(self.model_.tree.sizes)).check("k", k)
        return self._edited(edits.at_level(self.model_, int(k)))

    @with_fragments
    def split(self, X: Any, cluster: int | str, n_parts: int = 2) -> Self:
        """Cluster one cluster's samples anew. The other clusters stay as they are.

        Parameters
        ----------
        {X}
        cluster : int or str
            Its number, or its name.
        n_parts : int, default 2

        Returns
        -------
        estimator
            Its `labels_` are those of `X`. The largest part keeps the cluster's number, and the
            others come last. The parts of "T" are "T.1", "T.2" and so on.
        """
        with self._working():
            views, model = self._read(X), edits.with_tree(self.model_)
            number = edits.cluster_number(model, cluster)
            whole(2).check("n_parts", n_parts)
            rows = random_rows(views, MAX_SPLIT_ROWS, self.seed_, self.predict(views) == number)
            if (n_distinct := len(np.unique(views.row_hashes[rows], axis=0))) < n_parts:
                raise InputError(
                    f"Cluster {cluster!r} has {n_distinct} different samples, too few for "
                    f"{n_parts} parts."
                )
            assert model.hierarchy is not None
            source, measured = source_of(model.pipeline), model.hierarchy.inputs[0]
            runner, pipeline = self._intake(views)
            values = runner.run(pipeline, model.written(source, measured), rows)
            edited = self._with_model(
                edits.split(model, number, int(n_parts), values[source], values[measured])
            )
            results = edited._label(views)
        tree = edited.model_.tree
        sizes = np.bincount(results["leaves"][are_placed(results)], minlength=len(tree.sizes))
        edited.model_ = edited.model_.with_step("leaves", replace(tree, sizes=sizes))
        edited._store_results(results)
        edited.suspects_ = {}
        return edited

    @with_fragments
    def numbered_like(self, earlier: "Teachable", X: Any) -> Self:
        """Give each cluster the number and the name that it had in an earlier model.

        Parameters
        ----------
        earlier : a fitted estimator
        {X}
            The samples by which clusters are matched: usually those of this fit.

        Returns
        -------
        estimator
            A new cluster gets a number that the earlier model did not use. The number of a
            cluster that has vanished stays empty.
        """
        if not isinstance(earlier, Teachable):
            raise InputError("The earlier model comes first: model.numbered_like(earlier, views).")
        labels, before = self.predict(X), earlier.assign(X)
        model = edits.with_tree(self.model_)
        return self._edited(edits.numbered_like(model, earlier.model_, labels, before))

    @property
    def answered_(self) -> Array:
        recall = self.model_.pipeline.step_for(RECALLED)
        if recall is None:
            return np.zeros(len(self._results["labels"]), bool)
        return np.asarray(recall.are_answered(self._results[RECALLED]))

    @contextmanager
    def _working(self) -> Iterator[None]:
        check_is_fitted(self)
        with use_device(self.device), claim_cores():
            yield

    def _with_model(self, model: Model) -> Self:
        """A copy, without what describes only the clusters of the fit."""
        changed = copy(self)
        changed.model_ = model
        if model.classifier is not self.model_.classifier or model.regrouping is not None:
            for name in self._per_cluster:
                vars(changed).pop(name, None)
        return changed

    def _edited(self, edit: edits.Edited) -> Self:
        edited = self._with_model(edit.model)
        if hasattr(self, "_results"):
            edited._store_results(self._results | {"leaves": edit.leaves[self._results["leaves"]]})
            edited.suspects_ = {}
        return edited

    def _with_samples(self, views: Views) -> Self:
        """A copy whose own samples are these, as a loaded model needs for a report."""
        with self._working():
            results = self._label(views)
        changed = copy(self)
        changed._store_results(results)
        changed.suspects_ = {}
        return changed

    def _label(self, views: Views) -> Results:
        """All that the model keeps of its own samples, before any regrouping."""
        runner, pipeline = self._intake(views)
        parts = Model.of(self.model_.schema, pipeline, matcher=None)
        before = replace(parts, regrouping=None).pipeline
        wanted = *OUTPUTS, *DECISIONS, *NOVELTY_OUTPUTS, "leaves", "present", RECALLED
        return runner.label(before, self.model_.written(*wanted))

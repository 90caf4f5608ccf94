"""A fitted model as typed parts, and what it says of each sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from viewfuse._runtime.chunks import look_up
from viewfuse._runtime.types import Array
from viewfuse.data.schema import Schema
from viewfuse.errors import InputError
from viewfuse.model.cohorts import Matcher
from viewfuse.model.running import Results
from viewfuse.pipeline import Pipeline, Stage

OUTPUTS = ("labels", "second_labels", "confidence", "disagreement", "embedding")  # of every model
DECISIONS = ("labels", "second_labels", "confidence", "probabilities")  # the last only if taught
NOVELTY_OUTPUTS = ("novelty", "novel", "outside")
UNASSIGNED = -1


class Assignment(NamedTuple):
    """What a model says of each sample. The fields match the estimators' attributes.

    Attributes
    ----------
    labels, second_labels : (n_samples,) array of int
        -1 for a sample that has no values, or lies far outside all that the model has seen.
    confidence : (n_samples,) array
    disagreement : (n_samples, n_views) array
    embedding : (n_samples, n_dimensions) array
    level_labels : (n_samples, n_levels) array of int
    novel : (n_samples,) array of bool, or None
        Whether `novelty` is above that of 96% of the fitted samples.
    novelty : (n_samples,) array, or None
        Higher is stranger. A typical fitted sample has about 0. Both are None if the model was
        saved without the means to judge them.
    names : (n_samples,) array of str
        The name of each sample's cluster. None where the label is -1, or "" if lazy.
    probabilities : (n_samples, n_clusters) array, or None
        Calibrated, and 0 where the label is -1. Only a taught model has them.
    """

    labels: Array
    second_labels: Array
    confidence: Array
    disagreement: Array
    embedding: Array
    level_labels: Array
    novel: Array | None
    novelty: Array | None
    names: Array
    probabilities: Array | None


class Edit(NamedTuple):
    """One thing that the user did to a model."""

    action: str  # "taught", "renamed", "split", "cut" or "numbered"
    n_before: int  # clusters
    n_after: int
    n_answers: int = 0


@dataclass(frozen=True)
class Model:
    """The parts are stages of one pipeline. A model of an early release lacks the later ones."""

    schema: Schema
    encoder: Pipeline  # from the views to the values that the other parts read
    classifier: Stage  # writes "labels", "second_labels" and "confidence"
    hierarchy: Stage | None  # writes "leaves"
    novelty: Stage | None  # writes "novel"
    matcher: Matcher | None  # brings a new cohort to the fitted samples
    levels: tuple[int, ...]
    regrouping: Stage | None = None  # rewrites the classifier's outputs, leaf by leaf
    given_names: tuple[str | None, ...] = ()  # of the clusters, if any has one
    edits: tuple[Edit, ...] = ()

    @classmethod
    def of(
        cls,
        schema: Schema,
        stages: Sequence[Stage],
        matcher: Matcher | None,
        levels: Sequence[int] = (),
    ) -> "Model":
        """Tell the parts of a pipeline by what they write. A later part overrules an earlier."""

        def last_to_write(name: str, among: Sequence[Stage] = stages) -> Stage | None:
            return next((each for each in reversed(among) if name in each.outputs), None)

        classifier, hierarchy, novelty = map(last_to_write, ("labels", "leaves", "novel"))
        regrouping = None
        if classifier is not None and "leaves" in classifier.inputs:
            regrouping = classifier
            classifier = last_to_write("labels", stages[: stages.index(regrouping)])
        if classifier is None:
            raise ValueError("No step writes the labels.")
        parts = classifier, hierarchy, regrouping, novelty
        encoder = Pipeline(each for each in stages if not any(each is part for part in parts))
        model = cls(schema, encoder, classifier, hierarchy, novelty, matcher, (), regrouping)
        return replace(model, levels=tuple(levels) or (model.n_clusters,))

    @cached_property
    def pipeline(self) -> Pipeline:
        parts = self.classifier, self.hierarchy, self.regrouping, self.novelty
        return Pipeline([*self.encoder, *filter(None, parts)])

    @property
    def names(self) -> tuple[str | None, ...]:
        """None for a cluster that has none."""
        return self.given_names or (None,) * self.n_clusters

    @property
    def has_names(self) -> bool:
        return any(self.given_names)

    @property
    def shown_names(self) -> Array:
        """A cluster without a name goes by its number, unless another has that for a name."""
        taken = set(self.names)
        shown = []
        for number, name in enumerate(self.names):
            stand_in = str(number)
            while stand_in in taken:
                stand_in = f"unnamed {stand_in}"
            shown.append(stand_in if name is None else name)
        return np.array(shown, object)

    @property
    def n_clusters(self) -> int:
        return len(self.pipeline.step_for("labels").centres)

    @property
    def tree(self) -> Any:
        if self.hierarchy is None:
            raise InputError("The model was saved without a hierarchy. Fit it again.")
        return self.hierarchy.step

    def written(self, *names: str) -> list[str]:
        """Those of these values that some step writes."""
        return [name for name in dict.fromkeys(names) if self.pipeline.step_for(name) is not None]

    def with_step(self, name: str, step: Any) -> "Model":
        """With another step in place of the last one that writes this value."""
        stages = list(self.pipeline)
        last = max(place for place, each in enumerate(stages) if name in each.outputs)
        stages[last] = stages[last]._replace(step=step)
        changed = Model.of(self.schema, stages, self.matcher, self.levels)
        return replace(changed, given_names=self.given_names, edits=self.edits)

    def recording(self, edit: Edit) -> "Model":
        """With the edit on record, and the new number of clusters among the levels."""
        levels = set(self.levels)
        if edit.n_after not in levels:
            levels = levels - {edit.n_before} | {edit.n_after}
        possible = sorted(level for level in levels if level <= len(self.tree.sizes))
        return replace(self, levels=tuple(possible), edits=(*self.edits, edit))

    def regrouped(self, results: Results) -> Results:
        """From the classifier's outputs and the leaves to the model's outputs."""
        if self.regrouping is None:
            return results
        step, inputs, outputs = self.regrouping
        return results | dict(zip(outputs, step(*map(results.get, inputs)), strict=True))

    def assignment(self, results: Results) -> Assignment:
        """From the pipeline's outputs."""
        level_labels = results["labels"][:, None]
        if len(self.levels) > 1:
            by_leaf = np.column_stack([self.tree.cut(k) for k in self.levels])
            level_labels = look_up(by_leaf, results["leaves"])
        is_placed = are_placed(results)
        labels = np.where(is_placed, results["labels"], UNASSIGNED)
        probabilities = results.get("probabilities")
        return Assignment(
            labels=labels,
            second_labels=np.where(is_placed, results["second_labels"], UNASSIGNED),
            confidence=results["confidence"] * is_placed,
            disagreement=results["disagreement"],
            embedding=results["embedding"],
            level_labels=np.where(is_placed[:, None], level_labels, UNASSIGNED),
            novel=results.get("novel"),
            novelty=results.get("novelty"),
            names=look_up(np.append(self.shown_names, [None]), labels),
            probabilities=None if probabilities is None else probabilities * is_placed[:, None],
        )


def are_placed(results: Results) -> Array:
    """Whether each sample has a view, and lies within reach of the fitted samples."""
    has_view = results["present"].any(axis=1)
    return has_view & ~results["outside"] if "outside" in results else has_view

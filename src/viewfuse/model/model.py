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
    """

    labels: Array
    second_labels: Array
    confidence: Array
    disagreement: Array
    embedding: Array
    level_labels: Array
    novel: Array | None
    novelty: Array | None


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

    @classmethod
    def of(
        cls,
        schema: Schema,
        stages: Sequence[Stage],
        matcher: Matcher | None,
        levels: Sequence[int] = (),
    ) -> "Model":
        """Tell the parts of a pipeline by what they write."""
        parts = [
            next((each for each in stages if name in each.outputs), None)
            for name in ("labels", "leaves", "novel")
        ]
        classifier, hierarchy, novelty = parts
        if classifier is None:
            raise ValueError("No step writes the labels.")
        encoder = Pipeline(each for each in stages if not any(each is part for part in parts))
        model = cls(schema, encoder, classifier, hierarchy, novelty, matcher, tuple(levels))
        return model if levels else replace(model, levels=(model.n_clusters,))

    @cached_property
    def pipeline(self) -> Pipeline:
        parts = self.classifier, self.hierarchy, self.novelty
        return Pipeline([*self.encoder, *filter(None, parts)])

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
        return [name for name in names if self.pipeline.step_for(name) is not None]

    def with_step(self, name: str, step: Any) -> "Model":
        """With another step in place of the one that writes this value."""
        return Model.of(self.schema, self.pipeline.with_step(name, step), self.matcher, self.levels)

    def assignment(self, results: Results) -> Assignment:
        """From the pipeline's outputs."""
        level_labels = results["labels"][:, None]
        if len(self.levels) > 1:
            by_leaf = np.column_stack([self.tree.cut(k) for k in self.levels])
            level_labels = look_up(by_leaf, results["leaves"])
        is_placed = are_placed(results)
        return Assignment(
            labels=np.where(is_placed, results["labels"], UNASSIGNED),
            second_labels=np.where(is_placed, results["second_labels"], UNASSIGNED),
            confidence=results["confidence"] * is_placed,
            disagreement=results["disagreement"],
            embedding=results["embedding"],
            level_labels=np.where(is_placed[:, None], level_labels, UNASSIGNED),
            novel=results.get("novel"),
            novelty=results.get("novelty"),
        )


def are_placed(results: Results) -> Array:
    """Whether each sample has a view, and lies within reach of the fitted samples."""
    has_view = results["present"].any(axis=1)
    return has_view & ~results["outside"] if "outside" in results else has_view

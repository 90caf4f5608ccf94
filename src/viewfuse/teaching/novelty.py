"""What a taught model counts as novel."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.types import Array
from viewfuse.cluster.novelty import FALSE_ALARMS
from viewfuse.model.model import Model
from viewfuse.model.running import Results, run_from
from viewfuse.pipeline import Pipeline, Step, stage
from viewfuse.teaching.space import JOINT_COMPONENTS

N_ROWS = 512  # bounds the cost


@dataclass(frozen=True, eq=False)
class NoveltyByViews(Step):
    """An imputed view makes any sample look strange, so its limit is that of its best view."""

    op = "novelty_by_views/1"
    threshold: float  # for a sample that has all views
    alone: Array  # for one that has only this view

    def __call__(self, present: Array, novelty: Array) -> Array:
        lowest = np.where(present, self.alone, self.alone.max()).min(axis=1)
        return np.asarray(novelty > np.where(present.all(axis=1), self.threshold, lowest))


def with_novelty(model: Model, earlier: Model, at_anchors: Results, at_examples: Results) -> Model:
    """With the `earlier` model's detector, adapted to the answers and to absent views."""
    found = [each for each in earlier.pipeline if "novelty" in each.outputs]
    if not found:  # a model of an earlier release
        return model
    detector = found[0]._replace(step=_having_seen(found[0].step, at_examples[JOINT_COMPONENTS]))
    model = replace(model, novelty=detector)
    if len(model.schema.names) == 1:
        return model
    threshold = model.pipeline.step_for("novelty").threshold
    alone = [_threshold(model, at_anchors, view) for view in range(len(model.schema.names))]
    step = NoveltyByViews(threshold, np.maximum(alone, threshold))
    return replace(
        model,
        encoder=Pipeline([*model.encoder, detector]),
        novelty=stage(step, ["present", "novelty"], "novel"),
    )


def _having_seen(detector: Any, points: Array) -> Any:
    """An answered sample is not outside what the model has seen, and nor are those around it."""
    is_outside = map_rows(detector, points)[2]
    if not is_outside.any():
        return detector
    return detector.having_seen(np.vstack([detector.outliers, points[is_outside]]))


def _threshold(model: Model, at_anchors: Results, view: int) -> float:
    """The novelty that few anchors would pass, if they had only this view."""
    scores = at_anchors["joint/scores"][at_anchors["present"][:, view]][:N_ROWS]
    if not len(scores):
        return -np.inf
    imputation = model.pipeline.step_for("joint/scores")
    present = np.zeros((len(scores), len(model.schema.names)), bool)
    present[:, view] = True
    imputed = imputation(present, scores * (imputation.column_views == view))
    novelty = run_from(model.pipeline, {"joint/scores": imputed}, ["novelty"])["novelty"]
    return float(np.quantile(novelty, 1 - FALSE_ALARMS))

"""All that a lesson learns from: new answers, earlier ones, and clusters that were named whole."""

from typing import NamedTuple

import numpy as np

from viewfuse._runtime.types import Array
from viewfuse.data.sampling import random_rows
from viewfuse.model.intake import Intake
from viewfuse.model.model import Model, are_placed
from viewfuse.teaching.answers import UNKNOWN, Answers
from viewfuse.teaching.space import RECALLED, fit_space, source_of
from viewfuse.teaching.steps import NOT_RECALLED

MAX_EXEMPLARS = 10  # tuned: typical samples, which stand for a cluster that has no answers


class Examples(NamedTuple):
    """In random order."""

    rows: Array
    labels: Array  # positions among the names
    is_given: Array  # false for an exemplar
    names: tuple[str, ...]


def gather(
    model: Model, intake: Intake, answers: Answers, anchors: Array, hint: Array, seed: int
) -> Examples:
    """An entry replaces what the model was told of that sample. Other samples keep their answers.

    An earlier answer takes the name of the cluster that now holds it, and so follows any edits.
    """
    views = intake.runner.views
    names = sorted({*answers.names, *filter(None, model.names)})
    of_cluster = np.array([UNKNOWN if name is None else names.index(name) for name in model.names])
    of_answer = np.array([*map(names.index, answers.names), UNKNOWN])
    labels = np.full(len(views), UNKNOWN, np.int32)
    is_given = np.zeros(len(views), bool)
    answered = answers.rows[answers.codes != UNKNOWN]

    if model.has_names:
        rows, clusters, were_given = _recalled(model, intake, hint)
        labels[rows], is_given[rows] = of_cluster[clusters], were_given
        is_bare = (of_cluster != UNKNOWN) & ~np.isin(np.arange(model.n_clusters), clusters)
        rows, clusters = _exemplars(model, intake, anchors, is_bare)
        labels[rows] = of_cluster[clusters]

    labels[answers.rows[is_given[answers.rows]]] = UNKNOWN
    labels[answered] = of_answer[answers.codes[answers.codes != UNKNOWN]]
    is_given[answered] = True
    rows = random_rows(views, len(views), seed, among=labels != UNKNOWN)
    used, places = np.unique(labels[rows], return_inverse=True)
    return Examples(rows, places, is_given[rows], tuple(names[place] for place in used))


def _recalled(model: Model, intake: Intake, hint: Array) -> tuple[Array, Array, Array]:
    """The rows of the model's own examples, their clusters, and which of them were given."""
    runner, pipeline = intake
    recall = pipeline.step_for(RECALLED)
    if recall is None:
        return np.zeros(0, int), np.zeros(0, int), np.zeros(0, bool)
    wanted = [RECALLED, "labels"]
    rows = hint
    found = runner.run(pipeline, wanted, rows) if len(rows) else {RECALLED: rows}
    if not np.isin(np.arange(len(recall.is_given)), found[RECALLED]).all():
        rows, found = np.arange(len(runner.views)), runner.run(pipeline, wanted)
    examples, firsts = np.unique(found[RECALLED], return_index=True)  # equal rows count once
    firsts, examples = firsts[examples != NOT_RECALLED], examples[examples != NOT_RECALLED]
    return rows[firsts], found["labels"][firsts], recall.is_given[examples]


def _exemplars(
    model: Model, intake: Intake, anchors: Array, is_wanted: Array
) -> tuple[Array, Array]:
    """Typical rows of these clusters, and the cluster of each."""
    if not is_wanted.any():
        return np.zeros(0, int), np.zeros(0, int)
    source = source_of(model.pipeline)
    wanted = model.written(source, "embedding", "labels", "present", "outside")
    values = intake.runner.run(intake.pipeline, wanted, anchors)
    space = fit_space(values, source)
    members = ((space.labels == c) & are_placed(values) for c in np.flatnonzero(is_wanted))
    rows = np.concatenate([space.typical(np.flatnonzero(own), MAX_EXEMPLARS) for own in members])
    return anchors[rows], space.labels[rows]

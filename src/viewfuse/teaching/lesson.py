"""From a model and some answers to a taught model.

The stages that found the clusters stay in the pipeline, where only teaching runs them. So each
lesson starts from the same clusters, and the order in which answers came makes no difference.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from viewfuse._linalg.dense import TINY
from viewfuse._linalg.products import project, squared_norms
from viewfuse._runtime.types import Array
from viewfuse.cluster.classifier import DISTANCE_BUDGET
from viewfuse.cluster.hierarchy import fit_hierarchy
from viewfuse.cluster.kmeans import group_means
from viewfuse.model.intake import Intake
from viewfuse.model.model import DECISIONS, Edit, Model, are_placed
from viewfuse.model.running import Results, run_from
from viewfuse.pipeline import Pipeline, stage
from viewfuse.teaching.answers import Answers
from viewfuse.teaching.evidence import MAX_ROWS, view_shares
from viewfuse.teaching.examples import MAX_EXEMPLARS, Examples, gather
from viewfuse.teaching.novelty import with_novelty
from viewfuse.teaching.process import calibrated_sharpness, fit_process, of_every_class, suitability
from viewfuse.teaching.space import (
    JOINT_COMPONENTS,
    LOCATION,
    MAX_ANCHORS,
    REACH,
    RECALLED,
    VALUES,
    Space,
    drawn_rows,
    fit_space,
    rows_of,
    source_of,
    untaught,
)
from viewfuse.teaching.steps import Decision, Recall

FINGERPRINT_WIDTH = 8  # enough to tell samples apart, and few enough for a k-d tree
RECALL_TOLERANCE = 2e-4  # derived: some times the rounding error of the scores
# These bound the cost.
DRAWN_ROWS = 16_384
MIN_ANCHORS = 512
# Tuned.
MIN_PER_CLUSTER = 24  # anchors: twice the neighbours, so that a rare cluster keeps to itself
MIN_EVIDENCE = 1.5  # the log likelihood ratio from which the views are weighed anew
MAX_LEAK = 0.2  # the share of its links by which a distinct cluster may touch the answered ones
SUSPECT_ODDS = 10.0  # for the other answers' choice, against the given one


class Lesson(NamedTuple):
    model: Model  # its clusters are still to be numbered by size
    view_shares: Array | None  # if the views were weighed anew
    suspects: dict[int, str]  # by row, the name that the other answers suggest


def teach(model: Model, intake: Intake, answers: Answers, hint: Array, seed: int) -> Lesson:
    """`hint` has the rows where the model's earlier answers probably are."""
    runner, pipeline = intake
    source = source_of(pipeline)
    wanted = model.written(source, "embedding", JOINT_COMPONENTS, "present", "labels")
    drawn = drawn_rows(runner.views, DRAWN_ROWS, seed)
    at_drawn = runner.run(untaught(pipeline), wanted, drawn)
    anchors = _anchors(at_drawn, len(runner.views))
    at_anchors = rows_of(at_drawn, anchors)
    examples = gather(model, intake, answers, drawn[anchors], hint, seed)
    at_examples = runner.run(untaught(pipeline), wanted, examples.rows)
    space, shares = _best_space(model, source, at_anchors, at_examples, examples.labels)

    # A distinct cluster without answers is one more class, with its typical rows for examples.
    unnamed = _unnamed_groups(space, at_examples["labels"])
    others = np.concatenate([np.zeros(0, int), *unnamed])
    k = len(examples.names) + len(unnamed)
    classes = np.repeat(np.arange(len(examples.names), k), [len(rows) for rows in unnamed] or 0)
    scores, points = space.locate(at_examples)
    expansion, held_out = fit_process(
        space,
        np.vstack([scores, space.scores[others]]),
        np.vstack([points, space.points[others]]),
        np.append(examples.labels, classes),
        k,
    )
    held_out = held_out[: len(examples.rows)]
    sharpness = calibrated_sharpness(held_out, examples.labels)

    recall, recalled = _fit_recall(at_anchors[source], at_examples[source], examples.is_given)
    given = examples.labels[recalled].astype(np.int32)
    decision = Decision(np.arange(k), sharpness, given, centres=np.zeros((k, 0), np.float32))
    taught = replace(
        model,
        encoder=Pipeline(
            [
                *(each for each in untaught(model.pipeline) if each is not model.novelty),
                stage(recall, [source], RECALLED),
                *space.stages,
                stage(expansion, LOCATION, VALUES, REACH),
            ]
        ),
        classifier=stage(decision, [VALUES, RECALLED], *DECISIONS),
        regrouping=None,
        given_names=(*examples.names, *[None] * len(unnamed)),
    )
    taught = _with_hierarchy(taught, space, at_anchors, at_examples, shares is not None)
    taught = with_novelty(taught, model, at_anchors, at_examples)
    edit = Edit("taught", model.n_clusters, k, int(examples.is_given.sum()))
    return Lesson(taught.recording(edit), shares, _suspects(examples, held_out, sharpness))


def numbered_by_size(model: Model, results: Results) -> tuple[Model, Results]:
    """The taught model and its results for all samples, with the largest cluster first."""
    is_placed = are_placed(results)
    sizes = np.bincount(results["labels"][is_placed], minlength=model.n_clusters)
    order = np.argsort(-sizes, kind="stable")
    numbers = np.argsort(order).astype(np.int32)
    model = model.with_step("labels", model.pipeline.step_for("labels").renumbered(numbers))
    model = model.with_step("leaves", model.tree.renumbered(numbers, results["leaves"][is_placed]))
    model = replace(model, given_names=tuple(model.names[cluster] for cluster in order))
    renumbered = {name: numbers[results[name]] for name in ("labels", "second_labels")}
    return model, results | renumbered | {"probabilities": results["probabilities"][:, order]}


def _anchors(at_drawn: Results, n_samples: int) -> Array:
    """As many of the drawn rows as labelling can afford, with some of every cluster."""
    rows = np.flatnonzero(at_drawn["present"].any(axis=1))
    count = np.clip(DISTANCE_BUDGET // n_samples, MIN_ANCHORS, MAX_ANCHORS)
    labels = at_drawn["labels"][rows]
    firsts = [rows[labels == cluster][:MIN_PER_CLUSTER] for cluster in np.unique(labels)]
    return np.union1d(rows[:count], np.concatenate(firsts))


def _best_space(
    model: Model, source: str, at_anchors: Results, at_examples: Results, labels: Array
) -> tuple[Space, Array | None]:
    """With the views weighed as in the fit, unless the answers clearly suit other shares better."""
    fitted = fit_space(at_anchors, source)
    if len(model.schema.names) == 1 or not labels.any() or not model.written(JOINT_COMPONENTS):
        return fitted, None
    few = of_every_class(labels, MAX_ROWS)
    at_few, labels = rows_of(at_examples, few), labels[few]
    column_views = model.pipeline.step_for(source).column_views
    shares = view_shares(at_anchors[source], column_views, at_few[source], labels)
    variances = np.bincount(column_views, at_anchors[source].var(axis=0))
    factors = np.sqrt(shares / (variances + TINY)) * (variances > 0)
    factors /= factors.max() + TINY
    reweighed = fit_space(at_anchors, source, factors.astype(np.float32)[column_views])
    old, new = (suitability(space, *space.locate(at_few), labels) for space in (fitted, reweighed))
    return (reweighed, shares) if new - old > MIN_EVIDENCE else (fitted, None)


def _unnamed_groups(space: Space, answered_clusters: Array) -> list[Array]:
    """Typical anchors of each cluster that has no answer, and stands apart from those that do."""
    is_reached = np.isin(space.labels, answered_clusters)
    leaks = np.bincount(space.labels, space.graph @ is_reached.astype(np.float32))
    volumes = np.bincount(space.labels, space.graph.sum(axis=1))
    distinct = np.setdiff1d(np.flatnonzero(leaks < MAX_LEAK * volumes), answered_clusters)
    # As many as an answered cluster has, or one side would push the borders back.
    count = min(len(answered_clusters) // len(np.unique(answered_clusters)), MAX_EXEMPLARS)
    return [space.typical(np.flatnonzero(space.labels == cluster), count) for cluster in distinct]


def _fit_recall(anchors: Array, examples: Array, is_given: Array) -> tuple[Recall, Array]:
    """The step, and the examples that it holds: one of each set of equal ones."""
    rng = np.random.default_rng(0)
    directions = rng.standard_normal((anchors.shape[1], FINGERPRINT_WIDTH), np.float32)
    directions /= np.sqrt(squared_norms(project(anchors, directions)).mean() + 1e-12)
    fingerprints = project(examples, directions)
    given_first = np.argsort(~is_given, kind="stable")
    cells = np.round(fingerprints[given_first] / np.float32(RECALL_TOLERANCE))
    kept = given_first[np.unique(cells, return_index=True, axis=0)[1]]
    return Recall(directions, fingerprints[kept], RECALL_TOLERANCE, is_given[kept]), kept


def _with_hierarchy(
    model: Model, space: Space, at_anchors: Results, at_examples: Results, is_reweighed: bool
) -> Model:
    """With a tree around the new clusters, and with their centres."""
    measured = "embedding" if is_reweighed else model.written(JOINT_COMPONENTS, "embedding")[0]
    # A rare class may have no anchor, so some examples help to find the centres.
    known = {
        name: np.concatenate([at_anchors[name], at_examples[name][:MAX_ANCHORS]])
        for name in at_anchors.keys() - {"labels", *(["embedding"] if is_reweighed else [])}
    }
    both = run_from(model.pipeline, known, model.written("labels", "embedding", measured))
    labels, k, n = both["labels"], model.n_clusters, len(space.labels)
    centres = group_means(both[measured], labels, k)
    tree = fit_hierarchy(both[measured][:n], space.graph, labels[:n], centres, max(model.levels))
    decision = replace(model.classifier.step, centres=group_means(both["embedding"], labels, k))  # type: ignore[type-var]
    return replace(
        model,
        classifier=model.classifier._replace(step=decision),
        hierarchy=stage(tree, [measured, "labels"], "leaves", "leaf_distances"),
    )


def _suspects(examples: Examples, held_out: Array, sharpness: float) -> dict[int, str]:
    """The answers that the others speak against, the most doubtful first."""
    named = held_out[:, : len(examples.names)]
    choices = named.argmax(axis=1)
    log_odds = sharpness * (named.max(axis=1) - named[np.arange(len(named)), examples.labels])
    has_peers = np.bincount(examples.labels)[examples.labels] > 1
    places = np.flatnonzero((log_odds > np.log(SUSPECT_ODDS)) & has_peers & examples.is_given)
    places = places[np.argsort(-log_odds[places])]
    return {int(examples.rows[place]): examples.names[choices[place]] for place in places}

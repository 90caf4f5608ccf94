"""Complete what a method has learned to a model, and label all samples with it."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from viewfuse._linalg.eigen import leading_axes
from viewfuse._runtime.types import Array, Sparse
from viewfuse.cluster import novelty
from viewfuse.cluster.classifier import fit_classifier, fit_regressor, reference_rows
from viewfuse.cluster.hierarchy import Hierarchy, fit_hierarchy
from viewfuse.cluster.kmeans import group_means
from viewfuse.cluster.levels import choose_levels
from viewfuse.cluster.n_clusters import KChoice
from viewfuse.cluster.spaces import Spaces
from viewfuse.data.schema import Schema
from viewfuse.fitting.preparation import Prepared
from viewfuse.fitting.reduction import Reduced
from viewfuse.model.cohorts import fit_reference
from viewfuse.model.disagreement import NORM_TOLERANCE, Disagreement
from viewfuse.model.model import NOVELTY_OUTPUTS, OUTPUTS, Model
from viewfuse.model.running import Results, run_from
from viewfuse.pipeline import Pipeline, Stage, chain, stage
from viewfuse.preprocess.steps import Linear

REGRESSION_COMPONENTS = 32  # tuned
TREE_ROWS = 16_384  # bounds the cost
COMPONENTS = "joint/components"  # in which the hierarchy and novelty are measured


class Learned(NamedTuple):
    """A method's result, for the training rows in their order.

    Attributes
    ----------
    labels : (n_learned,) array of int, from 0 to k - 1
    embedding : (n_learned, d) array, or list of Stage
        New samples get the embedding of their neighbours in the joint PCA. A method that can
        embed them itself gives the stages that write "embedding". Those may read "joint/scores"
        and the values of `prepared`. They should call a view's first linear map "viewN/linear",
        since a new batch is matched there.
    view_weights : (n_views,) array, optional
        By default those of the joint PCA.
    prepared : Prepared, optional
        The views in the method's own scaling, if it has one.
    graph : (n_learned, n_learned) sparse array, optional
        Links for the hierarchy to follow, with degrees of about 1.
    per_cluster : dict of arrays, optional
        Fitted attributes with a column for each cluster. They are stored in the final order.
    """

    labels: Array
    embedding: Array | list[Stage]
    view_weights: Array | None = None
    prepared: Prepared | None = None
    graph: Sparse | None = None
    per_cluster: Mapping[str, Array] = MappingProxyType({})


class Labelled(NamedTuple):
    model: Model
    results: Results  # of all samples, in the caller's order
    numbers: Array  # the final number of each of the method's clusters


def assemble(
    reduced: Reduced, learned: Learned, k: int, choice: KChoice | None, is_pairwise: bool
) -> Labelled:
    """All rows pass through the model's pipeline, so `labels_` and `predict` cannot disagree."""
    n_samples = len(reduced.runner.views)
    encoder, kept = _encoder(reduced, learned, k, n_samples)
    values = reduced.values()
    if learned.prepared is not None:
        values |= dict(zip(learned.prepared.names, learned.prepared.tables, strict=True))
    values |= run_from(encoder, values, ["embedding", COMPONENTS])
    labels = learned.labels
    classifier = fit_classifier(values["embedding"][kept], labels[kept], k, n_samples)

    head = {name: value[: novelty.N_ROWS] for name, value in reduced.values().items()}
    spaces = {name: view for view, name in enumerate(reduced.score_names)}
    for view in range(len(spaces)):
        if encoder.step_for(f"view{view}/linear") is not None:
            spaces[f"view{view}/linear"] = view
    head |= run_from(encoder, head, [*spaces, COMPONENTS])
    groups = novelty.prototype_groups(head[COMPONENTS], labels[: novelty.N_ROWS])
    detector = novelty.fit_novelty(head[COMPONENTS], groups, reduced.joint.l2_epsilon)
    hierarchy = _hierarchy(reduced, learned, values[COMPONENTS], k)
    model = Model(
        schema=Schema.of(reduced.runner.views, is_pairwise),
        encoder=encoder,
        classifier=stage(classifier, ["embedding"], *OUTPUTS[:3]),
        hierarchy=stage(hierarchy, [COMPONENTS, "labels"], "leaves", "leaf_distances"),
        novelty=stage(detector, [COMPONENTS], *NOVELTY_OUTPUTS),
        matcher=fit_reference(head, spaces, COMPONENTS, groups, reduced.batches),
        levels=(k,) if choice is None else choose_levels(choice, hierarchy),
    )
    if is_pairwise:
        model = replace(model, matcher=None)
    results = _results(model, reduced, values)
    return _numbered_by_size(_having_seen_all(model, reduced, results), reduced, results)


def describe(reduced: Reduced, learned: Learned, is_pairwise: bool) -> dict[str, str]:
    """For each view, its kind and each step that the method's form of it went through."""
    described = {}
    for view, name in enumerate(reduced.sample.views.names):
        own = learned.prepared.scalings[view].terms if learned.prepared else reduced.terms[view]
        terms = ", ".join([*reduced.sources[view].terms, *own]) or "left as it is"
        described[name] = f"{reduced.inspection.specs[view].kind}: {terms}"
    if is_pairwise:
        return dict.fromkeys(described, "pairwise similarities: left as they are")
    return described


def _encoder(
    reduced: Reduced, learned: Learned, k: int, n_samples: int
) -> tuple[Pipeline, Array | slice]:
    """The stages before the classifier, and the rows that the classifier can learn from."""
    joint = reduced.joint
    axes = tuple(joint.shared_axes(k)[block] for block in joint.blocks)
    disagreement = Disagreement(axes, joint.typical_norms, NORM_TOLERANCE)
    stages = [
        *reduced.stages,
        stage(disagreement, ["present", *reduced.score_names], "disagreement"),
        *chain(Spaces(joint, k).plain(), "joint/scores", COMPONENTS),
        *([] if learned.prepared is None else learned.prepared.stages),
    ]
    kept: Array | slice = slice(None)
    if isinstance(learned.embedding, list):
        stages += learned.embedding
    else:
        # The model keeps the training rows in a few components, too few to rebuild features from.
        count = max(4 * k, REGRESSION_COMPONENTS)
        pca = Linear(np.ascontiguousarray(leading_axes(joint.covariance, count)))
        # Another row gets its neighbours' embedding, which its own label might contradict.
        kept = reference_rows(learned.labels, n_samples)
        regressor = fit_regressor(pca(joint.scores[kept]), learned.embedding[kept])
        stages += chain([pca, regressor], "joint/scores", "embedding")
    return Pipeline(stages).leading_to(["disagreement", "embedding", COMPONENTS]), kept


def _hierarchy(reduced: Reduced, learned: Learned, points: Array, k: int) -> Hierarchy:
    rows = slice(None if learned.graph is not None else TREE_ROWS)
    graph = learned.graph
    if graph is None:
        graph = reduced.embed(k, TREE_ROWS, ["shared"])["shared"].graph
    centres = group_means(points, learned.labels, k)
    scores = reduced.joint.scores[rows]
    return fit_hierarchy(points[rows], graph, learned.labels[rows], centres, k, scores)


def _results(model: Model, reduced: Reduced, values: Results) -> Results:
    wanted = [*OUTPUTS, *NOVELTY_OUTPUTS, "leaves", "present"]
    sample = reduced.sample
    if len(sample.drawn_rows) < len(reduced.runner.views):
        return reduced.runner.label(model.pipeline, wanted)
    results = run_from(model.pipeline, values, wanted)
    return {name: sample.in_given_order(rows) for name, rows in results.items()}


def _having_seen_all(model: Model, reduced: Reduced, results: Results) -> Model:
    """A fitted sample is not outside what the model has seen, however far out it lies."""
    rows = np.flatnonzero(results.pop("outside") & results["present"].any(axis=1))
    if not len(rows):
        return model
    points = reduced.runner.run(model.pipeline, [COMPONENTS], rows)[COMPONENTS]
    return model.with_step("novel", model.pipeline.step_for("novel").having_seen(points))


def _numbered_by_size(model: Model, reduced: Reduced, results: Results) -> Labelled:
    """The largest cluster first; among equals, the one that comes first in the training rows."""
    has_view = results["present"].any(axis=1)
    labels = results["labels"]
    first_places = np.zeros(model.n_clusters)
    found, places = np.unique(labels[reduced.sample.rows], return_index=True)
    first_places[found] = places
    sizes = np.bincount(labels[has_view], minlength=model.n_clusters)
    numbers = np.argsort(np.lexsort((first_places, -sizes))).astype(np.int32)

    model = model.with_step("labels", model.pipeline.step_for("labels").renumbered(numbers))
    model = model.with_step("leaves", model.tree.renumbered(numbers, results["leaves"][has_view]))
    renumbered = {name: numbers[results[name]] for name in ("labels", "second_labels")}
    return Labelled(model, results | renumbered, numbers)

"""From the training rows to `Reduced`: all that a method is given. None of it depends on k."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Table
from viewfuse.cluster.spaces import SPACES, Embedding, embed
from viewfuse.context.components import Components
from viewfuse.context.correction import Correction, correct
from viewfuse.context.covariates import fit_design
from viewfuse.context.smoothing import smooth
from viewfuse.data import Views
from viewfuse.data.metadata import batch_codes
from viewfuse.data.sampling import Sample
from viewfuse.data.schema import Schema
from viewfuse.fitting.demands import check_batches
from viewfuse.model.running import Results, Runner
from viewfuse.pipeline import Stage, chain, stage, view_inputs
from viewfuse.preprocess.inspection import (
    Inspection,
    ViewSettings,
    code_list,
    inspect_views,
    rows_where,
)
from viewfuse.preprocess.joint import WHITEN, JointPCA, fit_joint_pca, n_view_components
from viewfuse.preprocess.kinds import ViewSpec
from viewfuse.preprocess.pca import PCA, fit_pca
from viewfuse.preprocess.recipes import STANDARD
from viewfuse.preprocess.rounding import rounding_noise
from viewfuse.preprocess.scaling import Scaled, fit_scaling, with_column_weights
from viewfuse.preprocess.steps import DepthAdjustedLinear
from viewfuse.preprocess.support import fit_support

CONTEXT_COMPONENTS = 30  # tuned; the sparse features of a network need as many as ever

Result = TypeVar("Result")


class Source(NamedTuple):
    """A view as a method starts from it: its features, or else its corrected PC scores."""

    name: str  # in the pipeline
    table: Table  # of the rows that have the view
    spec: ViewSpec
    terms: tuple[str, ...]  # what has been done to it, in words


@dataclass(frozen=True)
class Reduced:
    """The training rows, in random order, and their joint PCA.

    Attributes
    ----------
    sample : Sample
    present : (n_learned, n_views) array of bool
    sources : tuple of Source
        For a method that scales the views in its own way.
    joint : JointPCA
        Its `scores` are "joint/scores" in the pipeline, and its `weights` are those of the views.
    """

    sample: Sample
    inspection: Inspection
    sources: tuple[Source, ...]
    joint: JointPCA
    blurred: Array  # its scores, with noise that hides the steps of discrete columns
    terms: tuple[tuple[str, ...], ...]  # for each view, what leads from its source to `joint`
    stages: tuple[Stage, ...]
    runner: Runner  # of all samples
    batches: tuple[str, ...]
    correction: Correction | None
    graph_weights: Array
    unsmoothed: Array | None  # scores of the training rows, if `joint` is smoothed
    notes: tuple[str, ...]
    seed: int

    @property
    def present(self) -> Array:
        return self.inspection.present

    @property
    def judged(self) -> Array:
        """The scores to judge a clustering on. Smoothing makes any patch look like a cluster."""
        return self.blurred if self.unsmoothed is None else self.unsmoothed

    def embed(
        self, k: int, n_rows: int | None = None, names: Sequence[str] = SPACES
    ) -> dict[str, Embedding]:
        """The first training rows in spaces for k clusters, with their kNN graphs."""
        identities = self.sample.identities[:n_rows]
        if self.blurred is not self.joint.scores:
            identities = np.arange(len(identities))
        return embed(self.joint, self.blurred[:n_rows], identities, k, names)

    @property
    def score_names(self) -> list[str]:
        return [f"{name}/scores" for name in view_inputs(len(self.sources))]

    def values(self) -> Results:
        """What is known of the training rows, by its name in the pipeline."""
        scores = [self.joint.scores[:, block] for block in self.joint.blocks]
        values = {"present": self.present, "joint/scores": self.joint.scores}
        values |= dict(zip(self.score_names, scores, strict=True))
        for view, source in enumerate(self.sources):
            is_given = source.name == f"view{view}"
            whole = self.sample.views.tables[view]
            values[source.name] = (
                whole if is_given else _padded(source.table, self.present[:, view])
            )
        return values


def reduce_views(
    views: Views,
    sample: Sample,
    settings: Sequence[ViewSettings],
    given_weights: Array | None,
    seed: int,
    device: str,
) -> Reduced:
    """Inspect, scale and weigh the views; correct and smooth them; and join their components."""
    batches, batch = batch_codes(views.batch, views.ids, len(views))
    check_batches(batches, batch)
    regression = None if views.adjust_for is None else fit_design(views, sample.rows)
    design = None if regression is None else regression.design(views)
    runner = Runner(views, Schema.of(views, False).identity(), batch, device, design)

    inspection = inspect_views(sample, settings)
    present, order = inspection.present, sample.view_order
    sources = _given_sources(sample, inspection)
    masking = stage(inspection.placeholders, ["given", *view_inputs(len(sources))], "present")
    scaled, weights = _scaled_and_weighed(sample, sources, present)
    weights = weights if given_weights is None else given_weights

    stages: tuple[Stage, ...] = (masking,)
    correction, unsmoothed, graph_weights, notes = None, None, np.zeros(0), inspection.notes
    if has_context(views):
        components, terms = _components(sources, scaled, present, masking, weights, views, seed)
        own_design = None if design is None else design[sample.rows]
        components, correction = correct(
            components, order, batches, batch[sample.rows], regression, own_design
        )
        if correction is not None and correction.name == "none":
            notes += ("No batch correction did better than none, so none was applied.",)
        if views.coordinates is not None or views.graphs is not None:
            smoothed = smooth(components, runner, sample, seed)
            components, runner, graph_weights, unsmoothed, more_notes = smoothed
            notes += more_notes
        if components.terms:
            stages = components.stages
            sources = _changed_sources(components, terms)
            scaled = _scaled(sample, sources)

    joint, joint_terms, joint_stages = _join(sources, scaled, present, order, weights, seed)
    return Reduced(
        sample=sample,
        inspection=inspection,
        sources=sources,
        joint=joint,
        blurred=_blurred(joint, scaled, present, order, seed),
        terms=joint_terms,
        stages=(*stages, *joint_stages),
        runner=runner,
        batches=batches,
        correction=correction,
        graph_weights=graph_weights,
        unsmoothed=unsmoothed,
        notes=notes,
        seed=seed,
    )


def has_context(views: Views) -> bool:
    has_batches = views.batch is not None and bool((views.batch != views.batch[0]).any())
    return has_batches or any(
        each is not None for each in (views.adjust_for, views.coordinates, views.graphs)
    )


def _given_sources(sample: Sample, inspection: Inspection) -> tuple[Source, ...]:
    sources = []
    for view, spec in enumerate(inspection.specs):
        has_view = inspection.present[:, view]
        terms = []
        if (has_view != sample.views.present[:, view]).any():
            terms.append("placeholder rows as absent")
        if spec.codes is not None:
            terms.append(f"{code_list(spec)} as missing")
        if spec.filling is not None:
            terms.append("missing values as their feature's minimum")
        table = rows_where(sample.views.tables[view], has_view)
        sources.append(Source(f"view{view}", table, spec, tuple(terms)))
    return tuple(sources)


def _changed_sources(components: Components, terms: list[tuple[str, ...]]) -> tuple[Source, ...]:
    views = zip(components.names, components.tables, components.present.T, terms, strict=True)
    return tuple(
        Source(name, rows_where(table, has_view), ViewSpec("reduced"), own + components.terms)
        for name, table, has_view, own in views
    )


def _scaled(sample: Sample, sources: Sequence[Source]) -> list[Scaled]:
    def scale(view: int) -> Scaled:
        source = sources[view]
        return fit_scaling(source.table, source.spec, STANDARD, sample.views.names[view])

    return each_view(scale, sources)


def _scaled_and_weighed(
    sample: Sample, sources: Sequence[Source], present: Array
) -> tuple[list[Scaled], Array]:
    """The views with their dense columns weighted by support, and the views' weights."""
    scaled = _scaled(sample, sources)
    # A sparse column has too few values for its support to be measured, and components need none.
    is_weighted = [
        not sparse.issparse(own.table) and source.spec.kind != "reduced"
        for own, source in zip(scaled, sources, strict=True)
    ]
    if len(sources) == 1 and not is_weighted[0]:
        return scaled, np.ones(1)
    tables = [own.table for own in scaled]
    support = fit_support(tables, present, sample.views.features, sample.view_order)
    for view in np.flatnonzero(is_weighted):
        scaled[view] = with_column_weights(scaled[view], support.column_weights[view])
    return scaled, support.view_weights


def _components(
    sources: Sequence[Source],
    scaled: Sequence[Scaled],
    present: Array,
    masking: Stage,
    weights: Array,
    views: Views,
    seed: int,
) -> tuple[Components, list[tuple[str, ...]]]:
    """Unwhitened PC scores, and for each view the steps to them in words."""
    count = n_view_components(len(sources)) if views.graphs else CONTEXT_COMPONENTS
    pcas = each_view(lambda view: fit_pca(scaled[view], count, 0, seed), sources)
    names = tuple(f"{source.name}/components" for source in sources)
    stages = [masking]
    terms = []
    for source, own, pca, name in zip(sources, scaled, pcas, names, strict=True):
        stages += chain([*own.steps, pca.step], source.name, name)
        terms.append((*source.terms, *own.terms, *_pca_terms(pca)))
    tables = tuple(map(_padded, (pca.scores for pca in pcas), present.T))
    return Components(tables, names, present, tuple(stages)), terms


def _join(
    sources: Sequence[Source],
    scaled: Sequence[Scaled],
    present: Array,
    order: Array,
    weights: Array,
    seed: int,
) -> tuple[JointPCA, tuple[tuple[str, ...], ...], list[Stage]]:
    count = n_view_components(len(sources))

    def pca(view: int) -> PCA:
        are_features = sources[view].spec.kind != "reduced"
        return fit_pca(scaled[view], count, WHITEN, seed, drops_noise=are_features)

    pcas = each_view(pca, sources)
    joint = fit_joint_pca(pcas, present, order, weights)
    names = [f"{name}/scores" for name in view_inputs(len(sources))]
    stages = []
    for source, own, step, name in zip(sources, scaled, joint.view_steps, names, strict=True):
        stages += chain([*own.steps, step], source.name, name)
    stages.append(stage(joint.concatenation, ["present", *names], "joint/scores"))
    stages.append(stage(joint.imputation, ["present", "joint/scores"], "joint/scores"))
    terms = tuple(
        (*own.terms, *_pca_terms(pca), "partial whitening")
        for own, pca in zip(scaled, pcas, strict=True)
    )
    return joint, terms, stages


def _blurred(
    joint: JointPCA, scaled: Sequence[Scaled], present: Array, order: Array, seed: int
) -> Array:
    rng = np.random.default_rng(seed)
    scores = joint.scores
    for view in order:
        if sparse.issparse(table := scaled[view].table):
            continue
        if (noise := rounding_noise(table, joint.view_steps[view].matrix, rng)) is not None:
            scores = scores.copy() if scores is joint.scores else scores
            scores[present[:, view], joint.blocks[view]] += noise
    return scores


def _pca_terms(pca: PCA) -> list[str]:
    terms = [f"PCA to {pca.scores.shape[1]} components"]
    return (
        [*terms, "regression on the number of non-zero features"]
        if isinstance(pca.step, DepthAdjustedLinear)
        else terms
    )


def _padded(scores: Array, has_view: Array) -> Array:
    """With a row of zeros for each sample that lacks the view."""
    if has_view.all():
        return scores
    padded = np.zeros((len(has_view), scores.shape[1]), np.float32)
    padded[has_view] = scores
    return padded


def each_view(function: Callable[[int], Result], sources: Sequence[Source]) -> list[Result]:
    """Largest first, so that no core is left to finish a large view alone."""
    by_size = np.argsort([-source.table.size for source in sources])
    results = in_parallel(function, by_size.tolist())
    return [results[position] for position in np.argsort(by_size)]

"""Remove covariates, and choose a batch correction. It is judged on what it has not touched."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array
from viewfuse.cluster.kmeans import kmeans
from viewfuse.cluster.ridge import LeaveOneOutRidge
from viewfuse.context.batches import candidates
from viewfuse.context.components import Components
from viewfuse.context.covariates import RegressCovariates, with_coefficients, within_batches
from viewfuse.graph.neighbours import neighbours
from viewfuse.graph.smoothing import rows_by_batch
from viewfuse.model.running import run_from
from viewfuse.pipeline import Pipeline, stage
from viewfuse.preprocess.joint import Concatenate, leading_directions
from viewfuse.preprocess.steps import SelectColumns
from viewfuse.progress import log

# These bound the cost.
N_FITTED_ROWS = 16_384
N_JUDGED_ROWS = 3000
N_AXES = 30
RESTARTS = 3

TRIED_K = (2, 4, 8)  # tuned
MIN_GAIN = 1.02  # tuned: a stronger correction must be so much better than a milder one
N_NEIGHBOURS = 15  # the single-cell field's custom


@dataclass(frozen=True)
class Correction:
    """Which batch correction was chosen, and why.

    Attributes
    ----------
    name : str
        "none", "centring", "centring and scaling", "Harmony" or "centring and Harmony".
    merits : dict
        For each of those, how well contrasts within the uncorrected batches predict its clusters.
    retained : dict
        For each batch, the share of its samples' nearest neighbours in that batch which they kept.
    """

    name: str
    merits: Mapping[str, float]
    retained: Mapping[str, float]


def correct(
    components: Components,
    order: Array,
    batches: tuple[str, ...],
    batch: Array,
    regression: RegressCovariates | None,
    design: Array | None,
) -> tuple[Components, Correction | None]:
    """`batch` and `design` have the training rows. The views are joined in this `order`."""
    column_views = np.repeat(order, [components.tables[view].shape[1] for view in order])
    joining = Concatenate(order)
    head = slice(N_FITTED_ROWS)
    present = components.present[head]
    scores = joining(present, *(table[head] for table in components.tables))
    stages = [stage(joining, ["present", *components.names], "uncorrected")]
    terms = []

    if regression is not None and design is not None:
        is_known = present[:, column_views]
        regression = with_coefficients(regression, design[head], scores, is_known, batch[head])
        scores = regression(design[head], scores) * is_known
        stages.append(stage(regression, ["covariates", "uncorrected"], "adjusted"))
        terms.append(f"regression on {', '.join(regression.names)}")

    correction = None
    if len(batches) > 1:
        log.info("Correcting %d batches", len(batches))
        steps = dict(candidates(scores, present, column_views, batch[head], batches))
        judged = slice(N_JUDGED_ROWS)
        inputs = present[judged], batch[judged], scores[judged]
        correction = _choose(
            {name: step(*inputs) for name, step in steps.items()}, inputs[1], batches
        )
        if correction.name != "none":
            source = stages[-1].outputs[0]
            stages.append(stage(steps[correction.name], ["present", "batch", source], "corrected"))
            terms.append(f"batch correction by {correction.name}")
    if not terms:
        return components, correction

    names = [f"view{view}/corrected" for view in range(len(order))]
    joined = stages[-1].outputs
    for view, name in enumerate(names):
        stages.append(stage(SelectColumns(np.flatnonzero(column_views == view)), joined, name))
    values = dict(zip(components.names, components.tables, strict=True))
    values |= {"present": components.present, "batch": batch, "covariates": design}
    tables = list(run_from(Pipeline(stages), values, names).values())
    return components.changed(tables, names, stages, *terms), correction


def _choose(corrected: dict[str, Array], batch: Array, batches: tuple[str, ...]) -> Correction:
    """The mildest correction that no other clearly beats. The first is none."""
    uncorrected = corrected["none"]
    ridge = LeaveOneOutRidge(within_batches(uncorrected, batch))
    found = in_parallel(lambda scores: _merit(scores, batch, ridge), corrected.values())
    merits = dict(zip(corrected, found, strict=True))
    name = next(name for name in merits if MIN_GAIN * merits[name] >= max(merits.values()))
    retained = {
        own: _retained(uncorrected[rows], corrected[name][rows])
        for own, rows in zip(batches, rows_by_batch(batch, len(batches)), strict=True)
    }
    return Correction(name, merits, retained)


def _merit(scores: Array, batch: Array, ridge: LeaveOneOutRidge) -> float:
    """How much of the clusters one regression predicts from contrasts within batches.

    Clusters that follow the batches have no such contrasts, and earn nothing. Nor do clusters that
    join unlike groups, since a contrast must point the same way in every batch.
    """
    points = leading_directions(scores, N_AXES)
    merits = []
    for k in TRIED_K:
        labels = kmeans(points, min(k, len(points)), np.random.default_rng(0), RESTARTS)
        indicators = np.eye(labels.max() + 1, dtype=np.float32)[labels]
        contrasts = within_batches(indicators / np.sqrt(indicators.sum(axis=0)), batch)
        errors = contrasts - ridge.predictions(contrasts)
        merits.append((np.square(contrasts).sum() - np.square(errors).sum()) / (k - 1))
    return max(float(np.mean(merits)), 0.0)


def _retained(before: Array, after: Array) -> float:
    count = min(N_NEIGHBOURS, len(before) // 2)
    if not count:
        return 1.0
    old, new = (neighbours(points, count)[0] for points in (before, after))
    return float((old[:, :, None] == new[:, None, :]).any(axis=2).mean())

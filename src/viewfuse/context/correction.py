"""Remove covariates, and choose a batch correction. It is judged on what it has not touched."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from viewfuse._linalg.dense import TINY
from viewfuse._linalg.products import squared_norms
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array
from viewfuse.cluster.kmeans import group_means, kmeans
from viewfuse.cluster.ridge import LeaveOneOutRidge
from viewfuse.cluster.structure import MIN_MEAN_SIZE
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

TRIED_K = (2, 3, 4, 6, 8, 12, 16, 24)  # the number of clusters is not known yet
CHANCE_MERIT = (
    0.01  # tuned: about what clusters of noise earn, where a correction leaves only noise
)
N_NEIGHBOURS = 15  # the single-cell field's custom


@dataclass(frozen=True)
class Correction:
    """Which batch correction was chosen, and why.

    Attributes
    ----------
    name : str
        "none", "centring" or "centring and scaling".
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
    is_known = present[:, column_views]
    stages = [stage(joining, ["present", *components.names], "uncorrected")]
    terms = []

    if regression is not None and design is not None:
        regression = with_coefficients(regression, design[head], scores, is_known, batch[head])
        scores = regression(design[head], scores) * is_known
        stages.append(stage(regression, ["covariates", "uncorrected"], "adjusted"))
        terms.append(f"regression on {', '.join(regression.names)}")

    correction = None
    if len(batches) > 1:
        log.info("Correcting %d batches", len(batches))
        steps = dict(candidates(scores, is_known, batch[head], batches))
        judged = slice(N_JUDGED_ROWS)
        rows = batch[judged], scores[judged]
        corrected = {name: step(*rows) * is_known[judged] for name, step in steps.items()}
        correction = _choose(corrected, batch[judged], batches)
        if correction.name != "none":
            source = stages[-1].outputs[0]
            stages.append(stage(steps[correction.name], ["batch", source], "corrected"))
            terms.append(f"batch correction by {correction.name}")
    if not terms:
        return components, correction

    names = [f"view{view}/corrected" for view in range(len(order))]
    joined = stages[-1].outputs
    for view, name in enumerate(names):
        stages.append(stage(SelectColumns(np.flatnonzero(column_views == view)), joined, name))
    values: dict[str, Any] = dict(zip(components.names, components.tables, strict=True))
    values |= {"present": components.present, "batch": batch, "covariates": design}
    tables = list(run_from(Pipeline(stages), values, names).values())
    return components.changed(tables, names, stages, *terms), correction


def _choose(corrected: dict[str, Array], batch: Array, batches: tuple[str, ...]) -> Correction:
    """The best correction, if it beats none by more than chance."""
    uncorrected = corrected["none"]
    contrasts = within_batches(uncorrected, batch)
    # Only the direction of a contrast counts, since a batch may have a gain of its own.
    gains = np.sqrt(group_means(squared_norms(contrasts)[:, None], batch, len(batches)))
    contrasts /= gains[batch] + np.float32(TINY)
    judge = partial(_merit, batch, contrasts, LeaveOneOutRidge(contrasts))
    found = in_parallel(judge, corrected.values())
    merits = dict(zip(corrected, found, strict=True))
    net = merits | {"none": merits["none"] + CHANCE_MERIT}
    name = max(net, key=net.__getitem__)
    retained = {
        own: _retained(uncorrected[rows], corrected[name][rows])
        for own, rows in zip(batches, rows_by_batch(batch, len(batches)), strict=True)
    }
    return Correction(name, merits, retained)


def _merit(batch: Array, contrasts: Array, ridge: LeaveOneOutRidge, corrected: Array) -> float:
    """How well the corrected rows' clusters and the uncorrected contrasts predict each other.

    Both are centred within each batch, and one regression serves all batches. So clusters that
    follow the batches explain nothing, and clusters that join unlike groups are hard to predict.
    """
    points = leading_directions(corrected, N_AXES)
    merits = []
    for k in np.minimum(TRIED_K, max(len(points) // MIN_MEAN_SIZE, 2)):
        labels = kmeans(points, k, np.random.default_rng(0), RESTARTS)
        indicators = np.eye(k, dtype=np.float32)[labels]
        memberships = within_batches(indicators / np.sqrt(indicators.sum(axis=0)), batch)
        predicted = ridge.r_squared(memberships)
        explained = LeaveOneOutRidge(memberships).r_squared(contrasts)
        merits.append(max(predicted, 0) ** 2 * max(explained, 0))
    return float(np.mean(merits))


def _retained(before: Array, after: Array) -> float:
    count = min(N_NEIGHBOURS, len(before) // 2)
    if not count:
        return 1.0
    old, new = (neighbours(points, count)[0] for points in (before, after))
    return float((old[:, :, None] == new[:, None, :]).any(axis=2).mean())

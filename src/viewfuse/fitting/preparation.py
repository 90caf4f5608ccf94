"""The views in a method's own scaling, and their own principal components."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import row_norms
from viewfuse._runtime.types import Table
from viewfuse.cluster.spaces import Spaces
from viewfuse.fitting.reduction import Reduced, each_view
from viewfuse.pipeline import Stage, apply, chain, stage
from viewfuse.preprocess.imputation import impute_from_neighbours
from viewfuse.preprocess.pca import fit_pca
from viewfuse.preprocess.recipes import Preset
from viewfuse.preprocess.scaling import Scaled, fit_scaling, with_column_weights
from viewfuse.preprocess.steps import NormaliseRows
from viewfuse.preprocess.support import fit_support

SUPPORT_POWER = 0.5  # tuned: in full, the weights distort distances that no PCA evens out again


class Prepared(NamedTuple):
    """A table for each view, with absent rows imputed, and how new rows get theirs."""

    tables: list[Table]
    names: list[str]  # in the pipeline
    stages: list[Stage]
    scalings: list[Scaled]


def scale_views(reduced: Reduced, preset: Preset, k: int) -> Prepared:
    """A row that lacks a view gets the mean of similar rows, found in a space for k clusters."""

    def scale(view: int) -> Scaled:
        source = reduced.sources[view]
        return fit_scaling(source.table, source.spec, preset, reduced.sample.views.names[view])

    scalings = _weighted_by_support(reduced, preset, each_view(scale, reduced.sources))
    if not reduced.present.all():
        points = apply(Spaces(reduced.joint, k).shared(), reduced.joint.scores)
        for view in np.flatnonzero(~reduced.present.all(axis=0)):
            table = impute_from_neighbours(scalings[view].table, reduced.present[:, view], points)
            scalings[view] = replace(scalings[view], table=table)
    names = [f"view{view}/scaled" for view in range(len(scalings))]
    stages = []
    for scaled, source, name in zip(scalings, reduced.sources, names, strict=True):
        stages += chain(scaled.steps, source.name, name)
    return Prepared([scaled.table for scaled in scalings], names, stages, scalings)


def _weighted_by_support(reduced: Reduced, preset: Preset, scalings: list[Scaled]) -> list[Scaled]:
    """Pareto scaling favours columns of large values. Support tells whether they deserve it."""
    are_weighted = [
        not sparse.issparse(scaled.table)
        and preset.recipe(source.spec.kind, is_sparse=False).columns == "pareto"
        for scaled, source in zip(scalings, reduced.sources, strict=True)
    ]
    if not any(are_weighted):
        return scalings
    sample, tables = reduced.sample, [scaled.table for scaled in scalings]
    support = fit_support(tables, reduced.present, sample.views.features, sample.view_order)
    views = zip(scalings, support.column_weights, are_weighted, strict=True)
    return [
        with_column_weights(scaled, weights**SUPPORT_POWER) if is_weighted else scaled
        for scaled, weights, is_weighted in views
    ]


def own_components(reduced: Reduced, scaled: Prepared, count: int, whiten: float) -> Prepared:
    """The scaled views' leading PC scores. Rows longer than the median get unit norm."""
    pcas = each_view(
        lambda view: fit_pca(scaled.scalings[view], count, whiten, reduced.seed), reduced.sources
    )
    tables, names, stages = [], [], list(scaled.stages)
    for view, pca in enumerate(pcas):
        capping = NormaliseRows(floor=max(float(np.median(row_norms(pca.scores))), 1e-6))
        tables.append(capping(pca.scores))
        names.append(f"view{view}/reduced")
        stages.append(stage(pca.step, [scaled.names[view]], f"view{view}/linear"))
        stages.append(stage(capping, [f"view{view}/linear"], names[view]))
    return Prepared(tables, names, stages, scaled.scalings)

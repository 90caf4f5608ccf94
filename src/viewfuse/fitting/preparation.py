"""The views in a method's own scaling, and their own principal components."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from viewfuse._linalg.dense import row_norms
from viewfuse._runtime.types import Table
from viewfuse.cluster.spaces import Spaces
from viewfuse.fitting.reduction import Reduced, each_view
from viewfuse.pipeline import Stage, apply, chain, stage
from viewfuse.preprocess.imputation import impute_from_neighbours
from viewfuse.preprocess.pca import fit_pca
from viewfuse.preprocess.recipes import Preset
from viewfuse.preprocess.scaling import Scaled, fit_scaling
from viewfuse.preprocess.steps import NormaliseRows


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

    scalings = each_view(scale, reduced.sources)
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

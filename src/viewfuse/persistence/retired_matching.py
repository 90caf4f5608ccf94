"""How a model of format 2 matches a new cohort: from the moments of the fitted features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from viewfuse._runtime.types import Array, Table
from viewfuse.model.cohorts import Reader
from viewfuse.pipeline import Pipeline, Step, apply, stage, view_inputs
from viewfuse.preprocess.columns import column_summary
from viewfuse.preprocess.kinds import are_whole, has_negatives
from viewfuse.preprocess.scaling import pseudocount
from viewfuse.preprocess.steps import AsFloats, Log1p, NormaliseTotals

Scale = Mapping[str, Any]  # a view's "means" and "deviations", after its "total" and log "unit"


@dataclass(frozen=True, eq=False)
class FeatureMoments(Step):
    """Gives each feature of a cohort the fitted mean and standard deviation."""

    op = "feature_moments/1"
    scales: Sequence[Scale | None]
    batches = None

    def matched(
        self, pipeline: Pipeline, cohorts: Mapping[int, Reader], n_batches: int
    ) -> Pipeline:
        inputs = view_inputs(len(self.scales))
        rows = {batch: read(pipeline, ["present", *inputs]) for batch, read in cohorts.items()}
        masking, *others = pipeline
        for view, (name, scale) in enumerate(zip(inputs, self.scales, strict=True)):
            if scale is None:
                continue
            tables = {batch: own[name][own["present"][:, view]] for batch, own in rows.items()}
            maps = {batch: _Map.fit(table, scale) for batch, table in tables.items() if table.size}
            target = f"{name}/matched"
            others = [
                each._replace(
                    inputs=tuple(target if read == name else read for read in each.inputs)
                )
                for each in others
            ]
            others.insert(0, stage(_MatchFeatures(maps), ["batch", name], target))
        return Pipeline([masking, *others])


@dataclass(frozen=True, eq=False)
class _Map:
    """For one view of one cohort. Amounts are compared as logarithms."""

    scale: Scale
    before: list[Step]
    origins: Array
    factors: Array

    @classmethod
    def fit(cls, table: Table, scale: Scale) -> "_Map":
        table = _read(table, scale)
        before: list[Step] = []
        if scale["total"] and are_whole(table):
            width = table.shape[1]
            before.append(NormaliseTotals(scale["total"], np.full(width, 1 / width)))
            table = before[-1](table)
        is_skewed = np.nanmean(table) > 2 * np.nanmedian(table)
        if is_skewed and not has_negatives(table):
            before.append(Log1p(pseudocount(table)))
            table = before[-1](table)
        means, deviations, minima, _ = column_summary(table)
        factors = scale["deviations"] / np.where(deviations > 0, deviations, np.inf)
        # A sparse feature's lowest value was a zero, and must be one again.
        return cls(scale, before, minima if scale["is_sparse"] else means, factors)

    def __call__(self, table: Table) -> Array:
        scale = self.scale
        rows = (apply(self.before, _read(table, scale)) - self.origins) * self.factors
        rows = rows.clip(0) if scale["is_sparse"] else rows + scale["means"]
        if scale["unit"]:
            rows = np.sign(rows) * np.expm1(np.abs(rows).clip(max=80)) * scale["unit"]
        return np.asarray(rows)


@dataclass(frozen=True, eq=False)
class _MatchFeatures(Step):
    maps: dict[int, _Map]  # by batch

    def __call__(self, batch: Array, table: Table) -> Array:
        matched = AsFloats(is_sparse=False)(table)
        for number, own in self.maps.items():
            matched[batch == number] = own(matched[batch == number])
        return np.asarray(matched)


def _read(table: Table, scale: Scale) -> Array:
    values = AsFloats(is_sparse=False)(table)
    values[np.isin(values, scale["codes"])] = np.nan
    return np.asarray(values)

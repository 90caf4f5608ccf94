"""Run a pipeline on any number of rows: a block at a time, but for steps that need them all."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial

from scipy import sparse

from viewfuse._runtime.device import preferred_block_rows
from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.types import Array, Table
from viewfuse.data import Views
from viewfuse.data.blocks import Block, map_blocks
from viewfuse.data.schema import Alignment
from viewfuse.model.placement import PlacedPipeline
from viewfuse.pipeline import Pipeline, view_inputs

Results = dict[str, Table]  # a pipeline's values, by name


@dataclass
class Runner:
    """Some samples, ready for pipelines."""

    views: Views
    alignment: Alignment
    batch: Array  # each sample's batch, as a number that the pipeline knows
    device: str
    covariates: Array | None = None  # the design of a regression, if the pipeline has one
    known: Results = field(default_factory=dict)  # smoothed values of all rows, once computed

    def run(self, pipeline: Pipeline, wanted: Sequence[str], rows: Array | None = None) -> Results:
        """The `wanted` values of all rows, or of the given ones."""
        pipeline = pipeline.leading_to(wanted)
        whole = [each for each in pipeline if each.step.needs_all_rows]
        if not whole:
            return self._run_on_views(pipeline, wanted, rows)
        written = [name for each in whole for name in each.outputs]
        if not self.known:
            context = {"coordinates": self.views.coordinates, "graphs": self.views.graphs}
            read = {name for each in whole for name in each.inputs} - {*written, *context}
            values = self._run_on_views(pipeline, sorted(read), None) | context
            kept = ["present", *(name for name in written if name not in ("walk", "sites"))]
            self.known = dict(zip(kept, pipeline.run(values, kept), strict=True))
        known = self.known | {"batch": self.batch}
        if rows is not None:
            known = {name: value[rows] for name, value in known.items()}
        return run_from(pipeline, known, wanted)

    def label(self, pipeline: Pipeline, wanted: Sequence[str]) -> Results:
        """As `run`, but on Dask the embedding, which is most of the results, stays there."""
        if "embedding" not in wanted or not self.is_lazy(pipeline):
            return self.run(pipeline, wanted)
        others = [name for name in wanted if name != "embedding"]
        example = pipeline.step_for("labels").centres
        return (self.run(pipeline, others) if others else {}) | self.defer(
            pipeline, {"embedding": example}
        )

    def is_lazy(self, pipeline: Pipeline) -> bool:
        """Whether results can stay with the rows, on Dask."""
        return self.views.is_lazy and not any(each.step.needs_all_rows for each in pipeline)

    def defer(self, pipeline: Pipeline, examples: Results) -> Results:
        """As Dask arrays, which the workers compute when they are asked for."""
        return self._run_on_views(pipeline, list(examples), None, list(examples.values()))

    def _run_on_views(
        self,
        pipeline: Pipeline,
        wanted: Sequence[str],
        rows: Array | None,
        examples: Sequence[Array] | None = None,
    ) -> Results:
        views = copy(self.views)
        placed = PlacedPipeline(pipeline.leading_to(wanted), wanted, self.device)
        is_read = any(
            "batch" in names for names in (wanted, *(each.inputs for each in placed.pipeline))
        )
        views.batch = self.batch if is_read else None
        views.coordinates = views.graphs = views.adjust_for = None
        covariates = self.covariates
        if rows is not None:
            views = views.in_memory(rows)
            covariates = None if covariates is None else covariates[rows]
        function = partial(_run_on_block, placed, self.alignment)
        dense_width = sum(table.shape[1] for table in views.tables if not sparse.issparse(table))
        block_rows = preferred_block_rows(dense_width + 1)
        found = map_blocks(function, views, block_rows, examples, covariates)
        return dict(zip(wanted, found, strict=True))


def run_from(pipeline: Pipeline, values: Results, wanted: Sequence[str]) -> Results:
    """Start from values that are in memory already."""
    remaining = pipeline.leading_to(wanted, values)
    used = set(wanted).union(*(each.inputs for each in remaining))
    known = {name: value for name, value in values.items() if name in used}
    placed = PlacedPipeline(remaining, wanted)

    def run(*blocks: Array) -> tuple[Array, ...]:
        return placed(dict(zip(known, blocks, strict=True)))

    found = map_rows(run, *known.values(), block_rows=preferred_block_rows())
    return dict(zip(wanted, found, strict=True))


def _run_on_block(placed: PlacedPipeline, alignment: Alignment, block: Block) -> tuple[Array, ...]:
    block = alignment(block)
    inputs = dict(zip(view_inputs(len(block.tables)), block.tables, strict=True))
    others = {"given": block.present, "batch": block.batch, "covariates": block.covariates}
    return placed(inputs | others)

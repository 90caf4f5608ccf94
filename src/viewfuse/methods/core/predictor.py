"""Everything that labelling a row takes, which is also all that a model file holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from viewfuse._runtime.device import preferred_block_rows, use_device
from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.types import Array, Table
from viewfuse.data import Views
from viewfuse.data.checks import sample_name
from viewfuse.data.schema import Schema, Source
from viewfuse.errors import InputError
from viewfuse.methods.core.fusion import Fusion
from viewfuse.methods.core.sample import without_blanks
from viewfuse.methods.core.voters import Voters


class Rows(NamedTuple):
    """A block of samples, with its views in the fitted order."""

    tables: tuple[Table, ...]
    present: Array
    codes: Array

    def shares(self, weights: Array) -> Array:
        """For each sample, the view weights spread over the views that it has."""
        shares = (weights + 1e-12) * self.present
        return np.asarray(shares / shares.sum(axis=1, keepdims=True), np.float32)


class Encoder(Protocol):
    """A method's own part of a model: a frozen dataclass that maps rows to its embedding."""

    def __call__(self, rows: Rows) -> Array: ...


class Assignment(NamedTuple):
    """What a model says of each sample."""

    labels: Array
    second_labels: Array
    confidence: Array
    disagreement: Array
    embedding: Array


@dataclass(frozen=True)
class Predictor:
    schema: Schema
    blanks: tuple[Array, ...]
    fusion: Fusion
    encoder: Encoder
    voters: Voters

    def assign(self, views: Views, sources: Sequence[Source | None], device: str) -> Assignment:
        """Label any number of rows, a block at a time."""
        function = partial(self._assign_block, sources, device)
        blocks = map_rows(function, views.present, *views.tables, block_rows=preferred_block_rows())
        return Assignment(*blocks)

    def rows(self, sources: Sequence[Source | None], present: Array, *tables: Table) -> Rows:
        """Line a block of new data up with the fitted views."""
        n = len(present)
        arranged = tuple(
            sparse.csr_array((n, width)) if source is None else source.arrange(tables[source.view])
            for source, width in zip(sources, self.schema.widths, strict=True)
        )
        has = [
            np.zeros(n, bool) if source is None else present[:, source.view] for source in sources
        ]
        present = without_blanks(arranged, np.column_stack(has), self.blanks)
        return Rows(arranged, present, self.fusion.codes(arranged, present))

    def assign_embedded(self, embedding: Array, codes: Array, present: Array) -> tuple[Array, ...]:
        return *self.voters(embedding), self.fusion.disagreement(codes, present), embedding

    def _assign_block(
        self, sources: Sequence[Source | None], device: str, present: Array, *tables: Table
    ) -> tuple[Array, ...]:
        with use_device(device):  # a Dask worker does not inherit the client's choice
            rows = self.rows(sources, present, *tables)
            return self.assign_embedded(self.encoder(rows), rows.codes, rows.present)


def check_every_sample_has_a_view(views: Views) -> None:
    if not (has_any := views.present.any(axis=1)).all():
        raise InputError(
            f"No view has a value for {sample_name(views.ids, int(has_any.argmin()))} "
            f"({(~has_any).sum()} such samples in all). Remove them, or add a view that has them."
        )

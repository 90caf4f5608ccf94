"""The scale on which a view's features are compared between clusters."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import scale_rows
from viewfuse._runtime.rows import take_rows
from viewfuse._runtime.types import Array, Table, as_sparse, float_type, stored_values, with_values
from viewfuse.data import Views
from viewfuse.explanation.sampling import random_rows
from viewfuse.preprocess import kind_of
from viewfuse.preprocess.kinds import INSPECTED_ROWS, has_negatives, is_mostly_zero

MIN_DEPTH_FEATURES = 500  # in a narrower dense view, a row's total is signal and not depth


@dataclass(frozen=True)
class Scale:
    """Unlike a `Preparation`, it keeps each feature in units that a reader knows."""

    total: float | None  # every row is brought to this sum
    unit: float | None  # values become log2(1 + value / unit)
    is_sparse: bool  # judged from the values, so that storage makes no difference

    @classmethod
    def fit(cls, rows: Table, kind: str) -> "Scale":
        """Judge from a few rows in random order."""
        kind = kind_of(rows) if kind == "auto" else kind
        values = stored_values(rows)
        positive, is_sparse = values[values > 0].astype(float), is_mostly_zero(rows)
        if has_negatives(rows) or not positive.size or (positive == 1).all():
            return cls(None, None, is_sparse)
        are_counts = bool((positive == positive.round()).all())
        if kind == "counts" and not are_counts:  # someone has normalised them already
            return cls(None, None, is_sparse)
        is_wide = rows.shape[1] >= MIN_DEPTH_FEATURES
        if are_counts and (kind == "counts" or (kind == "skewed" and is_wide)):
            totals = _row_totals(rows)
            return cls(float(np.median(totals[totals > 0])), 1.0, is_sparse)
        if kind == "skewed":
            unit = 1.0 if are_counts else float(f"{np.quantile(positive, 0.25):.0e}")
            return cls(None, unit, is_sparse)
        return cls(None, None, is_sparse)

    def __call__(self, block: Table) -> Table:
        """Floats on this scale. The block itself is never changed."""
        if sparse.issparse(block) != self.is_sparse:
            block = as_sparse(block) if self.is_sparse else block.toarray()
        block = block.astype(float_type(block), copy=False)
        if self.total is not None:
            factors = self.total / np.maximum(_row_totals(block), 1)
            block = scale_rows(block, factors.astype(block.dtype))
        if self.unit is None:
            return block
        values = np.maximum(stored_values(block), 0)
        values /= self.unit
        values += 1
        np.log2(values, out=values)
        return with_values(block, values) if self.is_sparse else values

    def __str__(self) -> str:
        if self.total is not None:
            return f"log2(1 + count per {self.total:.0f})"
        if self.unit is None:
            return "as given"
        return "log2(1 + value)" if self.unit == 1 else f"log2(1 + value / {self.unit:g})"


def inspected_rows(views: Views, view: int) -> Table:
    return take_rows(views.tables[view], random_rows(views.present[:, view], INSPECTED_ROWS))


def _row_totals(table: Table) -> Array:
    ones = np.ones(table.shape[1], float_type(table))
    totals = table @ ones
    if np.isnan(totals).any():
        known = table.copy()
        np.nan_to_num(stored_values(known), copy=False)
        totals = known @ ones
    return np.asarray(totals)

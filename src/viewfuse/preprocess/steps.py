"""The steps that transform one table: storage, logarithms, scaling and linear maps.

`Log1p`, `SquareRoot`, `NormaliseTotals` and `ScaleColumns` overwrite their input, since fresh
memory costs more than their arithmetic. `AsFloats` goes before them and makes the copy.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import soft_normalise, unit_rows
from viewfuse._linalg.products import project
from viewfuse._runtime.types import (
    Array,
    Table,
    as_sparse,
    float_type,
    stored_values,
    with_values,
)
from viewfuse.pipeline import Step


@dataclass(frozen=True, eq=False)
class AsFloats(Step):
    """A copy in one storage, so that the caller's storage makes no difference."""

    op = "as_floats/1"
    is_sparse: bool

    def __call__(self, table: Table) -> Table:
        dtype = float_type(table)
        if not self.is_sparse:
            if sparse.issparse(table):
                return table.astype(dtype, copy=False).toarray(order="C")
            return np.array(table, dtype, order="C")
        table = as_sparse(table)
        index = np.int32 if table.nnz < 2**31 else np.int64
        parts = table.data.astype(dtype), table.indices.astype(index), table.indptr.astype(index)
        copy = sparse.csr_array(parts, shape=table.shape)
        if not copy.data.all():
            copy.eliminate_zeros()
        return copy


@dataclass(frozen=True, eq=False)
class NormaliseTotals(Step):
    """Scale each row to one sum. An empty row stays empty."""

    op = "normalise_totals/1"
    total: float

    def __call__(self, table: Table) -> Table:
        totals = row_totals(table)
        factors = np.divide(self.total, totals, out=np.zeros_like(totals), where=totals > 0)
        if sparse.issparse(table):
            table.data *= np.repeat(factors, np.diff(table.indptr))
        else:
            table *= factors[:, None]
        return table


@dataclass(frozen=True, eq=False)
class Log1p(Step):
    """log(1 + x / unit). Negative values count as 0."""

    op = "log1p/1"
    unit: float

    def __call__(self, table: Table) -> Table:
        values = stored_values(table)
        with np.errstate(over="ignore"):
            values /= self.unit
        np.clip(values, 0, np.finfo(values.dtype).max, out=values)
        np.log1p(values, out=values)
        return table


@dataclass(frozen=True, eq=False)
class SquareRoot(Step):
    """Negative values count as 0."""

    op = "sqrt/1"

    def __call__(self, table: Table) -> Table:
        values = stored_values(table)
        np.maximum(values, 0, out=values)
        np.sqrt(values, out=values)
        return table


@dataclass(frozen=True, eq=False)
class ScaleColumns(Step):
    """(x - offset) * factor, in float32. A sparse table has no offsets, and is filled with 0."""

    op = "scale_columns/1"
    fill: Array  # stands in for missing values
    offsets: Array
    factors: Array
    limit: float  # results are clipped here, to keep float32 finite

    def __call__(self, table: Table) -> Table:
        with np.errstate(over="ignore", invalid="ignore"):
            if sparse.issparse(table):
                values = table.data * self.factors[table.indices]
                return with_values(table, self._finite(values, fill=0))
            table -= self.offsets.astype(table.dtype)
            table *= self.factors.astype(table.dtype)
            return self._finite(table, fill=(self.fill - self.offsets) * self.factors)

    def _finite(self, values: Array, fill: Array | float) -> Array:
        values = values.astype(np.float32, copy=False)
        if not np.vdot(values, values) < self.limit**2:  # one quick test for NaN and for overflow
            np.copyto(values, fill, where=np.isnan(values))
            np.clip(values, -self.limit, self.limit, out=values)
        return values


@dataclass(frozen=True, eq=False)
class NormaliseRows(Step):
    """L2 normalisation: length * x / max(|x|, floor)."""

    op = "normalise_rows/1"
    length: float = 1.0
    floor: float = 1e-30

    def __call__(self, table: Table) -> Table:
        normalised = unit_rows(table, self.floor)
        if self.length != 1:
            normalised *= np.float32(self.length)
        return normalised


@dataclass(frozen=True, eq=False)
class SoftNormaliseRows(Step):
    """Soft L2 normalisation: x * sqrt((1 + epsilon) / (|x|^2 + epsilon))."""

    op = "soft_normalise_rows/1"
    epsilon: float

    def __call__(self, points: Array) -> Array:
        return soft_normalise(points, self.epsilon)


@dataclass(frozen=True, eq=False)
class Linear(Step):
    """x @ matrix - shift."""

    op = "linear/1"
    matrix: Array
    shift: Array | None = None

    def __call__(self, table: Table) -> Array:
        mapped = project(table, self.matrix)
        if self.shift is not None:
            mapped -= self.shift
        return mapped

    def times(self, factor: float) -> "Linear":
        return Linear(self.matrix * factor, None if self.shift is None else self.shift * factor)


def row_totals(table: Table) -> Array:
    """The sum of each row's known values."""
    ones = np.ones(table.shape[1], float_type(table))
    totals = table @ ones
    if np.isnan(totals).any():
        known = table.copy()
        np.nan_to_num(stored_values(known), copy=False)
        totals = known @ ones
    return np.asarray(totals)

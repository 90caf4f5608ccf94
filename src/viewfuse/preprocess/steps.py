"""The steps that transform one table: storage, logarithms, scaling and linear maps.

Those that work value by value overwrite their input, since fresh memory costs more than their
arithmetic. `AsFloats` goes before them and makes the copy.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import soft_normalise, unit_rows
from viewfuse._linalg.products import project
from viewfuse._runtime.device import cast, is_tensor, namespace
from viewfuse._runtime.types import (
    Array,
    Sparse,
    Table,
    as_dense,
    as_sparse,
    float_type,
    stored_values,
    with_values,
)
from viewfuse.pipeline import PortableStep


@dataclass(frozen=True, eq=False)
class AsFloats(PortableStep):
    """A copy in one storage, so that the caller's storage makes no difference."""

    op = "as_floats/1"
    is_sparse: bool

    @property
    def takes_tensors(self) -> bool:
        return not self.is_sparse

    def __call__(self, table: Table) -> Table:
        if is_tensor(table):
            return table.to(_float_type(table), copy=True)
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
class NormaliseTotals(PortableStep):
    """Scale each row to one sum. An empty row stays empty."""

    op = "normalise_totals/1"
    total: float
    shares: Array  # each feature's usual part of the sum, which a missing value takes with it

    def __call__(self, table: Table) -> Table:
        xp = namespace(table)
        values = stored_values(table)
        totals = row_totals(table)
        targets: Any = self.total
        if xp.isnan(values.sum()):
            is_missing = cast(xp.isnan(values), self.shares.dtype)
            marks = with_values(table, is_missing) if sparse.issparse(table) else is_missing
            targets = targets * (1 - marks @ self.shares)
        divisors = xp.where(totals > 0, cast(totals, xp.float64), xp.inf)
        factors = cast(targets / divisors, totals.dtype)
        values *= (
            np.repeat(factors, np.diff(table.indptr)) if values.ndim == 1 else factors[:, None]
        )
        return table


@dataclass(frozen=True, eq=False)
class Log1p(PortableStep):
    """log(1 + x / unit). A negative value counts as 0, or if `is_signed` is mirrored."""

    op = "log1p/1"
    unit: float
    is_signed: bool = False

    def __call__(self, table: Table) -> Table:
        log1p_in_place(stored_values(table), self.unit, self.is_signed)
        return table


@dataclass(frozen=True, eq=False)
class Arcsinh(PortableStep):
    """unit * arcsinh((x - centre) / unit) in each dense column: linear, with logarithmic tails."""

    op = "arcsinh/1"
    centres: Array
    units: Array

    def __call__(self, table: Array) -> Array:
        units = cast(self.units, table.dtype)
        largest = namespace(table).finfo(table.dtype).max
        with np.errstate(over="ignore"):
            table -= cast(self.centres, table.dtype)
            table /= units
        namespace(table).clip(table, -largest, largest, out=table)
        namespace(table).arcsinh(table, out=table)
        table *= units
        return table


@dataclass(frozen=True, eq=False)
class CentreRows(PortableStep):
    """Subtract from each row of a dense table its mean distance above the columns' `means`.

    After a logarithm this is the centred log-ratio, in a form that missing values do not bias.
    """

    op = "centre_rows/1"
    means: Array

    def __call__(self, table: Array) -> Array:
        levels = table.mean(axis=1) - self.means.mean()
        xp = namespace(table)
        if (is_incomplete := xp.isnan(levels)).any():
            excesses = table[is_incomplete] - self.means
            n_known = (excesses == excesses).sum(axis=1)
            levels[is_incomplete] = cast(
                xp.nansum(excesses, axis=1) / n_known.clip(1), levels.dtype
            )
        table -= cast(levels, table.dtype)[:, None]
        return table


@dataclass(frozen=True, eq=False)
class ScaleColumns(PortableStep):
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
            table -= cast(self.offsets, table.dtype)
            table *= cast(self.factors, table.dtype)
            return self._finite(table, fill=(self.fill - self.offsets) * self.factors)

    def _finite(self, values: Array, fill: Array | float) -> Array:
        xp = namespace(values)
        values = cast(values, xp.float32)
        flat = values.reshape(-1)
        if flat @ flat < self.limit**2:  # one quick test for NaN and for overflow
            return values
        return cast(
            xp.where(xp.isnan(values), fill, values).clip(-self.limit, self.limit), xp.float32
        )


@dataclass(frozen=True, eq=False)
class NormaliseRows(PortableStep):
    """L2 normalisation: length * x / max(|x|, floor)."""

    op = "normalise_rows/1"
    length: float = 1.0
    floor: float = 1e-30

    def __call__(self, table: Table) -> Table:
        normalised = unit_rows(table, self.floor)
        if self.length != 1:
            normalised *= float(np.float32(self.length))
        return normalised


@dataclass(frozen=True, eq=False)
class SoftNormaliseRows(PortableStep):
    """Soft L2 normalisation: x * sqrt((1 + epsilon) / (|x|^2 + epsilon))."""

    op = "soft_normalise_rows/1"
    epsilon: float

    def __call__(self, points: Array) -> Array:
        return soft_normalise(points, self.epsilon)


@dataclass(frozen=True, eq=False)
class Linear(PortableStep):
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


@dataclass(frozen=True, eq=False)
class DepthAdjustedLinear(Linear):
    """x @ matrix - shift - log(the number of features that a sparse row has) * slopes."""

    op = "depth_adjusted_linear/1"
    slopes: Array | float = 0.0

    @property
    def takes_tensors(self) -> bool:
        return False

    def __call__(self, table: Table) -> Array:
        return super().__call__(table) - log_detected(table)[:, None] * self.slopes

    def times(self, factor: float) -> "Linear":
        scaled = super().times(factor)
        return DepthAdjustedLinear(scaled.matrix, scaled.shift, self.slopes * factor)


@dataclass(frozen=True, eq=False)
class SelectColumns(PortableStep):
    """The given columns, as dense float32 with 0 for missing values."""

    op = "select_columns/1"
    columns: Array

    def __call__(self, table: Table) -> Array:
        if is_tensor(table):
            return table[:, self.columns].float().nan_to_num()
        return np.nan_to_num(np.ascontiguousarray(as_dense(table[:, self.columns]), np.float32))


def log_detected(table: Sparse) -> Array:
    return np.log(np.maximum(np.diff(table.indptr), 1), dtype=np.float32)


def row_totals(table: Table) -> Array:
    """The sum of each row's known values."""
    if is_tensor(table):
        return table.nansum(axis=1)
    ones = np.ones(table.shape[1], float_type(table))
    totals = table @ ones
    if np.isnan(totals).any():
        known = table.copy()
        np.nan_to_num(stored_values(known), copy=False)
        totals = known @ ones
    return np.asarray(totals)


def _float_type(tensor: Any) -> Any:
    """As `float_type` chooses for an array."""
    torch = namespace(tensor)
    return torch.float32 if tensor.itemsize <= 2 or tensor.dtype == torch.float32 else torch.float64


def log1p_in_place(values: Array, unit: Array | float, is_signed: bool) -> Array:
    xp = namespace(values)
    largest = xp.finfo(values.dtype).max
    with np.errstate(over="ignore"):
        values /= unit
    if is_signed:
        return xp.copysign(xp.log1p(xp.abs(values).clip(None, largest)), values, out=values)
    return xp.log1p(xp.clip(values, 0, largest, out=values), out=values)

"""`Preparation`: the fitted scaling and reduction of one view."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import row_norms, unit_rows
from viewfuse._linalg.eigen import principal_axes
from viewfuse._linalg.products import project, squared_norms
from viewfuse._runtime.types import (
    Array,
    Table,
    as_dense,
    as_sparse,
    float_type,
    stored_values,
    with_values,
)
from viewfuse.errors import InputError
from viewfuse.preprocess.columns import column_scales
from viewfuse.preprocess.kinds import first_values, has_negatives, is_mostly_zero
from viewfuse.preprocess.recipes import Recipe

MIN_COMPONENTS = 12
NOISE_SLACK = 1.2  # real noise is a little stronger in some columns than in others
MAX_DENSE_VALUES = 2**30
FAR = 1e6  # new values are clipped here, in units of the view's spread, to keep float32 finite


@dataclass(frozen=True)
class Preparation:
    """Maps rows of one view to float32 rows of total variance 1, or to their leading components."""

    recipe: Recipe
    is_sparse: bool
    unit: float  # the value at which the logarithm starts to bend
    fill: Array  # stands in for missing values
    offsets: Array
    factors: Array
    gain: float = 1.0  # follows the step to unit rows
    axes: Array | None = None
    shift: Array | None = None  # the mean row's position on the axes
    row_floor: float | None = None
    structure: float = 0.0  # the share of the first component that noise would not explain

    @classmethod
    def fit(cls, table: Table, recipe: Recipe, name: str) -> tuple["Preparation", Table]:
        """Learn the scaling from rows in random order. Returns it, and those rows scaled."""
        # Only a shift could make signed values non-negative, and a shift fills in the zeros.
        is_sparse = is_mostly_zero(table) and not (
            recipe.columns == "range" and has_negatives(table)
        )
        if not is_sparse and table.shape[0] * table.shape[1] > MAX_DENSE_VALUES:
            raise InputError(
                f"View {name!r} has {table.shape[0]} x {table.shape[1]} values to fit on, and the "
                f"limit for a dense view is {MAX_DENSE_VALUES:,}. Lower max_samples."
            )
        table = _float_copy(table, is_sparse)
        unit = _small_value(table) if recipe.curve == "log" else 1.0
        _bend(table, recipe.curve, unit)
        scaling = cls(recipe, is_sparse, unit, *column_scales(table, recipe.columns))
        if not scaling.factors.any():
            raise InputError(
                f"View {name!r} has the same values for every sample that has it, so it cannot "
                "tell samples apart. Leave it out."
            )
        scaled = scaling._scale(table)
        if recipe.unit_rows:
            variance = max(_total_variance(scaled), 1e-6)
            scaling = replace(scaling, gain=float(1 / np.sqrt(variance)))
            scaled *= np.float32(scaling.gain)
        return scaling, scaled

    def with_reduction(
        self,
        scaled: Table,
        count: int,
        whiten: float,
        rng: np.random.Generator,
        *,
        cap_rows: bool = False,
        drop_noise: bool = False,
    ) -> tuple["Preparation", Array]:
        """Add principal components, each divided by its singular value to the power `whiten`.

        With `drop_noise`, a flat tail of components is left out.
        With `cap_rows`, each row is then divided by its length or by the median length,
        whichever is larger. Returns the longer preparation, and the components of `scaled`.
        """
        is_centred = not (self.is_sparse or self.recipe.unit_rows)
        mean = None if is_centred else np.asarray(scaled.mean(axis=0))
        values, axes = principal_axes(scaled, count, rng, mean)
        above_noise, structure = _signal(values, *scaled.shape)
        if drop_noise and above_noise:
            kept = max(above_noise, MIN_COMPONENTS)
            values, axes = values[:kept], axes[:, :kept]
        spreads = values ** (1 - whiten) / np.sqrt(scaled.shape[0])
        axes = (axes / values**whiten / np.linalg.norm(spreads)).astype(np.float32)
        if not len(values):  # the rows differ in length alone
            axes = np.zeros((scaled.shape[1], 1), np.float32)
        shift = None if mean is None else mean @ axes
        reduction = replace(self, axes=axes, shift=shift, structure=structure)
        codes = reduction._reduce(scaled)
        if cap_rows:
            floor = max(float(np.median(row_norms(codes))), 1e-6)
            return replace(reduction, row_floor=floor), unit_rows(codes, floor)
        return reduction, codes

    @property
    def width(self) -> int:
        """The number of columns that come out."""
        return len(self.factors) if self.axes is None else self.axes.shape[1]

    def times(self, factor: float) -> "Preparation":
        """The same reduction, with its components multiplied by `factor`."""
        axes, shift = (None if part is None else part * factor for part in (self.axes, self.shift))
        return replace(self, axes=axes, shift=shift)

    def __call__(self, table: Table) -> Table:
        table = _float_copy(table, self.is_sparse)
        _bend(table, self.recipe.curve, self.unit)
        return self._reduce(self._scale(table))

    def _scale(self, table: Table) -> Table:
        """This may overwrite `table`: fresh memory costs more than the arithmetic."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.is_sparse:
                values = table.data * self.factors[table.indices]
                values[np.isnan(values)] = 0
            else:
                values = np.subtract(table, self.offsets.astype(table.dtype), out=table)
                values *= self.factors.astype(table.dtype)
            values = values.astype(np.float32, copy=False)
            if not np.vdot(values, values) < FAR**2:  # one quick test for NaN and for overflow
                fill = (self.fill - self.offsets) * self.factors
                values = values if self.is_sparse else np.where(np.isnan(values), fill, values)
                values = values.clip(-FAR, FAR).astype(np.float32)
        scaled = with_values(table, values) if self.is_sparse else values
        return unit_rows(scaled) * np.float32(self.gain) if self.recipe.unit_rows else scaled

    def _reduce(self, scaled: Table) -> Table:
        if self.axes is None:
            return scaled
        codes = project(scaled, self.axes)
        if self.shift is not None:
            codes -= self.shift
        return codes if self.row_floor is None else unit_rows(codes, self.row_floor)


def _signal(singular_values: Array, n: int, width: int) -> tuple[int, float]:
    """How many components come before a tail that is as flat as noise, and the first one's lead.

    Noise of a given energy reaches no higher than the edge that Marchenko and Pastur found.
    """
    if not len(singular_values):
        return 0, 0.0
    squares, taken = singular_values**2, np.arange(len(singular_values))
    energies = n - (np.cumsum(squares) - squares)  # the total variance is 1
    edges = energies * ((n - taken) ** -0.5 + (width - taken) ** -0.5) ** 2
    is_noise = squares <= NOISE_SLACK * edges
    count = int(is_noise.argmax()) if is_noise.any() else len(squares)
    return count, float(max(1 - NOISE_SLACK * edges[0] / squares[0], 0))


def _float_copy(table: Table, is_sparse: bool) -> Table:
    """Floats, stored as the values suggest, so that the caller's storage makes no difference."""
    dtype = float_type(table)
    if not is_sparse:
        return np.array(as_dense(table), dtype, order="C")
    table = as_sparse(table)
    index = np.int32 if table.nnz < 2**31 else np.int64
    parts = table.data.astype(dtype), table.indices.astype(index), table.indptr.astype(index)
    table = sparse.csr_array(parts, shape=table.shape)
    table.eliminate_zeros()
    return table


def _total_variance(table: Table) -> float:
    mean = np.asarray(table.mean(axis=0), float)
    return float(squared_norms(table).mean(dtype=float) - mean @ mean)


def _small_value(table: Table) -> float:
    """The lower quartile of the positive values: 1 for most counts, and free of units."""
    values = first_values(table)
    positive = values[values > 0]
    return float(np.quantile(positive[:: len(positive) // 2**16 + 1], 0.25)) if positive.size else 1


def _bend(table: Table, curve: str, unit: float) -> None:
    """Apply the curve in place."""
    if curve == "none":
        return
    values = stored_values(table)
    np.maximum(values, 0, out=values)
    if curve == "log":
        with np.errstate(over="ignore"):
            values /= unit
        np.log1p(np.minimum(values, np.finfo(values.dtype).max, out=values), out=values)
    else:
        np.sqrt(values, out=values)

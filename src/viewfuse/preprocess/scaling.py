"""Fit a recipe to one view: the steps that take it to float32 rows of total variance 1."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from viewfuse._linalg.products import squared_norms
from viewfuse._runtime.types import Array, Table, as_dense
from viewfuse.data.sparsity import INSPECTED_ROWS, first_values, is_mostly_zero
from viewfuse.errors import InputError
from viewfuse.pipeline import Step
from viewfuse.preprocess.columns import NON_NEGATIVE_RULES, column_scales
from viewfuse.preprocess.depth import HEAVY_SKEW, MAX_LOGGED_VALUE
from viewfuse.preprocess.kinds import Profile, column_skewness, has_negatives, standardise
from viewfuse.preprocess.recipes import Preset, Recipe
from viewfuse.preprocess.steps import (
    CentreRows,
    Log1p,
    Log1pColumns,
    NormaliseRows,
    NormaliseTotals,
    ScaleColumns,
    SquareRoot,
    row_totals,
)

MAX_DENSE_VALUES = 2**30
MAX_SCALED_VALUE = 1e6  # in standard deviations of the whole view; its square fits float32
MIN_REPEATS = 0.05  # where fewer of the entries exceed the lowest, they only mark presence

_COLUMN_TERMS = {
    "idf": "IDF weighting",
    "pareto": "Pareto scaling",
    "standard": "standardisation",
    "range": "min-max scaling",
    "shift": "shift to non-negative values",
}


@dataclass
class Scaled:
    """A view's rows after some steps, with those steps and their names in standard terms."""

    table: Table
    steps: list[Step] = field(default_factory=list)
    terms: list[str] = field(default_factory=list)
    is_centred: bool = False
    is_counted: bool = False

    def then(self, step: Step, term: str | None = None) -> None:
        self.table = step(self.table)
        self.steps.append(step)
        if term is not None:
            self.terms.append(term)


def fit_scaling(table: Table, profile: Profile, preset: Preset, name: str) -> Scaled:
    """Rows must come in random order, since the first ones stand for all."""
    recipe = preset[profile.kind]
    must_be_non_negative = recipe.columns in NON_NEGATIVE_RULES
    # Centring rows fills in the zeros, and so does the shift that makes signed values positive.
    fills_zeros = recipe.transform in ("log-ratio", "log where skewed") or (
        must_be_non_negative and has_negatives(table)
    )
    is_sparse = is_mostly_zero(table) and not fills_zeros
    if not is_sparse:
        check_dense_size(table.shape, name)
    view = Scaled(table, is_counted=recipe.library_size)
    for step in profile.reading(is_sparse):
        view.then(step)
    if recipe.library_size:
        remove_depth(view)
    _transform(view, recipe)

    means, offsets, factors = column_scales(view.table, recipe.columns)
    if not factors.any():
        caveat = ", apart from their totals" if "library-size normalisation" in view.terms else ""
        raise InputError(
            f"View {name!r} has the same values for every sample that has it{caveat}, so it "
            "cannot tell samples apart. Leave it out."
        )
    term = _COLUMN_TERMS.get(recipe.columns)
    if recipe.columns == "shift":  # only the features that have negative values
        offsets = np.minimum(offsets, 0)
        term = term if offsets.any() else None
    view.then(ScaleColumns(means, offsets, factors, MAX_SCALED_VALUE), term)
    if recipe.unit_rows:
        view.then(NormaliseRows(), "L2 normalisation")
        length = float(1 / np.sqrt(max(_total_variance(view.table), 1e-6)))
        view.table *= np.float32(length)
        view.steps[-1] = NormaliseRows(length)
    view.is_centred = not (is_sparse or recipe.unit_rows or must_be_non_negative)
    return view


def remove_depth(view: Scaled) -> None:
    """Bring every row to the median total, unless the entries mark presence or are weights."""
    values = first_values(view.table)
    positive = values[values > 0]
    if not positive.size or (positive > positive.min()).mean() < MIN_REPEATS:
        return
    if positive.max() <= MAX_LOGGED_VALUE and sparse.issparse(view.table) and (positive % 1).any():
        return
    totals = row_totals(view.table)
    if totals.max() <= 0:
        return
    total = float(np.median(totals[totals > 0]))
    sums = row_totals(view.table[:INSPECTED_ROWS].T).clip(0).astype(float)
    view.then(NormaliseTotals(total, sums / sums.sum()), "library-size normalisation")


def check_dense_size(shape: tuple[int, int], name: str) -> None:
    if shape[0] * shape[1] > MAX_DENSE_VALUES:
        raise InputError(
            f"View {name!r} has {shape[0]} x {shape[1]} values to fit on, and the "
            f"limit for a dense view is {MAX_DENSE_VALUES:,}. Lower max_samples."
        )


def pseudocount(values: Array) -> float:
    """The lower quartile of the positive values: 1 for most counts, and free of units."""
    positive = values[values > 0]
    if not positive.size:
        return 1.0
    stride = len(positive) // 2**16 + 1
    return float(np.quantile(positive[::stride], 0.25))


def _transform(view: Scaled, recipe: Recipe) -> None:
    # A count below 0 is an error, but an intensity may lie below its background.
    is_signed = not recipe.library_size and recipe.transform != "none" and has_negatives(view.table)
    if recipe.transform == "sqrt":
        view.then(SquareRoot(is_signed), "square-root transform")
    elif recipe.transform == "log":
        view.then(Log1p(pseudocount(first_values(view.table)), is_signed), "log transform")
    elif recipe.transform == "log-ratio":
        view.then(Log1p(pseudocount(first_values(view.table)), is_signed))
        head = view.table[:INSPECTED_ROWS]
        means = np.nansum(head, axis=0) / np.maximum((head == head).sum(axis=0), 1)
        view.then(CentreRows(means), "centred log-ratio transform")
    elif recipe.transform == "log where skewed":
        head = as_dense(view.table[:INSPECTED_ROWS]).astype(float)
        columns = np.flatnonzero(column_skewness(standardise(head)[0]) > HEAVY_SKEW)
        units = np.array([pseudocount(head[:, column]) for column in columns])
        if columns.size:
            view.then(Log1pColumns(columns, units), "log transform of skewed features")


def _total_variance(table: Table) -> float:
    mean = np.asarray(table.mean(axis=0), float)
    return float(squared_norms(table).mean(dtype=float) - mean @ mean)

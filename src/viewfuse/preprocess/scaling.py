"""Fit a recipe to one view: the steps that take it to float32 rows of total variance 1."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from viewfuse._linalg.products import squared_norms
from viewfuse._runtime.types import Array, Table
from viewfuse.data.sparsity import INSPECTED_ROWS, first_values, is_mostly_zero
from viewfuse.errors import InputError
from viewfuse.pipeline import Step
from viewfuse.preprocess.columns import NON_NEGATIVE_RULES, centres_and_units, column_scales
from viewfuse.preprocess.kinds import ViewSpec, are_whole, has_negatives, is_binary
from viewfuse.preprocess.recipes import Preset, Recipe
from viewfuse.preprocess.steps import (
    Arcsinh,
    CentreRows,
    Log1p,
    NormaliseRows,
    NormaliseTotals,
    ScaleColumns,
    row_totals,
)

MAX_DENSE_VALUES = 2**30
MAX_SCALED_VALUE = 1e6  # in standard deviations of the whole view; its square fits float32
TOTALS = "normalisation to the median total"

_COLUMN_TERMS = {
    "idf": "IDF weighting",
    "pareto": "bounded Pareto scaling",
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


def fit_scaling(table: Table, spec: ViewSpec, preset: Preset, name: str) -> Scaled:
    """Rows must come in random order, since the first ones stand for all."""
    is_sparse = is_mostly_zero(table)
    recipe = preset.recipe(spec.kind, is_sparse)
    must_be_non_negative = recipe.columns in NON_NEGATIVE_RULES
    if must_be_non_negative and has_negatives(table):  # the shift fills in the zeros
        is_sparse = False
    if not is_sparse:
        check_dense_size(table.shape, name)
    view = Scaled(table)
    for step in spec.reading(is_sparse):
        view.then(step)
    if recipe.library_size:
        remove_depth(view)
    _transform(view, recipe)

    means, offsets, factors = column_scales(view.table, recipe.columns)
    if not factors.any():
        caveat = ", apart from their totals" if view.is_counted else ""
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


def with_column_weights(view: Scaled, weights: Array) -> Scaled:
    """A dense view that ends in `ScaleColumns`, with its columns weighted. This overwrites it."""
    *steps, scaling = view.steps
    variances = np.einsum("ij,ij->j", view.table, view.table) / len(view.table)
    factors = weights / np.sqrt(variances @ weights**2)
    view.table *= factors.astype(np.float32)
    steps.append(replace(scaling, factors=scaling.factors * factors))  # type: ignore[type-var,attr-defined]
    return replace(view, steps=steps, terms=[*view.terms, "weighting by column support"])


def has_library_sizes(table: Table) -> bool:
    """Whether a view of counts holds counts indeed, and not weights or marks of presence."""
    return not is_mostly_zero(table) or (are_whole(table) and not is_binary(table))


def remove_depth(view: Scaled) -> None:
    """Bring every row of counts to the median total."""
    if not has_library_sizes(view.table):
        return
    totals = row_totals(view.table)
    if totals.max() <= 0:
        return
    total = float(np.median(totals[totals > 0]))
    sums = row_totals(view.table[:INSPECTED_ROWS].T).clip(0).astype(float)
    view.then(NormaliseTotals(total, sums / sums.sum()), TOTALS)
    view.is_counted = True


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
    is_sparse = sparse.issparse(view.table)
    if recipe.transform == "log":
        view.then(Log1p(pseudocount(first_values(view.table))), "log transform")
    if recipe.transform == "log-ratio":
        view.then(Log1p(pseudocount(first_values(view.table))))
        head = view.table[:INSPECTED_ROWS]
        means = np.nansum(head, axis=0) / np.maximum((head == head).sum(axis=0), 1)
        view.then(CentreRows(means), "centred log-ratio transform")
    if recipe.transform == "arcsinh" and not is_sparse:
        view.then(Arcsinh(*centres_and_units(view.table)), "arcsinh transform about the median")


def _total_variance(table: Table) -> float:
    mean = np.asarray(table.mean(axis=0), float)
    return float(squared_norms(table).mean(dtype=float) - mean @ mean)

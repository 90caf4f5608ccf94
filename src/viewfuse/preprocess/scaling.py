"""Fit a recipe to one view: the steps that take it to float32 rows of total variance 1."""

from typing import NamedTuple

import numpy as np

from viewfuse._linalg.products import squared_norms
from viewfuse._runtime.types import Table
from viewfuse.data.sparsity import first_values, is_mostly_zero
from viewfuse.errors import InputError
from viewfuse.pipeline import Step
from viewfuse.preprocess.columns import column_scales
from viewfuse.preprocess.kinds import has_negatives
from viewfuse.preprocess.recipes import Recipe
from viewfuse.preprocess.steps import AsFloats, Log1p, NormaliseRows, ScaleColumns, SquareRoot

MAX_DENSE_VALUES = 2**30
MAX_SCALED_VALUE = 1e6  # in standard deviations of the whole view; its square fits float32


class Scaled(NamedTuple):
    steps: list[Step]
    table: Table  # the rows that the steps were fitted on, after them
    is_centred: bool


def fit_scaling(table: Table, recipe: Recipe, name: str) -> Scaled:
    """Rows must come in random order, since the first ones stand for all."""
    # Only a shift could make signed values non-negative, and a shift fills in the zeros.
    needs_shift = recipe.columns == "range" and has_negatives(table)
    is_sparse = is_mostly_zero(table) and not needs_shift
    if not is_sparse:
        check_dense_size(table.shape, name)
    steps: list[Step] = []

    def then(step: Step) -> None:
        nonlocal table
        steps.append(step)
        table = step(table)

    then(AsFloats(is_sparse))
    if recipe.transform == "log":
        then(Log1p(pseudocount(table)))
    elif recipe.transform == "sqrt":
        then(SquareRoot())

    means, offsets, factors = column_scales(table, recipe.columns)
    if not factors.any():
        raise InputError(
            f"View {name!r} has the same values for every sample that has it, so it cannot "
            "tell samples apart. Leave it out."
        )
    then(ScaleColumns(means, offsets, factors, MAX_SCALED_VALUE))

    if recipe.unit_rows:
        table = NormaliseRows()(table)
        length = float(1 / np.sqrt(max(_total_variance(table), 1e-6)))
        table *= np.float32(length)
        steps.append(NormaliseRows(length))
    is_centred = not (is_sparse or recipe.unit_rows or recipe.columns == "range")
    return Scaled(steps, table, is_centred)


def check_dense_size(shape: tuple[int, int], name: str) -> None:
    if shape[0] * shape[1] > MAX_DENSE_VALUES:
        raise InputError(
            f"View {name!r} has {shape[0]} x {shape[1]} values to fit on, and the "
            f"limit for a dense view is {MAX_DENSE_VALUES:,}. Lower max_samples."
        )


def pseudocount(table: Table) -> float:
    """The lower quartile of the positive values: 1 for most counts, and free of units."""
    values = first_values(table)
    positive = values[values > 0]
    if not positive.size:
        return 1.0
    stride = len(positive) // 2**16 + 1
    return float(np.quantile(positive[::stride], 0.25))


def _total_variance(table: Table) -> float:
    mean = np.asarray(table.mean(axis=0), float)
    return float(squared_norms(table).mean(dtype=float) - mean @ mean)

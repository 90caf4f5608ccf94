"""The scale on which a reader compares a view's features: its transform, without any weighting."""

from typing import NamedTuple

import numpy as np

from viewfuse._runtime.rows import take_rows
from viewfuse._runtime.types import Table
from viewfuse.data import Views
from viewfuse.data.sampling import random_rows
from viewfuse.data.sparsity import INSPECTED_ROWS, is_mostly_zero
from viewfuse.pipeline import Step
from viewfuse.preprocess.inspection import ViewSettings
from viewfuse.preprocess.kinds import are_whole, spec_of
from viewfuse.preprocess.scaling import Scaled, remove_depth
from viewfuse.preprocess.steps import Log1p, NormaliseTotals


class ReadableScale(NamedTuple):
    steps: list[Step]
    name: str
    example: Table  # a few rows on this scale
    factor: float  # takes what the steps give to what the name says: base 2, for a logarithm


def _is_matrix(views: Views, view: int) -> bool:
    """Whether all columns were given as numbers, even if they were then put into groups."""
    encoding = views.encodings[view]
    return encoding is None or encoding.has_only_numbers


def fit_readable_scale(views: Views, view: int, settings: ViewSettings) -> ReadableScale:
    drawn = random_rows(views, INSPECTED_ROWS, among=views.present[:, view])
    rows = take_rows(views.tables[view], drawn)
    spec = spec_of(rows, settings.kind, settings.missing_values)
    example = Scaled(rows)
    for step in spec.reading(is_mostly_zero(rows)):
        example.then(step)

    # Words, and the columns of an ordinary table, are no draws whose total is a nuisance.
    are_draws = spec.kind == "counts" and _is_matrix(views, view)
    if are_draws and (are_whole(example.table) or not is_mostly_zero(rows)):
        remove_depth(example)
    if not isinstance(last := example.steps[-1], NormaliseTotals):
        return ReadableScale(example.steps, "as given", example.table, 1.0)
    example.then(Log1p(1.0))
    name = f"log2(1 + count per {last.total:.0f})"
    return ReadableScale(example.steps, name, example.table, 1 / np.log(2))

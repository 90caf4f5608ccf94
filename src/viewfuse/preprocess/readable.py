"""The scale on which a reader compares a view's features: its transform, without any weighting."""

from typing import NamedTuple

import numpy as np

from viewfuse._runtime.rows import take_rows
from viewfuse._runtime.types import Table, stored_values
from viewfuse.data import Views
from viewfuse.data.sampling import random_rows
from viewfuse.data.sparsity import INSPECTED_ROWS, is_mostly_zero
from viewfuse.pipeline import Step
from viewfuse.preprocess.inspection import ViewSettings
from viewfuse.preprocess.kinds import COUNT_KINDS, has_negatives, profile_of
from viewfuse.preprocess.scaling import Scaled, pseudocount, remove_depth
from viewfuse.preprocess.steps import Log1p, NormaliseTotals


class ReadableScale(NamedTuple):
    steps: list[Step]
    name: str
    example: Table  # a few rows on this scale
    factor: float  # takes what the steps give to what the name says: base 2, for a logarithm


def fit_readable_scale(views: Views, view: int, settings: ViewSettings) -> ReadableScale:
    drawn = random_rows(views, INSPECTED_ROWS, among=views.present[:, view])
    rows = take_rows(views.tables[view], drawn)
    profile = profile_of(rows, settings.kind, settings.missing_values)
    example = Scaled(rows)
    for step in profile.reading(is_mostly_zero(rows)):
        example.then(step)

    values = stored_values(example.table)
    positive = values[values > 0]
    are_whole = bool((positive == positive.round()).all())
    was_normalised = profile.kind == "counts" and not are_whole
    if profile.kind not in (*COUNT_KINDS, "skewed") or was_normalised or (positive == 1).all():
        return ReadableScale(example.steps, "as given", example.table, 1.0)

    is_counted = profile.kind in COUNT_KINDS
    unit = 1.0 if are_whole or is_counted else float(f"{pseudocount(positive):.0e}")
    name = "log2(1 + value)" if unit == 1 else f"log2(1 + value / {unit:g})"
    if is_counted:
        remove_depth(example)
    if isinstance(last := example.steps[-1], NormaliseTotals):
        name = f"log2(1 + count per {last.total:.0f})"
    example.then(Log1p(unit, is_signed=not is_counted and has_negatives(example.table)))
    return ReadableScale(example.steps, name, example.table, 1 / np.log(2))

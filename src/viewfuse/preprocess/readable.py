"""The scale on which a reader compares a view's features: its transform, without any weighting."""

from typing import NamedTuple

import numpy as np

from viewfuse._runtime.rows import take_rows
from viewfuse._runtime.types import Table, stored_values
from viewfuse.data import Views
from viewfuse.data.sampling import random_rows
from viewfuse.data.sparsity import INSPECTED_ROWS, is_mostly_zero
from viewfuse.pipeline import Step, apply
from viewfuse.preprocess.kinds import has_negatives, kind_of
from viewfuse.preprocess.scaling import pseudocount
from viewfuse.preprocess.steps import AsFloats, Log1p, NormaliseTotals, row_totals

MIN_DEPTH_FEATURES = 500  # in a narrower dense view, a row's total is signal and not depth


class ReadableScale(NamedTuple):
    steps: list[Step]
    name: str
    example: Table  # a few rows on this scale
    factor: float  # takes what the steps give to what the name says: base 2, for a logarithm


def fit_readable_scale(views: Views, view: int, kind: str) -> ReadableScale:
    drawn = random_rows(views, INSPECTED_ROWS, among=views.present[:, view])
    rows = take_rows(views.tables[view], drawn)
    transform, name = _transform(rows, kind_of(rows) if kind == "auto" else kind)
    steps = [AsFloats(is_mostly_zero(rows)), *transform]
    return ReadableScale(steps, name, apply(steps, rows), 1 / np.log(2) if transform else 1.0)


def _transform(rows: Table, kind: str) -> tuple[list[Step], str]:
    values = stored_values(rows)
    positive = values[values > 0].astype(float)
    if has_negatives(rows) or (positive == 1).all() or kind not in ("counts", "skewed"):
        return [], "as given"
    if not (positive == positive.round()).all():
        if kind == "counts":  # someone has normalised them already
            return [], "as given"
        unit = float(f"{pseudocount(rows):.0e}")
        return [Log1p(unit)], "log2(1 + value)" if unit == 1 else f"log2(1 + value / {unit:g})"
    if kind == "skewed" and rows.shape[1] < MIN_DEPTH_FEATURES:
        return [Log1p(1.0)], "log2(1 + value)"
    totals = row_totals(rows)
    total = float(np.median(totals[totals > 0]))
    return [NormaliseTotals(total), Log1p(1.0)], f"log2(1 + count per {total:.0f})"

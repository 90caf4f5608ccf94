"""What a view holds, judged from its values and never from its storage."""

from typing import Any, NamedTuple

import numpy as np

from viewfuse._runtime.types import Array, Table, as_dense, stored_values
from viewfuse.data.sparsity import INSPECTED_ROWS, first_values, is_mostly_zero
from viewfuse.pipeline import Step, apply
from viewfuse.preprocess.codes import MaskCodes, find_codes, given_codes
from viewfuse.preprocess.missing import FillMissing, fit_low_filling
from viewfuse.preprocess.steps import AsFloats

KINDS = ("counts", "continuous", "reduced")

MIN_COUNTED_FEATURES = 5  # tuned: with fewer, the total is too much of the signal to lose
MIN_VARIANCE_POWER = 0.7  # tuned: it is 1 for Poisson counts, up to 2 with overdispersion, else 0


class ViewSpec(NamedTuple):
    """What must be known of a view before it is scaled."""

    kind: str
    codes: MaskCodes | None = None
    filling: FillMissing | None = None  # where missing values lie below a detection limit

    def reading(self, is_sparse: bool) -> list[Step]:
        """The steps to a private copy in floats, with NaN for each unknown value."""
        return [AsFloats(is_sparse), *filter(None, [self.codes, self.filling])]


def spec_of(table: Table, kind: str = "auto", missing_values: Any = "auto") -> ViewSpec:
    """Settle what the user left open. Rows must come in random order."""
    is_sparse = is_mostly_zero(table)
    head = table[:INSPECTED_ROWS]
    if isinstance(missing_values, str):
        spec = ViewSpec(kind, find_codes(table))
        if not is_sparse:
            spec = spec._replace(filling=fit_low_filling(apply(spec.reading(False), head)))
    else:
        listed = [] if missing_values is None else np.atleast_1d(missing_values).tolist()
        spec = ViewSpec(kind, given_codes(listed, table.shape[1]))
    if kind != "auto":
        return spec
    head = apply(spec.reading(is_sparse), head)
    are_counts = not has_negatives(head) if is_sparse else _were_sampled(head)
    return spec._replace(kind="counts" if are_counts else "continuous")


def has_negatives(table: Table) -> bool:
    values = stored_values(table)
    return values.dtype.kind in "fi" and bool(np.fmin.reduce(values, axis=None, initial=0) < 0)


def are_whole(table: Table) -> bool:
    values = first_values(table)
    return not (np.abs(values - np.rint(values)) > 0).any()


def is_binary(table: Table) -> bool:
    values = first_values(table)
    return not ((values != 0) & (values != 1) & (values == values)).any()


def _were_sampled(table: Table) -> bool:
    """Whether dense rows look like draws of unequal size, so that their totals are a nuisance.

    Such rows are whole numbers, and scatter more the higher their total is. Pixels and scores can
    do that too, but they reach one ceiling in several columns.
    """
    if has_negatives(table) or not are_whole(table):
        return False
    values = np.nan_to_num(as_dense(table)).astype(float)
    values = values[values.any(axis=1)][:, values.any(axis=0)]
    if min(values.shape) < MIN_COUNTED_FEATURES:
        return False
    n_at_ceiling = np.count_nonzero(values.max(axis=0) == values.max())
    return int(n_at_ceiling) <= 2 and _variance_power(values / values.max()) > MIN_VARIANCE_POWER


def _variance_power(values: Array) -> float:
    """A lower bound for the p such that a row's variance grows as its total to the power p."""
    totals = values.sum(axis=1)
    shares = values.sum(axis=0) / totals.sum()
    scatters = (np.abs(values - np.outer(totals, shares)) / np.sqrt(shares)).mean(axis=1)
    if not scatters.all() or np.allclose(totals, totals[0], atol=0):
        return 0.0
    (slope, _), covariance = np.polyfit(np.log(totals), np.log(scatters), 1, cov=True)
    return float(2 * (slope - np.sqrt(covariance[0, 0])))

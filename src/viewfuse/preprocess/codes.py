"""Numbers such as -999 that stand for a missing value."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import standardised
from viewfuse._linalg.eigen import principal_axes
from viewfuse._runtime.device import cast
from viewfuse._runtime.types import Array, Table, as_dense, float_type, stored_values
from viewfuse.pipeline import PortableStep
from viewfuse.preprocess.patterns import N_ROWS, n_components, stand_out

# What people and instruments write: runs of 9 (also 997, 998), 8 or 7; -1, -100 or -200; and the
# limits of 16-bit integers. Fill values such as 1e20 count by their size.
_CUSTOMARY = re.compile(r"-9|-?9+[6-9]|-?88+|-?77+|-10*|-20+|-?3276[78]|65535")
HUGE = 1e20
# These bound the cost.
MAX_CODES = 4
INSPECTED_COLUMNS = 64


@dataclass(frozen=True, eq=False)
class MaskCodes(PortableStep):
    """Replace each code by NaN, in place, in the columns where it is one."""

    op = "mask_codes/1"
    codes: Array
    columns: Array  # (n_codes, n_features) of bool

    def __call__(self, table: Table) -> Table:
        values = stored_values(table)
        for code, applies in zip(cast(self.codes, values.dtype), self.columns, strict=True):
            in_column = applies[table.indices] if sparse.issparse(table) else applies
            values[(values == code) & in_column] = np.nan
        return table


def given_codes(codes: Sequence[float], width: int) -> MaskCodes | None:
    if not len(codes):
        return None
    return MaskCodes(np.array(codes, float), np.ones((len(codes), width), bool))


def find_codes(table: Table) -> MaskCodes | None:
    """A code is a customary number far beyond its columns' other values, in ordinary samples."""
    given = table
    found: dict[float, Array] = {}
    if table.dtype.kind == "b":
        return None
    while len(found) < MAX_CODES and (step := _outermost_code(table, found)) is not None:
        found[float(step.codes[0])] = step.columns[0]
        table = step(table.astype(float_type(table)))  # another may lie behind
    codes = [code for code in found if not _marks_a_group(code, found[code], given, table)]
    return MaskCodes(np.array(codes), np.array([found[code] for code in codes])) if codes else None


def _marks_a_group(code: float, columns: Array, given: Table, masked: Table) -> bool:
    """Whether the samples that hold this number stand out in their other values."""
    holds = (as_dense(given[:N_ROWS][:, columns]) == code).any(axis=1)
    others = standardised(as_dense(masked[:N_ROWS])).astype(np.float32)
    if not others.any() or not (count := n_components(len(others))):
        return False
    _, axes = principal_axes(others, count, np.random.default_rng(0))
    return stand_out(holds, others @ axes)


def _outermost_code(table: Table, known: dict[float, Array]) -> MaskCodes | None:
    for sign, extremes in zip((-1, 1), _extremes(table), strict=True):
        whole = extremes[(extremes == extremes.round()) & ((extremes < 0) | (extremes >= 77))]
        for code in np.unique(whole)[::-sign].tolist():
            is_customary = abs(code) >= HUGE or _CUSTOMARY.fullmatch(f"{code:.0f}")
            if is_customary and code not in known:
                applies = _columns_where_code(table, code, sign * (code - extremes))
                if applies is not None:
                    return MaskCodes(np.array([code]), applies[None])
    return None


def _extremes(table: Table) -> tuple[Array, Array]:
    """Each column's minimum and maximum. Of a sparse table, only those that could be codes."""
    if not sparse.issparse(table):
        return np.fmin.reduce(table).astype(float), np.fmax.reduce(table).astype(float)
    minima, maxima = np.zeros((2, table.shape[1]))
    entries = np.flatnonzero((table.data < 0) | (table.data >= 50))
    np.minimum.at(minima, table.indices[entries], table.data[entries])
    np.maximum.at(maxima, table.indices[entries], table.data[entries])
    return minima, maxima


def _columns_where_code(table: Table, code: float, beyond: Array) -> Array | None:
    """`beyond` is how far the number lies outside each column's range."""
    holders = np.flatnonzero(beyond == 0)
    columns = as_dense(table[:, holders[:INSPECTED_COLUMNS]]).astype(float).T
    is_isolated = np.array([_is_isolated(code, column) for column in columns])
    n_cells = (columns[is_isolated] == code).sum() * len(holders) / len(columns)
    # Among thousands of counts some column ends at 99 by chance, but then others end near it.
    n_near_misses = np.count_nonzero((beyond != 0) & _is_near(beyond + code, code))
    if n_cells <= n_near_misses + (0 < code < HUGE):  # one high value may be an outlier
        return None
    applies = beyond >= 0
    if is_isolated.mean() < 0.5:  # in most columns it is a value like any other
        applies[holders] = False
        applies[holders[:INSPECTED_COLUMNS]] = is_isolated
    return np.asarray(applies)


def _is_isolated(code: float, column: Array) -> bool:
    """Whether the number lies farther from the other values than those lie from each other."""
    others = column[~np.isnan(column) & ~_is_near(column, code)]
    if not len(others) or others.min() == others.max():
        return False
    if code < -1 and others.min() >= 0:  # a negative amount, however widely amounts vary
        return True
    return bool(np.abs(others - code).min() > np.ptp(others))


def _is_near(values: Array, code: float) -> Array:
    """Codes come in families, such as -998 and -999."""
    return np.asarray(np.abs(values - code) <= abs(code) / 10)

"""Checks on one table: that it holds numbers, all finite or missing."""

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from viewfuse._runtime.chunks import is_dask
from viewfuse._runtime.rows import map_rows, take_rows
from viewfuse._runtime.types import Array, Table, as_dense
from viewfuse.errors import InputError

_CHECKED = "canonical-chunks"


def as_table(table: Table, name: str) -> Table:
    """A 2-D table of numbers: a NumPy array, a canonical CSR array or a Dask array."""
    if is_dask(table):
        if table.ndim != 2 or table.dtype.kind not in "biuf":
            raise InputError(
                f"View {name!r} is a {table.ndim}-D Dask array of {table.dtype}. "
                "Give a 2-D array of numbers, samples by features."
            )
        if not table.name.startswith(_CHECKED):
            # A chunk may be sparse in any format, whatever the array declares.
            table = table.map_blocks(_canonical, meta=_canonical(table._meta), token=_CHECKED)
        return table.compute_chunk_sizes() if np.isnan(table.shape).any() else table
    if isinstance(table, np.ma.MaskedArray):
        table = np.ma.filled(table.astype(float), np.nan)
    if isinstance(table, np.matrix):
        table = np.asarray(table)
    try:
        table = check_array(table, accept_sparse="csr", ensure_all_finite=False)
        if table.dtype == object:
            table = table.astype(float)
    except ValueError as error:
        lines = str(error).splitlines()  # the lines between the first and last print the data
        reason = " ".join(dict.fromkeys([lines[0], lines[-1]]))
        if hasattr(table, "columns"):
            reason += ". To encode its columns, give the frame to `read_views` or to the estimator."
        raise InputError(f"View {name!r} is not a table of numbers: {reason}") from error
    return _canonical(table)


def _canonical(table: Table) -> Table:
    """A sparse table as CSR without repeated entries, the only form that our loops read."""
    if not sparse.issparse(table):
        return table
    table = sparse.csr_array(table)
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    return table


def rows_with_values(table: Table, name: str, features: Array | None, ids: Array | None) -> Array:
    """Mark the rows that are not all NaN. An infinite value is an error."""
    present, infinite = scan_rows(table)
    refuse_infinite(infinite, table, name, features, ids)
    return present


def scan_rows(table: Table) -> tuple[Array, Array]:
    """For each row: whether it has any value, and whether it has an infinite one."""
    if table.dtype.kind != "f":
        return np.ones(table.shape[0], bool), np.zeros(table.shape[0], bool)
    present, infinite = map_rows(_scan, table)
    return present, infinite


def refuse_infinite(
    infinite: Array, table: Table, name: str, features: Array | None, ids: Array | None
) -> None:
    if infinite.any():
        row = int(infinite.argmax())
        values = take_rows(table, np.array([row]))
        column = int(np.isinf(as_dense(values)).argmax())
        raise InputError(
            f"View {name!r} has an infinite value in {sample_name(ids, row)}, "
            f"column {column if features is None else repr(features[column])}. "
            "Replace it with a number, or with NaN to mark it as missing."
        )


def sample_name(ids: Array | None, row: int) -> str:
    """How a message refers to a row."""
    return f"row {row}" if ids is None else f"sample {ids[row]!r}"


def _scan(block: Table) -> tuple[Array, Array]:
    present, infinite = np.ones(block.shape[0], bool), np.zeros(block.shape[0], bool)
    with np.errstate(all="ignore"):  # a row sum is the fastest way to clear the ordinary rows
        suspects = np.flatnonzero(~np.isfinite(block @ np.ones(block.shape[1], block.dtype)))
    if suspects.size:
        values = block[suspects]
        present[suspects] = (values != values).sum(axis=1) < block.shape[1]
        infinite[suspects] = (abs(values) == np.inf).sum(axis=1) > 0
    return present, infinite

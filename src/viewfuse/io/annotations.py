"""Truth labels and covariates: tables about the samples that never become features."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.data.columns.parsing import as_levels, as_numbers, texts
from viewfuse.data.ids import cut_ids
from viewfuse.data.join import check_related, check_unique, overlap, positions
from viewfuse.errors import InputError, quoted
from viewfuse.io.formats import check_exists, read_file
from viewfuse.io.request import Labels, Request, option
from viewfuse.io.tables.sheet import Sheet, as_ids, column_labels
from viewfuse.metrics import is_known

ARRAY_SUFFIXES = (".mat", ".npy", ".npz")


def read_covariates(
    path: str | PathLike[str],
    views: Views,
    *,
    id_part: int | str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table of batch, site, sex and the like, matched to the samples on ID.

    Parameters
    ----------
    path : path
        A table, or an h5ad or h5mu file or Zarr store, whose `obs` is read.
    views : Views
    id_part, encoding : optional
        As for `read_views`.

    Returns
    -------
    DataFrame of shape (n_samples, n_covariates)
        Floats or text, with missing values for the samples that the table lacks.

    Examples
    --------
    >>> import contextlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    ...     _ = Path("clinic.csv").write_text("sample,age\\nb,61\\na,[Not Available]")
    ...     read_covariates("clinic.csv", Views([np.eye(2)], ids=["a", "b"]))["age"].tolist()
    [nan, 61.0]
    """
    request = Request(id_part=id_part, encoding=encoding)
    sheet = fitted_sheet(annotation_sheet(Path(path), request), views, request)
    rows = rows_of(sheet.ids, len(sheet.rows), sheet.source, views, in_order=views.ids is None)
    columns = {}
    for at, (_, cells) in enumerate(sheet.cells.items()):
        numbers = as_numbers(cells, sheet.decimal)
        columns[at] = _at_rows(as_levels(cells) if numbers is None else numbers, rows)
    frame = pd.DataFrame(columns, index=pd.Index(sample_names(views), name="sample"))
    frame.columns = [f"column {c}" for c in sheet.columns] if sheet.names is None else sheet.names
    return frame


def annotation_sheet(path: Path, request: Request, header: bool | None = None) -> Sheet:
    """The one table in a file. Options for the views' files do not apply to it."""
    check_exists(path)
    if path.suffix.lower() in (".h5ad", ".h5mu", ".zarr"):
        from viewfuse.io.singlecell.h5ad import read_obs

        obs = read_obs(path)[""]
        rows, columns = np.arange(len(obs)) + 1, np.arange(obs.shape[1]) + 1
        ids, names = texts(obs.index), texts(obs.columns)
        return Sheet("obs", path, str(path), obs, ids, names, rows, columns)
    own = Request(truth=request.truth, header=header, encoding=request.encoding)
    sheet = only_sheet(path, own)
    if sheet.ids is not None and not len(sheet.columns):  # a lone column holds values, not IDs
        return only_sheet(path, replace(own, id_column="none"))
    return sheet


def fitted_sheet(sheet: Sheet, views: Views, request: Request) -> Sheet:
    """Settle with the samples what a table of words cannot show: its header and its IDs."""
    if sheet.names is not None and not request.truth:
        recurs = sheet.ids is None and sheet.names[0] in set(as_ids(sheet.cells.iloc[:, 0]))
        if recurs or (views.ids is not None and sheet.id_heading in set(views.ids)):
            sheet = annotation_sheet(sheet.path, request, header=False)
    if views.ids is not None and len(sheet.columns) > 1 and not overlap(sheet.ids, views.ids):
        # A clinical table may list patients and samples side by side.
        shares = [overlap(as_ids(cells), views.ids) for _, cells in sheet.cells.items()]
        if sheet.ids is None or max(shares) > 0.5:
            sheet = sheet.take_rows(~sheet.empty_rows()).with_ids_from(int(np.argmax(shares)))
    if sheet.ids is None and len(sheet.rows) > len(views):
        sheet = sheet.take_rows(~sheet.empty_rows())
    sheet.check_ids()
    return replace(sheet, ids=cut_ids(sheet.ids, request.id_part, sheet.source))


def sheet_labels(sheet: Sheet, column: Sequence[str]) -> Labels:
    names = [] if sheet.names is None else list(sheet.names)
    if (column and column[0] not in names) or (not column and len(sheet.columns) != 1):
        raise InputError(
            f"Name the column of {sheet.source} that holds the truth in {option('truth_column')}. "
            f"Its named columns are: {quoted(names, 20)}."
        )
    return column_labels(sheet, names.index(column[0]) if column else 0, "truth")


def array_variables(path: Path) -> dict[str, Any]:
    from viewfuse.io.arrays.mat import mat_variables
    from viewfuse.io.arrays.numpy_files import npy_variables, npz_variables

    load = {".mat": mat_variables, ".npy": npy_variables, ".npz": npz_variables}
    return load[path.suffix.lower()](path)


def array_labels(path: Path, column: Sequence[str], n: int) -> Labels:
    from viewfuse.io.arrays.variables import stored_labels

    values = stored_labels(array_variables(path), n, path, Request(truth=column))
    return Labels(values, None, str(path))


def matched_labels(found: Sequence[Labels], views: Views, in_order: bool) -> Array:
    """One label for each sample, from all sources. `in_order` allows labels without IDs."""

    def matched(labels: Labels) -> Array:
        rows = rows_of(labels.ids, len(labels.values), labels.source, views, in_order)
        values = _at_rows(labels.values, rows)
        if values.dtype == object:
            values[~is_known(values)] = None
        return values

    truth = matched(found[0])
    for labels in found[1:]:
        values = matched(labels)
        clashes = pd.notna(truth) & pd.notna(values) & (truth.astype(str) != values.astype(str))
        if clashes.any():
            row = clashes.argmax()
            raise InputError(
                f"Sample {sample_names(views)[row]!r} has the label {values[row]!r} in "
                f"{labels.source}, but {truth[row]!r} in {found[0].source}. Make them agree, "
                "or give them in one file of their own."
            )
        truth = np.where(pd.isna(truth), values, truth)
    return truth.astype(np.int64) if all(type(label) is int for label in truth) else truth


def _at_rows(values: Array, rows: Array) -> Array:
    """`values[rows]`, where -1 gives a missing value."""
    return np.append(values, [np.nan if values.dtype.kind in "biuf" else None])[rows]


def only_sheet(path: Path, request: Request) -> Sheet:
    sheets = read_file(path, request)
    if len(sheets) != 1 or not isinstance(sheets[0], Sheet):
        raise InputError(f"{path} is not a single table. Save one with the sample IDs as CSV.")
    return sheets[0]


def rows_of(ids: Array | None, count: int, source: str, views: Views, in_order: bool) -> Array:
    """For each sample, its row in an annotation, or -1."""
    if ids is None:
        if count != len(views) or not in_order:
            raise InputError(
                f"{source} has {count} rows and no sample IDs, so it cannot be matched to the "
                f"{len(views)} samples. Give it a first column of IDs."
                + ("" if views.ids is not None else " Or give it one row for each sample.")
            )
        return np.arange(count)
    check_unique(ids, source)
    samples = sample_names(views)
    if views.ids is None and not set(ids) <= set(samples):
        raise InputError(
            f"{source} has sample IDs, but the views have none. Give the views IDs, or name "
            f"their column in {option('id_column')}; or number the samples from 0."
        )
    check_related([("the views", samples), (source, ids)])
    return positions(ids, samples)


def sample_names(views: Views) -> Array:
    return texts(range(len(views))) if views.ids is None else views.ids

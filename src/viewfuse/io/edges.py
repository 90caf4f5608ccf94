"""An edge list: two columns of sample IDs, perhaps after row numbers and before weights."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from viewfuse._runtime.types import Array, Sparse
from viewfuse.data import Views
from viewfuse.data.columns.parsing import as_numbers
from viewfuse.data.ids import HEAD_ROWS, ROW_NUMBER_HEADING, cut_ids
from viewfuse.data.join import positions
from viewfuse.data.values import is_value
from viewfuse.errors import InputError, quoted
from viewfuse.io import annotations
from viewfuse.io.request import Request
from viewfuse.io.tables.sheet import Sheet, as_ids

_ROLES = [
    re.compile(rf"({words})([\W_]?(id|node|cell|sample))?", re.IGNORECASE)
    for words in ("source|src|from", "target|dst|to", "weights?")
]


def read_edge_list(path: Path, views: Views, request: Request) -> Sparse:
    samples = annotations.sample_names(views)

    def find(cells: pd.Series) -> Array:
        """Each cell's sample, or -1."""
        codes, distinct = pd.factorize(as_ids(cells))
        return positions(samples, np.asarray(cut_ids(distinct, request.id_part, str(path))))[codes]

    def read(header: bool | None) -> Sheet:
        own = Request(id_column="none", header=header, encoding=request.encoding)
        own.include = list(samples)  # a row that begins with a sample is never a row of units
        sheet = annotations.only_sheet(path, own)
        return sheet.take_rows(~sheet.empty_rows())

    # IDs may be words or numbers, so only the samples can tell a header from a link.
    sheet = read(None)
    first = as_ids(sheet.cells.iloc[0]) if sheet.names is None else sheet.names
    has_header = bool(ROW_NUMBER_HEADING.fullmatch(first[0])) or all(find(pd.Series(first[:2])) < 0)
    if has_header != (sheet.names is not None):
        sheet = read(has_header)

    columns = _named_columns(sheet)
    if columns is None:
        columns = list(range(_begins_with_row_numbers(sheet, find), len(sheet.columns)))
    if unused := [number for at, number in enumerate(sheet.columns) if at not in columns]:
        views.notes += (f"Unused in the edge list {path}: the columns {quoted(unused)}.",)
    if len(columns) not in (2, 3):
        raise InputError(
            f"{path} has {len(sheet.columns)} columns. An edge list has the IDs of two samples in "
            "each row, and may have a weight after them; or head them 'source' and 'target'."
        )
    ends = np.column_stack([find(sheet.cells.iloc[:, at]) for at in columns[:2]])
    if len(unknown := np.argwhere(ends < 0)):
        row, column = unknown[0, 0], columns[unknown[0, 1]]
        name = as_ids(sheet.cells.iloc[:, column])[row]
        raise InputError(
            f"In {path}, {sheet.place(row, column)} has {name!r}, which is no "
            f"sample's ID (those are like {samples[0]!r}). Mend it, or delete that link."
        )
    weights = _weights(sheet, columns[2]) if len(columns) == 3 else np.ones(len(ends))
    return sparse.csr_array((weights, tuple(ends.T)), (len(views), len(views)))


def _named_columns(sheet: Sheet) -> list[int] | None:
    """The source, the target and perhaps the weight, if the header names the first two."""
    names = () if sheet.names is None else sheet.names
    source, target, weight = (
        [at for at, name in enumerate(names) if role.fullmatch(name)] for role in _ROLES
    )
    if len(source) != 1 or len(target) != 1:
        return None
    after = range(max(source + target) + 1, len(names))
    numeric = [at for at in after if any(map(is_value, sheet.cells.iloc[:HEAD_ROWS, at]))]
    candidates = weight or numeric
    if len(candidates) > 1:
        raise InputError(
            f"In {sheet.source}, any of {quoted(names[at] for at in candidates)} may be the "
            "weights. Head one of them 'weight', or delete them."
        )
    return source + target + candidates


def _begins_with_row_numbers(sheet: Sheet, find: Callable[[pd.Series], Array]) -> bool:
    if len(sheet.columns) < 3:
        return False
    numbers = as_numbers(sheet.cells.iloc[:, 0])
    if numbers is None:
        return False
    if sheet.names is not None and sheet.names[1] and ROW_NUMBER_HEADING.fullmatch(sheet.names[0]):
        return True
    if numbers[0] not in (0, 1) or (np.diff(numbers) != 1).any():
        return False
    first_has_ids, third_has_ids = ((find(sheet.cells.iloc[:, at]) >= 0).all() for at in (0, 2))
    if not first_has_ids or len(sheet.columns) > 3:
        return True
    if not third_has_ids:
        return False
    raise InputError(
        f"The columns of {sheet.source} may be two samples and a weight, or a row number and two "
        "samples. Head the samples' columns 'source' and 'target'."
    )


def _weights(sheet: Sheet, column: int) -> Array:
    weights = as_numbers(sheet.cells.iloc[:, column], sheet.decimal)
    if weights is None:
        raise InputError(
            f"In {sheet.source}, column {sheet.columns[column]} is not all numbers. "
            "Give weights or none."
        )
    if not (weights >= 0).all():
        row = int(np.argmin(weights >= 0))
        raise InputError(
            f"In {sheet.source}, {sheet.place(row, column)} has the weight {weights[row]}. "
            "Make every weight a number, 0 or more."
        )
    return weights

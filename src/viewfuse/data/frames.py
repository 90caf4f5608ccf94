"""Data frames given in Python, with the IDs of their index or of a column."""

import os
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data.columns.choices import Choices
from viewfuse.data.columns.encoding import Origin, precision
from viewfuse.data.columns.parsing import as_documents, only_counts, texts
from viewfuse.data.columns.table import table_parts
from viewfuse.data.columns.words import words_of
from viewfuse.data.container import default_names
from viewfuse.data.ids import HEAD_ROWS, ROW_NUMBER_HEADING, find_id_column, repeat_by_design
from viewfuse.data.join import Part
from viewfuse.data.values import as_text
from viewfuse.errors import InputError


def frame_parts(
    frame: pd.DataFrame, name: str, notes: list[str], choices: Choices, is_alone: bool = False
) -> list[Part]:
    """The views in a DataFrame. One that `is_alone` is joined to nothing, and needs no IDs."""
    source = f"view {name!r}"
    frame, ids = without_ids(frame, source, notes, choices.named_columns(), is_alone)
    rows = frame.index if ids is None else ids
    origin = Origin(
        source, lambda row, column: f"row {as_text(rows[row])!r}, column {frame.columns[column]!r}"
    )
    return table_parts(frame, name, ids, origin, choices, notes)


def text_parts(documents: Any, name: str, notes: list[str], choices: Choices) -> list[Part]:
    """The view of a list or a Series of texts. For a model, they stand for its one text."""
    series = documents if isinstance(documents, pd.Series) else pd.Series(list(documents))
    # `Path.is_file` raises on a text that is too long for a name.
    if all(isinstance(cell, str) and os.path.isfile(cell) for cell in series):  # noqa: PTH113
        raise InputError(f"{series.iloc[0]!r} is the name of a file. Read it with `read_views`.")
    column = name if name not in default_names(1) else str(series.name or "text")
    fitted = {view: each for view, each in choices.fitted.items() if each and each.is_text}
    sources = {tuple(each.columns) for each in fitted.values()}
    if column in fitted:
        sources = {tuple(fitted[column].columns)}
    frame = series.to_frame(column)
    if len(sources) == 1 and (column not in choices.named_columns() or column in fitted):
        first, *others = sources.pop()
        frame = series.to_frame(first).assign(**dict.fromkeys(others))
    is_one_word_each = not any(len(words_of(cell)) > 1 for cell in as_documents(series))
    if not is_one_word_each:
        choices = replace(choices, text=[*choices.text, frame.columns[0]])
    return frame_parts(frame, name, notes, choices)


def without_ids(
    frame: pd.DataFrame, source: str, notes: list[str], reserved: Collection[str], is_alone: bool
) -> tuple[pd.DataFrame, Array | None]:
    """The columns that may be features, and the IDs."""
    id_column = _id_column(frame, reserved)
    if id_column is not None and is_alone:
        column = frame.iloc[:, id_column]
        if repeat_by_design(texts(column), str(column.name)):
            id_column = None
    if id_column is None:
        return frame, _ids(frame.index, source)
    ids = _ids(_as_index(frame.iloc[:, id_column]), source)
    return frame.iloc[:, _other_columns(frame, id_column, source, notes)], ids


def dask_frame_part(frame: Any, name: str, notes: list[str]) -> Part:
    """A Dask DataFrame of numbers as a Dask array. Only its IDs are loaded."""
    source = f"view {name!r}"
    head = frame.partitions[:HEAD_ROWS].map_partitions(pd.DataFrame.head, HEAD_ROWS).compute()
    if (id_column := _id_column(head)) is None:
        index = frame.index.compute()
    else:
        index = _as_index(frame.iloc[:, [id_column]].compute().iloc[:, 0])
        frame = frame.iloc[:, _other_columns(head, id_column, source, notes)]
    for column, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise InputError(
                f"In {source}, column {column!r} holds {dtype}, and a Dask DataFrame may hold only "
                "numbers and IDs. Encode it as numbers, drop it, or call `compute()` first."
            )
    table = frame.astype(precision(frame)).to_dask_array(lengths=True)
    names = None if only_counts(frame.columns) else texts(frame.columns)
    return Part(name, source, table, _ids(index, source), names)


def _id_column(frame: pd.DataFrame, reserved: Collection[str] = ()) -> int | None:
    """The column of IDs, if the index has only row numbers."""
    if frame.index.name is not None or frame.index.dtype.kind not in "iu" or frame.shape[1] < 2:
        return None
    head = frame.iloc[:HEAD_ROWS].to_numpy(object)
    return find_id_column(list(texts(frame.columns)), head, reserved, indexed=True)


def _other_columns(frame: pd.DataFrame, id_column: int, source: str, notes: list[str]) -> Array:
    names = texts(frame.columns)
    notes.append(
        f"In {source}, column {names[id_column]!r} was read as the sample IDs. "
        "To use the index instead, give it a name."
    )
    row_numbers = [at for at in range(id_column) if ROW_NUMBER_HEADING.fullmatch(names[at])]
    return np.delete(np.arange(len(names)), [*row_numbers, id_column])


def _as_index(column: pd.Series) -> pd.Index:
    is_unnamed = ROW_NUMBER_HEADING.fullmatch(str(column.name))
    return pd.Index(column.to_numpy(), name=None if is_unnamed else column.name)


def _ids(index: pd.Index, source: str) -> Array | None:
    if only_counts(index):
        return None
    if pd.isna(index.to_flat_index()).any():
        raise InputError(
            f"The index or ID column of {source} has a gap. Give every row a sample ID."
        )
    return texts(index)

"""Turn a DataFrame into numbers: text columns are parsed, or one-hot encoded as categories."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from viewfuse._runtime.types import Array, Table
from viewfuse.data.ids import HEAD_ROWS, ROW_NUMBER_HEADING, find_id_column
from viewfuse.data.join import Part
from viewfuse.data.values import (
    as_number,
    as_text,
    composed,
    is_dressed_number,
    is_missing,
    plain_spelling,
)
from viewfuse.errors import InputError, quoted

MAX_LEVELS = 100
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}\b|\d{1,2}:\d\d")
FEW_LEVELS = 12  # so many may all be different, as they are in a small batch of samples


@dataclass
class Origin:
    """Where a frame came from, for messages: `cell(row, column)` describes a place in it."""

    source: str
    cell: Callable[[int, int], str]
    leave_out: str = "drop the column"
    decimal: str = "."
    decimal_option: str = ""


def frame_part(frame: pd.DataFrame, name: str, notes: list[str]) -> Part:
    """A DataFrame given in Python, with the IDs of its index or of a column."""
    source = f"view {name!r}"
    id_column, features = _split_columns(frame, source, notes)
    index = frame.index if id_column is None else _as_index(frame.iloc[:, id_column])
    if len(features) < frame.shape[1]:
        frame = frame.iloc[:, features]
    origin = Origin(
        source, lambda row, column: f"row {as_text(index[row])!r}, column {frame.columns[column]!r}"
    )
    ids = _ids(index, source)
    table, names = encode(frame, origin, notes)
    is_unnamed = only_counts(frame.columns) and np.array_equal(names, texts(frame.columns))
    return Part(name, source, table, ids, None if is_unnamed else names)


def dask_frame_part(frame: Any, name: str, notes: list[str]) -> Part:
    """A Dask DataFrame of numbers as a Dask array. Only its IDs are loaded."""
    source = f"view {name!r}"
    head = frame.partitions[:HEAD_ROWS].map_partitions(pd.DataFrame.head, HEAD_ROWS).compute()
    id_column, features = _split_columns(head, source, notes)
    if id_column is None:
        index = frame.index.compute()
    else:
        index = _as_index(frame.iloc[:, [id_column]].compute().iloc[:, 0])
    frame = frame.iloc[:, features]
    for column, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise InputError(
                f"In {source}, column {column!r} holds {dtype}, and a Dask DataFrame may hold only "
                "numbers and IDs. Encode it as numbers, drop it, or call `compute()` first."
            )
    table = frame.astype(_precision(frame)).to_dask_array(lengths=True)
    names = None if only_counts(frame.columns) else texts(frame.columns)
    return Part(name, source, table, _ids(index, source), names)


def _split_columns(frame: pd.DataFrame, source: str, notes: list[str]) -> tuple[int | None, Array]:
    """The column of IDs, if the index has only row numbers, and the columns of features."""
    names, everything = texts(frame.columns), np.arange(frame.shape[1])
    if frame.index.name is not None or frame.index.dtype.kind not in "iu" or len(names) < 2:
        return None, everything
    head = frame.iloc[:HEAD_ROWS].to_numpy(object)
    found = find_id_column(list(names), head, indexed=True)
    if found is None:
        return None, everything
    notes.append(
        f"In {source}, column {names[found]!r} was read as the sample IDs. "
        "To use the index instead, give it a name."
    )
    row_numbers = [at for at in range(found) if ROW_NUMBER_HEADING.fullmatch(names[at])]
    return found, np.delete(everything, [*row_numbers, found])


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


def _precision(frame: Any) -> type:
    return np.float32 if set(frame.dtypes) == {np.dtype(np.float32)} else np.float64


def encode(frame: pd.DataFrame, origin: Origin, notes: list[str]) -> tuple[Table, Array]:
    """The frame's values and feature names. A category becomes features `column=level`."""
    names, dtypes = texts(frame.columns), list(frame.dtypes)
    if dtypes and all(isinstance(d, pd.SparseDtype) and d.fill_value == 0 for d in dtypes):
        return sparse.csr_array(frame.sparse.to_coo()), names
    is_number = np.array([dtype.kind in "biuf" for dtype in dtypes], bool)
    precision = _precision(frame)
    if is_number.all():
        return _finite(_floats(frame, precision), origin), names

    values = np.zeros(frame.shape, precision, order="F")
    values[:, is_number] = _floats(frame.iloc[:, is_number], precision)
    categories = {}
    for column in map(int, np.flatnonzero(~is_number)):
        cells = frame.iloc[:, column]
        if (numbers := as_numbers(cells, origin.decimal)) is not None:
            values[:, column] = numbers
        else:
            categories[column] = _one_hot(cells, column, origin)
            notes += _alike_levels(categories[column][1], names[column], origin)
    _finite(values, origin)
    if not categories:
        return values, names
    notes.append(
        f"In {origin.source}, these columns hold categories and were one-hot encoded: "
        f"{quoted(names[list(categories)])}. To leave one out, {origin.leave_out}."
    )
    blocks, features = [], []
    for column, name in enumerate(names):
        block, levels = categories.get(column, (values[:, [column]], None))
        blocks.append(block)
        features += [name] if levels is None else [f"{name}={level}" for level in levels]
    return np.hstack(blocks), np.array(features, object)


def as_numbers(cells: pd.Series, decimal: str = ".") -> Array | None:
    """A column as numbers, or None if it is categorical or holds a word."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return None
    codes, distinct = _factorize(cells)
    numbers = [as_number(cell, decimal) for cell in distinct]
    return None if None in numbers else np.array([*numbers, np.nan], float)[codes]


def as_levels(cells: pd.Series) -> Array:
    """A column as text without outer spaces, with None where it is missing.

    Spellings of one word become its commonest, unless they are the levels of a pandas category.
    """
    codes, distinct = _factorize(cells)
    words = [composed(as_text(cell).strip()) for cell in distinct]
    signs = {"-"} if any(word.strip("+/-") == "" and "+" in word for word in words) else set()
    levels = [None if is_missing(word) and word not in signs else word for word in words]
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        counted = zip(np.bincount(codes[codes >= 0]), levels, strict=True)
        rarest_first = sorted((count, level) for count, level in counted if level)
        usual = {plain_spelling(level): level for _, level in rarest_first}
        levels = [level and usual[plain_spelling(level)] for level in levels]
    return np.array([*levels, None], object)[codes]


def texts(labels: Any) -> Array:
    return np.array([as_text(label) for label in np.asarray(labels, object)], object)


def _one_hot(cells: pd.Series, column: int, origin: Origin) -> tuple[Array, list[str]]:
    codes, levels = pd.factorize(as_levels(cells), sort=True)
    is_free_text = bool(len(levels)) and all(map(_DATE.match, levels))
    if not is_free_text and not isinstance(cells.dtype, pd.CategoricalDtype):
        _check_not_numbers(codes, levels, column, origin)
        is_free_text = len(levels) > max(FEW_LEVELS, (codes >= 0).sum() / 2)
    if is_free_text or len(levels) > MAX_LEVELS or cells.dtype.kind in "mMc":
        row = int((codes >= 0).argmax())
        raise InputError(
            f"In {origin.source}, {origin.cell(row, column)} holds {levels[codes[row]][:60]!r}, "
            f"one of {len(levels)} different values that are neither numbers nor a few "
            f"categories. If they are IDs, dates or free text, {origin.leave_out}."
        )
    block = (codes[:, None] == np.arange(len(levels))).astype(float)
    block[codes < 0] = np.nan
    return block, list(levels)


def _alike_levels(levels: list[str], name: str, origin: Origin) -> list[str]:
    """The levels that `as_levels` keeps apart may still be slips, such as "F" and "f"."""
    keys = [plain_spelling(level).casefold() for level in levels]
    alike = [level for level, key in zip(levels, keys, strict=True) if keys.count(key) > 1]
    note = f"In {origin.source}, column {name!r} has separate categories that look alike"
    return [f"{note}: {quoted(alike)}. If they are one, spell them the same."] if alike else []


def _check_not_numbers(codes: Array, levels: Array, column: int, origin: Origin) -> None:
    """Levels that are mostly numbers are a column of numbers with a fault, not categories."""
    numbers = np.array([as_number(level, origin.decimal) for level in levels], object)
    is_word = np.array([number is None for number in numbers], bool)
    is_dressed = np.array([is_dressed_number(level) for level in levels], bool)
    is_number = ~is_word & pd.notna(numbers)
    is_numeric, is_text = is_number | is_dressed, is_word & ~is_dressed
    cells = codes[codes >= 0]
    is_mostly_text = (
        is_text.sum() > is_numeric.sum() and is_text[cells].sum() > is_numeric[cells].sum()
    )
    if not is_word.any() or is_mostly_text:
        return
    row = int((is_word[codes] & (codes >= 0)).argmax())
    remedy = (
        f"Write plain numbers, with {origin.decimal!r} as the decimal mark{origin.decimal_option} "
        "and no units, brackets or thousands separators"
        if is_dressed[codes[row]]
        else "Correct it, or leave the cell empty to mark it as missing"
    )
    raise InputError(
        f"In {origin.source}, {origin.cell(row, column)} holds {levels[codes[row]][:60]!r}, "
        f"which is not a number. {remedy}; or {origin.leave_out}."
    )


def _factorize(cells: pd.Series) -> tuple[Array, Any]:
    try:
        return pd.factorize(cells.to_numpy(object))
    except TypeError:  # lists or dicts in cells: as text, they get the usual message
        return pd.factorize(cells.map(str).to_numpy(object))


def _floats(frame: pd.DataFrame, precision: type) -> Array:
    if all(isinstance(dtype, np.dtype) for dtype in set(frame.dtypes)):
        return frame.to_numpy(precision)  # without `na_value`, a single block is not copied
    return frame.to_numpy(precision, na_value=np.nan)


def _finite(values: Array, origin: Origin) -> Array:
    infinite = np.isinf(values)
    if infinite.any():
        row, column = np.argwhere(infinite)[0]
        raise InputError(
            f"In {origin.source}, {origin.cell(row, column)} holds an infinite value. "
            "Replace it with a number, or mark it as missing."
        )
    return values


def only_counts(index: pd.Index) -> bool:
    """Whether the labels are pandas' own 0, 1, 2, or what stacking or resampling made of them."""
    if index.name is not None or index.dtype.kind not in "iu":
        return not len(index)
    return index.has_duplicates or np.array_equal(index, np.arange(len(index)))

"""One column of cells as numbers, levels or text."""

import re
from typing import Any

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data.values import as_number, as_text, composed, is_missing, plain_spelling


class CellError(Exception):
    """A cell that cannot be read. The message follows "row 3 holds", and may name the `{cell}`."""

    def __init__(self, is_faulty: Array, problem: str) -> None:
        super().__init__(problem)
        self.row = int(np.argmax(is_faulty))


def as_numbers(cells: pd.Series, decimal: str = ".") -> Array | None:
    """A column as numbers, or None if it is categorical or holds a word."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return None
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(float, na_value=np.nan)
    codes, distinct = factorize(cells)
    numbers = []
    for cell in distinct:
        if (number := as_number(cell, decimal)) is None:
            return None
        numbers.append(number)
    return np.array([*numbers, np.nan], float)[codes]


def as_amounts(cells: pd.Series, decimal: str = ".") -> Array | None:
    """As `as_numbers`, but all cells may have one currency or %, and marks between thousands.

    "1,234" alone may have a decimal comma, so some cell of the column must show which it is.

    >>> as_amounts(pd.Series(["$1,234.50", "-$7", None]))
    array([1234.5,   -7. ,    nan])
    """
    numbers = as_numbers(cells, decimal)
    if numbers is not None or isinstance(cells.dtype, pd.CategoricalDtype):
        return numbers
    other = "," if decimal == "." else "."
    number = rf"(\d{{1,3}}(?:[{other}'\s]\d{{3}})+|\d+)((?:[{decimal}]\d+)?)"
    pattern = re.compile(rf"(-?)([$€£¥]?) ?{number}\s?([$€£¥%]?)")
    codes, distinct = factorize(cells)
    amounts, signs, is_doubtful, is_shown = [], set(), False, False
    for text in (as_text(cell).strip() for cell in distinct):
        if is_missing(text):
            amounts.append(np.nan)
            continue
        if not (found := pattern.fullmatch(text)):
            return None
        minus, before, whole, fraction, after = found.groups()
        amounts.append(float(minus + re.sub(r"\D", "", whole) + fraction.replace(decimal, ".")))
        signs.add(before + after)
        is_doubtful |= other in whole
        is_shown |= whole.count(other) > 1 or (other in whole and bool(fraction))
    if len(signs) > 1 or (is_doubtful and not is_shown):
        return None
    return np.array([*amounts, np.nan])[codes]


def as_levels(cells: pd.Series) -> Array:
    """A column as text without outer spaces, with None where it is missing.

    Spellings of one word become its commonest, unless they are the levels of a pandas category.
    """
    codes, distinct = factorize(cells)
    words = [composed(as_text(cell).strip()) for cell in distinct]
    signs = {"-"} if any(word.strip("+/-") == "" and "+" in word for word in words) else set()
    levels = [None if is_missing(word) and word not in signs else word for word in words]
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        counted = zip(np.bincount(codes[codes >= 0]), levels, strict=True)
        rarest_first = sorted((count, level) for count, level in counted if level)
        usual = {plain_spelling(level): level for _, level in rarest_first}
        levels = [level and usual[plain_spelling(level)] for level in levels]
    return np.array([*levels, None], object)[codes]


def as_documents(cells: pd.Series) -> list[str]:
    """A column as text, with "" where it is missing."""
    stripped = (as_text(cell).strip() for cell in cells.astype(object).where(cells.notna(), ""))
    return ["" if is_missing(text) else text for text in stripped]


def texts(labels: Any) -> Array:
    return np.array([as_text(label) for label in np.asarray(labels, object)], object)


def factorize(cells: pd.Series) -> tuple[Array, Any]:
    try:
        return pd.factorize(cells.to_numpy(object))
    except TypeError:  # lists or dicts in cells: they count as their text
        return pd.factorize(cells.map(str).to_numpy(object))


def only_counts(index: pd.Index) -> bool:
    """Whether the labels are pandas' own 0, 1, 2, or what stacking or resampling made of them."""
    if index.name is not None or index.dtype.kind not in "iu":
        return not len(index)
    return index.has_duplicates or np.array_equal(index, np.arange(len(index)))

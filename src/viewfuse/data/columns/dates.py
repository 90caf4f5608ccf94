"""Dates, times of day and durations as numbers, and back."""

import re
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from viewfuse._runtime.types import Array
from viewfuse.data.columns.parsing import CellError, as_documents

Unit = Literal["date", "time", "duration"]  # days since 1970; hours since midnight; days

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(?:\d{4}|\d\d)\b")
_DATE = re.compile(
    rf"(?:\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|{_YEAR_LAST.pattern}|(?:19|20)\d\d-(?:0\d|1[0-2])"
    rf"|\d{{1,2}}[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} (?:\d{{1,2}},? )?\d{{4}})"
    rf"(?:[T ,]+{_CLOCK} ?(?:Z|UTC|GMT|[-+]\d\d:?\d\d)?)?",
    re.IGNORECASE,
)
_TIME = re.compile(_CLOCK, re.IGNORECASE)
_EPOCH = pd.Timestamp(0, tz="UTC").as_unit("s")
_DAY = pd.Timedelta(days=1).as_unit("s")


def is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text))


def unit_of(cells: pd.Series, examples: list[str]) -> Unit | None:
    """What the column measures, if it is time. `examples` are some of its different values."""
    if cells.dtype.kind in "mM":
        return "date" if cells.dtype.kind == "M" else "duration"
    if 2 * sum(map(is_date, examples)) > len(examples):
        return "date"
    is_clock = examples and all(map(_TIME.fullmatch, examples))
    return (
        "time"
        if is_clock and _parsed(pd.Series(examples, dtype=object), False).notna().all()
        else None
    )


def is_day_first(cells: pd.Series, otherwise: bool | None = None) -> bool:
    """Whether 01/02/2024 is in February. A day above 12 anywhere in the column decides."""
    if cells.dtype.kind in "mM":
        return False
    written = _as_written(cells)
    first, mark, second = (
        part for _, part in written.str.extract(f"^{_YEAR_LAST.pattern}").items()
    )
    first, second = first.astype(float), second.astype(float)
    if (first > 12).any() and (second > 12).any():
        rarer = min(first > 12, second > 12, key=sum)
        raise CellError(rarer, "{cell}, but others have day and month the other way round. Mend it")
    if (first > 12).any() or (second > 12).any():
        return bool((first > 12).any())
    if otherwise is not None:
        return otherwise
    is_ambiguous = first.notna() & (first != second) & (mark != ".")  # points go with day first
    if is_ambiguous.any():
        raise CellError(
            is_ambiguous,
            "{cell}, which may be day/month or month/day. Write dates as in 2024-02-01",
        )
    return bool((mark == ".").any())


def in_unit(cells: pd.Series, unit: Unit, day_first: bool) -> Array:
    """The column in its unit, with NaN where it is missing."""
    if unit == "duration":
        moments = pd.to_timedelta(cells, errors="coerce")
        is_faulty = moments.isna() & cells.notna()
    elif cells.dtype.kind == "M":
        moments, is_faulty = pd.to_datetime(cells, utc=True), np.zeros(len(cells), bool)
    else:
        written = _as_written(cells)
        is_formed = written.str.fullmatch(_DATE if unit == "date" else _TIME)
        moments = _parsed(written.where(is_formed), day_first)
        is_faulty = moments.isna() & (written != "")
    if is_faulty.any():
        raise CellError(
            is_faulty, f"{{cell}}, which is not a {unit}. Correct it, or leave it empty"
        )
    if unit == "duration":
        return np.asarray(moments / _DAY, float)
    if unit == "time":
        return np.asarray((moments - moments.dt.normalize()) / pd.Timedelta(hours=1), float)
    return np.asarray((moments - _EPOCH) / _DAY, float)


def written(amount: float, unit: Unit) -> str:
    """An amount as a reader expects it.

    >>> written(13828.2, "date"), written(9.5, "time"), written(2.5, "duration")
    ('2007-11-11', '09:30', '2.5 days')
    """
    if unit == "date":
        return str(np.datetime64(int(np.floor(amount)), "D"))
    if unit == "time":
        return "{:02}:{:02}".format(*divmod(round(60 * amount), 60))
    return f"{amount:.3g} days"


def _as_written(cells: pd.Series) -> pd.Series:
    return pd.Series(as_documents(cells), dtype=object)  # Arrow's strings have other patterns


def _parsed(written: pd.Series, day_first: bool) -> pd.Series:
    if not day_first:
        return _parsed_alike(written, False)
    # pandas would also take 2024-02-01 for the second of January.
    is_year_last = written.str.match(_YEAR_LAST, na=False)
    parts = _parsed_alike(written[is_year_last], True), _parsed_alike(written[~is_year_last], False)
    return pd.concat([part for part in parts if len(part)]).sort_index()


def _parsed_alike(written: pd.Series, day_first: bool) -> pd.Series:
    """The first cell's format is twenty times as fast as a guess for each cell, if it fits all."""
    parse = partial(pd.to_datetime, written, dayfirst=day_first, utc=True, errors="coerce")
    known = written.dropna()
    if len(known) and (form := guess_datetime_format(known.iloc[0], dayfirst=day_first)):
        moments = parse(format=form)
        if moments.count() == len(known):
            return moments
    return parse(format="mixed")

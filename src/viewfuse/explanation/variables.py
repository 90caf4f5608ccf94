"""What a covariate's column holds: numbers or categories, and which of them are missing."""

from typing import Any

import pandas as pd

from viewfuse.data.columns.parsing import as_numbers
from viewfuse.data.interchange import as_pandas
from viewfuse.metrics import is_known

MAX_CODED_LEVELS = 12  # tuned: up to this many whole numbers name groups, such as batches


def as_frame(covariates: Any) -> pd.DataFrame:
    """A data frame of any library, or a dict of columns."""
    return pd.DataFrame(as_pandas(covariates))


def with_missing(frame: pd.DataFrame) -> pd.DataFrame:
    """Words such as "Unknown" become missing values. If only they kept it text, it is numbers."""
    frame = frame.copy()
    for at, (_, column) in enumerate(list(frame.items())):
        if column.dtype.kind == "O":
            known = column.where(is_known(column.to_numpy(object)))
            numbers = as_numbers(known) if known.count() < column.count() else None
            frame.isetitem(at, known if numbers is None else numbers)
    return frame


def is_continuous(values: pd.Series) -> bool:
    if pd.api.types.is_datetime64_any_dtype(values):
        return True
    if not pd.api.types.is_numeric_dtype(values):
        return False
    distinct = values.dropna().drop_duplicates().to_numpy(float)
    has_fractions = (distinct % 1 != 0).any()
    return bool(has_fractions or len(distinct) > MAX_CODED_LEVELS)


def level_name(level: Any) -> str:
    return f"{level:g}" if isinstance(level, float) else str(level)

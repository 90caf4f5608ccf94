"""Transpose a table whose samples are columns, without the columns that describe its features."""

from collections import Counter

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data.columns.parsing import as_numbers
from viewfuse.data.ids import FEATURE_HEADING
from viewfuse.data.values import is_value, is_word
from viewfuse.errors import quoted
from viewfuse.io.request import Labels, Request, option
from viewfuse.io.tables import naming
from viewfuse.io.tables.naming import matches, spread
from viewfuse.io.tables.sheet import Sheet, as_labels


def turned(sheet: Sheet, request: Request) -> Sheet:
    if sheet.ids is None and sheet.may_have_spacers:
        # Empty rows around the values are margins. One between them is a feature that is missing.
        is_filled = ~sheet.empty_rows()
        sheet = sheet.take_rows((is_filled.cumsum() > 0) & (is_filled[::-1].cumsum()[::-1] > 0))
    if sheet.names is not None:
        sheet = sheet.take_columns(request.not_excluded(sheet.names, sheet.source))
        names = np.asarray(sheet.names)
        is_annotation = _annotation_columns(sheet, names) & ~np.isin(names, request.include)
        if is_annotation.any():
            request.notes.append(
                f"In {sheet.source}, these columns describe the features and were left out: "
                f"{quoted(names[is_annotation])}. If one is a sample, use {option('include')}."
            )
        sheet = sheet.take_columns(~is_annotation)
        for role, name in request.offer_columns(sheet.label_rows):
            cells = pd.Series(sheet.label_rows[name]).reindex(sheet.columns - 1)
            request.take(role, name, Labels(as_labels(cells), sheet.names, sheet.source))
    return sheet.transposed()


def _annotation_columns(sheet: Sheet, names: Array) -> Array:
    """Mark the columns that are headed like an annotation, hold text, or are unlike the rest."""
    if sheet.n_annotations is not None:
        return np.asarray(sheet.columns <= sheet.n_annotations + 1)
    shapes = [naming.shape(name) for name in names]
    counts = Counter(shapes)
    in_series = np.array(["0" in shape and counts[shape] > 1 for shape in shapes], bool)
    is_sample = matches(naming.ACCESSION, names) | matches(naming.SAMPLE_WORD, names)
    is_annotation = ~is_sample & matches(naming.ANNOTATION, names)
    is_annotation |= matches(FEATURE_HEADING, names) | matches(naming.NEUTRAL_HEADING, names)
    if 2 * is_sample.sum() > (~is_annotation).sum():
        is_annotation |= ~is_sample & ~in_series
    else:
        is_sample |= in_series
    is_sample &= ~is_annotation

    cells = sheet.cells.iloc[spread(np.arange(len(sheet.rows)))]
    doubtful = np.flatnonzero(~is_sample & ~is_annotation)
    textual = [at for at in doubtful if _is_text(cells.iloc[:, at])]
    if is_sample.any() or len(textual) < len(doubtful):  # else the samples hold text: genotypes
        is_annotation[textual] = True
    if 0 < len(doubtful) - len(textual) < is_sample.sum():
        samples = spread(np.flatnonzero(is_sample))
        usual = pd.DataFrame([_quartiles(cells.iloc[:, at], sheet.decimal) for at in samples])
        for at in doubtful:
            median = _quartiles(cells.iloc[:, at], sheet.decimal)[0.5]
            is_annotation[at] |= median < usual[0.25].min() or median > usual[0.75].max()
    return is_annotation


def _is_text(cells: pd.Series) -> bool:
    filled = cells.dropna() if cells.dtype.kind not in "biuf" else []
    return sum(map(is_word, filled)) > sum(map(is_value, filled))


def _quartiles(cells: pd.Series, decimal: str) -> pd.Series:
    numbers = cells if cells.dtype.kind in "iuf" else as_numbers(cells, decimal)
    return pd.Series(numbers, dtype=float).quantile([0.25, 0.5, 0.75])

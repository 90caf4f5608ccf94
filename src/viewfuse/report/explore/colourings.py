"""What the map can be coloured by, beside clusters and features."""

from typing import Any

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.data.columns.dates import Unit
from viewfuse.data.metadata import batch_codes
from viewfuse.explanation.own_units import written_apart
from viewfuse.explanation.variables import is_continuous, level_name, with_missing
from viewfuse.report.findings import Findings
from viewfuse.report.style import N_COLOURS, cluster_hex

MISSING = 255  # the code of a missing value; known ones have those below it
TAIL = 0.01  # tuned: the share at each end that gets the last colour, lest outliers take the scale
MAX_COVARIATES = 30  # bounds the size of the page


def colourings(findings: Findings, shown: Views, rows: Array) -> list[dict[str, Any]]:
    """Each has a name and `codes`: of its `levels`, or of shades between its two `ends`."""
    model = findings.model
    columns: list[tuple[str, Any]] = []
    if shown.batch is not None:
        names, codes = batch_codes(shown.batch, shown.ids, len(shown))
        columns.append(("Batch", np.array(names, object)[codes]))
    if findings.views.truth is not None:
        columns.append(("Known label", findings.views.truth[rows]))
    covariates = dict(shown.adjust_for or {})
    if findings.covariate_values is not None:
        covariates |= dict(findings.covariate_values.iloc[rows].items())
    columns += list(covariates.items())[:MAX_COVARIATES]

    found = [_measure("Confidence", model.confidence_[rows])]
    if model.novelty_ is not None:
        found.append(_measure("Novelty", model.novelty_[rows]))
    for name, values in columns:
        column = with_missing(pd.Series(values).to_frame()).iloc[:, 0]
        is_group = name in ("Batch", "Known label") or not is_continuous(column)
        found.append(_categories(str(name), column) if is_group else _numbers(str(name), column))
    return found


def shades(values: Array) -> tuple[Array, Array, Array]:
    """For each row of `values` a byte for each value, and the values of the first and last."""
    ordered = np.sort(np.where(np.isinf(values), np.nan, values), axis=1)  # NaN comes last
    last = (ordered == ordered).sum(axis=1).clip(1) - 1
    tail = (TAIL * last).astype(int)
    places = np.column_stack([np.zeros_like(last), tail, last - tail, last])
    least, low, high, most = np.nan_to_num(np.take_along_axis(ordered, places, axis=1)).T
    is_rare = low == high  # all that is of interest lies in the tails
    low, high = np.where(is_rare, least, low), np.where(is_rare, most, high)
    shares = (values - low[:, None]) / np.where(high > low, high - low, 1)[:, None]
    codes = np.rint(shares.clip(0, 1) * (MISSING - 1))
    return np.where(np.isnan(codes), MISSING, codes).astype(np.uint8), low, high


def _numbers(name: str, column: pd.Series) -> dict[str, Any]:
    if not pd.api.types.is_datetime64_any_dtype(column):
        return _measure(name, column.to_numpy(float, na_value=np.nan))
    days = (column.dt.tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    return _measure(name, days.to_numpy(float), "date")


def _measure(name: str, values: Array, unit: Unit | None = None) -> dict[str, Any]:
    (codes,), (low,), (high,) = shades(values[None])
    return {"name": name, "codes": codes.tolist(), "ends": written_apart(low, high, unit)}


def _categories(name: str, column: pd.Series) -> dict[str, Any]:
    """The commonest levels get the most distinct colours, and the rarest share one."""
    texts = column.astype(object).map(level_name, na_action="ignore")
    levels = texts.value_counts().index.tolist()
    codes = pd.Index(levels).get_indexer(texts)
    if len(levels) > N_COLOURS:
        levels[N_COLOURS - 1 :] = [f"{len(levels) - N_COLOURS + 1:,} others"]
    codes = np.where(codes < 0, MISSING, codes.clip(max=N_COLOURS - 1))
    colours = list(map(cluster_hex, range(len(levels))))
    return {"name": name, "codes": codes.tolist(), "levels": levels, "colours": colours}

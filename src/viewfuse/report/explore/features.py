"""The features that the map can be coloured by: the markers, then as many others as fit."""

import zlib
from base64 import b64encode
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.types import Array, Table, as_dense
from viewfuse.data import Views
from viewfuse.explanation.embeddings import embedding_columns
from viewfuse.explanation.markers import feature_names
from viewfuse.explanation.own_units import meanings, written_apart
from viewfuse.pipeline import apply
from viewfuse.preprocess.readable import ReadableScale, fit_readable_scale
from viewfuse.report.explore.colourings import shades
from viewfuse.report.findings import Findings

# These bound the time to write the page.
MAX_FEATURES = 5000
MAX_VALUES = 12_000_000
ENTRY_BYTES = 60  # for a feature's ends and punctuation, beside its names


def feature_content(findings: Findings, shown: Views, room: int) -> dict[str, Any]:
    """In about `room` bytes at most. `shades` holds a byte for each feature and sample."""
    scales = {
        view: fit_readable_scale(shown, view, settings)
        for view, settings in enumerate(findings.model._fitted_settings())
        if shown.present[:, view].any()
    }
    chosen = _by_priority(findings, shown, scales)[: min(MAX_FEATURES, MAX_VALUES // len(shown))]
    codes = np.empty((len(chosen), len(shown)), np.uint8)
    entries: dict[int, tuple[Any, ...]] = {}
    for view, own in chosen.groupby("view"):
        columns = own["column"].to_numpy()
        codes[own.index], lows, highs = shades(_values(shown, view, columns, scales[view]))
        names, meant = feature_names(shown, view, columns), meanings(shown, view, columns)
        for at, place in enumerate(own.index):
            ends = written_apart(lows[at], highs[at], meant[at].unit)
            entries[place] = shown.names[view], int(columns[at]), names[at], *ends

    compressor, chunks, kept = zlib.compressobj(level=1), [], []
    for place, row in enumerate(codes):
        view_name, _, name, *_ = entries[place]
        chunks.append(compressor.compress(row.tobytes()))
        room -= len(chunks[-1]) * 4 // 3 + len(ascii(view_name + name)) + ENTRY_BYTES
        kept.append(entries[place])
        if room <= 0:
            break
    return {
        "entries": kept,
        "nInData": sum(int((~embedding_columns(shown, view)).sum()) for view in scales),
        "scales": [(shown.names[view], scale.name) for view, scale in scales.items()],
        "shades": b64encode(b"".join([*chunks, compressor.flush()])).decode(),
    }


def _values(shown: Views, view: int, columns: Array, scale: ReadableScale) -> Array:
    """A row for each column, on the scale of the markers. NaN where it is missing."""

    def scaled(block: Table) -> Array:
        return as_dense(apply(scale.steps, block)[:, columns]) * float(scale.factor)

    values = map_rows(scaled, shown.tables[view])
    values[~shown.present[:, view]] = np.nan
    return np.ascontiguousarray(values.T)


def _by_priority(
    findings: Findings, shown: Views, scales: dict[int, ReadableScale]
) -> pd.DataFrame:
    """The "view" and "column" of each feature. Clusters take turns, and then views."""
    markers = pd.concat([findings.markers, findings.level_markers])
    markers = markers.assign(view=markers["view"].map(shown.names.index))
    others = []
    for view, scale in scales.items():
        columns = np.argsort(-_variances(scale.example), kind="stable")
        columns = columns[~embedding_columns(shown, view)[columns]]
        others.append(pd.DataFrame({"view": view, "column": columns, "rank": range(len(columns))}))
    ranked = [part.sort_values("rank", kind="stable") for part in (markers, pd.concat(others))]
    places = pd.concat([part[["view", "column"]].astype(int) for part in ranked])
    return places[places["view"].isin(scales)].drop_duplicates(ignore_index=True)


def _variances(rows: Any) -> Array:
    """Only their order matters, so one that overflows or has missing values does no harm."""
    with np.errstate(all="ignore"):
        if sparse.issparse(rows):
            return np.asarray(rows.power(2).mean(axis=0) - rows.mean(axis=0) ** 2)
        return np.asarray(np.ma.masked_invalid(rows).var(axis=0).filled(0))

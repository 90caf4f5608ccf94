"""A line for each of many samples: its text, and its values in the markers of its cluster."""

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array, as_dense
from viewfuse.data import Views
from viewfuse.explanation.descriptions import EXACT_DIGITS, descriptions
from viewfuse.explanation.embeddings import embedding_columns
from viewfuse.explanation.own_units import meanings, written

N_VALUES = 4
# These bound the size of the page, in characters.
LONGEST_TEXT = 400
ALL_TEXT = 2_000_000


def telling_lines(views: Views, labels: Array, markers: pd.DataFrame) -> list[str]:
    """`describe_samples` weighs every value of every row, which is too slow for so many."""
    pairs = zip(views.names, views.encodings, strict=True)
    text_views = [name for name, encoding in pairs if encoding and encoding.is_text]
    parts: list[list[str]] = [[] for _ in labels]
    if text_views:
        n = len(views)
        length = int(np.clip(ALL_TEXT // (n * len(text_views)), 10, LONGEST_TEXT))
        texts = descriptions(views.select(*text_views), np.arange(n), [()] * n, length=length)
        parts = [[text] for text in texts]
    # Raised features come first: that a cell lacks a gene tells little.
    markers = markers.sort_values("effect_size", ascending=False, kind="stable")
    markers = markers[~markers["view"].isin(text_views)]
    spare = _first_columns(views, text_views)
    for cluster in np.unique(labels):
        rows = np.flatnonzero(labels == cluster)
        own = markers[markers["cluster"] == cluster]
        places = [*zip(map(views.names.index, own["view"]), own["column"], strict=True), *spare]
        for view, column in _leading(views, places):
            for row, text in zip(rows.tolist(), _texts(views, view, column, rows), strict=True):
                parts[row].append(text)
    return ["; ".join(filter(None, own)) for own in parts]


def _first_columns(views: Views, text_views: list[str]) -> list[tuple[int, int]]:
    """For a cluster that has few markers."""
    return [
        (view, column)
        for view, name in enumerate(views.names)
        if name not in text_views
        for column in np.flatnonzero(~embedding_columns(views, view))[:N_VALUES]
    ]


def _leading(views: Views, places: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The first few. A category counts once, however many of its levels are among them."""
    found: dict[tuple[int, str], tuple[int, int]] = {}
    for view, column in places:
        found.setdefault(
            (view, meanings(views, view, np.array([column]))[0].column), (view, column)
        )
        if len(found) == N_VALUES:
            break
    return list(found.values())


def _texts(views: Views, view: int, column: int, rows: Array) -> list[str]:
    """Empty where the value is missing."""
    name, level, unit = meanings(views, view, np.array([column]))[0]
    values = as_dense(views.tables[view][:, [column]])[rows, 0]
    is_known = views.present[rows, view] & ~np.isnan(values)
    if level is None:
        codes, distinct = pd.factorize(np.where(is_known, values, np.nan))
        texts = [f"{name}: {written(value, unit, EXACT_DIGITS)}" for value in distinct.tolist()]
    else:
        codes, distinct = pd.factorize(views.cells[view][name].iloc[rows].where(is_known))
        texts = [f"{name}: {cell}" for cell in distinct]
    return list(np.array([*texts, ""], object)[codes])

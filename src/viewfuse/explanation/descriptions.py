"""Single samples in their own values or text, and the most typical ones of each cluster."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils.extmath import row_norms

from viewfuse._runtime.rows import take_rows
from viewfuse._runtime.types import Array, Table, as_dense
from viewfuse.data import Views, as_views
from viewfuse.data.columns.encoding import joined_text
from viewfuse.data.columns.parsing import as_documents
from viewfuse.data.columns.words import without_markup
from viewfuse.data.sampling import random_rows, stratified_rows
from viewfuse.data.sparsity import is_mostly_zero
from viewfuse.errors import InputError
from viewfuse.explanation.embeddings import embedding_columns
from viewfuse.explanation.own_units import meanings, written
from viewfuse.fitting.parameters import whole

REFERENCE_ROWS = 512  # against which a value is unusual
EXACT_DIGITS = 6
# These bound the cost of the search for typical samples.
MIN_SEARCHED_ROWS = 500
MAX_SEARCHED_ROWS = 10_000
SEARCHED_VALUES = 2**23


def describe_samples(
    X: Any, rows: ArrayLike, *, columns: Sequence[str] = (), top: int = 4, length: int = 200
) -> list[str]:
    """A line for each of these samples, in its own text and values.

    Parameters
    ----------
    X : Views, or any input of `fit`
    rows : array of int
        The positions of the samples.
    columns : list of str, optional
        The columns to show first. After them come those in which the sample is most unusual.
    top : int, default 4
        The most values to show.
    length : int, default 200
        The most characters to show of each text.

    Returns
    -------
    list of str
        Empty for a sample that has only embeddings, or no view.

    Examples
    --------
    >>> import pandas as pd
    >>> people = pd.DataFrame({"age": [31, 64, 45], "plan": ["basic", "plus", "basic"]})
    >>> describe_samples(people, [1], columns=["age"])
    ['age 64; plan: plus']
    """
    whole(0).check("top", top)
    whole(10).check("length", length)
    views = as_views(X)
    rows = np.atleast_1d(rows)
    if not len(rows):
        return []
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= len(views):
        raise InputError(f"Give `rows` as positions of samples, from 0 to {len(views) - 1}.")
    return descriptions(views, rows, [columns] * len(rows), top, length)


def descriptions(
    views: Views, rows: Array, columns: Sequence[Sequence[str]], top: int = 4, length: int = 200
) -> list[str]:
    """As `describe_samples`, with the columns to show first for each row."""
    texts: dict[tuple[str, ...], list[str]] = {}  # words and their embedding share a text
    values: list[list[tuple[float, str]]] = [[] for _ in rows]
    for view, encoding in enumerate(views.encodings):
        if encoding is not None and encoding.is_text:
            documents = as_documents(joined_text(views.cells[view].iloc[rows], encoding.columns))
            texts[encoding.table, *encoding.columns] = [_excerpt(d, length) for d in documents]
        else:
            for own, found in zip(values, _values(views, view, rows, columns, top), strict=True):
                own += found
    lines = []
    for at, own in enumerate(values):
        shown = [text for _, text in sorted(own, key=lambda pair: -pair[0])[:top]]
        lines.append("; ".join(filter(None, [*(each[at] for each in texts.values()), *shown])))
    return lines


def typical_rows(views: Views, numbers: Array, count: int) -> list[Array]:
    """For each cluster, the different samples nearest to its mean, with all views standardised."""
    dense_width = sum(table.shape[1] for table in views.tables if not sparse.issparse(table))
    size = np.clip(SEARCHED_VALUES // (dense_width + 1), MIN_SEARCHED_ROWS, MAX_SEARCHED_ROWS)
    rows = stratified_rows(views, numbers, int(size))
    clusters, distances = numbers[rows], np.zeros(len(rows))
    for table, has_view in zip(views.tables, views.present[rows].T, strict=True):
        if has_view.any():
            own = _relative_distances(take_rows(table, rows[has_view]), clusters[has_view])
            distances[has_view] += own
            distances[~has_view] += own.max()

    def nearest(cluster: int) -> Array:
        own = clusters == cluster
        _, firsts = np.unique(distances[own], return_index=True)  # copies are equally far
        return rows[own][firsts[:count]]

    return [nearest(cluster) for cluster in range(numbers.max() + 1)]


def _relative_distances(table: Table, clusters: Array) -> Array:
    """Squared distances to the cluster's mean, with a mean of 1."""
    if is_mostly_zero(table):
        table = sparse.csr_array(table, dtype=float, copy=True)
        table.data = np.arcsinh(np.nan_to_num(table.data))
        points, n_missing = TfidfTransformer().fit_transform(table), 0
    else:
        values = as_dense(table)
        points, n_missing = np.nan_to_num(_z_scores(values, values)), np.isnan(values).sum(axis=1)
    n = len(clusters)
    shares = sparse.csr_array((1 / np.bincount(clusters)[clusters], (clusters, np.arange(n))))
    means = shares @ points
    products = as_dense(points @ means.T)[np.arange(n), clusters]
    squares = row_norms(points, True) - 2 * products + row_norms(means, True)[clusters]
    squares = squares.clip(0) + n_missing  # a missing value is as far off as a usual one
    return np.asarray(squares / (squares.mean() or 1))


def _z_scores(values: Array, reference: Array) -> Array:
    """NaN where a value is missing."""
    peaks = np.fmax.reduce(np.abs(reference, dtype=float), initial=0)
    peaks[peaks == 0] = 1  # they keep the squares finite
    scaled = reference / peaks
    n_known = (scaled == scaled).sum(axis=0).clip(1)
    means = np.nansum(scaled, axis=0) / n_known
    deviations = np.sqrt(np.nansum((scaled - means) ** 2, axis=0) / n_known)
    return np.asarray((values / peaks - means) / np.where(deviations > 1e-12, deviations, np.inf))


def _values(
    views: Views, view: int, rows: Array, columns: Sequence[Sequence[str]], top: int
) -> list[list[tuple[float, str]]]:
    """For each row, some of its values as text, each with its claim to be shown."""
    table, has_view = views.tables[view], views.present[:, view]
    readable = np.flatnonzero(~embedding_columns(views, view))
    if not len(readable) or not has_view[rows].any():
        return [[] for _ in rows]
    reference = take_rows(table, random_rows(views, REFERENCE_ROWS, among=has_view))
    values = as_dense(take_rows(table, rows)[:, readable]).astype(float)
    if is_mostly_zero(reference):  # any rare feature would be unusual, so the largest are shown
        claims = np.abs(values) / np.fmax.reduce(np.abs(values), axis=1, initial=1e-300)[:, None]
    else:
        claims = np.abs(_z_scores(values, as_dense(reference[:, readable])))
    meant = meanings(views, view, readable)
    is_level = np.array([each.level is not None for each in meant])
    claims[np.isnan(values) | (is_level & (values == 0)) | ~has_view[rows, None]] = -np.inf
    names = np.array([each.column for each in meant], object)

    def text(at: int, value: float) -> str:
        column, level, unit = meant[at]
        return f"{column}: {level}" if level else f"{column} {written(value, unit, EXACT_DIGITS)}"

    found = []
    for own, claim, first in zip(values, claims, columns, strict=True):
        for rank, column in enumerate(reversed(first), 1):
            claim[(names == column) & (claim > -np.inf)] = rank * 1e30
        best = np.argsort(-claim, kind="stable")[:top]
        found.append([(claim[at], text(at, own[at])) for at in best if claim[at] > -np.inf])
    return found


def _excerpt(text: str, length: int) -> str:
    text = " ".join(without_markup(text).split())
    if len(text) <= length:
        return text
    return textwrap.wrap(text[: length + 1], length - 1)[0] + "\N{HORIZONTAL ELLIPSIS}"

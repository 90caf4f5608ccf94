"""Samples of rows, small enough for memory, on which summaries of large data are made."""

import numpy as np
from numpy.typing import ArrayLike

from viewfuse._runtime.rows import take_rows
from viewfuse._runtime.types import Array, Table
from viewfuse.data import Views
from viewfuse.errors import InputError
from viewfuse.preprocess import GENTLE, Preparation, kind_of

COMPONENTS = 50
MIN_CLUSTER_ROWS = 20


def numbered(labels: ArrayLike, n_samples: int) -> tuple[Array, Array]:
    """The distinct labels, and each sample's position among them."""
    labels = np.asarray(labels)
    if labels.shape != (n_samples,):
        raise InputError(
            f"The labels have shape {labels.shape}. Give one for each of the {n_samples} samples."
        )
    return np.unique(labels, return_inverse=True)


def rows_of_all_clusters(labels: Array, size: int, seed: int = 0) -> Array:
    """About `size` rows in random order, in which no cluster is too rare to be seen."""
    rng, sizes = np.random.default_rng(seed), np.bincount(labels)
    fewest = min(MIN_CLUSTER_ROWS, -(-size // len(sizes)))
    quotas = np.minimum(np.maximum(sizes * size // len(labels), fewest), sizes)
    members = np.split(np.argsort(labels.astype(np.int32), kind="stable"), sizes.cumsum()[:-1])
    drawn = [
        rng.choice(rows, quota, replace=False) for rows, quota in zip(members, quotas, strict=True)
    ]
    return rng.permutation(np.concatenate(drawn))


def random_rows(candidates: Array, size: int, seed: int = 0) -> Array:
    """Up to `size` of the rows that a mask marks, in random order."""
    rows = np.flatnonzero(candidates)
    return np.random.default_rng(seed).choice(rows, min(size, len(rows)), replace=False)


def in_memory(views: Views, rows: Array) -> Views:
    """The chosen samples, read from wherever they are stored, without their truth."""
    tables = [take_rows(table, rows) for table in views.tables]
    return Views(tables, names=views.names, features=views.features, present=views.present[rows])


def components(table: Table, name: str, kind: str = "auto", whiten: float = 0.0) -> Array:
    """The leading principal components of a scaled view. Rows must come in random order."""
    recipe = GENTLE[kind_of(table) if kind == "auto" else kind]
    scaling, scaled = Preparation.fit(table, recipe, name)
    return scaling.with_reduction(scaled, COMPONENTS, whiten, np.random.default_rng(0))[1]

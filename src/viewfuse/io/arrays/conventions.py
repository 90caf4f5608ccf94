"""Matrices that stand for something else: the entries of a sparse view, or who has which view."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from viewfuse._runtime.types import Array, Sparse, Table, as_dense

MIN_TRIPLETS = 20
_MASK_NAME = re.compile(r"mask|presen|miss|absen|observ|avail|exist|indicator", re.IGNORECASE)


def from_triplets(value: Any) -> Sparse | None:
    """The matrix that (row, column, value) triplets describe, as MATLAB's `spconvert` makes it."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "iuf" or value.ndim != 2:
        return None
    if min(value.shape) != 3 or max(value.shape) < MIN_TRIPLETS:
        return None
    entries = value.T if value.shape[1] == 3 else value
    pairs = entries[:2]
    if not ((pairs >= 0) & (pairs < 2**31) & (pairs == pairs.round())).all():
        return None
    rows, columns = pairs.astype(np.int64) - min(1, int(pairs.min()))  # MATLAB counts from 1
    used = [np.unique(axis) for axis in (rows, columns)]
    # Each place comes once, both indices repeat, and that of the samples takes every value.
    is_distinct = np.unique(pairs, axis=1).shape[1] == len(rows)
    do_repeat = all(1 < len(indices) < len(rows) for indices in used)
    is_covered = any(0.9 * indices[-1] < len(indices) <= len(rows) / 2 for indices in used)
    if not (is_distinct and do_repeat and is_covered):
        return None
    return sparse.coo_array((entries[2], (rows, columns)))


def as_presence(value: Table, name: str, views: Sequence[Table]) -> Array | None:
    """A 0/1 matrix with a column for each view as True where a sample has it, if it is that."""
    if len(views) < 2 or sorted(value.shape) != sorted([views[0].shape[0], len(views)]):
        return None
    flags = np.asarray(as_dense(value if value.shape[1] == len(views) else value.T))
    if not np.isin(flags, (0, 1)).all():
        return None
    # 1 may mean present or absent, but every sample has some view.
    readings = [present for present in (flags == 1, flags == 0) if present.any(axis=1).all()]
    for present in readings:
        absent = [view[~column] for view, column in zip(views, present.T, strict=True)]
        if not any((abs(rows) > 0).sum() for rows in absent):  # they are placeholder rows
            return present
    has_complete_samples = (flags == 1).all(axis=1).any() and (flags == 1).any(axis=1).all()
    return readings[0] if readings and (has_complete_samples or _MASK_NAME.search(name)) else None

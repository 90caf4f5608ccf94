"""How far the clusters follow the batches, with the correction and without it."""

import warnings
from copy import copy
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.data.metadata import batch_codes
from viewfuse.data.sampling import random_rows
from viewfuse.explanation.independence import cramers_v
from viewfuse.methods.base import MultiViewClustering

COMPARED_ROWS = 16_384  # bounds the cost


class BatchCheck(NamedTuple):
    """Counts of samples by batch (rows) and cluster (columns), and Cramér's V of each table."""

    before: pd.DataFrame
    after: pd.DataFrame
    link_before: float
    link_after: float


def check_batches(model: MultiViewClustering, views: Views) -> BatchCheck | None:
    names, codes = batch_codes(views.batch, views.ids, len(views))
    if len(names) < 2:
        return None
    rows = random_rows(views, COMPARED_ROWS, model.seed_)
    uncorrected = model.labels_[rows]
    if model.batches_:
        plain = copy(views)
        plain.batch = None
        if plain.coordinates is not None:  # sections overlap, and must still be kept apart
            plain.coordinates = side_by_side(plain.coordinates, codes)
        refit = clone(model).set_params(n_clusters=model.n_clusters_, random_state=model.seed_)
        with warnings.catch_warnings(action="ignore"):  # they concern a fit that no one asked for
            uncorrected = refit.fit(plain).labels_[rows]

    def counts(batch: Array, labels: Array) -> pd.DataFrame:
        table = np.zeros((len(names), model.n_clusters_), int)
        np.add.at(table, (batch[labels >= 0], labels[labels >= 0]), 1)
        return pd.DataFrame(table, pd.Index(names, name="batch")).rename_axis(columns="cluster")

    before, after = counts(codes[rows], uncorrected), counts(codes, model.labels_)
    return BatchCheck(before, after, cramers_v(before.to_numpy()), cramers_v(after.to_numpy()))


def side_by_side(coordinates: Array, sections: Array) -> Array:
    """Move each section to its own cell of a grid."""
    by_section = pd.DataFrame(coordinates).groupby(sections)
    placed = coordinates - by_section.transform("min").to_numpy()
    n_across = int(np.ceil(np.sqrt(sections.max() + 1)))
    cells = np.column_stack([sections % n_across, sections // n_across])
    placed[:, :2] += cells * 1.2 * placed[:, :2].max(axis=0)
    return np.asarray(placed)

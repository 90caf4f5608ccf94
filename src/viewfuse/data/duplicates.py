"""Whether repeated rows are copies of one sample, or different samples with equal values."""

import numpy as np

from viewfuse.data.container import Views
from viewfuse.data.hashing import hash_views, scramble

MIN_DISTINCT_ROWS = 20  # fewer are the patterns of categorical data
DISTINCT_SHARE = 0.9


def are_copies(distinct: Views) -> bool:
    """Judge by the distinct rows. Chance that repeats whole rows repeats half rows far more often.

    Copies fill each other's neighbour lists and so look like clusters. In coarse data, such as a
    few binary columns, how often a row occurs is the signal.
    """
    if len(distinct) < MIN_DISTINCT_ROWS:
        return False
    for half in (0, 1):
        # Views take turns, so that those of one column are divided too.
        starts = (np.arange(len(distinct.tables)) + half) % 2
        tables = [table[:, start::2] for table, start in zip(distinct.tables, starts, strict=True)]
        hashes = hash_views(tables, distinct.present)
        keys = scramble(hashes + np.arange(len(tables), dtype=np.uint64)).sum(axis=1)
        if len(np.unique(keys)) < DISTINCT_SHARE * len(distinct):
            return False
    return True

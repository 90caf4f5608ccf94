"""Empty droplets, which make up most of a raw matrix and would be clustered as cells."""

from dataclasses import replace

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data.join import Part
from viewfuse.errors import InputError
from viewfuse.io.request import Request

# Tuned. A droplet counts as empty below both of these; a filtered matrix has few such barcodes.
MAX_EMPTY_COUNTS = 500
SHARE_OF_A_CELL = 0.05
MAX_EMPTY_SHARE = 1 / 3


def cells_only(parts: list[Part], source: str, request: Request) -> list[Part]:
    """Apply `min_counts` to the barcodes' totals. Without it, refuse a raw matrix."""
    sums = [pd.Series(np.ravel(part.table.sum(axis=1)), part.ids, float) for part in parts]
    totals = pd.concat(sums).groupby(level=0, sort=False).sum()
    if request.min_counts is None:
        _refuse_raw(np.sort(totals.abs()), source)
        return parts
    cells = totals.index[totals >= request.min_counts]
    request.notes.append(
        f"Of the {len(totals):,} barcodes in {source}, {len(totals) - len(cells):,} have fewer "
        f"than {request.min_counts} counts and were left out."
    )
    kept = [own.index.isin(cells) for own in sums]
    return [
        replace(part, table=part.table[rows], ids=np.asarray(part.ids)[rows])
        for part, rows in zip(parts, kept, strict=True)
    ]


def _refuse_raw(totals: Array, source: str) -> None:
    # However few the cells are, they hold the upper quarter of all counts.
    of_a_cell = totals[totals.cumsum() <= 0.75 * totals.sum()].max(initial=0)
    threshold = int(min(MAX_EMPTY_COUNTS, SHARE_OF_A_CELL * of_a_cell))
    n_empty = int((totals < threshold).sum())
    if n_empty > MAX_EMPTY_SHARE * len(totals):
        raise InputError(
            f"{source} is a raw matrix: {n_empty:,} of its {len(totals):,} barcodes have fewer "
            f"than {threshold} counts, and are empty droplets. Give the filtered matrix, or "
            f"drop them with `min_counts={threshold}` / `--min-counts {threshold}`. "
            "With 0, all are kept."
        )

"""Signs that coordinates hold several sections on top of each other. They change no result."""

import numpy as np

from viewfuse._runtime.types import Array, Sparse

# These only decide on a message.
MIN_SHARE = 0.15  # of the samples or links that must show a sign
MAX_LIKENESS = 0.6  # of neighbours from far parts of the table, against those from near parts
CHANCE_DEVIATIONS = 4

_REMEDY = (
    "If they are several sections that lie on top of each other, name each sample's section with "
    "`batch=` / `--batch`, so that no neighbourhood crosses between them."
)


def overlay_notes(points: Array, graph: Sparse, sites: Array, rows: Array) -> list[str]:
    n_sharing = int((np.bincount(sites)[sites] > 1).sum())
    if n_sharing > MIN_SHARE * len(sites):
        return [f"{n_sharing:,} samples share their position with others. {_REMEDY}"]
    if _parts_differ_in_one_place(points, graph, rows):
        return [f"Different parts of the table hold unlike samples in the same places. {_REMEDY}"]
    return []


def _parts_differ_in_one_place(points: Array, graph: Sparse, rows: Array) -> bool:
    """Sections are stored one after another, so rows far apart come from different ones."""
    links = graph[rows].tocoo()
    starts, ends = rows[links.row], links.col
    mean = points[rows].mean(axis=0)
    likeness = np.einsum("ij,ij->i", points[starts] - mean, points[ends] - mean)
    is_far = np.abs(starts - ends) > len(points) / 3
    if not len(is_far) or not MIN_SHARE < is_far.mean() < 1 - MIN_SHARE:
        return False
    near, far = likeness[~is_far], likeness[is_far]
    error = np.sqrt(near.var() / len(near) + far.var() / len(far))
    return bool(
        far.mean() < min(MAX_LIKENESS * near.mean(), near.mean() - CHANCE_DEVIATIONS * error)
    )

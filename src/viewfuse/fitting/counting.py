"""Whether the data has clusters, and how many. The answers are the same for every method."""

import numpy as np

from viewfuse._linalg.products import project
from viewfuse._runtime.types import Array
from viewfuse.cluster import structure
from viewfuse.cluster.n_clusters import KChoice, weigh_counts
from viewfuse.cluster.spaces import embed, mean_graph
from viewfuse.fitting.reduction import Reduced
from viewfuse.preprocess.scaling import has_library_sizes
from viewfuse.preprocess.steps import row_totals
from viewfuse.progress import log

# These bound the cost.
N_ROWS = 2400
ROWS_PER_CLUSTER = 20

USUAL_K = 12  # tuned: the spaces are sized for so many clusters before their number is known


def choose_k(reduced: Reduced, k_range: tuple[int, int], is_structured: bool) -> KChoice:
    log.info("Choosing the number of clusters")
    low, high = k_range
    identities = reduced.sample.identities[: max(N_ROWS, ROWS_PER_CLUSTER * high)]
    n = len(identities)
    high = max(low, min(high, n // structure.MIN_MEAN_SIZE, identities.max() + 1))
    usual = min(USUAL_K, n // structure.MIN_MEAN_SIZE // 2 + 1)
    graph = mean_graph(embed(reduced.joint, max(usual, low), identities))
    return weigh_counts(graph, reduced.judged[:n], np.arange(low, high + 1), is_structured)


def has_structure(reduced: Reduced) -> bool:
    joint = reduced.joint
    scores = joint.scores[: structure.N_ROWS]
    points = project(scores, joint.shared_axes(USUAL_K))
    return structure.has_structure(points, joint.l2_epsilon, _log_depths(reduced), reduced.seed)


def _log_depths(reduced: Reduced) -> Array:
    """A column for each view of counts. Absent rows have the mean."""
    present = reduced.present[: structure.N_ROWS]
    columns = [np.zeros((len(present), 0))]
    for view, spec in enumerate(reduced.inspection.specs):
        table = reduced.sample.views.tables[view][: len(present)][present[:, view]]
        if spec.kind == "counts" and table.shape[0] and has_library_sizes(table):
            known = np.log1p(row_totals(table).clip(0))
            columns.append(np.zeros((len(present), 1)))
            columns[-1][present[:, view], 0] = known - known.mean()
    return np.hstack(columns)

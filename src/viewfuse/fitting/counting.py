"""Whether the data has clusters, and how many. The answers are the same for every method."""

import numpy as np
from scipy import sparse

from viewfuse._runtime.types import Array, Table, as_sparse
from viewfuse.cluster import structure
from viewfuse.cluster.n_clusters import KChoice, weigh_counts
from viewfuse.fitting.reduction import Reduced
from viewfuse.model.running import Results
from viewfuse.pipeline import Pipeline
from viewfuse.preprocess.kinds import ViewSpec, is_binary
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
    graphs = [each.graph for each in reduced.embed(max(usual, low), n).values()]
    return weigh_counts(graphs, reduced.judged[:n], np.arange(low, high + 1), is_structured)


def has_structure(reduced: Reduced) -> bool:
    joint = reduced.joint
    axes = joint.shared_axes(USUAL_K)
    tables = [joint.scores[: structure.N_ROWS], *_unlinked_scores(reduced)]
    points, *unlinked = (structure.with_even_noise(scores, axes) for scores in tables)
    depths = _log_depths(reduced)
    return structure.has_structure(points, joint.l2_epsilon, depths, unlinked, reduced.seed)


def _unlinked_scores(reduced: Reduced) -> list[Array]:
    """Columns of few values make clumps even if they are unrelated, as they are once shuffled."""
    views = reduced.sample.views
    is_given = reduced.sources[0].name == "view0"
    if not is_given or not all(map(_has_few_values, views.tables, reduced.inspection.specs)):
        return []
    present = reduced.present[: structure.N_ROWS]
    values: Results = {"present": present}
    for view, table in enumerate(views.tables):
        head = sparse.coo_array(as_sparse(table[: len(present)]))
        # Rows are in random order, so rotating a column by a hash of its own shuffles it.
        keys = np.bincount(head.col, np.sqrt(head.row + 2), head.shape[1])
        rows = (head.row + (keys * 1000).astype(int)[head.col]) % len(present)
        values[f"view{view}"] = sparse.csr_array((head.data, (rows, head.col)), head.shape)
    return list(Pipeline(reduced.stages).run(values, ["joint/scores"]))


def _has_few_values(table: Table, spec: ViewSpec) -> bool:
    """Binary, or counts that are mostly zeros."""
    head = table[: structure.N_ROWS]
    return is_binary(table) or (spec.kind == "counts" and bool((head != 0).mean() < 0.5))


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

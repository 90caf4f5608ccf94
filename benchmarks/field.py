"""ViewFuse beside the single-cell field's pipelines, timed in one run after all have compiled."""

import warnings
from itertools import pairwise
from unittest.mock import patch

import anndata
import muon
import numpy as np
import pandas as pd
import scanpy
from pynndescent import PyNNDescentTransformer
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

import viewfuse as vf
from benchmarks.common import load, parser, print_table, timed
from benchmarks.default import with_means

EXACT_ROWS = 8192  # as in scanpy
N_GENES = 2000
N_COMPONENTS = 30


class Descent(PyNNDescentTransformer):
    """scanpy's own choice for large data, whose result scanpy 1.11 needs as a matrix."""

    def fit_transform(self, X, y=None):
        return sparse.csr_matrix(super().fit_transform(X))


def with_neighbours(points):
    cells = anndata.AnnData(np.ascontiguousarray(points), obsm={"X_pca": points})
    scanpy.pp.neighbors(
        cells,
        use_rep="X_pca",
        transformer=Descent(n_neighbors=15) if len(points) >= EXACT_ROWS else None,
    )
    return cells


def leiden(cells):
    scanpy.tl.leiden(cells, flavor="igraph", n_iterations=2)
    return cells.obs["leiden"].to_numpy()


def components(table):
    """scanpy's usual steps. Values that are no counts skip those for counts."""
    cells = anndata.AnnData(sparse.csr_matrix(table, dtype=np.float32))
    if cells.X.min() >= 0 and not (cells.X.data % 1).any():
        scanpy.pp.normalize_total(cells)
        scanpy.pp.log1p(cells)
    if cells.n_vars > N_GENES:
        scanpy.pp.highly_variable_genes(cells, n_top_genes=N_GENES, subset=True)
    cells.X = cells.X.toarray()
    scanpy.pp.scale(cells, max_value=10)
    return scanpy.pp.pca(cells.X, min(N_COMPONENTS, cells.n_vars - 1))


def exact_neighbours(points, n_neighbors, metric, metric_kwds, **_):
    """For muon's two searches, whose own routine compiles anew on every call."""
    if isinstance(metric, str):
        distances, indices = (
            NearestNeighbors(n_neighbors=n_neighbors).fit(points).kneighbors(points)
        )
        return indices, distances, None
    # A cell's bandwidth comes from the cells with which it shares the fewest neighbours, but some.
    pattern = metric_kwds["neighbors_indices"], metric_kwds["neighbors_indptr"]
    graph = sparse.csr_array((np.ones(len(pattern[0])), *pattern), (len(points),) * 2)
    shared = graph @ graph.T
    rows = (slice(*ends) for ends in pairwise(shared.indptr))
    fewest = [
        np.resize(shared.indices[row][np.argsort(shared.data[row])], n_neighbors) for row in rows
    ]
    return np.array(fewest), None, None


def weighted_neighbours(views):
    modalities = zip(views.names, views.tables, strict=True)
    cells = muon.MuData({name: with_neighbours(components(table)) for name, table in modalities})
    with patch("muon._core.preproc.nearest_neighbors", exact_neighbours):
        muon.pp.neighbors(cells, n_multineighbors=min(200, len(views) - 1))
    graph = anndata.AnnData(obs=cells.obs[[]], obsp=dict(cells.obsp), uns=dict(cells.uns))
    return leiden(graph)


def wnn(data):
    tools = vf.ViewFuse().fit_predict, weighted_neighbours
    with_neighbours(np.random.default_rng(0).random((EXACT_ROWS, 5), np.float32))
    for tool in tools:
        tool(load(data, "CITEseq-10X10k", 0)[0][:1000])

    def row(name):
        return [timed(tool, load(data, name, 0)[0])[1] for tool in tools]

    paired = [path.stem for path in sorted(data.glob("cells/*.mat"))]
    rows = with_means({"cells": paired}, row)
    rows = ((name, f"{ours:.2f}", theirs, theirs / ours) for name, ours, theirs in rows)
    print_table("Single cells, k chosen: seconds", ["Data", "ViewFuse", "WNN", "Ratio"], rows)


def harmony(_):
    """It needs harmonypy."""
    import harmonypy

    rng = np.random.default_rng(0)
    truth, batch = rng.integers(12, size=100_000), rng.integers(10, size=100_000)
    spectrum = np.arange(1, 31) ** -0.5
    means = 4 * rng.normal(size=(12, 30))[truth] + 2 * rng.normal(size=(10, 30))[batch]
    components = (spectrum * means + rng.normal(size=means.shape)).astype(np.float32)

    def ours(rows):
        views = vf.Views([components[rows]], batch=batch[rows])
        return vf.ViewFuse(preparation="reduced").fit(views).labels_

    def theirs(rows):
        batches = pd.DataFrame({"batch": batch[rows].astype(str)})
        found = harmonypy.run_harmony(components[rows], batches, "batch", verbose=False).Z_corr
        return leiden(with_neighbours(np.asarray(found if len(found) == len(batches) else found.T)))

    def row(label, run):
        run(slice(17_000))  # compiles
        labels, seconds = timed(run, slice(None))
        return label, seconds, 100 * vf.metrics.score(truth, labels)["ari"]

    rows = (row(*each) for each in (("ViewFuse", ours), ("harmonypy, neighbours, Leiden", theirs)))
    print_table("100,000 cells in 10 batches, k chosen", ["Tool", "Seconds", "ARI"], rows)


PARTS = {part.__name__: part for part in (wnn, harmony)}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--parts", choices=PARTS, nargs="+", default=PARTS)
    chosen = arguments.parse_args()
    warnings.simplefilter("ignore")
    for part in chosen.parts:
        PARTS[part](chosen.data)
